"""Data-parallel primitives (DPP): which lane each lane takes its first source from.

A wave is four rows of 16 lanes, and a row is four banks of 4 lanes.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.backends.gcn.emulator.faults import Violation

_LANE = np.arange(64)
_ROW, _COLUMN = np.divmod(_LANE, 16)
_OUT_OF_RANGE = -1
# Control: the lane's number, and the rows that the ISA gives no source, not even `bound_ctrl`.
_BROADCASTS = {0x142: (15, 0b0001), 0x143: (31, 0b0011)}


@dataclass(frozen=True)
class Dpp:
    """The fields of an instruction's second word. `str` gives them as LLVM's modifiers."""

    control: int
    row_mask: int
    bank_mask: int
    bound_ctrl: bool

    def __post_init__(self) -> None:
        name, _ = _control(self.control)
        if self.control in _BROADCASTS and self.row_mask & _BROADCASTS[self.control][1]:
            raise Violation(f"row_mask:{self.row_mask:#x} enables a row that {name} does not feed")

    def __str__(self) -> str:
        masks = f"row_mask:{self.row_mask:#x} bank_mask:{self.bank_mask:#x}"
        return f"{_control(self.control)[0]} {masks}" + " bound_ctrl:1" * self.bound_ctrl


class Routing(NamedTuple):
    """What a DPP instruction does under one EXEC. Each array has an entry for each lane."""

    origin: NDArray[np.int_]
    fetches: NDArray[np.bool_]  # from its origin; any other lane that writes takes zero
    writes: NDArray[np.bool_]


def quad_permutation(selects: int) -> NDArray[np.int_]:
    """Each lane's origin, from two bits for each lane of a quad."""
    return np.asarray(_LANE & ~3 | selects >> 2 * (_LANE & 3) & 3)


def _control(control: int) -> tuple[str, NDArray[np.int_]]:
    """Return a control's name and each lane's origin."""
    family, count = divmod(control, 16)
    if control <= 0xFF:
        origin = quad_permutation(control)
        return f"quad_perm:[{','.join(map(str, origin[:4]))}]", origin
    if family == 0x10 and count:
        return f"row_shl:{count}", np.where(_COLUMN + count < 16, _LANE + count, _OUT_OF_RANGE)
    if family == 0x11 and count:
        return f"row_shr:{count}", np.where(count <= _COLUMN, _LANE - count, _OUT_OF_RANGE)
    if family == 0x12 and count:
        return f"row_ror:{count}", 16 * _ROW + (_COLUMN - count) % 16
    if control == 0x140:
        return "row_mirror", _LANE ^ 15
    if control == 0x141:
        return "row_half_mirror", _LANE ^ 7
    if control in _BROADCASTS:
        last = _BROADCASTS[control][0]
        return f"row_bcast:{last}", (_LANE & ~last) - 1
    raise Violation(f"DPP control {control:#x} is not modelled")


@lru_cache(maxsize=1024)
def route(dpp: Dpp, exec_mask: int) -> Routing:
    """The masks stop a lane from writing, but only EXEC stops it from being read."""
    _, origin = _control(dpp.control)
    active = np.array([exec_mask >> lane & 1 for lane in range(_LANE.size)], np.bool_)
    enabled = active & (dpp.row_mask >> _ROW & dpp.bank_mask >> _COLUMN // 4 & 1 == 1)
    fetches = enabled & (origin != _OUT_OF_RANGE) & active[origin]
    return Routing(origin, fetches, enabled if dpp.bound_ctrl else fetches)
