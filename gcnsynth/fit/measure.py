"""The fifteen features of one note, held for 4.5 s without pedal.

A value that cannot be measured (too weak, too short, above the band) is None.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import signal

from gcnsynth.fit.envelope import envelope
from gcnsynth.fit.partials import decay, fit_string, nominal_hz, span_s, tracks
from gcnsynth.fit.spectra import FLOOR_DB, centroid, decibels, noise_share
from gcnsynth.model.modes import Real

Note = dict[str, Any]

HELD_S = 4.5
LEVEL_PARTIALS = 20
DECAY_PARTIALS = 8


def measure(samples: ArrayLike, rate: int, midi_key: int) -> Note:
    """Measure one note, given as (frames,) or (frames, channels) floats with full scale at 1.

    Early decay is fitted over 0..T and late decay over 1.5T..4T, where T is 1 s up to middle C
    and halves every two octaves above. ``cents`` places the first partial against A4 = 440 Hz.
    """
    x = np.atleast_2d(np.asarray(samples, dtype=float).T)
    if not 21 <= midi_key <= 108 or rate < 32000:
        raise ValueError("need a MIDI key in 21..108 and a sample rate of at least 32 kHz")
    if x.ndim != 2 or x.shape[1] < rate or not np.isfinite(x).all() or not np.ptp(x, axis=1).any():
        raise ValueError("need at least 1 s of finite, non-silent samples as (frames, channels)")
    nominal, span = nominal_hz(midi_key), span_s(midi_key)
    x = signal.lfilter(*signal.butter(2, 15, "highpass", fs=rate), x - x.mean(1, keepdims=True))
    power = np.mean(x**2, axis=0)
    onset = max(0, int(np.argmax(power > 0.01 * power.max())) - rate // 1000)
    x = x[:, onset : onset + int(4.3 * rate)]
    if x.shape[1] < 0.7 * rate:
        raise ValueError("need at least 0.7 s after the onset")
    power = np.mean(x[:, : rate // 2] ** 2, axis=0)
    rise = signal.lfilter(np.ones(rate // 250), 1, power[: rate // 5])
    attack = np.argmax(rise >= 0.5 * rise.max()) - np.argmax(rise >= 0.01 * rise.max())
    f1, b, partials = fit_string(x, rate, nominal, span)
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
