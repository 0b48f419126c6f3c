"""The fifteen features of one note, held for up to 4.5 s without pedal.

A value that cannot be measured (too weak, too short, above the band) is None.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, signal

from gcnsynth.analysis.note_extent import LEAST_S
from gcnsynth.analysis.partials import decay, fit_string, nominal_hz, span_s, tracks
from gcnsynth.analysis.spectra import FLOOR_DB, centroid, decibels, from_onset, noise_share
from gcnsynth.model.modes import Real

Note = dict[str, Any]

HELD_S = 4.5
LEAST_RATE = 8000
MEASURED_S = 4.3
FULL_RATE = 32000  # holds every band
LEVEL_PARTIALS = 20
DECAY_PARTIALS = 8

TIME_EDGES_S = (0.0, 0.025, 0.05, 0.1, 0.2, 0.4, 0.7, 1.1, 1.7, 2.6, 4.0)
BAND_ERBS = np.arange(3.0, 38.0, 2.0)  # 18 band centres, 87 Hz to 12 kHz


def measure(samples: ArrayLike, rate: int, midi_key: int, semitones: int = 0) -> Note:
    """Measure one note, given as (frames,) or (frames, channels) floats with full scale at 1.

    Early decay is fitted over 0..T and late decay over 1.5T..4T, where T is 1 s up to middle C
    and halves every two octaves above. ``cents`` places the first partial against A4 = 440 Hz.
    `semitones` is about how far the piano is tuned above that pitch.
    """
    x = np.atleast_2d(np.asarray(samples, dtype=float).T)
    if not 21 <= midi_key <= 108 or rate < LEAST_RATE:
        raise ValueError("need a MIDI key in 21..108 and a sample rate of at least 8 kHz")
    if x.ndim != 2 or not x.size or not np.isfinite(x).all() or not np.ptp(x, axis=1).any():
        raise ValueError("need finite, non-silent samples as (frames, channels)")
    if (factor := -(-FULL_RATE // rate)) > 1:  # The bands above the recording's come out empty.
        x, rate = signal.resample_poly(x, factor, 1, axis=1, window=("kaiser", 10)), rate * factor
    nominal, span = nominal_hz(midi_key), span_s(midi_key)
    x = signal.lfilter(*signal.butter(2, 15, "highpass", fs=rate), x - x.mean(1, keepdims=True))
    x = from_onset(x, rate)[:, : int(MEASURED_S * rate)]
    if x.shape[1] < LEAST_S * rate:
        raise ValueError(f"need at least {LEAST_S} s after the onset")
    power = np.mean(x[:, : rate // 2] ** 2, axis=0)
    rise = signal.lfilter(np.ones(rate // 250), 1, power[: rate // 5])
    attack = np.argmax(rise >= 0.5 * rise.max()) - np.argmax(rise >= 0.01 * rise.max())
    f1, b, partials = fit_string(x, rate, nominal, span, semitones)
    t, tone, noise = tracks(x, rate, nominal, partials)
    levels = decibels(tone[:LEVEL_PARTIALS, t <= t[0] + 0.2 * span].mean(axis=1))
    levels = np.maximum(levels - levels.max(), FLOOR_DB)
    early, late, _ = decay(t, tone.sum(axis=0), np.zeros_like(t), span)
    each = np.array(
        [decay(t, tone[k], noise[k], span) for k in range(min(DECAY_PARTIALS, len(partials)))]
    )
    each[levels[:DECAY_PARTIALS] <= FLOOR_DB + 10] = np.nan
    return {
        "cents": _round(1200 * np.log2(f1 / nominal)),
        "B": _round(b, 7),
        "partials_db": [_round(v) for v in levels],
        "early_db_s": _round(early),
        "late_db_s": _round(late),
        "partial_early_db_s": [_round(v) for v in each[:, 0]],
        "partial_late_db_s": [_round(v) for v in each[:, 1]],
        "level_ripple_db": _mean(np.abs(np.diff(levels, 2))),  # jaggedness across partials
        "decay_ripple_db_s": _mean(np.abs(np.diff(each[:, 1]))),
        "beat_db": _mean(each[:, 2]),
        "attack_ms": _round(1000 * attack / rate),
        "centroid_hz": _round(centroid(x, rate, nominal, 0.0)),
        "centroid_1s_hz": _round(centroid(x, rate, nominal, 0.95)),
        "noise_db": _round(noise_share(x, rate, nominal, partials)),
        "level_db": _round(decibels(power.mean())),
        "envelope_db": envelope(x, rate),
    }


def _round(value: Any, digits: int = 1) -> float | None:
    return round(float(value), digits) if np.isfinite(value) else None


def _mean(values: Real) -> float | None:
    return _round(np.nanmean(values)) if np.isfinite(values).any() else None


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
