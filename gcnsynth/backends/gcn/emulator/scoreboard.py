"""The rules that depend only on the order of a wave's instructions, not on its data.

A `Scoreboard` is an immutable value, so the checks run once for each state in which a piece of
code is entered, however often it is executed.
"""

from typing import NamedTuple

from gcnsynth.backends.gcn.codeobject import CodeObject, Kernel
from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.hazards import HAZARDS, Hazard, wait_states
from gcnsynth.backends.gcn.emulator.instruction import (
    SGPRS,
    VGPR0,
    VGPRS,
    Counts,
    Instruction,
    first_register,
    largest_counts,
)
from gcnsynth.backends.gcn.emulator.isa import Unit

Queue = tuple[int, ...]  # the registers that each operation in flight holds, oldest first


class Scoreboard(NamedTuple):
    """What a wave has written and what it has in flight. Integers are sets of registers."""

    written: int  # in every lane; a wave tracks partly written VGPRs itself
    vmem: Queue = ()
    store_data: Queue = ()  # gfx6 reads a store's data late, and counts that in expcnt
    lds: Queue = ()
    smem: int = 0  # these return in any order
    hazards: tuple[tuple[Hazard, int, int], ...] = ()  # with registers and wait states left
    clause: tuple[Unit, int, int] | None = None  # a run of memory instructions: reads, writes
    after_barrier: bool = False


class Rules:
    """Moves a scoreboard over one kernel's instructions, and raises where one breaks a rule."""

    def __init__(self, code: CodeObject, kernel: Kernel) -> None:
        self._generation = code.target.generation
        self._xnack = code.xnack
        self._hazards = [hazard for hazard in HAZARDS if self._generation in hazard.generations]
        # VCC, and XNACK_MASK where there is one, take the top of the allocation.
        self._sgprs = kernel.sgprs - (4 if code.xnack else 2)
        self._vgprs = kernel.vgprs
        allocated = (1 << self._sgprs) - 1 | ((1 << self._vgprs) - 1) << VGPR0
        self._unallocated = (SGPRS | VGPRS) & ~allocated

    def advance(self, board: Scoreboard, instruction: Instruction, all_lanes: bool) -> Scoreboard:
        """Return the board after `instruction`. `all_lanes` says that EXEC is full."""
        self._check_registers(board, instruction)
        _check_waits(board, instruction)
        fills_vgprs = all_lanes and not instruction.dpp  # DPP may leave lanes unwritten.
        return self._count(board, instruction)._replace(
            written=board.written | instruction.writes & (-1 if fills_vgprs else ~VGPRS),
            hazards=self._pass_hazards(board, instruction),
            clause=_extend_clause(board, instruction) if self._xnack else None,
            after_barrier=instruction.op.kind == "barrier",
        )

    def _check_registers(self, board: Scoreboard, instruction: Instruction) -> None:
        if beyond := (instruction.reads | instruction.writes) & self._unallocated:
            raise Violation(
                f"{first_register(beyond)} is beyond the kernel descriptor's "
                f"{self._sgprs} usable SGPRs and {self._vgprs} VGPRs"
            )
        if unwritten := instruction.reads & ~board.written & ~VGPRS:
            raise Violation(f"{first_register(unwritten)} is uninitialised")

    def _count(self, board: Scoreboard, instruction: Instruction) -> Scoreboard:
        op, writes = instruction.op, instruction.writes
        most_vmem, most_exports, most_lds = largest_counts(self._generation)
        if op.kind == "wait":
            vmcnt, expcnt, lgkmcnt = instruction.counts
            vmem = _retire(board.vmem, vmcnt)
            return board._replace(
                vmem=vmem,
                store_data=() if vmcnt == 0 else _retire(board.store_data, expcnt),
                lds=_retire(board.lds, lgkmcnt),
                smem=0 if lgkmcnt == 0 else board.smem,
            )
        if op.unit == Unit.SMEM:
            return board._replace(smem=board.smem | writes)
        if op.unit == Unit.LDS:
            return board._replace(lds=_issue(board.lds, writes, most_lds))
        if op.kind == "store" and self._generation == 6:
            data = instruction.sources[-1].registers
            board = board._replace(store_data=_issue(board.store_data, data, most_exports))
        if op.kind in ("load", "store", "write_back_l2"):
            return board._replace(vmem=_issue(board.vmem, writes, most_vmem))
        return board

    def _pass_hazards(
        self, board: Scoreboard, instruction: Instruction
    ) -> tuple[tuple[Hazard, int, int], ...]:
        passed = wait_states(instruction)
        still_open = []
        for hazard, registers, left in reversed(board.hazards):
            if met := registers & hazard.meets(instruction):
                raise Violation(
                    f"hazard on {first_register(met)} between {hazard.description}: "
                    f"{hazard.wait_states - left} of {hazard.wait_states} wait states"
                )
            if left > passed:
                still_open.append((hazard, registers, left - passed))
        opened = [
            (hazard, registers, hazard.wait_states)
            for hazard in self._hazards
            if (registers := hazard.opens(instruction))
        ]
        return (*reversed(still_open), *opened)


def _check_waits(board: Scoreboard, instruction: Instruction) -> None:
    if board.after_barrier and instruction.counts != Counts(0, 0, 0):
        raise Violation("s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0) must follow ds_gws_barrier")
    reads, writes, unit = instruction.reads, instruction.writes, instruction.op.unit
    # Results of one in-order queue may overwrite each other without a wait.
    for counter, queue, touched in (
        ("vmcnt", board.vmem, reads if unit == Unit.VMEM else reads | writes),
        ("lgkmcnt", board.lds, reads if unit == Unit.LDS else reads | writes),
        ("lgkmcnt", (board.smem,), reads | writes),
        ("expcnt", board.store_data, writes),
    ):
        for later, registers in enumerate(reversed(queue)):
            if early := registers & touched:
                use = "read" if early & reads and counter != "expcnt" else "overwritten"
                name = first_register(early)
                raise Violation(f"{name} is {use} before its s_waitcnt {counter}({later})")


def _extend_clause(board: Scoreboard, instruction: Instruction) -> tuple[Unit, int, int] | None:
    unit, reads, writes = instruction.op.unit, instruction.reads, instruction.writes
    if unit not in (Unit.SMEM, Unit.VMEM):
        return None
    if board.clause and board.clause[0] == unit and board.clause[2]:
        reads, writes = reads | board.clause[1], writes | board.clause[2]
        if reads & writes:
            raise Violation(
                f"hazard on {first_register(reads & writes)}: XNACK may replay this run of "
                "memory instructions, which overwrites its own operand"
            )
    return (unit, reads, writes)


def _issue(queue: Queue, registers: int, most: int) -> Queue:
    if len(queue) > most:  # No wait can tell the oldest two apart.
        queue = (queue[0] | queue[1], *queue[2:])
    return (*queue, registers) if queue or registers else ()


def _retire(queue: Queue, count: int | None) -> Queue:
    if count is not None:
        queue = queue[max(len(queue) - count, 0) :]
    while queue and not queue[0]:
        queue = queue[1:]
    return queue
