"""What a recording does to a note. The model's gets the same, so a fit sees only the piano."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal

from gcnsynth.analysis.note_extent import NOISE_HZ, start_power
from gcnsynth.analysis.spectra import from_onset
from gcnsynth.model.modes import Real

CONDITIONS = "conditions"  # their place in a measured note, if it has any


@dataclass(frozen=True, eq=False)
class Conditions:
    """By default, those of a perfect recording."""

    seconds: float | None = None  # from the onset
    rate: int | None = None  # if it is too low to hold every band
    noise: Real | None = None  # in each hertz at `NOISE_HZ`, against the power of the note's start

    def applied(self, samples: ArrayLike, rate: int) -> tuple[Real, int]:
        """A clean note as (frames, channels), as it would have been recorded, and its rate."""
        x = np.asarray(samples, float).T
        if self.rate:
            x, rate = signal.resample_poly(x, self.rate, rate, axis=1), self.rate
        note = from_onset(x, rate)
        if self.seconds:
            x = x[:, : x.shape[1] - note.shape[1] + round(self.seconds * rate)]
        if self.noise is not None:
            size = fft.next_fast_len(x.shape[1], real=True)
            density = np.interp(fft.rfftfreq(size, 1 / rate), NOISE_HZ, self.noise, 0, 0)
            white = fft.rfft(np.random.default_rng(0).standard_normal((len(x), size)))
            noise = fft.irfft(white * np.sqrt(density * start_power(note, rate) * rate / 2), size)
            x = x + noise[:, : x.shape[1]]
        return x.T, rate
