"""Other pianos of the same kind, in other rooms."""

import zlib
from operator import attrgetter

import numpy as np

from gcnsynth.preset.fields import Curve
from gcnsynth.preset.files import load
from gcnsynth.preset.schema import RULES, Preset

# The most by which a setting is multiplied or divided.
_FACTORS = {
    "tuning.stretch": 1.4,
    "tuning.error_cents": 3.0,
    "tuning.unison_width": 2.0,
    "strings.inharmonicity": 1.5,
    "strings.loss_db_s": 1.3,
    "strings.friction_db_s": 1.3,
    "hammer.hardness": 2.0,
    "hammer.mass_g": 1.12,
    "hammer.strike_point": 1.08,
    "hammer.unevenness": 1.6,
    "board.admittance_s_kg": 1.4,
    "board.lowest_mode_hz": 1.25,
    "board.loss_factor": 1.3,
    "board.width": 1.4,
    "room.decay_s": 1.7,
    "room.air_db_s": 1.4,
}
# The most by which a setting is raised or lowered.
_OFFSETS = {
    "tuning.concert_pitch_hz": 2.5,
    "board.radiation_db": 3.0,
    "noises.knock_db": 3.0,
    "room.level_db": 4.0,
}
_SHARED = 0.7  # of a curve's change is common to its points, so that it keeps its shape


def vary(preset: Preset, seed: int) -> Preset:
    """The specimen with this seed: tuning, strings, hammers, board and room all differ.

    Every setting stays within its range, and near its value in `preset`.
    """
    seed = load(preset, {"seed": seed}).seed
    changes = {key: _varied(preset, key, seed) for key in _FACTORS | _OFFSETS}
    return load(preset, {**changes, "seed": seed})


def _varied(preset: Preset, key: str, seed: int) -> float | dict[int, float]:
    # A generator for each setting, so that a change to the tables above disturbs no other.
    dice = np.random.default_rng([seed, zlib.crc32(key.encode())])
    value, shared = attrgetter(key)(preset), dice.uniform(-1, 1)
    if not isinstance(value, Curve):
        return _moved(key, value, shared)
    return {
        at: _moved(key, point, _SHARED * shared + (1 - _SHARED) * dice.uniform(-1, 1))
        for at, point in value.points
    }


def _moved(key: str, value: float, amount: float) -> float:
    moved = value * _FACTORS.get(key, 1.0) ** amount + _OFFSETS.get(key, 0.0) * amount
    return float(np.clip(moved, RULES[key].low, RULES[key].high))
