"""Pitch, stretch and inharmonicity, which the notes give directly."""

from dataclasses import replace

import numpy as np

from gcnsynth.analysis.note_table import Notes
from gcnsynth.fit.parameters import Parameter
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import RULES

_A4 = 69
_PLACES = 21, 27, 33, 39, 45, 51, 60, _A4, 81, 93, 108
_STRETCH = Parameter("tuning.stretch_cents", _PLACES, 2.0)
_INHARMONICITY = Parameter("strings.inharmonicity", _PLACES, 0.06)
_PITCH = RULES["tuning.concert_pitch_hz"]
_SMOOTHING = 0.02


def tuned(preset: Preset, notes: Notes) -> Preset:
    """The preset in equal temperament, with the notes' concert pitch, stretch and stiffness."""
    keys = np.array([key for key, _ in notes], float)
    cents, b = (np.array([note[name] for note in notes.values()], float) for name in ("cents", "B"))
    stretch = _curve(_STRETCH, preset, keys, cents / _STRETCH.step)
    at_a4 = stretch[_PLACES.index(_A4)]
    pitch = round(440 * 2 ** (float(at_a4) * _STRETCH.step / 1200), 1)
    pitch = min(max(pitch, _PITCH.low), _PITCH.high)
    tuning = replace(preset.tuning, concert_pitch_hz=pitch, stretch=1.0, temperament="equal")
    preset = replace(preset, tuning=tuning, scale=None)
    preset = _STRETCH.write(preset, np.clip(stretch - at_a4, *_STRETCH.bounds), digits=3)
    steps = np.log(np.where(b > 0, b, np.nan)) / _INHARMONICITY.step
    stiffness = _curve(_INHARMONICITY, preset, keys, steps).clip(*_INHARMONICITY.bounds)
    return _INHARMONICITY.write(preset, stiffness, digits=3)


def _curve(parameter: Parameter, preset: Preset, keys: Real, steps: Real) -> Real:
    """Points near the measured values. Where there are none, the curve keeps the preset's shape."""
    start, known = parameter.read(preset), np.isfinite(steps)
    if not known.any():
        return start
    shares = parameter.shares(keys[known])
    wanted = steps[known] - shares @ start
    shift = np.median(wanted)
    cost = _SMOOTHING * parameter.stiffness() * known.sum() / len(set(keys[known]))
    change = np.zeros_like(start)
    # Reweighted least squares with a shrinking scale, so that a string far out of tune is ignored.
    for scale in np.geomspace(8, 1.5, 8):
        weighted = shares.T / (1 + ((wanted - shift - shares @ change) / scale) ** 2) ** 2
        change = np.linalg.solve(weighted @ shares + cost, weighted @ (wanted - shift))
    return np.asarray(start + shift + change)
