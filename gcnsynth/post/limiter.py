"""The limiter."""

import math

import numpy as np

from gcnsynth.errors import BackendError
from gcnsynth.tables import Audio

THRESHOLD = 0.75  # -2.5 dBFS: below it, samples pass untouched
CEILING = 0.99

_RECOVERY_PER_S = 0.7


class Limiter:
    """Turns down at once, through a soft knee, and recovers slowly. It adds no delay.

    It follows the reciprocal of the peak level. That rises by a power of two each sample, so
    float64 holds every value exactly, wherever a chunk starts.
    """

    def __init__(self, rate: int) -> None:
        self._step = 2.0 ** round(math.log2(_RECOVERY_PER_S / rate))
        self._open = float(np.float32(1 / THRESHOLD))
        self._room = self._open
        self.peak = 0.0  # of the last chunk, before limiting
        self.reduction_db = 0.0  # the most so far

    def process(self, audio: Audio) -> None:
        """Limit in place."""
        self.peak = float(max(audio.max(), -audio.min()))
        if not math.isfinite(self.peak):
            raise BackendError("the engine's output is not finite")
        if self.peak <= THRESHOLD and self._room == self._open:
            return
        size = np.abs(audio)
        room = 1 / np.maximum(np.maximum(size[:, 0], size[:, 1]), np.float32(THRESHOLD))
        ramp = np.arange(1, len(audio) + 1) * self._step
        held = np.minimum(np.minimum.accumulate(room - ramp), self._room) + ramp
        self._room = float(held[-1])
        over = (1 / held - 1 / self._open) / (CEILING - THRESHOLD)
        gain = (1 / self._open + (CEILING - THRESHOLD) * over / (1 + over)) * held
        audio *= gain.astype(np.float32)[:, None]
        self.reduction_db = max(self.reduction_db, -20 * math.log10(gain.min()))
