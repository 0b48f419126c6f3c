"""Other pianos, in other rooms, heard through other microphones.

Up to half strength, settings stray from the preset's. Over it, the make of piano, the microphones
and the room are more and more drawn anew, until they span what recordings of pianos span.
"""

import cmath
import functools
import math
import zlib
from dataclasses import replace
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from gcnsynth.errors import OptionError
from gcnsynth.preset.fields import Curve
from gcnsynth.preset.files import load
from gcnsynth.preset.microphones import FIELDS, SETUPS, Microphone
from gcnsynth.preset.schema import RULES, Preset

# The most by which a setting is multiplied or divided, at half strength and at full.
_FACTORS = {
    "tuning.stretch": (1.4, 1.6),
    "tuning.error_cents": (3.0, 12.0),
    "tuning.unison_width": (2.0, 5.0),
    "strings.inharmonicity": (1.5, 1.6),
    "strings.loss_db_s": (1.3, 1.7),
    "strings.friction_db_s": (1.3, 1.7),
    "strings.viscosity_db_s": (1.0, 1.7),
    "hammer.hardness": (2.0, 3.0),
    "hammer.velocity_curve": (1.0, 1.3),
    "hammer.mass_g": (1.12, 1.2),
    "hammer.strike_point": (1.08, 1.1),
    "hammer.unevenness": (1.6, 2.5),
    "dampers.decay_s": (1.0, 1.7),
    "dampers.fall_s": (1.0, 1.4),
    "board.admittance_s_kg": (1.4, 1.6),
    "board.lowest_mode_hz": (1.25, 1.25),
    "board.loss_factor": (1.3, 1.5),
    "board.width": (1.4, 1.8),
    "board.resonance": (1.0, 1.8),
    "room.decay_s": (1.7, 1.5),
    "room.air_db_s": (1.4, 2.0),
    "room.size_m": (1.6, 1.2),
}
# The most by which a setting is raised or lowered.
_OFFSETS = {
    "tuning.concert_pitch_hz": (2.5, 6.0),
    "strings.phantom_db": (0.0, 5.0),
    "strings.duplex_db": (0.0, 6.0),
    "dampers.pedal_bite": (0.0, 12.0),
    "dampers.pedal_clear": (0.0, 12.0),
    "board.radiation_db": (3.0, 3.0),
    "board.lid_deg": (12.0, 30.0),
    "noises.knock_db": (3.0, 6.0),
    "noises.body_db": (0.0, 5.0),
    "noises.damper_db": (0.0, 8.0),
    "noises.pedal_db": (0.0, 8.0),
    "room.level_db": (4.0, 6.0),
}
_SHARED = 0.7  # of a curve's change is common to its points, so that it keeps its shape

_MAKES = {"upright": 0.3, "bright-grand": 0.2, "concert-grand": 0.1}  # the rest keep the preset's
_PARTS = "gain_db", "tuning.stretch", "strings.", "hammer.", "dampers.", "board.", "noises."

_MIDDLE_M = 0.7, 1.0, 0.8  # of a grand's soundboard, about which the microphones move
_DISTANCE_FACTORS, _SWING_DEG, _NUDGE_M = (1.35, 1.9), (20.0, 40.0), (0.08, 0.12)
_USUAL_SETUP = "recording"  # any other was chosen for its sound, and so is kept

# A practice room and a large hall. The larger a room, the longer and the fainter it rings.
_ROOMS = {
    "room.size_m": (4.0, 40.0),
    "room.decay_s": (0.35, 2.4),
    "room.air_db_s": (12.0, 6.0),
    "room.level_db": (-11.0, -21.0),
}

# Microphones, rooms and mastering colour a recording: a slope, and broad humps and dips.
_COLOUR_HZ, _SLOPE_DB_OCTAVE, _HUMP_DB = 500.0, 1.8, 4.0


def strength_of(value: object) -> float:
    """A strength as a number from 0 to 1. `True` is full strength, and `False` is none."""
    if not (isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1):
        raise OptionError(f"vary takes a strength from 0 to 1, not {value!r}")
    return float(value)


def vary(preset: Preset, seed: int, strength: float = 1.0) -> Preset:
    """The piano with this seed: tuning, touch, strings, board, microphones and room differ.

    At a `strength` of 0 it is `preset`, and up to 0.5 another of its kind in a similar room. At 1
    it may be any upright or grand, recorded anywhere. Every setting stays within its range.
    """
    strength = strength_of(strength)
    if not strength:
        return preset
    seed = (preset := load(preset, {"seed": seed})).seed
    anew = max(2 * strength - 1, 0)
    microphones = _microphones(preset, seed, strength, anew)
    values = {key: attrgetter(key)(preset) for key in _FACTORS | _OFFSETS}
    if anew:
        for key, value in (_make(seed) | _room(seed, microphones)).items():
            values[key] = _between(key, attrgetter(key)(preset), value, anew)
        values["board.radiation_db"] = _coloured(values["board.radiation_db"], seed, anew)
    changes = {key: _strayed(key, value, seed, strength) for key, value in values.items()}
    return load(preset, {**changes, "mics.setup": microphones})


def _generator(key: str, seed: int) -> "np.random.Generator":
    """One for each setting, so that a change to the tables above disturbs no other."""
    return np.random.default_rng([seed, zlib.crc32(key.encode())])


def _reach(most: tuple[float, float], strength: float, none: float = 0.0) -> float:
    """How far something may stray, given how far it does at half strength and at full."""
    low, high = (none, most[0]) if strength <= 0.5 else most
    return low + (high - low) * (2 * strength - (strength > 0.5))


def _make(seed: int) -> dict[str, Any]:
    """The settings of the make that this seed draws, or none if it keeps the preset's."""
    draw = _generator("make", seed).random()
    for name, share in _MAKES.items():
        if (draw := draw - share) < 0:
            return _parts_of(name)
    return {}


@functools.cache
def _parts_of(name: str) -> dict[str, Any]:
    piano = load(name)
    return {key: attrgetter(key)(piano) for key in RULES if key.startswith(_PARTS)}


def _room(seed: int, microphones: list[Microphone]) -> dict[str, Any]:
    """Any room in which the microphones have space."""
    small, large = _ROOMS["room.size_m"]
    needed = 2 * max(math.dist((each.x, each.y, each.z), _MIDDLE_M) for each in microphones)
    least = min(math.log(max(needed / small, 1), large / small), 1)
    part = _generator("room", seed).uniform(least, 1)
    return {key: _between(key, *ends, part) for key, ends in _ROOMS.items()}


def _between(key: str, first: Any, second: Any, part: float) -> Any:
    """So far from one value of a setting to another, on the scale that its curves would have."""
    if part == 1 or first == second:
        return second
    if isinstance(first, Curve):
        places = sorted({at for at, _ in first.points + second.points})
        values = _between(key, first(places).tolist(), second(places).tolist(), part)
        return replace(first, points=tuple(zip(places, values, strict=True)))
    if isinstance(first, list):
        return [_between(key, *pair, part) for pair in zip(first, second, strict=True)]
    if RULES[key].low > 0:
        return first * (second / first) ** part
    return first + (second - first) * part


def _coloured(response: Curve, seed: int, amount: float) -> Curve:
    generator, octaves = _generator("colour", seed), np.arange(-4, 6)
    change = _SLOPE_DB_OCTAVE * generator.uniform(-1, 1) * octaves
    change += _HUMP_DB * generator.uniform(-1, 1, len(octaves))
    change -= change[abs(octaves) <= 1].mean()  # where music's power lies, so that it is as loud
    hz = np.rint(_COLOUR_HZ * 2.0**octaves).astype(int).tolist()
    places = sorted({*hz, *(at for at, _ in response.points)})
    levels = response(places) + amount * np.interp(np.log(places), np.log(hz), change)
    return replace(response, points=tuple(zip(places, levels.tolist(), strict=True)))


def _microphones(preset: Preset, seed: int, strength: float, anew: float) -> list[Microphone]:
    """All go nearer or further, and round the piano, together. Then each is nudged."""
    chosen, choice = preset.mics.microphones, _generator("mics", seed)
    if preset.mics.setup != _USUAL_SETUP:
        strength = min(strength, 0.5)
    elif choice.random() < anew:
        pattern = round(choice.random(), 3)
        widest = 90 - 45 * pattern  # or a narrow pattern would face away from the piano
        chosen = tuple(
            replace(each, pattern=pattern, turn_deg=min(max(each.turn_deg, -widest), widest))
            for each in list(SETUPS.values())[choice.integers(len(SETUPS))]
        )
    generator, moved = _generator("mics.setup", seed), []
    distance, swing = generator.uniform(-1, 1, 2)
    turn = cmath.rect(1, math.radians(_reach(_SWING_DEG, strength) * swing))
    further = _reach(_DISTANCE_FACTORS, strength, 1) ** distance
    for each in chosen:
        x, y, z = np.subtract((each.x, each.y, each.z), _MIDDLE_M) * further
        level = complex(x, y) * turn
        nudge = _reach(_NUDGE_M, strength) * generator.uniform(-1, 1, 3)
        place = np.add((level.real, level.imag, z), _MIDDLE_M) + nudge
        within = {
            name: round(min(max(value, FIELDS[name].low), FIELDS[name].high), 3)
            for name, value in zip("xyz", place.tolist(), strict=True)
        }
        moved.append(replace(each, **within))
    return moved


def _strayed(key: str, value: float | Curve, seed: int, strength: float) -> object:
    """The value moved at random, if the tables name it, and then brought within its range."""
    rule = RULES[key]
    factor = _reach(_FACTORS.get(key, (1, 1)), strength, 1)
    offset = _reach(_OFFSETS.get(key, (0, 0)), strength)
    points = value.points if isinstance(value, Curve) else ((0, value),)
    draws = [0.0] * (1 + len(points))
    if factor != 1 or offset:
        draws = _generator(key, seed).uniform(-1, 1, len(draws)).tolist()

    def moved(point: float, amount: float) -> float:
        within = min(max(point * factor**amount + offset * amount, rule.low), rule.high)
        return round(within) if rule.whole else within

    if not isinstance(value, Curve):
        return moved(value, draws[0])
    return {
        at: moved(point, _SHARED * draws[0] + (1 - _SHARED) * own)
        for (at, point), own in zip(points, draws[1:], strict=True)
    }
