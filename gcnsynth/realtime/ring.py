"""A queue of array rows in shared memory, on which neither side ever waits."""

import ctypes
import threading
from functools import cached_property
from multiprocessing.sharedctypes import RawArray
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)

_WRITTEN, _TAKEN = range(2)


class Ring(Generic[Scalar]):
    """One thread writes and one reads, each in any process. Pass it to a child before using it."""

    def __init__(self, capacity: int, width: int, kind: type[Scalar]) -> None:
        self.capacity, self._kind = capacity, kind
        self._memory = RawArray(ctypes.c_ubyte, capacity * width * np.dtype(kind).itemsize)
        self._counts = RawArray(ctypes.c_int64, 2)

    @cached_property
    def _rows(self) -> NDArray[Scalar]:
        return np.ctypeslib.as_array(self._memory).view(self._kind).reshape(self.capacity, -1)

    @property
    def taken(self) -> int:
        """The rows read or skipped so far."""
        return int(self._counts[_TAKEN])

    def __len__(self) -> int:
        taken = self.taken
        return int(self._counts[_WRITTEN]) - taken

    def write(self, rows: NDArray[Scalar]) -> int:
        """Add as many rows as fit, and return how many that is."""
        count = min(len(rows), self.capacity - len(self))
        at = self._counts[_WRITTEN] % self.capacity
        head = min(count, self.capacity - at)
        self._rows[at : at + head] = rows[:head]
        if head < count:
            self._rows[: count - head] = rows[head:count]
        _fence()
        self._counts[_WRITTEN] += count
        return count

    def read(self, most: int | None = None) -> NDArray[Scalar]:
        """Take a copy of the oldest rows."""
        count = len(self) if most is None else min(most, len(self))
        at = self.taken % self.capacity
        _fence()
        rows = self._rows[at : at + count].copy()
        if len(rows) < count:
            rows = np.concatenate([rows, self._rows[: count - len(rows)]])
        self.skip(count)
        return rows

    def skip(self, count: int) -> None:
        """Drop the oldest rows. This is the reader's to call."""
        _fence()
        self._counts[_TAKEN] += count


def _fence() -> None:
    """Keep rows and counts in order for the other process, also on Arm.

    Python has no call for a memory fence, and a shared lock could make the audio callback wait.
    Releasing and then acquiring a lock of our own orders memory, and never waits.
    """
    lock = threading.Lock()
    lock.acquire()
    lock.release()
    lock.acquire()
