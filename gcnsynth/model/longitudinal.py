"""Longitudinal motion. Bending stretches a string by the square of its slope, which gives
phantom partials at sums of the transverse ones and rings the string's lengthwise modes."""

import numpy as np

from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Modes, amplitude, band_passes, poles
from gcnsynth.model.strings import Unison
from gcnsynth.preset import Preset
from gcnsynth.tables import LOWEST_MODEL_RATE

# A square doubles frequencies, so only partials below this may be squared.
SQUARED_BELOW_HZ = LOWEST_MODEL_RATE / 4
_FREE_MODES = 8
_FREE_DECAY = 45.0  # 1/s
_FREE_PEAK = 5.0  # over the forced response


def longitudinal(preset: Preset, strings: Unison, loud_power: float) -> tuple[Modes, float] | None:
    """Modes for the square of a key's sound, and their power gain. None for a short string.

    `loud_power` is the key's mean square at velocity 120.
    """
    key = strings.key
    first = preset.strings.longitudinal_hz(key) * np.exp(
        0.01 * dice(preset, "length", key).normal()
    )
    hz = first * np.arange(1, _FREE_MODES + 1)
    hz = hz[hz < SQUARED_BELOW_HZ]
    if not len(hz):
        return None
    gain = float(amplitude(preset.strings.phantom_db(key)) / np.sqrt(loud_power))
    free = band_passes(2j * np.pi * hz - _FREE_DECAY, _FREE_PEAK * gain / np.arange(1, len(hz) + 1))
    # Broad modes carry the forced response, from a few partials up: not the difference tones.
    low = float(np.clip(6 * strings.pole[0].imag.mean() / (2 * np.pi), 400, 3000))
    forced = band_passes(poles(np.geomspace(low, 8000, 6), 0.5), 0.7 * gain)
    return Modes.join(free, forced), gain**2
