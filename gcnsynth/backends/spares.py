"""Keeps the memory of closed engines for those that follow.

Fresh memory costs a page fault for each page, and a GPU's driver stalls as it frees.
"""

import math
from collections.abc import Hashable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class SparePool(Generic[_Item]):
    """Items of one kind can stand in for each other. Any thread may call this.

    It takes no lock, because a forgotten `Synth` is closed by the garbage collector, which may run
    in the middle of these very calls.
    """

    def __init__(self) -> None:
        self._kept: dict[object, tuple[Hashable, _Item, int]] = {}  # oldest first

    def take(self, kind: Hashable) -> _Item | None:
        """The newest of this kind."""
        for key, (its_kind, item, _) in reversed(self._kept.copy().items()):
            if its_kind == kind and self._kept.pop(key, None) is not None:
                return item
        return None

    def keep(
        self, kind: Hashable, item: _Item, size: int = 0, most_bytes: float = math.inf
    ) -> None:
        """Keep it, and drop the oldest others while all together are too large."""
        self._kept[object()] = kind, item, size
        kept = self._kept.copy()
        while len(kept) > 1 and sum(each for *_, each in kept.values()) > most_bytes:
            del kept[oldest := next(iter(kept))]
            self._kept.pop(oldest, None)
