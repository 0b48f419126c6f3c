"""The room: sixteen delay lines that scatter into each other."""

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import DB_PER_NEPER, amplitude
from gcnsynth.preset import Preset
from gcnsynth.tables import Records

# The longest delay grows with the decay time, so that the room's modes overlap and none rings.
_LONGEST_PER_DECAY = 0.05
_LONGEST_S = 0.02, 0.3
_SHORTEST = 0.2  # of the longest
_MOST_AIR_DB = 1.8  # that a line's filter can take at _AIR_HZ
_AIR_HZ = 4000.0


def room(preset: Preset, rate: int) -> Records:
    """Delays, loss filters and gains. Decay in dB/s is 60 / decay_s + air_db_s * (f / 4 kHz)^2."""
    settings, chance, lines = preset.room, dice(preset, "room"), layout.ROOM_LINES
    line = np.arange(lines)
    longest = np.clip(_LONGEST_PER_DECAY * settings.decay_s, *_LONGEST_S)
    longest /= max(1, longest * settings.air_db_s / _MOST_AIR_DB)
    seconds = longest * (1 - (1 - _SHORTEST) * (line + chance.uniform(0, 0.8, lines)) / lines)
    delay = np.rint(chance.permutation(seconds) * rate)
    seconds = delay / rate
    kept = amplitude(-60 * seconds / settings.decay_s)

    # Three passes of [b, 1 - 2b, b] are nearly a Gaussian, whose loss grows as frequency squared.
    spacing = max(1, round(rate / 48000))
    per_pass = np.exp(-settings.air_db_s * seconds / DB_PER_NEPER / 3)
    sides = (1 - per_pass) / (2 - 2 * np.cos(2 * np.pi * _AIR_HZ * spacing / rate))
    filters = [
        np.polynomial.polynomial.polypow([b, 1 - 2 * b, b], 3) for b in sides.clip(1e-9, 0.5)
    ]
    scale = kept / np.sqrt(lines)

    record = np.zeros((), layout.ROOM)
    record["length"] = 1 << int(delay.max() + layout.BLOCK + layout.ROOM_MIRROR).bit_length()
    record["spacing"], record["delay"] = spacing, delay
    record["taps"] = (np.array(filters)[:, 3:] * scale[:, None]).ravel()
    record["feed"] = chance.choice([-1, 1], lines)
    # These signs are equally unlike every row of the scattering matrix, so no line's echo repeats
    # louder than the others. Those of the two sides are orthogonal, so the sides are unlike.
    signs = (-1.0) ** np.bitwise_count(line & line >> 2)
    energy = np.mean(kept**2) / (1 - np.mean(kept**2))
    gain = amplitude(settings.level_db) / np.sqrt(energy)
    record["left"], record["right"] = gain * signs, gain * signs * np.resize([1, 1, -1, -1], lines)
    return record
