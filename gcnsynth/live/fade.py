"""Starts and stops sound without a click."""

import numpy as np

from gcnsynth.tables import Audio

_FADE_S = 0.01


class Fade:
    """A gain that ramps between 0 and 1. It starts at 1, where samples pass untouched."""

    def __init__(self, rate: int) -> None:
        self._length = self._step = round(_FADE_S * rate)

    @property
    def frames_to_silence(self) -> int:
        """How long fading out would take from here."""
        return self._step

    def apply(self, audio: Audio, *, on: bool) -> None:
        """Scale in place, towards full level or silence."""
        if len(audio) and not (on and self._step == self._length):
            ramp = np.arange(1, len(audio) + 1)
            steps = np.clip(self._step + (ramp if on else -ramp), 0, self._length)
            audio *= (steps / self._length).astype(np.float32)[:, None]
            self._step = int(steps[-1])
