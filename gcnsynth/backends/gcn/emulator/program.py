"""A kernel as a graph of blocks, each checked and turned into steps when first reached."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from gcnsynth.backends.gcn.codeobject import CodeObject, read_code_object
from gcnsynth.backends.gcn.emulator import buffers, lds, scalar, sync, vector
from gcnsynth.backends.gcn.emulator.decode import decode
from gcnsynth.backends.gcn.emulator.faults import EmulatorError, KernelFault, Violation
from gcnsynth.backends.gcn.emulator.hazards import wait_states
from gcnsynth.backends.gcn.emulator.instruction import (
    EXEC_PAIR,
    LITERAL,
    TRAPSTS,
    VGPR0,
    VGPRS,
    Instruction,
)
from gcnsynth.backends.gcn.emulator.scoreboard import Rules, Scoreboard
from gcnsynth.backends.gcn.emulator.wave import Mode, Step, Wave

_BUILDERS: dict[str, Callable[[Instruction, Mode], Step | None]] = {
    "scalar": scalar.compute,
    "branch": scalar.branch,
    "jump": scalar.jump,
    "getreg": scalar.get_register,
    "setreg": scalar.set_register,
    "clock": scalar.read_clock,
    "wait": scalar.wait,
    "nop": scalar.idle,
    "sleep": scalar.idle,
    "vector": vector.compute,
    "arithmetic": vector.compute,
    "compare": vector.compare,
    "carry": vector.compute_with_carry,
    "readlane": vector.read_lane,
    "lds_read": lds.read,
    "lds_write": lds.write,
    "swizzle": lds.swizzle,
    "load": buffers.load,
    "store": buffers.store,
    "scalar_load": buffers.scalar_load,
    "invalidate_l1": buffers.invalidate_l1,
    "invalidate_volatile": buffers.invalidate_volatile,
    "invalidate_l2": buffers.invalidate_l2,
    "write_back_l2": buffers.write_back_l2,
    "barrier": sync.barrier,
    "end": sync.end,
}
# Control may leave here, or another wave's turn here could change what this one sees.
_ENDS_BLOCK = {
    "branch",
    "jump",
    "barrier",
    "end",
    "clock",
    "load",
    "scalar_load",
    "invalidate_l1",
    "invalidate_volatile",
}
_FLUSH_ALL, _FLUSH_NONE = 0, 3
_CYCLES_PER_ISSUE = 4
_CYCLES_PER_SLEEP = 64


@dataclass(eq=False)
class Block:
    """Straight-line code as entered with one scoreboard, and with EXEC full or not."""

    end: int
    board: Scoreboard  # at the end
    instructions: list[Instruction] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    step_pcs: list[int] = field(default_factory=list)
    cycles: int = 0
    successors: dict[tuple[int, bool], "Block"] = field(default_factory=dict)


class Program:
    """One kernel of a code object. It holds no state of a run, so machines can share it."""

    def __init__(self, code: CodeObject, name: str) -> None:
        self.code = code
        self.kernel = kernel = code.kernel(name)
        if kernel.round_mode or kernel.denormal_mode not in (_FLUSH_ALL, _FLUSH_NONE):
            raise EmulatorError(f"{name} asks for a float mode that is not modelled")
        if kernel.lds_bytes > (32768 if code.target.generation == 6 else 65536):
            raise EmulatorError(f"{name} asks for more LDS than {code.target.name} gives a group")
        self._rules = Rules(code, kernel)
        self._instructions: dict[int, Instruction] = {}
        self._steps: dict[tuple[int, bool], list[Step]] = {}
        self._blocks: dict[tuple[int, bool, Scoreboard], Block] = {}
        self.start = Block(kernel.entry, Scoreboard(self._written_at_entry()))

    def follow(self, block: Block, pc: int, all_lanes: bool) -> Block:
        """Return the block at `pc` for a wave that comes from `block`, and link the two."""
        key = (pc, all_lanes, block.board)
        if key not in self._blocks:
            self._blocks[key] = self._build(*key)
        block.successors[pc, all_lanes] = self._blocks[key]
        return self._blocks[key]

    def fault(self, wave: int, pc: int, cause: str) -> KernelFault:
        earlier = [(name, at) for name, at in self.code.labels.items() if at <= pc]
        label = f"{earlier[-1][0]}+{pc - earlier[-1][1]:#x}" if earlier else "before the code"
        word = int.from_bytes(self.code.image[pc : pc + 4], "little")
        text = str(self._instructions.get(pc, f".long {word:#010x}"))
        return KernelFault(wave, pc, label, text, cause)

    def _written_at_entry(self) -> int:
        kernel = self.kernel
        packed_ids = self.code.target.name == "gfx90a"
        item_ids = (1 << (1 if packed_ids else kernel.item_id_dimensions)) - 1
        kernarg = 0 if kernel.kernarg_sgpr is None else 3 << kernel.kernarg_sgpr
        group_ids = sum(1 << code for code in kernel.group_id_sgprs if code is not None)
        return EXEC_PAIR | 1 << TRAPSTS | item_ids << VGPR0 | kernarg | group_ids

    def _build(self, pc: int, all_lanes: bool, board: Scoreboard) -> Block:
        block = Block(pc, board)
        finished = False
        while not finished:
            pc = block.end
            try:
                finished = self._extend(block, all_lanes)
            except Violation as violation:  # The instructions before it still run first.
                block.steps.append(_raiser(str(violation)))
                finished = True
            block.step_pcs += [pc] * (len(block.steps) - len(block.step_pcs))
        return block

    def _extend(self, block: Block, all_lanes: bool) -> bool:
        """Add the next instruction to a block, and say whether it is the last."""
        pc = block.end
        if pc not in self._instructions:
            self._instructions[pc] = decode(self.code, pc)
        instruction = self._instructions[pc]
        before, block.board = block.board, self._rules.advance(block.board, instruction, all_lanes)
        reads = instruction.reads & VGPRS & ~before.written
        writes = instruction.writes & VGPRS & ~block.board.written
        if reads or writes:
            block.steps.append(vector.track_lanes(instruction, reads, writes))
        if (pc, all_lanes) not in self._steps:
            self._steps[pc, all_lanes] = self._translate(instruction, all_lanes)
        block.steps += self._steps[pc, all_lanes]
        block.instructions.append(instruction)
        block.end += instruction.size
        block.cycles += _CYCLES_PER_ISSUE * wait_states(instruction)
        if instruction.op.kind == "sleep":
            block.cycles += _CYCLES_PER_SLEEP * (instruction.sources[0].value & 127)
        return (
            instruction.op.kind in _ENDS_BLOCK
            or instruction.counts.vmcnt is not None
            or bool(instruction.writes & EXEC_PAIR)
        )

    def _translate(self, instruction: Instruction, all_lanes: bool) -> list[Step]:
        flush = self.kernel.denormal_mode == _FLUSH_ALL
        mode = Mode(self.code.target.generation, flush, all_lanes)
        steps = [
            _literal_loader(source.value)
            for source in instruction.sources
            if source.code == LITERAL and source.type != "k"
        ]
        if step := _BUILDERS[instruction.op.kind](instruction, mode):
            steps.append(step)
        if instruction.writes & EXEC_PAIR:
            steps.append(Wave.refresh_exec)
        return steps


@lru_cache(maxsize=8)
def load_program(code_object: bytes, name: str) -> Program:
    return Program(read_code_object(code_object), name)


def _literal_loader(value: int) -> Step:
    def step(wave: Wave) -> None:
        wave.s[LITERAL] = value

    return step


def _raiser(cause: str) -> Step:
    def step(wave: Wave) -> None:
        raise Violation(cause)

    return step
