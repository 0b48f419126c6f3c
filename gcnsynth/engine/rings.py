"""The past that the kernels' delays and room keep, as the host reads and edits it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_EDGE = 256  # samples over which the oldest past fades in, in a ring that has grown


@functools.lru_cache(maxsize=16)
def rise(count: int) -> NDArray[np.float32]:
    """A smooth way from 0 to 1 in so many samples."""
    return (np.sin(np.pi / 2 * (np.arange(count) + 0.5) / count) ** 2).astype(np.float32)


@dataclass(frozen=True)
class DelayLines:
    """In each row, sample n lies at n % length, and the first ones stand again behind the end.

    `now` is the number of the next sample to be written. With no length, the past is silence.
    """

    rows: NDArray[np.float32]
    length: int

    def last(self, now: int, count: int, ago: Any = None) -> NDArray[np.float32]:
        """The last samples, oldest first, or those before each of so many samples `ago`."""
        if not self.length:
            return np.zeros((len(self.rows), count), np.float32)
        if ago is None and count <= (end := now % self.length):
            return self.rows[:, end - count : end].copy()
        ago = np.reshape(0 if ago is None else ago, (-1, 1))
        ages = np.minimum(ago + np.arange(count, 0, -1), self.length)
        starts = self.rows.shape[1] * np.arange(len(self.rows))[:, None]
        return np.asarray(self.rows.take(starts + ((now - ages) & (self.length - 1))))

    def write(self, now: int, samples: NDArray[Any]) -> None:
        """Replace the last samples."""
        samples, rows, length = samples[..., -self.length :], self.rows, self.length
        count, end = samples.shape[-1], now % length
        late = min(count, end)
        rows[:, end - late : end] = samples[..., count - late :]
        rows[:, length - (count - late) : length] = samples[..., : count - late]
        rows[:, length:] = rows[:, : rows.shape[1] - length]

    def splice(self, now: int, stale: NDArray[Any], fresh: NDArray[np.float32]) -> None:
        """Write `stale`, and let its end fade into `fresh`."""
        count = fresh.shape[-1]
        stale[:, -count:] += (fresh - stale[:, -count:]) * rise(count)
        self.write(now, stale)


def copy(old: DelayLines, new: DelayLines, now: int) -> None:
    """Give silent rings as much of the others' past as they can hold."""
    if old.length == new.length:
        new.rows[:] = old.rows
    elif old.length and new.length:
        past = np.roll(old.rows[:, : old.length], -now, axis=1)
        if new.length > old.length:
            edge = min(_EDGE, old.length // 4)
            past[:, :edge] *= rise(edge)
        new.write(now, past)
