"""The room: its walls' first echoes, and sixteen delay lines that scatter into each other."""

from itertools import product

import numpy as np

from gcnsynth import layout
from gcnsynth.model.microphones import SOUND_M_S, Pickup
from gcnsynth.model.modes import DB_PER_NEPER, amplitude
from gcnsynth.model.rng import rng
from gcnsynth.preset import Preset
from gcnsynth.tables import Records

# The longest delay grows with the decay time, so that the room's modes overlap and none rings.
_LONGEST_PER_DECAY = 0.05
_LONGEST_S = 0.02, 0.3
_SHORTEST = 0.2  # of the longest
_MOST_AIR_DB = 1.8  # that a line's filter can take at _AIR_HZ
_AIR_HZ = 4000.0
_EARLY_SHARE = 0.25  # of the room's energy, in the first echoes
_LATEST_ECHO_S = 0.15
# Walls and ceiling from the piano, as parts of the room's length: -x, +x, -y, +y and z.
_WALLS = np.array([[-0.22, 0.78], [-0.3, 0.37], [0.0, 0.42]])
_CLEARANCE_M = 0.6  # a room grows until it holds the microphones


def echoes(pickup: Pickup, microphone: int) -> list[tuple[float, float]]:
    """Delays and gains of the direct sound, and then of its images in up to three walls."""
    settings, source = pickup.board.preset.room, pickup.board.patches.mean(axis=0)
    inside = np.vstack([pickup.places, pickup.board.patches])
    low, high = (source * [1, 1, 0] + settings.size_m * _WALLS.T).tolist()
    low = np.minimum(low, inside.min(axis=0) - _CLEARANCE_M)
    high = np.maximum(high, inside.max(axis=0) + _CLEARANCE_M)
    x, y, z = np.transpose([source, 2 * high - source, 2 * low - source])
    images = np.array(list(product(x, y, z[:2])))  # the floor is part of the direct sound
    metres = np.linalg.norm(images - pickup.places[microphone], axis=1)
    late_s = (metres[1:] - metres[0]) / SOUND_M_S
    gains = amplitude(-60 * (late_s - late_s.min()) / settings.decay_s) / metres[1:]
    # Walls scatter, so their echoes do not pile up in the bass.
    gains *= np.resize([1, -1, -1, 1], len(gains))
    gains *= amplitude(pickup.room_db) * np.sqrt(_EARLY_SHARE) / np.linalg.norm(gains)
    return [(0.0, 1.0), *((s, g) for s, g in zip(late_s, gains, strict=True) if s < _LATEST_ECHO_S)]


def late_db(pickup: Pickup) -> float:
    """The energy of the delay lines against what they are fed, which holds the first echoes."""
    early = _EARLY_SHARE * amplitude(pickup.room_db) ** 2
    return float(pickup.room_db + 10 * np.log10((1 - _EARLY_SHARE) / (1 + early)))


def room(preset: Preset, rate: int, level_db: float) -> Records:
    """Delays, loss filters and gains. Decay in dB/s is 60 / decay_s + air_db_s * (f / 4 kHz)^2."""
    settings, generator, lines = preset.room, rng(preset, "room"), layout.ROOM_LINES
    line = np.arange(lines)
    longest = np.clip(_LONGEST_PER_DECAY * settings.decay_s, *_LONGEST_S)
    longest /= max(1, longest * settings.air_db_s / _MOST_AIR_DB)
    longest = max(longest, (layout.BLOCK + layout.ROOM_TAPS) / rate / _SHORTEST)  # in a draft
    seconds = longest * (1 - (1 - _SHORTEST) * (line + generator.uniform(0, 0.8, lines)) / lines)
    delay = np.rint(generator.permutation(seconds) * rate)
    seconds = delay / rate
    kept = amplitude(-60 * seconds / settings.decay_s)

    # Three passes of [b, 1 - 2b, b] are nearly a Gaussian, whose loss grows as frequency squared.
    spacing = max(1, round(rate / 48000))
    per_pass = np.exp(-settings.air_db_s * seconds / DB_PER_NEPER / 3)
    sides = (1 - per_pass) / (2 - 2 * np.cos(2 * np.pi * _AIR_HZ * spacing / rate))
    centre = 1 - 2 * (b := sides.clip(1e-9, 0.5))
    filters = centre**3 + 6 * centre * b**2, 3 * b * (centre**2 + b**2), 3 * centre * b**2, b**3
    scale = kept / np.sqrt(lines)

    record = np.zeros((), layout.ROOM)
    record["length"] = 1 << int(delay.max() + layout.BLOCK + layout.ROOM_MIRROR).bit_length()
    record["spacing"], record["delay"] = spacing, delay
    record["taps"] = (filters * scale).T.ravel()
    record["feed"] = generator.choice([-1, 1], lines)
    # These signs are equally unlike every row of the scattering matrix, so no line's echo repeats
    # louder than the others. Those of the two sides are orthogonal, so the sides are unlike.
    signs = (-1.0) ** np.bitwise_count(line & line >> 2)
    energy = np.mean(kept**2) / (1 - np.mean(kept**2))
    gain = amplitude(level_db) / np.sqrt(energy)
    record["left"], record["right"] = gain * signs, gain * signs * np.resize([1, 1, -1, -1], lines)
    return record
