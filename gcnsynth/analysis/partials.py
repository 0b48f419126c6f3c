"""Finds a note's partials, and follows each one through time."""

from typing import Any

import numpy as np
from scipy import fft, ndimage, signal

from gcnsynth.analysis.spectra import decibels, spectrum
from gcnsynth.model.modes import Real


def nominal_hz(key: int) -> float:
    """A key's pitch in equal temperament."""
    return float(440 * 2 ** ((key - 69) / 12))


def span_s(key: int) -> float:
    """The time T of early decay: 1 s up to middle C, halving every two octaves above."""
    return float(min(1.0, 2 ** ((60 - key) / 24)))


def partial_count(nominal: float) -> int:
    """How many partials are followed."""
    return int(np.clip(9000 // nominal, 3, 30))


def frame_s(nominal: float) -> float:
    """The length of a track's frames."""
    return max(0.04, 8 / nominal)


def series(f1: Any, b: Any, n: Any) -> Real:
    """Partial frequencies of a stiff string whose first partial is at ``f1``."""
    return np.asarray(n * f1 * np.sqrt((1 + b * n**2) / (1 + b)))


def fit_string(
    x: Real, rate: int, nominal: float, span: float, semitones: int = 0
) -> tuple[float, float, Real]:
    """First-partial frequency, B (NaN if undetermined) and partial frequencies (comb, then fit).

    The first partial is sought within a semitone of a pitch so many `semitones` above `nominal`.
    """
    freqs, power = spectrum(x, rate, 0.0, 1.5 * span)
    step, level = freqs[1], decibels(power)
    hop = max(1, int(nominal / 64 / step))
    floor = np.repeat(ndimage.median_filter(level[::hop], 65), hop)[: len(level)]
    height = np.maximum(level - np.maximum(floor + 12, level.max() - 80), 0)
    reach = max(2, int(0.03 * nominal / step))
    comb = height / 4 + ndimage.maximum_filter1d(height, 2 * reach + 1)
    n = np.arange(1.0, partial_count(nominal) + 1)
    f1s = nominal * 2 ** ((np.arange(-100, 101, 2.0) + 100 * semitones) / 1200)
    bs = np.append(0, np.geomspace(2e-6, max(1e-3, min(5e-2, 3e-5 * nominal)), 300))
    index = np.rint(series(f1s[:, None, None], bs[:, None], n) / step).astype(int)
    i, j = divmod(int(comb.take(index, mode="clip").sum(axis=2).argmax()), len(bs))
    f1, b = f1s[i], bs[j]
    found, weight = series(f1, b, n), np.zeros(len(n))
    for k, centre in enumerate(np.rint(found / step).astype(int)):
        near = slice(centre - 2 * reach, centre + 2 * reach + 1)
        if height[near].size and height[near].max() > 0:
            found[k] = np.average(freqs[near], weights=(power[near] / power[near].max()) ** 2)
            weight[k] = height[near].max() ** 0.5
    if np.count_nonzero(weight) < 2:
        return (found[0] if weight[0] else np.nan), np.nan, found
    trust = weight
    for _ in range(8):  # (f_n / n)^2 is linear in n^2; stray peaks lose weight
        slope, base = np.polyfit(n**2, (found / n) ** 2, 1, w=trust)
        f1, b = np.sqrt(base + slope), max(slope / base, 0.0)
        trust = weight / np.hypot(1, 1200 * np.log2(found / series(f1, b, n)) / 1.5)
    return f1, b, np.where(weight > 0, found, series(f1, b, n))


def tracks(x: Real, rate: int, nominal: float, partials: Real) -> tuple[Real, Real, Real]:
    """Frame times, power of each partial per frame, and power of the noise beside it."""
    size, hop = int(frame_s(nominal) * rate), int(0.02 * rate)
    frames = np.lib.stride_tricks.sliding_window_view(x, size, axis=1)[:, ::hop]
    length = fft.next_fast_len(2 * size, real=True)
    power = np.mean(np.abs(fft.rfft(frames * signal.get_window("hann", size), length)) ** 2, axis=0)
    freqs = fft.rfftfreq(length, 1 / rate)
    tone, noise = np.zeros((2, len(partials), len(power)))
    for k, centre in enumerate(partials):
        offset = np.abs(freqs - centre)
        on = offset <= min(0.25 * nominal, 2 * rate / size + 0.005 * centre)
        if centre < 0.47 * rate:
            beside = (offset > 0.35 * nominal) & (offset < 0.65 * nominal)
            tone[k] = power[:, on].sum(axis=1)
            noise[k] = np.median(power[:, beside], axis=1) * on.sum()
    return (np.arange(len(power)) * hop + size / 2) / rate, tone, noise


def decay(t: Real, tone: Real, noise: Real, span: float) -> tuple[float, float, float]:
    """Early and late decay (dB/s, positive when dying) and beating depth (dB) of one track."""
    level, smooth = decibels(tone), ndimage.uniform_filter1d(np.stack([tone, noise]), 9, axis=1)
    clear = np.flatnonzero((smooth[0] > 10 * smooth[1]) & (smooth[0] > 1e-7 * tone.max()))
    end = min(t[clear[-1]], 4 * span) if clear.size else 0.0

    def slope(start: float, stop: float) -> float:
        use = (t >= start) & (t <= min(stop, end))
        enough = end >= start + 0.4 * (stop - start) and use.sum() >= 4
        return -np.polyfit(t[use], level[use], 1)[0] if enough else np.nan

    use, beat = (t >= 0.1 * span) & (t <= end), np.nan
    if end >= 1.5 * span and use.sum() >= 8:
        ripple = level[use] - np.polyval(np.polyfit(t[use], level[use], 3), t[use])
        beat = np.ptp(np.percentile(ripple, [2, 98]))
    return slope(0.0, span), slope(1.5 * span, 4 * span), beat
