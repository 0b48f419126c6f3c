"""Global memory and the caches in front of it, which stay stale for as long as they may."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np
from numpy.typing import NDArray

from gcnsynth.backends.gcn.emulator.faults import EmulatorError, Violation

Words = NDArray[np.uint32]
Index = NDArray[np.int64]  # of words in an allocation

LINE_WORDS = 16
_PAGE = 4096
# Just under a 4 GiB boundary, so that address arithmetic without a carry goes wrong.
_FIRST_ADDRESS = 0x7F00_0000_0000 - 4 * _PAGE


class Allocation:
    """A block of memory. It starts with every bit set: NaN as floats, and far out as offsets."""

    def __init__(self, address: int, size: int, host: bool) -> None:
        self.address = address
        self.size = size
        self.host = host
        lines = -(-size // (4 * LINE_WORDS))
        self.words: Words = np.full(lines * LINE_WORDS, 0xFFFFFFFF, np.uint32)
        self.bytes: NDArray[np.uint8] = self.words.view(np.uint8)[:size]


@dataclass(eq=False)
class Store:
    """A vector store on its way to memory. `first` and `last` bound its index."""

    allocation: Allocation
    index: Index
    values: Words
    first: int
    last: int

    def touches(self, allocation: Allocation, first: int, last: int) -> bool:
        return self.allocation is allocation and self.first <= last and first <= self.last

    @cached_property
    def by_word(self) -> dict[int, int]:
        return dict(zip(self.index.ravel().tolist(), self.values.ravel().tolist(), strict=True))


def overlay(values: Words, index: Index, newer: dict[int, int]) -> Words:
    """Return `values`, read from `index`, with the words in `newer` put in their place."""
    merged = list(map(newer.get, index.ravel().tolist(), values.ravel().tolist()))
    return np.array(merged, np.uint32).reshape(values.shape)


class _Copy:
    """What a cache holds of one allocation."""

    def __init__(self, size: int) -> None:
        self.words = np.zeros(size, np.uint32)
        self.epochs = np.zeros(size // LINE_WORDS, np.int64)  # in which each line was filled
        self.volatile = np.ones(size // LINE_WORDS, np.bool_)


class Cache:
    """A write-through cache that never evicts. Each invalidation begins a new epoch."""

    def __init__(self) -> None:
        self._copies: dict[Allocation, _Copy] = {}
        self._epoch = 1
        self._emptied = 1  # the epoch that the last full invalidation began
        self._has_non_volatile = False
        self.has_survivors = False  # lines that an invalidation of the volatile ones has left

    def read(
        self,
        allocation: Allocation,
        index: Index,
        fetch: Callable[[Index], Words],
        volatile: bool = True,
    ) -> Words:
        """`volatile` marks the lines that this read fills. A line that it hits keeps its mark."""
        if allocation not in self._copies:
            self._copies[allocation] = _Copy(allocation.words.size)
        copy = self._copies[allocation]
        lines = index // LINE_WORDS
        missing = lines[copy.epochs[lines] != self._epoch]
        if self.has_survivors:
            missing = missing[copy.volatile[missing] | (copy.epochs[missing] < self._emptied)]
        if missing.size:
            wanted = missing[:, None] * LINE_WORDS + np.arange(LINE_WORDS)
            copy.words[wanted] = fetch(wanted)
            copy.epochs[missing] = self._epoch
            copy.volatile[missing] = volatile
            self._has_non_volatile |= not volatile
        return copy.words[index]

    def survived(self, allocation: Allocation, index: Index) -> NDArray[np.bool_]:
        """Say which of the words just read lie in lines from before the last invalidation."""
        return self._copies[allocation].epochs[index // LINE_WORDS] < self._epoch

    def write(self, store: Store) -> None:
        if store.allocation in self._copies:
            self._copies[store.allocation].words[store.index] = store.values

    def invalidate(self) -> None:
        self._epoch += 1
        self._emptied = self._epoch
        self._has_non_volatile = self.has_survivors = False

    def invalidate_volatile(self) -> None:
        self._epoch += 1
        self.has_survivors = self._has_non_volatile


class ComputeUnit:
    """The caches that the waves of one compute unit share."""

    def __init__(self) -> None:
        self.l1 = Cache()
        self.scalar_lines: dict[int, list[int]] = {}  # by address; kept for a whole launch

    def begin_launch(self) -> None:
        self.l1.invalidate_volatile()
        self.scalar_lines.clear()


class Memory:
    """All allocations, as seen from below the compute units.

    With `l2_holds_host_memory`, as on gfx90a, plain loads of host memory may be stale in the
    L2, and stores to it stay there until they are written back.
    """

    def __init__(self, l2_holds_host_memory: bool) -> None:
        self._l2_holds_host_memory = l2_holds_host_memory
        self.l2 = Cache()
        self._dirty: dict[Allocation, dict[int, int]] = {}
        self._newest: Store | None = None
        self._allocations: dict[int, Allocation] = {}
        self._addresses: list[int] = []
        self._next_address = _FIRST_ADDRESS

    def allocate(self, size: int, host: bool = False) -> Allocation:
        """Addresses are never reused, and an unmapped page follows each allocation."""
        allocation = Allocation(self._next_address, size, host)
        self._next_address += (size // _PAGE + 2) * _PAGE
        self._allocations[allocation.address] = allocation
        self._addresses.append(allocation.address)
        return allocation

    def starting_at(self, address: int) -> Allocation:
        if address not in self._allocations:
            raise EmulatorError(f"no allocation starts at {address:#x}")
        return self._allocations[address]

    def free(self, allocation: Allocation) -> None:
        del self._allocations[allocation.address]
        self._addresses.remove(allocation.address)

    def holding(self, start: int, end: int) -> Allocation:
        """Return the allocation that holds all the bytes from `start` up to `end`."""
        position = bisect.bisect_right(self._addresses, start)
        if position:
            allocation = self._allocations[self._addresses[position - 1]]
            if end <= allocation.address + allocation.size:
                return allocation
        raise Violation(f"the access from {start:#x} to {end:#x} is outside any one allocation")

    def read(self, allocation: Allocation, index: Index, glc: bool = False) -> Words:
        if not (allocation.host and self._l2_holds_host_memory):
            return allocation.words[index]
        fetch = allocation.words.__getitem__
        values = fetch(index) if glc else self.l2.read(allocation, index, fetch)
        dirty = self._dirty.get(allocation)
        return overlay(values, index, dirty) if dirty else values

    def write(self, store: Store) -> None:
        if store.allocation.host and self._l2_holds_host_memory:
            self.l2.write(store)
            self._dirty.setdefault(store.allocation, {}).update(store.by_word)
            self._newest = store
        else:
            store.allocation.words[store.index] = store.values

    def write_back(self, chosen: Callable[[Allocation, int], bool] = lambda *_: True) -> None:
        """Let the host see the chosen words, or all, of those that wait in the L2."""
        for allocation, dirty in self._dirty.items():
            for word in [word for word in dirty if chosen(allocation, word)]:
                allocation.words[word] = dirty.pop(word)

    def trickle(self, random: Random) -> None:
        """Write back in the worst order: the newest store, often a flag, and half of the rest."""
        newest = self._newest
        if newest is not None:
            self.write_back(
                lambda allocation, word: (
                    (allocation is newest.allocation and word in newest.by_word)
                    or random.random() < 0.5
                )
            )
