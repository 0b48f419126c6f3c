"""Machine code to instructions. A set bit that no rule here reads is an error."""

from collections.abc import Iterator
from dataclasses import replace

from gcnsynth.backends.gcn.codeobject import CodeObject
from gcnsynth.backends.gcn.emulator.dpp import Dpp
from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.instruction import (
    INLINE_BITS,
    INLINE_INTEGERS,
    INVERSE_TWO_PI,
    LITERAL,
    M0,
    SCC,
    SPECIAL_NAMES,
    TRAPSTS,
    VCC,
    VGPR0,
    Counts,
    Instruction,
    Operand,
    largest_counts,
)
from gcnsynth.backends.gcn.emulator.isa import opcodes

# Encoding: the word's leading bits, the opcode's first bit and width, and the size in bytes.
# The first that matches applies.
_SHARED_FORMATS = {
    "SOP1": ("101111101", 8, 8, 4),
    "SOPC": ("101111110", 16, 7, 4),
    "SOPP": ("101111111", 16, 7, 4),
    "SOPK": ("1011", 23, 5, 4),
    "SOP2": ("10", 23, 7, 4),
    "VOP1": ("0111111", 9, 8, 4),
    "VOPC": ("0111110", 17, 8, 4),
    "VOP2": ("0", 25, 6, 4),
    "MUBUF": ("111000", 18, 7, 8),
}
_GFX6_FORMATS = _SHARED_FORMATS | {
    "SMEM": ("11000", 22, 5, 4),
    "VOP3": ("110100", 17, 9, 8),
    "DS": ("110110", 18, 8, 8),
}
_GFX8_FORMATS = _SHARED_FORMATS | {
    "SMEM": ("110000", 18, 8, 8),
    "VOP3": ("110100", 16, 10, 8),
    "DS": ("110110", 17, 8, 8),
}
_IMPLIED_SCC = Operand(SCC, implied=True)
_IMPLIED_M0 = Operand(M0, implied=True)
_TRAPSTS_ID = 3
_DPP = 250  # as the first source's code, it announces a second word


def decode(code: CodeObject, pc: int) -> Instruction:
    """Decode the instruction at address `pc`."""
    if pc % 4 or not 0 <= pc - code.text_start < len(code.text):
        raise Violation("the program counter has left the code")
    return _Decoder(code, pc).decode()


class _Decoder:
    def __init__(self, code: CodeObject, pc: int) -> None:
        self.target = code.target
        self.old = code.target.generation < 8
        self.bits = int.from_bytes(code.image[pc : pc + 8], "little")
        self.used = 0
        leading = f"{self.bits % 2**32:032b}"
        formats = _GFX6_FORMATS if self.old else _GFX8_FORMATS
        self.encoding = next((name for name in formats if leading.startswith(formats[name][0])), "")
        if not self.encoding:
            raise Violation("unknown opcode: an encoding that the emulator lacks")
        prefix, first, width, size = formats[self.encoding]
        self.take(32 - len(prefix), len(prefix))
        opcode = self.take(first, width)
        op = opcodes(self.target).get((self.encoding, opcode))
        if op is None:
            raise Violation(f"unknown opcode: {self.encoding} {opcode:#x} on {self.target.name}")
        self.op = op
        self.out = Instruction(op, pc, size)

    def decode(self) -> Instruction:
        by_family = {
            "SOP": self.scalar,
            "SME": self.scalar_memory,
            "VOP": self.vector,
            "DS": self.data_share,
            "MUB": self.buffer,
        }
        by_family[self.encoding[:3]]()
        if stray := self.bits % (1 << 8 * self.out.size) & ~self.used:
            raise Violation(f"{self.op.name} has a modifier that is not modelled (bits {stray:#x})")
        for operand in self.out.results + self.out.sources:
            self.validate(operand)
        return self.out

    def take(self, first: int, width: int = 1) -> int:
        mask = (1 << width) - 1
        self.used |= mask << first
        return self.bits >> first & mask

    def literal(self) -> int:
        self.out.size = 8
        return self.take(32, 32)

    def operand(self, code: int, letter: str) -> Operand:
        width = 2 if letter in "qm" else 1
        if code != LITERAL:
            return Operand(code, width, letter)
        if self.encoding in ("VOP3", "MUBUF"):
            raise Violation(f"{self.encoding} cannot hold a literal")
        return Operand(code, width, letter, self.literal())

    def vgprs(self, first_bit: int, width: int = 1) -> Operand:
        return Operand(VGPR0 + self.take(first_bit, 8), width)

    def validate(self, operand: Operand) -> None:
        code, width = operand.code, operand.width
        if operand.is_vgpr:
            needs_even = self.target.name == "gfx90a" and (width > 1 or self.op.kind == "barrier")
            valid = operand.type not in "sm" and not (needs_even and code % 2)
        elif code < (104 if self.old else 102):
            valid = code % min(width, 4) == 0
        elif code == LITERAL:  # How 64-bit operands extend a literal's sign is not documented.
            valid = width == 1 or operand.value < 1 << 31
        elif code in INLINE_BITS:
            valid = code in INLINE_INTEGERS or (
                width == 1 and not (self.old and code == INVERSE_TWO_PI)
            )
        else:
            valid = (code, width) in SPECIAL_NAMES and (code != SCC or operand.implied)
        if not valid:
            raise Violation(f"{self.op.name} has a misaligned or unsupported operand (code {code})")

    def fill(self, letters: str, explicit: Iterator[Operand]) -> list[Operand]:
        """Put the implied operands of a signature among the explicit ones."""
        operands = []
        for letter in letters:
            if letter == "d":
                operands.append(replace(self.out.results[0], implied=True))
            else:
                operands.append(_IMPLIED_SCC if letter == "c" else next(explicit))
        return operands

    def scalar(self) -> None:
        out = self.out
        if self.op.kind == "wait":
            return self.wait()
        results, sources = self.op.signature.split(":")
        out.results = self.fill(results, (self.operand(self.take(16, 7), x) for x in results))
        out.sources = self.fill(
            sources, (self.scalar_source(position, x) for position, x in enumerate(sources))
        )
        if self.op.scc:
            out.results.append(_IMPLIED_SCC)
        if self.op.kind in ("getreg", "setreg"):
            self.hardware_register()

    def scalar_source(self, position: int, letter: str) -> Operand:
        if letter == "k":
            return Operand(LITERAL, 1, "k", self.take(0, 16))
        return self.operand(self.take(8 * position, 8), letter)

    def wait(self) -> None:
        generation = self.target.generation
        vmcnt = self.take(0, 4) | (self.take(14, 2) << 4 if generation >= 9 else 0)
        counts = (vmcnt, self.take(4, 3), self.take(8, 4))
        largest = largest_counts(generation)
        self.out.counts = Counts(
            *(n if n < top else None for n, top in zip(counts, largest, strict=True))
        )
        named = [f"{name}({n})" for name, n in self.out.counts._asdict().items() if n is not None]
        self.out.modifiers = named or [f"vmcnt({vmcnt})"]

    def hardware_register(self) -> None:
        out = self.out
        register, first, width = self.take(0, 6), self.take(6, 5), self.take(11, 5) + 1
        if register != _TRAPSTS_ID:
            raise Violation(f"hardware register {register} is not modelled, only TRAPSTS")
        out.bit_field = (first, (1 << width) - 1)
        name = f"hwreg({register}, {first}, {width})"
        if self.op.kind == "getreg":
            out.sources = [Operand(TRAPSTS)]
            out.written_as = [str(out.results[0]), name]
        else:
            out.results = [Operand(TRAPSTS)]
            out.sources = [Operand(LITERAL, value=self.literal())]
            out.written_as = [name, hex(out.sources[0].value)]

    def scalar_memory(self) -> None:
        out = self.out
        out.results = [Operand(self.take(15 if self.old else 6, 7), self.op.dwords)]
        if self.op.kind == "clock":
            return
        base = Operand(2 * self.take(9 if self.old else 0, 6), 2)
        immediate = self.take(8 if self.old else 17)
        offset = self.take(0, 8) if self.old else self.take(32, 20 if immediate else 7)
        if self.target.generation == 7 and not immediate and offset == LITERAL:
            immediate, offset = True, self.literal()
        if immediate:
            out.sources = [base]
            out.offsets = (4 * offset if self.old else offset,)
            out.written_as = [str(out.results[0]), str(base), hex(offset)]
        elif Operand(offset).registers:
            out.sources = [base, Operand(offset)]
        else:
            raise Violation(f"the offset of {self.op.name} is neither an SGPR nor an immediate")

    def vector(self) -> None:
        out = self.out
        results, sources = self.op.signature.split(":")
        long = self.encoding == "VOP3"
        by_lane = "s" in self.op.signature
        if self.op.encoding != "VOP3" and not by_lane:
            out.suffix = "_e64" if long else "_e32"
        for position, letter in enumerate(results):
            if letter == "m":
                code = (self.take(8, 7) if position else self.take(0, 8)) if long else VCC
            else:
                code = self.take(0 if long else 17, 8) + (0 if letter == "s" else VGPR0)
            out.results.append(self.operand(code, letter))
        source = self.long_source if long else self.short_source
        out.sources = self.fill(sources, (source(*each) for each in enumerate(sources)))
        on_bus = {
            (operand.code, operand.width)
            for operand in out.sources
            if not operand.is_vgpr and operand.code not in INLINE_BITS
        }
        if len(on_bus) > 1:
            raise Violation(f"{self.op.name} reads two scalar values; the constant bus carries one")

    def short_source(self, position: int, letter: str) -> Operand:
        if letter == "m":
            return self.operand(VCC, letter)
        if position == 0:
            code = self.take(0, 9)
            return self.dpp_source(letter) if code == _DPP else self.operand(code, letter)
        return self.operand(self.take(9, 8) + (0 if letter == "s" else VGPR0), letter)

    def dpp_source(self, letter: str) -> Operand:
        out = self.out
        if self.old:
            raise Violation(f"{self.target.name} has no DPP")
        if self.encoding != "VOP2" or self.op.kind == "carry":
            raise Violation(f"DPP is not modelled on {self.op.name}")
        out.size, out.suffix = 8, "_dpp"
        out.dpp = Dpp(self.take(40, 9), self.take(60, 4), self.take(56, 4), bool(self.take(51)))
        out.modifiers = [str(out.dpp)]
        return self.operand(VGPR0 + self.take(32, 8), letter)

    def long_source(self, position: int, letter: str) -> Operand:
        operand = self.operand(self.take(32 + 9 * position, 9), letter)
        if letter not in "fb":
            return operand
        negate, absolute = self.take(61 + position), self.take(8 + position)
        return replace(operand, negate=bool(negate), absolute=bool(absolute))

    def data_share(self) -> None:
        op, out = self.op, self.out
        out.sources = [self.vgprs(32)]
        if op.accesses == 2:
            steps = (self.take(0, 8), self.take(8, 8))
            out.offsets = tuple(4 * op.dwords * step for step in steps)
            out.modifiers = [f"offset{n}:{step}" for n, step in enumerate(steps) if step]
        else:
            out.offsets = (self.take(0, 16),)
            out.modifiers = [f"offset:{offset}" for offset in out.offsets if offset]
        if op.kind == "lds_write":
            out.sources += [self.vgprs(40 + 8 * n, op.dwords) for n in range(op.accesses)]
        elif op.kind == "barrier":
            if not self.take(17 if self.old else 16):
                raise Violation("ds_gws_barrier lacks the gds bit")
            out.modifiers.append("gds")
        else:
            out.results = [self.vgprs(56, op.dwords * op.accesses)]
        if op.kind == "barrier" or (op.kind != "swizzle" and self.target.generation < 9):
            out.sources.append(_IMPLIED_M0)

    def buffer(self) -> None:
        """The sources are the resource, the scalar offset, any address, then any data."""
        op, out = self.op, self.out
        if not op.dwords:
            return
        data = self.vgprs(40, op.dwords)
        address = [self.vgprs(32)] if self.take(12) else []
        scalars = [Operand(4 * self.take(48, 5), 4), self.operand(self.take(56, 8), "s")]
        out.sources = scalars + address
        (out.results if op.kind == "load" else out.sources).append(data)
        out.offsets = (self.take(0, 12),)
        out.glc = bool(self.take(14))
        out.written_as = [str(data), str(address[0]) if address else "off", *map(str, scalars)]
        flags = {
            "offen": bool(address),
            f"offset:{out.offsets[0]}": bool(out.offsets[0]),
            "glc": out.glc,
            "slc": bool(self.take(54 if self.old else 17)),
        }
        out.modifiers = [name for name, present in flags.items() if present]
