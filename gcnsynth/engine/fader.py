"""Volume and expression."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from gcnsynth.layout import BLOCK
from gcnsynth.tables import Audio

_GLIDE_S = 0.01


class Fader:
    """Glides to each new gain, so that a controller's steps do not crackle."""

    def __init__(self, rate: int, gain: float) -> None:
        self._glide = _GLIDE_S * rate
        self._fixed = gain
        self._changes: deque[tuple[int, float, bool]] = deque()
        self._since, self._from, self._to = -rate, 1.0, 1.0

    def add(self, changes: Iterable[tuple[int, float, bool]]) -> None:
        """Schedule gains, each from the start of a block, with or without a glide."""
        self._changes += ((block * BLOCK, gain, glide) for block, gain, glide in changes)

    def turn(self, gain: float, frame: int) -> None:
        """Glide to another fixed gain from this frame, the next to be processed."""
        if gain != self._fixed:
            self._from = float(self._at(np.array(frame))) * self._fixed / gain
            self._since, self._fixed = frame, gain

    def process(self, audio: Audio, first: int) -> None:
        """Scale, in place, audio that starts at frame `first`."""
        while self._changes and self._changes[0][0] < first + len(audio):
            frame, gain, glide = self._changes.popleft()
            self._scale(audio[: frame - first], first)
            audio, first = audio[frame - first :], frame
            start = float(self._at(np.array(frame))) if glide else gain
            self._since, self._from, self._to = frame, start, gain
        self._scale(audio, first)

    def _at(self, frames: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(frames - self._since, [0, self._glide], [self._from, self._to]))

    def _scale(self, audio: Audio, first: int) -> None:
        if first < self._since + self._glide:
            gain = self._fixed * self._at(np.arange(first, first + len(audio)))
            audio *= gain.astype(np.float32)[:, None]
        elif (steady := self._fixed * self._to) != 1:
            audio *= np.float32(steady)
