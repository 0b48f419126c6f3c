"""What the host and the assembly kernel agree on, beyond `layout`."""

from pathlib import Path

from gcnsynth.layout import U32, record
from gcnsynth.system.resources import KERNELS

FOLDER = KERNELS / "gcn"
KERNEL = "piano"
LANES = 64  # threads in a group, which is one wave
SEGMENT = 32  # the most blocks between barriers: the kernel keeps their flags in one register

LAUNCH = record(
    waves=U32,
    number=U32,  # launches count from 1
    idle_ticks=U32,
    life_ticks=U32,
    arena_bytes=U32,
    slot_bytes=U32,
    spare=(U32, 2),
)
ARGUMENTS = record(arena="<u8", mailbox="<u8", launch=LAUNCH)


def object_path(target: str) -> Path:
    """Where the shipped code object for a target lies."""
    return FOLDER / f"{KERNEL}-{target}.hsaco"
