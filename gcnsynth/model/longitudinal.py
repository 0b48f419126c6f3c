"""Longitudinal motion. Bending stretches a string by the square of its slope, which gives
phantom partials at sums of the transverse ones and rings the string's lengthwise modes."""

import numpy as np

from gcnsynth.model.modes import Modes, Real, amplitude, band_passes, identities, poles
from gcnsynth.model.rng import key_normals
from gcnsynth.model.soundboard import full_scale
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset
from gcnsynth.tables import LOWEST_MODEL_RATE, Part

# A square doubles frequencies, so only partials below this may be squared.
SQUARED_BELOW_HZ = LOWEST_MODEL_RATE / 4
_FREE_MODES = 8
_FREE_DECAY = 45.0  # 1/s
_FREE_PEAK = 5.0
_FORCED_LOSS = 0.45
_FORCED_PEAKS = 1.2, -2.6, 2.6, -2.0, 1.4, -0.8  # their signs alternate, so their skirts cancel
_FORCED_MODES = len(_FORCED_PEAKS)


def longitudinal(preset: Preset, strings: Strings, loud_power: Real) -> tuple[Modes, Real]:
    """Modes for the square of each key's sound, and their power gain. Short strings have none.

    `loud_power` is each key's mean square at velocity 120.
    """
    keys, number = strings.keys, np.arange(1, _FREE_MODES + 1)
    first = preset.strings.longitudinal_hz(keys) * np.exp(
        0.01 * key_normals(preset, "length", keys)
    )
    long = first < SQUARED_BELOW_HZ
    gain = long * amplitude(preset.strings.phantom_db(keys)) / np.sqrt(loud_power)
    hz = first[:, None] * number
    # Broad modes carry the forced response, from where sums of partials part from the partials.
    low = np.clip(6 * strings.hz[strings.number == 1], 1300, 3000)
    forced = poles(np.geomspace(low, 8000, _FORCED_MODES, axis=1), _FORCED_LOSS)
    pole = np.hstack([forced, 2j * np.pi * hz - _FREE_DECAY])
    peak = np.outer(gain, np.append(_FORCED_PEAKS, _FREE_PEAK / number))
    exists = np.hstack([np.tile(long[:, None], _FORCED_MODES), hz < SQUARED_BELOW_HZ])
    owner, place = np.nonzero(exists)
    identity, size = identities(Part.PHANTOM, keys[owner], place), full_scale(preset)
    modes = band_passes(pole[exists], peak[exists], owner=owner, identity=identity, size=size)
    return modes, gain**2
