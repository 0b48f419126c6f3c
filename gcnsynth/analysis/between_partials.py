"""What a held note has between its partials: extra lines in the bass, and ringing in the treble.

A note is given as (frames,) or (frames, channels), and must last 2.3 s after its onset.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal

from gcnsynth.analysis.partials import fit_string, nominal_hz, series, span_s
from gcnsynth.analysis.spectra import decibels, from_onset, spectrum
from gcnsynth.model.modes import Real

BASS_KEYS = range(27, 49, 3)
TREBLE_KEYS = range(78, 100, 3)

_SECONDS = 2.3
_LINES_FROM_S, _LINES_HZ = 0.3, (1000, 3500)
_APART_HZ = 3  # from a partial
_OVER_FLOOR_DB, _FLOOR_HZ = 13, 30  # over the median, this far to either side
_UNDER_STRONGEST_DB, _NEARBY_HZ = 30, 100
_GUIDES = 20  # the partials from which the next one's frequency is predicted
_EARLY, _LATE = (0.1, 0.5, 4000, 6500), (1.0, 2.0, 1300, 2700)  # seconds, and hertz


class TreblePower(NamedTuple):
    """Power between the partials, in dB: 4 to 6.5 kHz early, and 1.3 to 2.7 kHz late."""

    early: float  # 0.1 to 0.5 s, against the note's first half second
    late: float  # 1 to 2 s, likewise
    early_share: float  # against all that sounds at the same time
    late_share: float


def extra_lines(samples: ArrayLike, rate: int, key: int) -> Real:
    """The frequencies from 1 to 3.5 kHz of lines that are no partials of a bass string.

    In a Blackman-Harris spectrum of 0.3 to 2.3 s, a line counts if it is over 3 Hz from a partial,
    13 dB over the median of the 60 Hz around it, and within 30 dB of the strongest within 100 Hz.
    """
    x = _note(samples, rate)
    part = x[:, round(_LINES_FROM_S * rate) :]
    size = 2 * part.shape[1]
    bins = fft.rfft(part * signal.get_window("blackmanharris", part.shape[1]), size)
    hz, level = fft.rfftfreq(size, 1 / rate), decibels(np.mean(np.abs(bins) ** 2, axis=0))
    partials = _followed(fit_string(x, rate, nominal_hz(key), span_s(key))[2], hz, level)

    def around(peak: int, reach_hz: float) -> Real:
        reach = round(reach_hz / hz[1])
        return level[peak - reach : peak + reach + 1]

    low, high = np.searchsorted(hz, _LINES_HZ)
    peaks = low + signal.find_peaks(level[low:high], distance=2 / hz[1])[0]
    lines = [
        peak
        for peak in peaks
        if level[peak] > around(peak, _NEARBY_HZ).max() - _UNDER_STRONGEST_DB
        and np.abs(partials - hz[peak]).min() > _APART_HZ
        and level[peak] > np.median(around(peak, _FLOOR_HZ)) + _OVER_FLOOR_DB
    ]
    return np.asarray(hz[lines])


def treble_power(samples: ArrayLike, rate: int, key: int) -> TreblePower:
    """The power in the middle half of the gaps between partials, scaled to the whole band."""
    x, nominal = _note(samples, rate), nominal_hz(key)
    first, b, found = fit_string(x, rate, nominal, span_s(key))
    higher = np.arange(len(found) + 1, _EARLY[3] / nominal + 2)
    partials = np.append(found, series(first, np.nan_to_num(b), higher))

    def between(start: float, end: float, low: float, high: float) -> tuple[float, float]:
        hz, power = spectrum(x, rate, start, end - start)
        band = (hz > low) & (hz < high)
        gaps = ~(np.abs(hz[band, None] - partials) <= nominal / 4).any(axis=1)
        share = float(decibels(power[band][gaps].mean() * band.sum() / power.sum()))
        part = x[:, int(start * rate) : int(end * rate)]
        then = np.average(np.mean(part**2, axis=0), weights=np.hanning(part.shape[1]) ** 2)
        return share + float(decibels(then / np.mean(x[:, : rate // 2] ** 2))), share

    (early, early_share), (late, late_share) = between(*_EARLY), between(*_LATE)
    return TreblePower(early, late, early_share, late_share)


def _note(samples: ArrayLike, rate: int) -> Real:
    frames = round(_SECONDS * rate)
    x = from_onset(np.atleast_2d(np.asarray(samples, float).T), rate)[:, :frames]
    if x.shape[1] < frames or not x.any():
        raise ValueError(f"need {_SECONDS} s of sound after the onset")
    return x


def _followed(found: Real, hz: Real, level: Real) -> Real:
    """The partials, and those above them. Real strings stray from any one B over so many."""
    partials = list(found)
    while partials[-1] < _LINES_HZ[1]:
        n = np.arange(1.0, len(partials) + 1)
        line = np.polyfit(n[-_GUIDES:] ** 2, (partials / n)[-_GUIDES:] ** 2, 1)
        guess = (n[-1] + 1) * np.sqrt(np.polyval([max(line[0], 0), line[1]], (n[-1] + 1) ** 2))
        reach = max(_APART_HZ, 0.06 * found[0])
        low, high = np.searchsorted(hz, [guess - reach, guess + reach])
        partials.append(hz[low + level[low:high].argmax()])
    return np.array(partials)
