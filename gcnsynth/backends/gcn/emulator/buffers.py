"""Steps that reach global memory: buffer instructions, scalar loads and cache control."""

from collections.abc import Callable

import numpy as np

from gcnsynth.backends.gcn.emulator import mtype
from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.instruction import VGPR0, Instruction
from gcnsynth.backends.gcn.emulator.memory import (
    LINE_WORDS,
    Allocation,
    Index,
    Store,
    Words,
    overlay,
)
from gcnsynth.backends.gcn.emulator.wave import LANES, Mode, Step, Wave

_ADDRESS_BITS = 48
# Fields of a buffer resource's last word.
_DATA_FORMAT = 15 << 15
_ADD_THREAD_ID_OR_TYPE = 1 << 23 | 3 << 30


def _buffer_base(wave: Wave, resource: int, end: int) -> int:
    """Return a raw buffer's address, once it is known to reach to byte `end`."""
    base, records = wave.pair(resource), wave.s[resource + 2]
    if base >> _ADDRESS_BITS or wave.s[resource + 3] & _ADD_THREAD_ID_OR_TYPE:
        raise Violation("the resource is not a raw buffer: it has a stride, a swizzle or a type")
    if end > records:
        raise Violation(f"the access ends at byte {end}, outside a buffer of {records} bytes")
    return base


def _check_alignment(bits: int) -> None:
    if bits % 4:
        raise Violation("the address or an offset is not a multiple of 4")


def _addresser(
    instruction: Instruction, mode: Mode
) -> Callable[[Wave], tuple[Allocation, Index, int, int]]:
    """Return a function that gives the allocation, its words by dword and lane, and their range."""
    resource, soffset, *vgprs = (source.code for source in instruction.sources)
    dwords = instruction.op.dwords
    has_address = len(vgprs) > (instruction.op.kind == "store")
    by_dword, no_address = np.arange(dwords)[:, None], np.zeros(LANES, np.uint32)

    def address(wave: Wave) -> tuple[Allocation, Index, int, int]:
        row = wave.u[vgprs[0]] if has_address else no_address
        offsets = row[wave.lanes].astype(np.int64)
        shared = wave.s[soffset] + instruction.offsets[0]
        start, end = shared + int(offsets.min()), shared + int(offsets.max()) + 4 * dwords
        base = _buffer_base(wave, resource, end)
        if not wave.s[resource + 3] & _DATA_FORMAT:
            raise Violation("the resource's DATA_FORMAT is 0, which is invalid")
        _check_alignment(base | shared | int(np.bitwise_or.reduce(offsets)))
        allocation = wave.dispatch.memory.holding(base + start, base + end)
        mtype.check(mode.generation, wave.s[resource + 3], allocation.host)
        origin = base - allocation.address
        index = (offsets + (origin + shared) >> 2) + by_dword
        return allocation, index, (origin + start) // 4, (origin + end) // 4 - 1

    return address


def _with_own_stores(
    wave: Wave, values: Words, allocation: Allocation, index: Index, first: int, last: int
) -> Words:
    """A wave sees its own stores at once."""
    for own in wave.in_flight:
        if isinstance(own, Store) and own.touches(allocation, first, last):
            values = overlay(values, index, own.by_word)
    return values


def load(instruction: Instruction, mode: Mode) -> Step:
    address, row = _addresser(instruction, mode), instruction.results[0].code - VGPR0
    last_word = instruction.sources[0].code + 3  # of the resource
    rows = slice(row, row + instruction.op.dwords)

    def step(wave: Wave) -> None:
        wave.issue(None)
        if not wave.exec:
            return
        allocation, index, first, last = address(wave)
        memory, l1 = wave.dispatch.memory, wave.unit.l1
        if instruction.glc:
            values = memory.read(allocation, index, glc=True)
        else:
            volatile = mtype.is_volatile(mode.generation, wave.s[last_word])
            values = l1.read(allocation, index, lambda i: memory.read(allocation, i), volatile)
        values = _with_own_stores(wave, values, allocation, index, first, last)
        if l1.has_survivors and not instruction.glc:
            fresh = memory.read(allocation, index, glc=True)
            fresh = _with_own_stores(wave, fresh, allocation, index, first, last)
            stale = index[l1.survived(allocation, index) & (values != fresh)]
            if stale.size:
                raise mtype.stale_line(mode.generation, allocation.address + 4 * int(stale.min()))
        wave.vgprs[rows, wave.lanes] = values

    return step


def store(instruction: Instruction, mode: Mode) -> Step:
    address, row = _addresser(instruction, mode), instruction.sources[-1].code - VGPR0
    rows = slice(row, row + instruction.op.dwords)

    def step(wave: Wave) -> None:
        if not wave.exec:
            wave.issue(None)
            return
        allocation, index, first, last = address(wave)
        values = wave.vgprs[rows, wave.lanes].copy()
        wave.issue(Store(allocation, index, values, first, last))

    return step


def scalar_load(instruction: Instruction, mode: Mode) -> Step:
    base, *offset_registers = instruction.sources
    result, dwords = instruction.results[0].code, instruction.op.dwords
    line_bytes = 4 * LINE_WORDS

    def step(wave: Wave) -> None:
        offset = wave.s[offset_registers[0].code] if offset_registers else instruction.offsets[0]
        origin = wave.pair(base.code)
        _check_alignment(origin | offset)
        start, memory, lines = origin + offset, wave.dispatch.memory, wave.unit.scalar_lines
        allocation = memory.holding(start, start + 4 * dwords)
        if allocation.host and mode.generation in mtype.GENERATIONS:
            raise Violation(
                f"host memory needs MTYPE {mtype.UNCACHED} (uncached) on gfx{mode.generation}: "
                "a scalar load has no resource to ask for it, so the L2 may serve stale data"
            )
        words = []
        for line in range(start - start % line_bytes, start + 4 * dwords, line_bytes):
            if line not in lines:
                index = (line - allocation.address) // 4 + np.arange(LINE_WORDS)
                lines[line] = memory.read(allocation, index).tolist()
            words += lines[line]
        skipped = start % line_bytes // 4
        for code, word in enumerate(words[skipped : skipped + dwords], result):
            wave.s[code] = word

    return step


def invalidate_l1(instruction: Instruction, mode: Mode) -> Step:
    return lambda wave: wave.unit.l1.invalidate()


def invalidate_volatile(instruction: Instruction, mode: Mode) -> Step:
    return lambda wave: wave.unit.l1.invalidate_volatile()


def invalidate_l2(instruction: Instruction, mode: Mode) -> Step:
    return lambda wave: wave.dispatch.memory.l2.invalidate()


def write_back_l2(instruction: Instruction, mode: Mode) -> Step:
    """It queues behind the wave's earlier stores, and is done when vmcnt says so."""
    return lambda wave: wave.issue(wave.dispatch.memory.write_back)
