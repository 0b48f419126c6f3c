"""What follows the kernel: the fader, the decimator and the limiter, in a row."""

from collections.abc import Callable

import numpy as np

from gcnsynth.engine.decimator import Decimator
from gcnsynth.engine.fader import Fader
from gcnsynth.engine.limiter import Limiter, peak_of
from gcnsynth.engine.options import Sound
from gcnsynth.tables import Audio


class OutputStage:
    """One channel is the mean of the two. `tiles` is for `Decimator`, `measure` for `Limiter`."""

    def __init__(
        self,
        sound: Sound,
        channels: int = 2,
        tiles: int = 16,
        measure: Callable[[Audio], float] = peak_of,
    ) -> None:
        factor, self._channels = sound.oversampling, channels
        self.fader = Fader(sound.rate * factor, sound.gain)
        self._decimator = Decimator(factor, channels, tiles) if factor > 1 else None
        self.limiter = Limiter(sound.rate, measure)

    def process(self, audio: Audio, first: int) -> Audio:
        """Finish the kernel's audio from its frame `first` on, in place if the shape stays."""
        self.fader.process(audio, first)
        if self._decimator:
            audio = self._decimator.process(audio)
        elif self._channels == 1:
            audio = (audio[:, 0] + audio[:, 1])[:, None]
            audio *= np.float32(0.5)
        self.limiter.process(audio)
        return audio
