"""Each key's pitch and inharmonicity, from the comb of partials that its notes have in common."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, signal

from gcnsynth.analysis.music import RATE
from gcnsynth.analysis.partials import series
from gcnsynth.fit.music.medley import FRAME_S, Passage
from gcnsynth.model.modes import Real
from gcnsynth.model.piano import ALL_KEYS
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Curve, Preset
from gcnsynth.preset.corrections import FIELDS, Correction
from gcnsynth.preset.schema import RULES

_KEYS = np.array(ALL_KEYS)
_KNOTS = 21, 27, 33, 39, 45, 51, 60, 69, 81, 93, 108
_TUNED = {
    "tuning.concert_pitch_hz",
    "tuning.stretch",
    "tuning.stretch_cents",
    "strings.inharmonicity",
}
_SIZE = 16384
_NOTES = 24  # the longest of each key
_WINDOW_S = 0.13, 0.6
_PARTIALS = np.arange(1, 21)
_TOP_HZ = 6500.0
# The grid, away from the starting preset: in cents, and in the logarithm of inharmonicity.
_GRID = np.arange(-45, 45.1, 1.0)[:, None], np.arange(-1.5, 1.8, 0.02)
_MAKES = 20.0, 1.0  # how far pianos are apart in each
_NEIGHBOURS = 4.0, 0.15  # and how far a key strays from its neighbours
_STRAY_COST = 0.15
_BENDING = 4.0


def tuned(start: Preset, passages: Sequence[Passage], kept: Collection[str] = ()) -> Preset:
    """The preset with smooth curves for all keys, and corrections for those that were played.

    If any setting of pitch or inharmonicity is to be `kept`, the whole tuning is.
    """
    if _TUNED.intersection(kept):
        return start
    pitch = float(np.median([passage.take.pitch_hz for passage in passages]))
    start = replace(start, tuning=replace(start.tuning, concert_pitch_hz=pitch), corrections=())
    first_hz, stiffness = first_partials_hz(start, _KEYS), start.strings.inharmonicity(_KEYS)
    scores, counts = (
        np.zeros((len(_KEYS), *np.broadcast(*_GRID).shape)),
        np.zeros(len(_KEYS)),
    )
    for row, key in enumerate(_KEYS):
        if spectra := _spectra(passages, key, first_hz[row]):
            counts[row], lines = len(spectra), np.sum(spectra, axis=0) / np.sqrt(len(spectra))
            scores[row] = _comb(lines, first_hz[row], stiffness[row])

    around = ndimage.gaussian_filter(scores, (2.5, 2, 0), mode="constant")
    smooth = _smooth(_best(around, np.zeros((2, len(_KEYS))), _MAKES), counts)
    for _ in range(2):
        smooth = _smooth(_best(scores, _at_keys(smooth), _NEIGHBOURS), counts)
    own = np.where(counts > 0, _best(scores, _at_keys(smooth), _NEIGHBOURS), _at_keys(smooth))

    cents = start.tuning.stretch * start.tuning.stretch_cents(_KNOTS) + smooth[0]
    a4 = cents[_KNOTS.index(69)]
    tuning = replace(
        start.tuning,
        concert_pitch_hz=round(_within("tuning.concert_pitch_hz", pitch * 2 ** (a4 / 1200)), 2),
        stretch=1.0,
        stretch_cents=_curve("tuning.stretch_cents", cents - a4),
    )
    curve = _curve("strings.inharmonicity", start.strings.inharmonicity(_KNOTS) * np.exp(smooth[1]))
    preset = replace(start, tuning=tuning, strings=replace(start.strings, inharmonicity=curve))
    cents = own[0] + 1200 * np.log2(first_hz / first_partials_hz(preset, _KEYS))
    cents = cents.clip(FIELDS["cents"].low, FIELDS["cents"].high).round(1)
    factors = stiffness * np.exp(own[1]) / curve(_KEYS)
    factors = factors.clip(FIELDS["inharmonicity"].low, FIELDS["inharmonicity"].high).round(2)
    played = zip(*(each[counts > 0].tolist() for each in (_KEYS, cents, factors)), strict=True)
    return replace(preset, corrections=tuple(Correction(*each) for each in played))


def _spectra(passages: Sequence[Passage], key: int, first_hz: float) -> list[Real]:
    """What is new in the spectrum at each of a key's notes, with its peaks brought to about one."""
    found = []
    for take, first, end in passages:
        notes, margin = take.notes, _WINDOW_S[1]
        inside = (notes.start >= max(first * FRAME_S, margin)) & (
            notes.start < end * FRAME_S - margin
        )
        for n in np.flatnonzero(inside & (notes.key == key)):
            seconds = np.clip(notes.damped[n] - notes.start[n] + 0.05, *_WINDOW_S)
            found.append((seconds, notes.start[n], take.audio))
    spectra = []
    for seconds, start_s, audio in sorted(found, key=lambda each: -each[0])[:_NOTES]:
        at, size = round(start_s * RATE), round(seconds * RATE)
        parts = np.array([audio[:, at - size : at], audio[:, at : at + size]])
        bins = fft.rfft(parts * signal.get_window("hann", size).astype(np.float32), _SIZE)
        before, after = np.sqrt(np.sum(np.abs(bins) ** 2, axis=1))
        reach = round(max(2 * first_hz, 150) * _SIZE / RATE)
        peaks = ndimage.uniform_filter1d(ndimage.maximum_filter1d(after, reach), reach)
        new = (after - before).clip(0) / (peaks + 0.005 * after.max() + 1e-20)
        spectra.append(new * np.sqrt(seconds / _WINDOW_S[1]))
    return spectra


def _comb(lines: Real, first_hz: float, stiffness: float) -> Real:
    """The sum over the partials, for each point of the grid."""
    cents, stiffer = (axis[..., None] for axis in _GRID)
    hz = series(first_hz * 2 ** (cents / 1200), stiffness * np.exp(stiffer), _PARTIALS)
    hz = hz[..., hz[len(hz) // 2, len(_GRID[1]) // 2] < _TOP_HZ]
    return np.asarray(lines.take(np.rint(hz * _SIZE / RATE).astype(int), mode="clip").sum(axis=2))


def _best(scores: Real, expected: Real, spreads: tuple[float, float]) -> Real:
    """For each key, the point of the grid with the best score that is not far from the expected."""
    cost = sum(
        ((axis - centre[:, None, None]) / spread) ** 2 / 2
        for axis, centre, spread in zip(_GRID, expected, spreads, strict=True)
    )
    # A key with strong evidence may be far out, as the wound strings next to the plain ones are.
    best = (scores - _STRAY_COST * 4 * np.log1p(cost / 4)).reshape(len(scores), -1).argmax(axis=1)
    places = np.unravel_index(best, scores.shape[1:])
    return np.array([axis.ravel()[at] for axis, at in zip(_GRID, places, strict=True)])


def _smooth(values: Real, counts: Real) -> Real:
    """Curves through the keys' values, at the knots. They stay level where nothing was played."""
    shares, slopes = _at_keys(np.eye(len(_KNOTS))).T, np.diff(np.eye(len(_KNOTS)), axis=0)
    stiffness = _BENDING * slopes.T @ slopes + 1e-3 * np.eye(len(_KNOTS))
    curves = np.zeros((len(values), len(_KNOTS)))
    for curve, own, spread in zip(curves, values, _NEIGHBOURS, strict=True):
        for _ in range(4):  # a key that is far out counts less each time
            weighted = shares.T * np.sqrt(counts) / np.hypot(1, 2 * (own - shares @ curve) / spread)
            curve[:] = np.linalg.solve(weighted @ shares + stiffness, weighted @ own)
    return curves


def _at_keys(curves: Real) -> Real:
    return np.array([np.interp(_KEYS, _KNOTS, curve) for curve in curves])


def _within(name: str, value: float) -> float:
    return float(np.clip(value, RULES[name].low, RULES[name].high))


def _curve(name: str, values: Real) -> Curve:
    points = {key: _within(name, float(f"{v:.3g}")) for key, v in zip(_KNOTS, values, strict=True)}
    curve: Curve = RULES[name].check(points)
    return curve
