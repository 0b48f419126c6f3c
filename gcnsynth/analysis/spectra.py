"""Levels and spectra of a note, given as (channels, frames). Channels are averaged in power."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal

from gcnsynth.model.modes import Real

FLOOR_DB = -60.0


def decibels(power: ArrayLike) -> Real:
    """A power as a level."""
    return 10 * np.log10(np.maximum(power, 1e-30))


def from_onset(x: Real, rate: int) -> Real:
    """The note from 1 ms before it first comes within 20 dB of its peak."""
    power = np.mean(x**2, axis=0)
    return x[:, max(0, int(np.argmax(power > 0.01 * power.max())) - rate // 1000) :]


def unevenness(levels_db: ArrayLike) -> Real:
    """Each key's level less the mean of its two neighbours', for all keys but the outer two."""
    return np.asarray(-np.diff(np.asarray(levels_db, float), 2) / 2)


def spectrum(x: Real, rate: int, start: float, length: float) -> tuple[Real, Real]:
    """Frequencies and Hann-windowed, zero-padded power spectrum of one part of the note."""
    part = x[:, int(start * rate) : int((start + length) * rate)]
    size = fft.next_fast_len(4 * part.shape[1], real=True)
    bins = fft.rfft(part * signal.get_window("hann", part.shape[1]), size)
    return fft.rfftfreq(size, 1 / rate), np.mean(np.abs(bins) ** 2, axis=0)


def noise_share(x: Real, rate: int, nominal: float, partials: Real) -> float:
    """Energy between the partials in dB re total: first 100 ms, or 12 periods if longer."""
    length = noise_window_s(nominal)
    freqs, power = spectrum(x, rate, 0.0, length)
    band = (freqs > 50) & (freqs < partials[-1] + nominal / 2)
    gaps = band & (np.abs(freqs[:, None] - partials) > np.maximum(3 / length, nominal / 20)).all(1)
    return float(np.clip(decibels(power[gaps].mean() / power[band].mean()), FLOOR_DB, 0))


def centroid(x: Real, rate: int, nominal: float, start: float) -> float:
    """Power-weighted mean frequency over 100 ms, ignoring what lies below the fundamental."""
    if x.shape[1] < (start + 0.1) * rate:
        return np.nan
    freqs, power = spectrum(x, rate, start, 0.1)
    use = (freqs > 0.7 * nominal) & (freqs < 16000)
    return float(np.average(freqs[use], weights=power[use] + 1e-30))


def noise_window_s(nominal: float) -> float:
    """Long enough to tell the partials from the gaps."""
    return max(0.1, 12 / nominal)
