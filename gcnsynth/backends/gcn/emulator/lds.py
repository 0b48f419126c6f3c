"""Steps for the local data share. One wave is a whole work-group, so it has the LDS to itself."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcnsynth.backends.gcn.emulator.dpp import quad_permutation
from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.instruction import M0, Instruction
from gcnsynth.backends.gcn.emulator.memory import Index
from gcnsynth.backends.gcn.emulator.wave import LANES, Mode, Step, Wave, first_lane, mask_to_lanes

_LARGEST_LDS = 65536
_QUAD_MODE = 0x8000


class _Pattern(NamedTuple):
    """The addresses in a VGPR's active lanes. Loops use the same few again and again."""

    words: Index
    word_set: int  # a bit for each word
    highest: int
    low_bits: int  # of all the addresses together


@lru_cache(maxsize=4096)
def _pattern(row: bytes, lanes: int) -> _Pattern:
    addresses = np.frombuffer(row, np.uint32)[mask_to_lanes(lanes)].astype(np.int64)
    words, highest = addresses >> 2, int(addresses.max())
    word_set = sum(1 << word for word in set(words.tolist())) if highest < _LARGEST_LDS else 0
    return _Pattern(words, word_set, highest, int(np.bitwise_or.reduce(addresses)) & 7)


def _addresser(instruction: Instruction, mode: Mode) -> Callable[[Wave], _Pattern]:
    """Return a function that gives an access's addresses, once it has checked them."""
    code, size = instruction.sources[0].code, 4 * instruction.op.dwords
    reach, first_offset = max(instruction.offsets) + size, instruction.offsets[0]
    m0_limits = mode.generation < 9

    def address(wave: Wave) -> _Pattern:
        pattern = _pattern(wave.u[code].tobytes(), wave.exec)
        end = pattern.highest + reach
        if end > wave.lds.nbytes:
            raise Violation(f"the LDS access ends at byte {end}, of {wave.lds.nbytes} declared")
        if m0_limits and end > wave.s[M0]:
            raise Violation(f"the LDS access ends at byte {end}, past M0 = {wave.s[M0]}")
        if (pattern.low_bits | first_offset) % size:
            raise Violation(f"the LDS address or offset is not a multiple of {size}")
        return pattern

    return address


def _word_offsets(instruction: Instruction) -> list[int]:
    dwords = range(instruction.op.dwords)
    return [offset // 4 + dword for offset in instruction.offsets for dword in dwords]


def read(instruction: Instruction, mode: Mode) -> Step:
    address = _addresser(instruction, mode)
    moves = list(enumerate(_word_offsets(instruction), instruction.results[0].code))

    def step(wave: Wave) -> None:
        if not wave.exec:
            return
        words, word_set, _, _ = address(wave)
        for code, offset in moves:
            if missing := word_set << offset & wave.lds_unwritten:
                raise Violation(f"the LDS word at byte {4 * first_lane(missing)} is uninitialised")
            wave.u[code][wave.lanes] = wave.lds[offset:][words]

    return step


def write(instruction: Instruction, mode: Mode) -> Step:
    address = _addresser(instruction, mode)
    data = instruction.sources[1 : 1 + instruction.op.accesses]
    codes = [operand.code + dword for operand in data for dword in range(operand.width)]
    moves = list(zip(codes, _word_offsets(instruction), strict=True))
    if len(set(instruction.offsets)) < len(data):  # Equal offsets make one access, of DATA0.
        moves = moves[: instruction.op.dwords]

    def step(wave: Wave) -> None:
        if not wave.exec:
            return
        words, word_set, _, _ = address(wave)
        for code, offset in moves:
            wave.lds[offset:][words] = wave.u[code][wave.lanes]
            if fresh := word_set << offset & wave.lds_unwritten:
                wave.lds_unwritten ^= fresh

    return step


def swizzle(instruction: Instruction, mode: Mode) -> Step:
    pattern, lane = instruction.offsets[0], np.arange(LANES)
    if pattern < _QUAD_MODE:
        keep, force, flip = pattern & 31, pattern >> 5 & 31, pattern >> 10
        origin = (lane & (32 | keep) | force) ^ flip
    elif pattern <= _QUAD_MODE | 0xFF:
        origin = quad_permutation(pattern)
    else:
        raise Violation("the rotate and FFT swizzles are not modelled")
    result, source = instruction.results[0].code, instruction.sources[0].code

    def step(wave: Wave) -> None:
        values = wave.u[source] if mode.all_lanes else wave.u[source] * wave.active
        wave.u[result][wave.lanes] = values[origin][wave.lanes]

    return step
