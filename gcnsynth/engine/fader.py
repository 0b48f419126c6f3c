"""Volume and expression."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from gcnsynth.layout import BLOCK
from gcnsynth.tables import Audio

_GLIDE_S = 0.01


class Fader:
    """Glides to each new gain, so that a controller's steps do not crackle."""

    def __init__(self, rate: int, gain_db: float) -> None:
        self._glide = _GLIDE_S * rate
        self.fixed = _amplitude(gain_db)  # the highest gain, since no controller raises it
        self._changes: deque[tuple[int, float, bool]] = deque()
        self._since, self._from, self._to = -rate, 1.0, 1.0

    def add(self, changes: Iterable[tuple[int, float, bool]]) -> None:
        """Schedule gains, each from the start of a block, with or without a glide."""
        self._changes += ((block * BLOCK, gain, glide) for block, gain, glide in changes)

    def turn(self, gain_db: float, frame: int) -> None:
        """Glide to another fixed gain from this frame, the next to be processed."""
        if (gain := _amplitude(gain_db)) != self.fixed:
            self._from = float(self._at(np.array(frame))) * self.fixed / gain
            self._since, self.fixed = frame, gain

    def process(self, audio: Audio, first: int) -> None:
        """Scale, in place, audio that starts at frame `first`. Frames may have been left out."""
        while self._changes and self._changes[0][0] < first + len(audio):
            frame, gain, glide = self._changes.popleft()
            if frame > first:
                self._scale(audio[: frame - first], first)
                audio, first = audio[frame - first :], frame
            start = float(self._at(np.array(frame))) if glide else gain
            self._since, self._from, self._to = frame, start, gain
        self._scale(audio, first)

    def _at(self, frames: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(frames - self._since, [0, self._glide], [self._from, self._to]))

    def _scale(self, audio: Audio, first: int) -> None:
        if first < self._since + self._glide:
            gain = self.fixed * self._at(np.arange(first, first + len(audio)))
            audio *= gain.astype(np.float32)[:, None]
        elif (steady := self.fixed * self._to) != 1:
            audio *= np.float32(steady)


def _amplitude(db: float) -> float:
    return float(10 ** (db / 20))
