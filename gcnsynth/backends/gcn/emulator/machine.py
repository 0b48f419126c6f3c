"""The emulated card: memory, a queue of launches, and the scheduler that interleaves waves."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from gcnsynth.backends.gcn.codeobject import find_target
from gcnsynth.backends.gcn.emulator.faults import EmulatorError, KernelFault, Violation
from gcnsynth.backends.gcn.emulator.isa import Unit
from gcnsynth.backends.gcn.emulator.memory import ComputeUnit, Memory
from gcnsynth.backends.gcn.emulator.program import Block, Program, load_program
from gcnsynth.backends.gcn.emulator.wave import Clock, Dispatch, Wave

# A turn lasts for one of these, in instructions: some waves crawl while others race ahead.
_TURN_LENGTHS = (1, 1, 8, 64, 512, 4096)
# A store that nothing waits for lands within about this many of its wave's instructions.
_STORE_PATIENCE = 100_000


@dataclass(frozen=True)
class Executed:
    """How often the instruction at `pc` has run, over all waves."""

    pc: int
    mnemonic: str
    unit: Unit
    count: int


class Machine:
    """One card of the given target. It is deterministic for a seed, and not thread-safe.

    Work-groups are one wave of 64 threads each, dealt in turn to `compute_units` units.
    The clock behind `s_memtime` (1 GHz) and `s_memrealtime` (100 MHz) runs as if all waves worked
    side by side at 4 cycles an instruction. `clock_rate` multiplies it, and may change at any time.
    """

    def __init__(
        self, target: str, seed: int = 0, compute_units: int = 8, clock_rate: float = 1.0
    ) -> None:
        if compute_units < 1:
            raise EmulatorError(f"a machine needs a compute unit, not {compute_units}")
        self.target = find_target(target)
        self.compute_units = compute_units
        self.clock_rate = clock_rate
        self.executed = 0  # instructions, over all waves and launches
        self._random = Random(seed)
        self._clock = Clock()
        self._memory = Memory(l2_holds_host_memory=target == "gfx90a")
        self._units = [ComputeUnit() for _ in range(compute_units)]
        self._queue: deque[tuple[Program, Dispatch]] = deque()
        self._last_block: dict[Wave, Block] = {}  # of the running kernel's waves
        self._profiled: Program | None = None
        self._counts: dict[Program, Counter[Block]] = {}
        self._fault: KernelFault | None = None

    def allocate(self, nbytes: int, host: bool = False) -> int:
        """Return the address of new device or host memory. It is filled with 0xFF, not zeros."""
        if nbytes < 1:
            raise EmulatorError(f"cannot allocate {nbytes} bytes")
        return self._memory.allocate(nbytes, host).address

    def view(self, address: int) -> NDArray[np.uint8]:
        """Return the bytes of the allocation at `address`, to read and write between runs."""
        return self._memory.starting_at(address).bytes

    def free(self, address: int) -> None:
        self._memory.free(self._memory.starting_at(address))

    def launch(self, code_object: bytes, kernel_name: str, groups: int, kernarg: bytes) -> None:
        """Queue a cooperative launch, which starts when those before it have ended."""
        program = load_program(bytes(code_object), kernel_name)
        if program.code.target != self.target:
            raise EmulatorError(
                f"the code object is for {program.code.target.name}, not {self.target.name}"
            )
        if groups < 1:
            raise EmulatorError(f"a launch needs a work-group, not {groups}")
        dispatch = Dispatch(
            program.kernel,
            groups,
            code_address=self._upload(program.code.image),
            kernarg_address=self._upload(kernarg),
            memory=self._memory,
            clock=self._clock,
            random=self._random,
        )
        self._queue.append((program, dispatch))
        self._counts.setdefault(program, Counter())
        self._profiled = program

    def run(self, max_instructions: int) -> bool:
        """Run for about that many instructions, and return whether a kernel is still running.

        The count may be passed by one run of straight-line code. After a `KernelFault`, every
        call raises it again.
        """
        if self._fault:
            raise self._fault
        limit = self.executed + max_instructions
        with np.errstate(all="ignore", under="call"):
            while self._queue and self.executed < limit:
                program, dispatch = self._queue[0]
                if not self._last_block:
                    self._start(program, dispatch)
                length = min(self._random.choice(_TURN_LENGTHS), limit - self.executed)
                self._take_turn(program, self._random.choice(dispatch.runnable), length)
                if not dispatch.runnable:
                    self._finish(dispatch)
        self._memory.trickle(self._random)
        return bool(self._queue)

    @property
    def symbols(self) -> Mapping[str, int]:
        """The labels of the kernel launched last, in address order."""
        return self._profiled.code.labels if self._profiled else {}

    def profile(self, start: str | None = None, end: str | None = None) -> list[Executed]:
        """Count the instructions of the kernel launched last, over all its launches so far.

        With labels, only those from `start` up to `end` are listed.
        """
        symbols = self.symbols
        for label in (start, end):
            if label is not None and label not in symbols:
                raise EmulatorError(f"the kernel has no label {label!r}")
        first, last = symbols[start] if start else 0, symbols[end] if end else float("inf")
        totals: Counter[tuple[int, str, Unit]] = Counter()
        for block, count in self._counts[self._profiled].items() if self._profiled else ():
            for instruction in block.instructions:
                if first <= instruction.pc < last:
                    totals[instruction.pc, instruction.op.name, instruction.op.unit] += count
        return [Executed(*key, count) for key, count in sorted(totals.items())]

    def _upload(self, data: bytes) -> int:
        allocation = self._memory.allocate(len(data))
        allocation.bytes[:] = np.frombuffer(data, np.uint8)
        return allocation.address

    def _start(self, program: Program, dispatch: Dispatch) -> None:
        """A dispatch begins with empty caches, but for the L1's non-volatile lines."""
        self._memory.l2.invalidate()
        units = self._units
        for unit in units:
            unit.begin_launch()
        dispatch.runnable = [
            Wave(dispatch, group, units[group % len(units)]) for group in range(dispatch.groups)
        ]
        self._last_block = dict.fromkeys(dispatch.runnable, program.start)

    def _finish(self, dispatch: Dispatch) -> None:
        self._memory.write_back()
        self.free(dispatch.code_address)
        self.free(dispatch.kernarg_address)
        self._last_block = {}
        self._queue.popleft()

    def _take_turn(self, program: Program, wave: Wave, length: int) -> None:
        block, counts, clock = self._last_block[wave], self._counts[program], self._clock
        clock_share = self.clock_rate / wave.dispatch.groups
        done = 0
        wave.running = True
        np.seterrcall(wave.note_underflow)
        while wave.running and done < length:
            place = (wave.pc, wave.all_lanes)
            block = block.successors.get(place) or program.follow(block, *place)
            wave.pc = block.end
            clock.cycles += block.cycles * clock_share
            try:
                for step in block.steps:
                    step(wave)
            except Violation as violation:
                pc = block.step_pcs[block.steps.index(step)]
                self._fault = program.fault(wave.group, pc, str(violation))
                raise self._fault from None
            counts[block] += 1
            done += len(block.instructions)
        self._last_block[wave] = block
        self.executed += done
        wave.executed += done
        if wave.running and wave.executed - wave.last_drained > _STORE_PATIENCE:
            wave.drain()
