"""Steps for the scalar unit: arithmetic, branches and program control."""

from collections.abc import Callable

from gcnsynth.backends.gcn.emulator.instruction import (
    INLINE_INTEGERS,
    LITERAL,
    SCC,
    Instruction,
    Operand,
)
from gcnsynth.backends.gcn.emulator.wave import WORD, Mode, Step, Wave


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def reader(operand: Operand) -> Callable[[Wave], int]:
    """Return a function that gives a scalar operand's value, as its type reads it."""
    code = operand.code
    if operand.type == "k":
        immediate = _signed(operand.value, 16)
        return lambda wave: immediate
    if operand.width == 2 and operand.registers:
        return lambda wave: wave.pair(code)
    if operand.width == 2:
        constant = operand.value if code == LITERAL else INLINE_INTEGERS[code] % 2**64
        return lambda wave: constant
    if operand.type == "i":
        return lambda wave: _signed(wave.s[code], 32)
    return lambda wave: wave.s[code]


def compute(instruction: Instruction, mode: Mode) -> Step:
    function, scc = instruction.op.function, instruction.op.scc
    readers = [reader(source) for source in instruction.sources]
    result = instruction.results[0]
    code, width = result.code, 0 if result.implied else result.width

    def step(wave: Wave) -> None:
        sources = [read(wave) for read in readers]
        value = function(*sources)
        if width == 1:
            wave.s[code] = value & WORD
        elif width == 2:
            wave.set_pair(code, value)
        if scc:
            wave.s[SCC] = scc(value, *sources)

    return step


def branch(instruction: Instruction, mode: Mode) -> Step:
    distance, *conditions = [reader(source) for source in instruction.sources]
    taken = instruction.op.function

    def step(wave: Wave) -> None:
        if taken(*[read(wave) for read in conditions]):
            wave.pc += 4 * distance(wave)

    return step


def jump(instruction: Instruction, mode: Mode) -> Step:
    """s_getpc, s_setpc, and s_swappc, which is both."""
    readers = [reader(source) for source in instruction.sources]

    def step(wave: Wave) -> None:
        following = wave.dispatch.code_address + wave.pc
        for read in readers:
            wave.pc = read(wave) - wave.dispatch.code_address
        for result in instruction.results:
            wave.set_pair(result.code, following)

    return step


def get_register(instruction: Instruction, mode: Mode) -> Step:
    first, mask = instruction.bit_field

    def step(wave: Wave) -> None:
        wave.s[instruction.results[0].code] = wave.trapsts >> first & mask

    return step


def set_register(instruction: Instruction, mode: Mode) -> Step:
    first, mask = instruction.bit_field
    bits = (instruction.sources[0].value & mask) << first & WORD

    def step(wave: Wave) -> None:
        wave.trapsts = wave.trapsts & ~(mask << first) | bits

    return step


def read_clock(instruction: Instruction, mode: Mode) -> Step:
    code, ticks = instruction.results[0].code, instruction.op.function
    return lambda wave: wave.set_pair(code, ticks(wave.dispatch.clock.cycles))


def wait(instruction: Instruction, mode: Mode) -> Step | None:
    """Loads deliver at once, under the scoreboard's eye, so only stores have to be finished."""
    vmcnt = instruction.counts.vmcnt
    return None if vmcnt is None else lambda wave: wave.drain(vmcnt)


def idle(instruction: Instruction, mode: Mode) -> None:
    """s_nop and s_sleep only pass time."""
