"""The limiter."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gcnsynth.errors import BackendError
from gcnsynth.tables import Audio

THRESHOLD = 0.75  # -2.5 dBFS: below it, samples pass untouched
CEILING = 0.99

_RECOVERY_PER_S = 0.35  # of the gain
_GRAIN = 2.0**-23  # float32 holds every multiple of this from -2 to 2


def peak_of(audio: Audio) -> float:
    """The largest magnitude."""
    return max(audio.item(audio.argmax()), -audio.item(audio.argmin())) if len(audio) else 0.0


class Limiter:
    """Turns down at once, through a soft knee, and recovers slowly. It adds no delay.

    The gain and its steps are multiples of `_GRAIN`, so no sum is rounded, wherever a chunk starts.
    NumPy's reductions, casts and broadcasts are avoided: they run so much code that, with cold
    caches, they would take longer than all the rest of a live buffer.
    """

    def __init__(self, rate: int, measure: Callable[[Audio], float] = peak_of) -> None:
        self._measure = measure
        self.found = 0.0  # the peak of the last audio, before it was limited
        self._step = 2.0 ** round(math.log2(_RECOVERY_PER_S / rate))
        self._ramp = _ramp(rate // 4, self._step)
        self._gain = 1.0
        self._peak = 0.0

    @property
    def reduction_db(self) -> float:
        """The most so far."""
        return -20 * math.log10(_gain_for(self._peak)) if self._peak > THRESHOLD else 0.0

    def process(self, audio: Audio) -> None:
        """Limit one or two channels in place."""
        self.found = peak = self._measure(audio)
        if not math.isfinite(peak):
            raise BackendError("the engine's output is not finite")
        if (peak <= THRESHOLD and self._gain == 1) or not len(audio):
            return
        if len(audio) > (piece := len(self._ramp)):
            for first in range(0, len(audio), piece):
                self.process(audio[first : first + piece])
            self.found = peak
            return
        left, right, ramp = audio[:, 0], audio[:, -1], self._ramp[: len(audio)]
        start: Any = self._gain  # what each frame's gain has been rising from
        if peak > THRESHOLD and _gain_for(peak) < start + (len(audio) + 1) * self._step:
            self._peak = max(self._peak, peak)
            size = np.maximum(np.maximum(abs(left), abs(right)), THRESHOLD)
            start = np.floor(_gain_for(size) / _GRAIN) * _GRAIN - ramp
            start[0] = min(start.item(0), self._gain)
            start = np.minimum.accumulate(start)
        gain = np.minimum(start + ramp, 1.0)
        self._gain = gain.item(-1)
        left *= gain
        if audio.shape[1] > 1:
            right *= gain


@functools.cache
def _ramp(frames: int, step: float) -> Audio:
    return np.arange(1, frames, dtype=np.float32) * np.float32(step)


def _gain_for(peak: Any) -> Any:
    """What takes a peak onto a hyperbola from the threshold towards the ceiling."""
    knee = CEILING - THRESHOLD
    return (CEILING - knee**2 / (peak + (knee - THRESHOLD))) / peak
