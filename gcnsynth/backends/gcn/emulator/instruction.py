"""A decoded instruction and its operands, printed as LLVM's assembler reads them.

Registers go by their 9-bit source operand codes. A set of registers is an integer with those
bits set.
"""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gcnsynth.backends.gcn.emulator.dpp import Dpp
from gcnsynth.backends.gcn.emulator.isa import Op

VCC = 106
M0 = 124
EXEC = 126
INVERSE_TWO_PI = 248  # an inline constant from gfx8 on
SCC = 253
LITERAL = 255
VGPR0 = 256
TRAPSTS = 512  # not an operand code, but it takes part in hazards like a register

SGPRS = (1 << VCC) - 1
VGPRS = ((1 << 256) - 1) << VGPR0
EXEC_PAIR = 3 << EXEC

INLINE_INTEGERS = {128 + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)}
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494), 240))
INLINE_BITS: dict[int, int] = {code: n % 2**32 for code, n in INLINE_INTEGERS.items()} | {
    code: int.from_bytes(struct.pack("<f", x), "little") for code, x in INLINE_FLOATS.items()
}
SPECIAL_NAMES = {
    (VCC, 1): "vcc_lo",
    (VCC + 1, 1): "vcc_hi",
    (VCC, 2): "vcc",
    (M0, 1): "m0",
    (EXEC, 1): "exec_lo",
    (EXEC + 1, 1): "exec_hi",
    (EXEC, 2): "exec",
    (SCC, 1): "scc",
    (TRAPSTS, 1): "trapsts",
}


def register_name(code: int, width: int = 1) -> str:
    if (code, width) in SPECIAL_NAMES:
        return SPECIAL_NAMES[code, width]
    file, first = ("v", code - VGPR0) if code >= VGPR0 else ("s", code)
    return f"{file}{first}" if width == 1 else f"{file}[{first}:{first + width - 1}]"


def first_register(registers: int) -> str:
    """Name the lowest register of a set."""
    return register_name((registers & -registers).bit_length() - 1)


@dataclass(frozen=True)
class Operand:
    """Registers or a constant. `type` is a letter of the instruction table's signatures."""

    code: int
    width: int = 1
    type: str = "u"
    value: int = 0  # of a literal or an immediate, whose code is LITERAL
    negate: bool = False
    absolute: bool = False
    implied: bool = False

    @property
    def is_vgpr(self) -> bool:
        return VGPR0 <= self.code < TRAPSTS

    @property
    def registers(self) -> int:
        if self.code == LITERAL or self.code in INLINE_BITS:
            return 0
        return ((1 << self.width) - 1) << self.code

    def __str__(self) -> str:
        if self.code == LITERAL:
            forced = self.type != "k" and self.value in INLINE_BITS.values()
            text = f"lit({self.value:#x})" if forced else f"{self.value:#x}"
        elif self.code in INLINE_BITS:
            text = str(INLINE_FLOATS.get(self.code) or INLINE_INTEGERS[self.code])
        else:
            text = register_name(self.code, self.width)
        if self.absolute:
            text = f"|{text}|"
        if self.negate:
            text = f"-{text}" if self.registers else f"neg({text})"
        return text


class Counts(NamedTuple):
    """How many operations of each kind an `s_waitcnt` leaves in flight; None for any number."""

    vmcnt: int | None = None
    expcnt: int | None = None
    lgkmcnt: int | None = None


def largest_counts(generation: int) -> tuple[int, int, int]:
    """The values of the `Counts` fields that mean no wait."""
    return (63 if generation >= 9 else 15, 7, 15)


@dataclass(eq=False)
class Instruction:
    """One instruction. The decoder fills it in, and nothing changes it afterwards."""

    op: Op
    pc: int
    size: int = 4
    suffix: str = ""  # _e32, _e64 or _dpp
    results: list[Operand] = field(default_factory=list)
    sources: list[Operand] = field(default_factory=list)
    offsets: tuple[int, ...] = ()  # of memory accesses in bytes, or a swizzle's pattern
    glc: bool = False
    dpp: Dpp | None = None
    counts: Counts = field(default_factory=Counts)
    bit_field: tuple[int, int] = (0, 0)  # of a hardware register: first bit, then mask
    written_as: list[str] | None = None  # the operands, where they are not results then sources
    modifiers: list[str] = field(default_factory=list)

    @cached_property
    def reads(self) -> int:
        return _union(self.sources)

    @cached_property
    def writes(self) -> int:
        return _union(self.results)

    def __str__(self) -> str:
        operands = self.written_as or [
            str(operand) for operand in self.results + self.sources if not operand.implied
        ]
        parts = [self.op.name + self.suffix, ", ".join(operands), *self.modifiers]
        return " ".join(part for part in parts if part)


def _union(operands: list[Operand]) -> int:
    registers = 0
    for operand in operands:
        registers |= operand.registers
    return registers
