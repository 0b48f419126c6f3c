"""The state of one wave, and of the dispatch that its siblings share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from gcnsynth.backends.gcn.codeobject import Kernel
from gcnsynth.backends.gcn.emulator.instruction import EXEC, INLINE_BITS, TRAPSTS, VGPR0
from gcnsynth.backends.gcn.emulator.isa import Row
from gcnsynth.backends.gcn.emulator.memory import ComputeUnit, Memory, Store

LANES = 64
ALL_LANES = (1 << LANES) - 1
WORD = 0xFFFFFFFF
_MOST_IN_FLIGHT = 64  # more than vmcnt can count

# What vmcnt counts: a store, an action that is still to be done, or None where nothing is left.
Operation = Store | Callable[[], None] | None


@lru_cache(maxsize=1024)
def mask_to_lanes(mask: int) -> NDArray[np.bool_]:
    packed = np.frombuffer(mask.to_bytes(8, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(np.bool_)


def lanes_to_mask(lanes: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(lanes, bitorder="little").tobytes(), "little")


def first_lane(mask: int) -> int:
    """The lowest lane of a mask, or lane 0 if it is empty."""
    return max((mask & -mask).bit_length() - 1, 0)


@dataclass
class Clock:
    cycles: float = 0.0


@dataclass
class Dispatch:
    """What the waves of one launch share."""

    kernel: Kernel
    groups: int
    code_address: int
    kernarg_address: int
    memory: Memory
    clock: Clock
    random: Random
    waiting: list["Wave"] = field(default_factory=list)  # at the barrier
    runnable: list["Wave"] = field(default_factory=list)
    ended: list["Wave"] = field(default_factory=list)


class Wave:
    """Registers, LDS and memory operations in flight.

    `u` and `f` give every operand code as an unsigned or a float array: a row for a VGPR, and
    no dimensions for the rest. `s` is the same scalar storage as Python integers.
    """

    def __init__(self, dispatch: Dispatch, group: int, unit: ComputeUnit) -> None:
        kernel = dispatch.kernel
        self.dispatch = dispatch
        self.group = group
        self.unit = unit
        self.pc = kernel.entry
        self.running = True
        self.executed = 0

        scalars = np.zeros(VGPR0, np.uint32)
        scalars[list(INLINE_BITS)] = list(INLINE_BITS.values())
        self.s = scalars.data
        self.vgprs = np.zeros((kernel.vgprs, LANES), np.uint32)
        self.u: list[Row] = [*(scalars[code, ...] for code in range(VGPR0)), *self.vgprs]
        self.f: list[Row] = [row.view(np.float32) for row in self.u]
        self.written_lanes = [0] * TRAPSTS  # of the VGPRs that the scoreboard has no record of
        self.scratch = np.zeros(LANES, np.float32)
        self.underflowed = False
        self.trapsts = 0

        self.lds = np.zeros(kernel.lds_bytes // 4, np.uint32)
        self.lds_unwritten = (1 << self.lds.size) - 1  # a bit for each word
        self.in_flight: deque[Operation] = deque()  # oldest first
        self.last_drained = 0

        self.vgprs[0] = np.arange(LANES)
        self.set_pair(EXEC, ALL_LANES)
        self.refresh_exec()
        if kernel.kernarg_sgpr is not None:
            self.set_pair(kernel.kernarg_sgpr, dispatch.kernarg_address)
        if kernel.group_id_sgprs[0] is not None:
            self.s[kernel.group_id_sgprs[0]] = group

    def pair(self, code: int) -> int:
        return self.s[code] | self.s[code + 1] << 32

    def set_pair(self, code: int, value: int) -> None:
        self.s[code] = value & WORD
        self.s[code + 1] = value >> 32 & WORD

    def refresh_exec(self) -> None:
        """Bring the forms of EXEC that vector instructions use up to date."""
        self.exec = self.pair(EXEC)
        self.all_lanes = self.exec == ALL_LANES
        self.active = mask_to_lanes(self.exec)
        self.lanes = slice(None) if self.all_lanes else np.flatnonzero(self.active)

    def issue(self, operation: Operation) -> None:
        self.in_flight.append(operation)
        self.drain(_MOST_IN_FLIGHT)

    def drain(self, leave: int = 0) -> None:
        """Finish the oldest vector memory operations, until at most `leave` are in flight."""
        while len(self.in_flight) > leave:
            operation = self.in_flight.popleft()
            if isinstance(operation, Store):
                self.unit.l1.write(operation)
                self.dispatch.memory.write(operation)
            elif operation is not None:
                operation()
        if not self.in_flight:
            self.last_drained = self.executed

    def note_underflow(self, kind: str, flags: int) -> None:
        """NumPy's floating-point error callback while this wave runs."""
        self.underflowed = True


Step = Callable[[Wave], object]


@dataclass(frozen=True)
class Mode:
    """What a step may take as fixed when it is built."""

    generation: int
    flush_denormals: bool
    all_lanes: bool
