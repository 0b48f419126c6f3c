"""Keeps the memory of closed engines for those that follow.

Fresh memory costs a page fault for each page, and a GPU's driver stalls as it frees.
"""

import math
import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class SparePool(Generic[_Item]):
    """Items of one kind can stand in for each other. Any thread may call this."""

    def __init__(self) -> None:
        self._kept: list[tuple[Hashable, _Item, int]] = []  # oldest first
        self._lock = threading.Lock()

    def take(self, kind: Hashable) -> _Item | None:
        """The newest of this kind."""
        with self._lock:
            for index in reversed(range(len(self._kept))):
                if self._kept[index][0] == kind:
                    return self._kept.pop(index)[1]
        return None

    def keep(
        self, kind: Hashable, item: _Item, size: int = 0, most_bytes: float = math.inf
    ) -> None:
        """Keep it, and drop the oldest others while all together are too large."""
        with self._lock:
            self._kept.append((kind, item, size))
            while len(self._kept) > 1 and sum(each for *_, each in self._kept) > most_bytes:
                del self._kept[0]
