"""A note's level in bands and stretches of time."""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from gcnsynth.fit.spectra import FLOOR_DB, decibels
from gcnsynth.model.modes import Real

TIME_EDGES_S = (0.0, 0.025, 0.05, 0.1, 0.2, 0.4, 0.7, 1.1, 1.7, 2.6, 4.0)
BAND_ERBS = np.arange(3.0, 38.0, 2.0)  # 18 band centres, 87 Hz to 12 kHz


def band_gains(hz: Real) -> Real:
    """Each band's gain at each frequency. Their squares add up to one."""
    erb = 21.4 * np.log10(1 + 0.00437 * hz)
    return np.asarray(np.cos(np.pi / 4 * np.clip(erb - BAND_ERBS[:, None], -2, 2)))


@functools.lru_cache(maxsize=2)
def _filters(size: int, rate: int) -> NDArray[np.float32]:
    return band_gains(fft.rfftfreq(size, 1 / rate)).astype(np.float32)


def envelope(x: Real, rate: int) -> list[list[int]]:
    """Rows of band levels, one per time cell the note covers, in dB re its first 500 ms."""
    edges = [int(t * rate) for t in TIME_EDGES_S if t * rate <= x.shape[1]]
    size = fft.next_fast_len(x.shape[1] + rate // 4, real=True)
    bins = fft.rfft(x.astype(np.float32), size)
    cells, total = [], 0.0
    for gain in _filters(size, rate):
        power = np.mean(fft.irfft(bins * gain, size)[:, : edges[-1]] ** 2, axis=0, dtype=float)
        cells.append(np.add.reduceat(power, edges[:-1]) / np.diff(edges))
        total += power[: rate // 2].mean()
    return [[round(max(v, FLOOR_DB)) for v in row] for row in decibels(np.transpose(cells) / total)]
