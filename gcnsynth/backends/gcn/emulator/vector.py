"""Steps for the vector ALU."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gcnsynth.backends.gcn.emulator import scalar
from gcnsynth.backends.gcn.emulator.dpp import Dpp, route
from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.instruction import VGPR0, Instruction, Operand, register_name
from gcnsynth.backends.gcn.emulator.isa import Row
from gcnsynth.backends.gcn.emulator.wave import (
    LANES,
    Mode,
    Step,
    Wave,
    first_lane,
    lanes_to_mask,
    mask_to_lanes,
)

_SMALLEST_NORMAL = np.array(np.finfo(np.float32).smallest_normal)
# A product with this underflows just where the other factor is a denormal: one cheap test.
_ALMOST_ONE = np.array(1 - 2.0**-24, np.float32)


def _flushed(values: Row) -> Row:
    return np.asarray(values * (np.abs(values) >= _SMALLEST_NORMAL))


def _flushes(instruction: Instruction, mode: Mode) -> bool:
    return mode.flush_denormals or instruction.op.always_flushes


def _reader(operand: Operand, flush: bool) -> Callable[[Wave], Row]:
    code = operand.code
    if operand.type == "m":
        read_mask = scalar.reader(operand)
        return lambda wave: mask_to_lanes(read_mask(wave))
    if operand.type == "u":
        return lambda wave: wave.u[code]
    absolute, negate, as_bits = operand.absolute, operand.negate, operand.type == "b"

    def read(wave: Wave) -> Row:
        values = wave.f[code]
        if absolute:
            values = np.abs(values)
        if negate:
            values = -values
        if as_bits:
            return values.view(np.uint32)
        return _flushed(values) if flush else values

    return read


def _across_lanes(read: Callable[[Wave], Row], dpp: Dpp) -> Callable[[Wave], Row]:
    def fetch(wave: Wave) -> Row:
        origin, fetches, _ = route(dpp, wave.exec)
        return np.where(fetches, read(wave)[origin], 0)

    return fetch


def _call(instruction: Instruction, flush_sources: bool) -> Callable[[Wave, Row], object]:
    """Return a function that computes an instruction, in every lane, into a given row."""
    function, sources = instruction.op.function, instruction.sources
    modified = instruction.dpp or any(x.absolute or x.negate for x in sources)
    if instruction.op.kind == "arithmetic" and not modified:
        a, b, c = sources[0].code, sources[1].code, sources[-1].code
        if len(sources) == 2:
            return lambda wave, out: function(wave.f[a], wave.f[b], out)
        return lambda wave, out: function(wave.f[a], wave.f[b], wave.f[c], out)
    readers = [_reader(source, flush_sources) for source in sources]
    if instruction.dpp:
        readers[0] = _across_lanes(readers[0], instruction.dpp)
    return lambda wave, out: function(*[read(wave) for read in readers], out)


def compute(instruction: Instruction, mode: Mode) -> Step:
    """For speed, sums and products flush only their results, not their sources."""
    flush = _flushes(instruction, mode)
    call = _call(instruction, flush and instruction.op.kind != "arithmetic")
    code, is_float = instruction.results[0].code, instruction.results[0].type == "f"
    flush_result, dpp, multiply = flush and is_float, instruction.dpp, np.multiply
    all_lanes = mode.all_lanes and not dpp

    def step(wave: Wave) -> None:
        result = (wave.f if is_float else wave.u)[code]
        out = result if all_lanes else np.empty_like(result)
        call(wave, out)
        if flush_result:
            multiply(out, _ALMOST_ONE, wave.scratch)
            if wave.underflowed:
                out[...] = _flushed(out)
                wave.underflowed = False
        if not all_lanes:
            np.copyto(result, out, where=route(dpp, wave.exec).writes if dpp else wave.active)

    return step


def compare(instruction: Instruction, mode: Mode) -> Step:
    call, code = _call(instruction, _flushes(instruction, mode)), instruction.results[0].code

    def step(wave: Wave) -> None:
        holds = np.empty(LANES, np.bool_)
        call(wave, holds)
        wave.set_pair(code, lanes_to_mask(holds) & wave.exec)

    return step


def compute_with_carry(instruction: Instruction, mode: Mode) -> Step:
    a, b = (source.code for source in instruction.sources)
    result, carry = (result.code for result in instruction.results)

    def step(wave: Wave) -> None:
        wide = np.empty(LANES, np.int64)
        instruction.op.function(wave.u[a].astype(np.int64), wave.u[b].astype(np.int64), wide)
        wrapped = wide.astype(np.uint32)
        np.copyto(wave.u[result], wrapped, where=wave.active)
        wave.set_pair(carry, lanes_to_mask(wide != wrapped) & wave.exec)

    return step


def _lane(instruction: Instruction) -> Callable[[Wave], int]:
    """Return a function that gives the one lane that an instruction works on."""
    if instruction.op.name in ("v_readfirstlane_b32", "ds_gws_barrier"):
        return lambda wave: first_lane(wave.exec)
    select = instruction.sources[1].code
    return lambda wave: wave.s[select] % LANES


def read_lane(instruction: Instruction, mode: Mode) -> Step:
    result, source, lane = instruction.results[0].code, instruction.sources[0], _lane(instruction)
    if not source.is_vgpr:
        raise Violation(f"{instruction.op.name} must read a VGPR")
    code = source.code

    def step(wave: Wave) -> None:
        wave.s[result] = wave.u[code].item(lane(wave))

    return step


def _lanes_used(instruction: Instruction) -> Callable[[Wave], int]:
    """Return a function that gives the lanes in which an instruction works."""
    if dpp := instruction.dpp:
        return lambda wave: lanes_to_mask(route(dpp, wave.exec).writes)
    if instruction.op.kind in ("readlane", "barrier"):
        lane = _lane(instruction)
        return lambda wave: 1 << lane(wave)
    return lambda wave: wave.exec


def _lanes_fetched(dpp: Dpp, wave: Wave) -> int:
    origin, fetches, _ = route(dpp, wave.exec)
    return sum(1 << lane for lane in set(origin[fetches].tolist()))


def _vgprs(registers: int) -> list[int]:
    return [code for code in range(VGPR0, registers.bit_length()) if registers >> code & 1]


def track_lanes(instruction: Instruction, reads: int, writes: int) -> Step:
    """Check and record, lane by lane, the VGPRs that the scoreboard cannot vouch for."""
    used, dpp = _lanes_used(instruction), instruction.dpp
    read = [
        (code, partial(_lanes_fetched, dpp) if dpp and position == 0 else used)
        for position, source in enumerate(instruction.sources)
        for code in _vgprs(source.registers & reads)
    ]
    written = _vgprs(writes)

    def step(wave: Wave) -> None:
        for code, lanes in read:
            if missing := lanes(wave) & ~wave.written_lanes[code]:
                name = register_name(code)
                raise Violation(f"{name} is uninitialised in lane {first_lane(missing)}")
        for code in written:
            wave.written_lanes[code] |= used(wave)

    return step
