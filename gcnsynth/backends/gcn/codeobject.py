"""Reads an AMDHSA code object of version 4: its text, kernel descriptors and metadata."""

import io
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgpack
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, SymbolTableSection

from gcnsynth.errors import BackendError


class CodeObjectError(BackendError):
    """The bytes are not a code object that gcnsynth can use."""


@dataclass(frozen=True)
class Target:
    """A processor, by LLVM's name for it."""

    name: str
    generation: int  # 6 to 9: GCN 1.0, 1.1, 1.2 and 1.4
    machine: int  # the low byte of the ELF header's e_flags


TARGETS = {
    target.name: target
    for target in (
        Target("gfx601", 6, 0x21),
        Target("gfx701", 7, 0x23),
        Target("gfx803", 8, 0x2A),
        Target("gfx900", 9, 0x2C),
        Target("gfx902", 9, 0x2D),
        Target("gfx904", 9, 0x2E),
        Target("gfx906", 9, 0x2F),
        Target("gfx908", 9, 0x30),
        Target("gfx90a", 9, 0x3F),
        Target("gfx90c", 9, 0x32),
    )
}

_ABI_VERSION_4 = 2
_XNACK_ANY_OR_ON = 0x100
_METADATA_NOTE = 32
_DESCRIPTOR = struct.Struct("<III4xq20xIIIH6x")
# Sizes of the user SGPRs ahead of the kernarg pointer: scratch buffer, dispatch and queue.
_EARLIER_USER_SGPRS = (4, 2, 2)


def find_target(name: str) -> Target:
    """Return the target called `name`, or raise with the list of known ones."""
    if name not in TARGETS:
        raise CodeObjectError(f"unknown GCN target {name!r}: choose from {', '.join(TARGETS)}")
    return TARGETS[name]


@dataclass(frozen=True)
class Argument:
    """One entry of a kernel's `.args` metadata."""

    name: str
    offset: int
    size: int
    value_kind: str


@dataclass(frozen=True)
class Kernel:
    """What a kernel's descriptor and metadata ask of the machine."""

    name: str
    entry: int
    lds_bytes: int
    scratch_bytes: int
    kernarg_bytes: int
    vgprs: int  # as allocated, so rounded up
    sgprs: int  # as allocated, with VCC and the other special registers at the top
    round_mode: int  # for float32: 0 is nearest even
    denormal_mode: int  # for float32: 0 flushes, 3 keeps
    kernarg_sgpr: int | None
    group_id_sgprs: tuple[int | None, ...]  # x, y, z
    item_id_dimensions: int
    args: tuple[Argument, ...]


@dataclass(frozen=True, eq=False)
class CodeObject:
    """A linked code object. Addresses are the ELF's own, and index `image`."""

    target: Target
    xnack: bool  # whether it may run where memory instructions are replayed
    image: bytes
    text_start: int
    text: bytes
    symbols: Mapping[str, int]
    kernels: Mapping[str, Kernel]
    metadata: Mapping[str, Any]

    def kernel(self, name: str) -> Kernel:
        """Return the kernel called `name`."""
        if name not in self.kernels:
            known = ", ".join(self.kernels) or "none"
            raise CodeObjectError(f"the code object has no kernel {name!r} (it has: {known})")
        return self.kernels[name]

    @property
    def labels(self) -> dict[str, int]:
        """The symbols that point into the text, in address order."""
        ordered = sorted(self.symbols.items(), key=lambda symbol: symbol[1])
        return {name: at for name, at in ordered if 0 <= at - self.text_start <= len(self.text)}


def read_code_object(data: bytes) -> CodeObject:
    """Parse the bytes of a `.hsaco` file."""
    try:
        return _read(ELFFile(io.BytesIO(data)))
    except (ELFError, struct.error, KeyError, ValueError) as error:
        raise CodeObjectError(f"not a readable code object: {error}") from error


def _read(elf: ELFFile) -> CodeObject:
    if elf["e_machine"] != "EM_AMDGPU" or elf["e_type"] != "ET_DYN":
        raise CodeObjectError("not a linked AMDGPU code object")
    if elf["e_ident"]["EI_ABIVERSION"] != _ABI_VERSION_4:
        raise CodeObjectError("the code object is not of version 4")
    machine = elf["e_flags"] & 0xFF
    target = next((known for known in TARGETS.values() if known.machine == machine), None)
    if target is None:
        raise CodeObjectError(f"the code object is for an unsupported processor ({machine:#x})")
    text = elf.get_section_by_name(".text")
    if text is None:
        raise CodeObjectError("the code object has no .text section")

    image, symbols, metadata = _image(elf), _symbols(elf), _metadata(elf)
    args = {
        entry[".symbol"]: entry.get(".args", []) for entry in metadata.get("amdhsa.kernels", [])
    }
    kernels = [
        _kernel(symbol.removesuffix(".kd"), image, address, target, args.get(symbol, []))
        for symbol, address in symbols.items()
        if symbol.endswith(".kd")
    ]
    return CodeObject(
        target=target,
        xnack=bool(elf["e_flags"] & _XNACK_ANY_OR_ON),
        image=image,
        text_start=text["sh_addr"],
        text=text.data(),
        symbols=symbols,
        kernels={kernel.name: kernel for kernel in kernels},
        metadata=metadata,
    )


def _image(elf: ELFFile) -> bytes:
    image = b""
    for segment in elf.iter_segments("PT_LOAD"):
        image = image.ljust(segment["p_vaddr"], b"\0") + segment.data()
    return image


def _symbols(elf: ELFFile) -> dict[str, int]:
    """Addresses only: the assembler's `.set` constants are left out."""
    return {
        symbol.name: symbol["st_value"]
        for section in elf.iter_sections()
        if isinstance(section, SymbolTableSection)
        for symbol in section.iter_symbols()
        if symbol.name and isinstance(symbol["st_shndx"], int)
    }


def _metadata(elf: ELFFile) -> dict[str, Any]:
    for section in elf.iter_sections():
        if isinstance(section, NoteSection):
            for note in section.iter_notes():
                kind: object = note["n_type"]  # a number where pyelftools has no name for it
                if note["n_name"] == "AMDGPU" and kind == _METADATA_NOTE:
                    return dict(msgpack.unpackb(note["n_descdata"]))
    return {}


def _kernel(
    name: str, image: bytes, address: int, target: Target, args: list[dict[str, Any]]
) -> Kernel:
    lds, scratch, kernarg, entry, rsrc3, rsrc1, rsrc2, enabled = _DESCRIPTOR.unpack_from(
        image, address
    )
    vgprs = ((rsrc1 & 63) + 1) * 4
    if target.name == "gfx90a":  # Granules of 8, shared with the accumulators.
        vgprs = min(2 * vgprs, ((rsrc3 & 63) + 1) * 4)
    kernarg_sgpr = sum(size for bit, size in enumerate(_EARLIER_USER_SGPRS) if enabled >> bit & 1)
    user_sgprs = rsrc2 >> 1 & 31
    group_ids = [rsrc2 >> bit & 1 for bit in (7, 8, 9)]
    return Kernel(
        name=name,
        entry=address + entry,
        lds_bytes=lds,
        scratch_bytes=scratch,
        kernarg_bytes=kernarg,
        vgprs=vgprs,
        sgprs=((rsrc1 >> 6 & 15) + 1) * 8,
        round_mode=rsrc1 >> 12 & 3,
        denormal_mode=rsrc1 >> 16 & 3,
        kernarg_sgpr=kernarg_sgpr if enabled >> len(_EARLIER_USER_SGPRS) & 1 else None,
        group_id_sgprs=tuple(
            user_sgprs + sum(group_ids[:axis]) if wanted else None
            for axis, wanted in enumerate(group_ids)
        ),
        item_id_dimensions=(rsrc2 >> 11 & 3) + 1,
        args=tuple(
            Argument(arg.get(".name", ""), arg[".offset"], arg[".size"], arg[".value_kind"])
            for arg in args
        ),
    )
