"""What bits 27 to 29 of a buffer resource's last word mean to the caches, by generation.

They are the memory type, MTYPE, on gfx7 and gfx8. On gfx9 the page tables hold that, and bit 27
is NV, "non-volatile". So a clear field gives volatile lines on gfx9, but not on gfx7 or gfx8.
"""

from gcnsynth.backends.gcn.emulator.faults import Violation

NON_VOLATILE, CACHED, UNCACHED = 0, 1, 3
GENERATIONS = (7, 8)  # that have these types


def _field(word: int) -> int:
    return word >> 27 & 7


def is_volatile(generation: int, word: int) -> bool:
    """Say whether a load through the resource marks the L1 lines that it fills as volatile."""
    if generation in GENERATIONS:
        return _field(word) != NON_VOLATILE
    return generation == 6 or not _field(word)


def check(generation: int, word: int, host: bool) -> None:
    """Raise unless the resource may be used on this memory, the host's or the device's."""
    field = _field(word)
    if generation == 9 and field > 1:
        raise Violation("the resource sets bit 28 or 29, which gfx9 reserves: it has no MTYPE")
    if generation not in GENERATIONS:
        return
    if field not in (NON_VOLATILE, CACHED, UNCACHED):
        raise Violation(f"the resource has MTYPE {field}; this card has only 0, 1 and 3")
    if host and field != UNCACHED:
        raise Violation(
            f"host memory needs MTYPE {UNCACHED} (uncached) on gfx{generation}: with MTYPE "
            f"{field}, the L2 may serve stale data and hold stores back"
        )


def stale_line(generation: int, address: int) -> Violation:
    """The error for a load that got an old value from a non-volatile line."""
    cause = f"MTYPE {NON_VOLATILE}" if generation in GENERATIONS else "NV set"
    cure = f"MTYPE {CACHED}" if generation in GENERATIONS else "NV clear"
    return Violation(
        f"stale read at {address:#x}: its L1 line was loaded with {cause}, so it is not volatile "
        f"and outlives buffer_wbinvl1_vol and the start of a launch; use buffer_wbinvl1 or {cure}"
    )
