"""Dependencies that the hardware does not interlock, and the wait states that each needs."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from gcnsynth.backends.gcn.emulator.instruction import EXEC_PAIR, M0, TRAPSTS, VGPRS, Instruction
from gcnsynth.backends.gcn.emulator.isa import Unit

Registers = Callable[[Instruction], int]


@dataclass(frozen=True, eq=False)
class Hazard:
    """Registers that one instruction `opens` are out of bounds to another that `meets` them."""

    description: str
    generations: Container[int]
    wait_states: int
    opens: Registers
    meets: Registers


def _scalars_written_by(unit: Unit) -> Registers:
    return lambda i: i.writes & ~VGPRS if i.op.unit == unit else 0


def _vmem_reads(i: Instruction) -> int:
    return i.reads | EXEC_PAIR if i.op.kind in ("load", "store") else 0


def _smem_reads(i: Instruction) -> int:
    return i.reads if i.op.unit == Unit.SMEM else 0


def _lane_select(i: Instruction) -> int:
    return i.sources[1].registers if i.op.name == "v_readlane_b32" else 0


def _gds_m0(i: Instruction) -> int:
    return 1 << M0 if i.op.kind == "barrier" else 0


def _wide_store_data(i: Instruction) -> int:
    wide = i.op.kind == "store" and i.op.dwords > 2 and not i.sources[1].registers
    return i.sources[-1].registers if wide else 0


def _valu_writes(i: Instruction) -> int:
    return i.writes if i.op.unit == Unit.VALU else 0


def _dpp_vgprs(i: Instruction) -> int:
    """As in LLVM, the result counts as read, since some lanes may keep its old value."""
    return (i.reads | i.writes) & VGPRS if i.dpp else 0


def _dpp_exec(i: Instruction) -> int:
    return EXEC_PAIR if i.dpp else 0


def _valu_vgprs(i: Instruction) -> int:
    return _valu_writes(i) & VGPRS


def _valu_exec(i: Instruction) -> int:
    return _valu_writes(i) & EXEC_PAIR


def _setreg(i: Instruction) -> int:
    return i.writes & 1 << TRAPSTS


def _getreg(i: Instruction) -> int:
    return i.reads & 1 << TRAPSTS


_valu, _salu = _scalars_written_by(Unit.VALU), _scalars_written_by(Unit.SALU)
_ALL = (6, 7, 8, 9)

HAZARDS = (
    Hazard("a VALU write and a vector memory read", _ALL, 5, _valu, _vmem_reads),
    Hazard("a VALU write and a lane select", _ALL, 4, _valu, _lane_select),
    Hazard("a VALU write and a scalar memory read", (6,), 4, _valu, _smem_reads),
    Hazard("a VALU write and a DPP read", (8, 9), 2, _valu_vgprs, _dpp_vgprs),
    Hazard("a VALU write and a DPP instruction", (8, 9), 5, _valu_exec, _dpp_exec),
    Hazard("a SALU write and a GDS instruction", (8, 9), 1, _salu, _gds_m0),
    Hazard("a wide store and a VALU write", (7, 8, 9), 1, _wide_store_data, _valu_writes),
    Hazard("s_setreg and s_getreg", _ALL, 2, _setreg, _getreg),
    Hazard("s_setreg and s_setreg", (6, 7), 1, _setreg, _setreg),
    Hazard("s_setreg and s_setreg", (8, 9), 2, _setreg, _setreg),
)


def wait_states(instruction: Instruction) -> int:
    """How many wait states an instruction gives to the hazards that are open."""
    return (instruction.sources[0].value & 7) + 1 if instruction.op.kind == "nop" else 1
