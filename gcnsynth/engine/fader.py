"""Volume and expression, and the fade of a sound that is cut off."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from gcnsynth.engine.rings import rise
from gcnsynth.layout import BLOCK
from gcnsynth.tables import Audio

CUT_FADE_S = 0.005

_GLIDE_S = 0.01

# From the start of a block: a gain, with or without a glide, or None where the sound is cut off.
Change = tuple[int, float | None, bool]


class Fader:
    """Glides to each new gain, so that a controller's steps do not crackle."""

    def __init__(self, rate: int, gain_db: float) -> None:
        self._glide = _GLIDE_S * rate
        self.fixed = _amplitude(gain_db)  # the highest gain, since no controller raises it
        self._changes: deque[Change] = deque()
        self._since, self._from, self._to = -rate, 1.0, 1.0
        self._kept = -(-round(CUT_FADE_S * rate) // BLOCK) * BLOCK  # frames of the past
        self._past = deque[bytes](maxlen=self._kept // BLOCK)
        self._fading: Audio | None = None  # what has yet to be added of a sound that was cut off

    def add(self, changes: Iterable[Change]) -> None:
        """Schedule changes, in order of time."""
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
            if gain is None:
                self._fading = self._faded()
            else:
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
        if (fading := self._fading) is not None:
            audio[: len(fading)] += fading[: len(audio)]
            self._fading = fading[len(audio) :] if len(fading) > len(audio) else None
        if last := audio[-self._kept :].tobytes():
            self._past.append(last)

    def _faded(self) -> Audio:
        """The kernel cannot both drop the old sound and fade it, so its past stands in for it.

        Backwards and upside down, that goes on with the same value and slope.
        """
        past = np.frombuffer(bytes(8 * self._kept) + b"".join(self._past), np.float32)
        past = past.reshape(-1, 2)[: -self._kept - 1 : -1]
        faded, brief = -past[1:] * rise(self._kept - 1)[::-1, None], self._kept // 2
        faded[:brief] += 2 * past[0] * rise(brief)[::-1, None]
        return np.asarray(faded)


def _amplitude(db: float) -> float:
    return float(10 ** (db / 20))
