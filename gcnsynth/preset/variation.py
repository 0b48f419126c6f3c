"""Other pianos of the same kind, in other rooms."""

import zlib
from dataclasses import replace
from operator import attrgetter

import numpy as np

from gcnsynth.preset.fields import Curve
from gcnsynth.preset.files import load
from gcnsynth.preset.microphones import FIELDS, Microphone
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
    "room.size_m": 1.6,
}
# The most by which a setting is raised or lowered.
_OFFSETS = {
    "tuning.concert_pitch_hz": 2.5,
    "board.radiation_db": 3.0,
    "board.lid_deg": 12.0,
    "noises.knock_db": 3.0,
    "room.level_db": 4.0,
}
_SHARED = 0.7  # of a curve's change is common to its points, so that it keeps its shape
_MIDDLE_M = 0.7, 1.0, 0.8  # of a grand's soundboard, about which the microphones move
_DISTANCE_FACTOR, _SWING_DEG, _NUDGE_M = 1.35, 20.0, 0.08


def vary(preset: Preset, seed: int) -> Preset:
    """The specimen with this seed: tuning, strings, hammers, board, microphones and room differ.

    Every setting stays within its range, and near its value in `preset`.
    """
    seed = load(preset, {"seed": seed}).seed
    changes = {key: _varied(preset, key, seed) for key in _FACTORS | _OFFSETS}
    return load(preset, {**changes, "mics.setup": _moved_microphones(preset, seed), "seed": seed})


def _generator(key: str, seed: int) -> np.random.Generator:
    """One for each setting, so that a change to the tables above disturbs no other."""
    return np.random.default_rng([seed, zlib.crc32(key.encode())])


def _moved_microphones(preset: Preset, seed: int) -> list[Microphone]:
    """All go nearer or further, and round the piano, together. Then each is nudged."""
    generator, moved = _generator("mics.setup", seed), []
    distance, swing = generator.uniform(-1, 1, 2)
    turn = np.exp(1j * np.radians(_SWING_DEG * swing))
    for each in preset.mics.microphones:
        x, y, z = np.subtract((each.x, each.y, each.z), _MIDDLE_M) * _DISTANCE_FACTOR**distance
        level = complex(x, y) * turn
        place = np.add((level.real, level.imag, z), _MIDDLE_M) + _NUDGE_M * generator.uniform(
            -1, 1, 3
        )
        within = {
            name: round(float(np.clip(value, FIELDS[name].low, FIELDS[name].high)), 3)
            for name, value in zip("xyz", place, strict=True)
        }
        moved.append(replace(each, **within))
    return moved


def _varied(preset: Preset, key: str, seed: int) -> float | dict[int, float]:
    generator = _generator(key, seed)
    value, shared = attrgetter(key)(preset), generator.uniform(-1, 1)
    if not isinstance(value, Curve):
        return _moved(key, value, shared)
    return {
        at: _moved(key, point, _SHARED * shared + (1 - _SHARED) * generator.uniform(-1, 1))
        for at, point in value.points
    }


def _moved(key: str, value: float, amount: float) -> float:
    moved = value * _FACTORS.get(key, 1.0) ** amount + _OFFSETS.get(key, 0.0) * amount
    return float(np.clip(moved, RULES[key].low, RULES[key].high))
