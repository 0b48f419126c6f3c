"""The pitch of a piano note of which nothing is known. Pitches are MIDI keys, with A4 at 440 Hz."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, signal

from gcnsynth.analysis.spectra import decibels
from gcnsynth.model.modes import Real

PITCHES = np.arange(17.5, 110.5, 0.05)

_HZ = 440 * 2 ** ((PITCHES - 69) / 12)
# Inharmonicity is tried within a factor of four of a usual piano's.
_USUAL_B = np.exp(np.interp(PITCHES, [21, 42, 60, 108], np.log([2.5e-4, 1.2e-4, 3.5e-4, 1.5e-2])))
_B = _USUAL_B[:, None] * np.geomspace(0.25, 4, 9)
_SECONDS = 0.8
_MOST_PEAKS, _MOST_PARTIALS = 40, 24
_COUNTED_PARTIALS, _USUALLY_FILLED = 16, 0.85
_PROMINENT_DB = 14.0  # over the floor nearby, which the peaks of noise hardly reach
_LEAST_SHARE = 0.04  # of the power, in the lines
_RANGE_DB = 50.0
_TOOTH = 0.1  # the width of the comb's teeth, as a part of the distance between them


class Pitch(NamedTuple):
    """How well each of `PITCHES` explains a sound."""

    salience: Real  # 1 for the best
    purity: float  # 1 if all the spectrum's peaks are partials of the best, and none is missing

    @property
    def best(self) -> float:
        """The likeliest pitch."""
        return PITCHES.item(self.salience.argmax())

    def near(self, pitch: float, reach: float) -> float:
        """The highest salience within so many semitones."""
        return float(self.salience.max(initial=0, where=np.abs(PITCHES - pitch) <= reach))


def pitch_of(x: Real, rate: int) -> Pitch | None:
    """The pitch of (channels, frames) that start at the blow. None if no tone stands out.

    A stiff string's comb is laid over the spectrum's peaks. Peaks between its teeth count against
    it, which rules out the octave above. Low partials count most, which rules out the one below.
    """
    hz, weight = _peaks(x, rate)
    if not len(hz):
        return None
    # The partial's number that each peak would have: `series`, solved for n.
    b, ratio = _B[:, :, None], hz / _HZ[:, None, None]
    n = np.sqrt((np.sqrt(1 + 4 * b * (1 + b) * ratio**2) - 1) / (2 * b))
    whole = np.maximum(np.rint(n), 1)
    hit = np.exp(-0.5 * ((n - whole) / _TOOTH) ** 2)
    chance = _TOOTH * np.sqrt(2 * np.pi)
    counts = (n > 0.5) * (whole <= _MOST_PARTIALS) / np.sqrt(whole)
    scores = ((hit - chance) * counts) @ weight
    # Above middle C the first partial is among the strongest, through any microphone.
    first = np.max(hit * (whole == 1) * weight / weight.max(), axis=2)
    scores *= np.where(PITCHES[:, None] > 60, np.interp(first, [0, 0.5], [0.5, 1]), 1)
    best = np.unravel_index(scores.argmax(), scores.shape)
    if scores[best] <= 0:
        return None
    seen = weight * (hz > _HZ[best[0]] / 2) * (whole[best] <= _MOST_PARTIALS)
    # A major chord is much like a bass note that lacks partials 7, 11 and 13.
    present = np.unique(whole[best][(hit[best] > 0.5) & (whole[best] <= _COUNTED_PARTIALS)])
    filled = (len(present) + 1) / (np.ptp(present) + 1) if len(present) > 3 else 1
    purity = hit[best] @ seen / seen.sum() * min(filled / _USUALLY_FILLED, 1) ** 3
    return Pitch(scores.max(axis=1) / scores[best], float(purity))


def _peaks(x: Real, rate: int) -> tuple[Real, Real]:
    """The frequencies and weights of the strongest lines in the spectrum."""
    x = x[:, : int(_SECONDS * rate)]
    # The window rises quickly, since the highest notes are soon over.
    frames = x.shape[1]
    rise = frames // 10
    window = np.append(
        np.hanning(2 * rise)[:rise], np.hanning(2 * (frames - rise))[frames - rise :]
    )
    size = fft.next_fast_len(2 * frames, real=True)
    step = rate / size
    power = np.mean(np.abs(fft.rfft(x * window, size)[:, : int(10000 / step)]) ** 2, axis=0)
    level, hop = decibels(power), max(1, round(2 / step))
    narrow, wide = (
        np.repeat(ndimage.median_filter(level[::hop], width, mode="mirror"), hop)[: len(level)]
        for width in (41, 201)
    )
    floor = np.where(np.arange(len(level)) * step < 800, narrow, wide)
    at = signal.find_peaks(level, distance=max(1, 12 / step))[0]
    at = at[(at * step > 22) & (level[at] > floor[at] + _PROMINENT_DB)]
    at = at[level[at] > level[at].max(initial=-np.inf) - _RANGE_DB]
    weight = power[at] ** 0.2 * np.minimum(level[at] - floor[at] - _PROMINENT_DB + 3, 25)
    # The strings of a treble key, and the ripples beside them, are one line.
    apart = np.abs(at[:, None] - at) > 0.02 * at
    alone = np.all(apart | (weight[:, None] >= weight), axis=1)
    strongest = np.argsort(-weight * alone)[: min(_MOST_PEAKS, alone.sum())]
    # A lossy codec leaves holes in noise, beside which the rest can look like lines.
    lines = np.abs(np.arange(len(power)) - at[strongest, None]).min(axis=0, initial=len(power))
    if power[lines * step < 5].sum() < _LEAST_SHARE * power[round(100 / step) :].sum():
        strongest = strongest[:0]
    return at[strongest] * step, weight[strongest]
