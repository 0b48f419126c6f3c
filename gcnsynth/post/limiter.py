"""The limiter."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import BackendError
from gcnsynth.tables import Audio

THRESHOLD = 0.75  # -2.5 dBFS: below it, samples pass untouched
CEILING = 0.99

_RECOVERY_PER_S = 0.35
_THRESHOLD = np.float32(THRESHOLD)


class Limiter:
    """Turns down at once, through a soft knee, and recovers slowly. It adds no delay.

    It follows the reciprocal of the peak level. That rises by a power of two each sample, so
    float64 holds every value exactly, wherever a chunk starts.
    """

    def __init__(self, rate: int) -> None:
        self._step = 2.0 ** round(math.log2(_RECOVERY_PER_S / rate))
        self._open = float(np.float32(1 / THRESHOLD))
        self._room = self._open
        self._ramp: NDArray[np.floating] = np.zeros(0)
        self.reduction_db = 0.0  # the most so far

    def process(self, audio: Audio) -> None:
        """Limit in place."""
        peak = float(max(np.maximum.reduce(audio, None), -np.minimum.reduce(audio, None)))
        if not math.isfinite(peak):
            raise BackendError("the engine's output is not finite")
        if peak > THRESHOLD:
            self.reduction_db = max(self.reduction_db, -20 * math.log10(_gain(1 / peak)))
        elif self._room == self._open:
            return
        if len(self._ramp) != len(audio):
            self._ramp = np.arange(1, len(audio) + 1) * self._step
        # Mere recovery gets no short cut: code that runs seldom is slow just when a chord needs it.
        size = np.abs(audio)
        held = 1 / np.maximum(np.maximum(size[:, 0], size[:, 1]), _THRESHOLD) - self._ramp
        held[0] = min(held[0], self._room)
        np.minimum.accumulate(held, out=held)
        held += self._ramp
        self._room = float(held[-1])
        np.multiply(audio, _gain(held)[:, None], out=audio, casting="same_kind")


def _gain(room: Any) -> Any:
    """What takes a peak of 1 / room onto a hyperbola from the threshold towards the ceiling."""
    knee = CEILING - THRESHOLD
    return room * (CEILING - knee**2 / (1 / room + (knee - THRESHOLD)))
