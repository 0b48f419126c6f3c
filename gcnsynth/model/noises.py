"""The knock of the key, and the sounds of dampers and pedal."""

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Modes, amplitude, band_passes, poles
from gcnsynth.model.soundboard import Soundboard
from gcnsynth.model.strings import PASCAL_PER_NEWTON
from gcnsynth.preset import Preset

_KNOCK_MODES = 16
_BANDS_HZ = ((90.0, 900.0), (70.0, 4000.0))  # a damper's thud; the pedal's rumble and swish


def knock(preset: Preset, board: Soundboard, key: int) -> Modes:
    """The hammer's force, carried to the board by the frame and key bed."""
    chance, noises = dice(preset, "knock", key), preset.noises
    hz = np.geomspace(70, 6000, _KNOCK_MODES) * np.exp(chance.uniform(-0.1, 0.1, _KNOCK_MODES))
    level = amplitude(
        noises.knock_db(key) + noises.knock_shape_db(hz) + preset.board.voicing_db(key)
    )
    peak = noises.amount * PASCAL_PER_NEWTON * board.radiation(hz) * level
    return band_passes(poles(hz, 0.08), 4 * peak * chance.choice([-1, 1], _KNOCK_MODES))


def colour(source: int, rate: int) -> Modes:
    """Modes that turn a noise row into that source's sound, with a mean square of one."""
    hz = np.geomspace(*_BANDS_HZ[source], 16)
    pole, peak = poles(hz, 0.3), (-1) ** np.arange(16) / hz
    return band_passes(pole, peak * np.sqrt(rate / np.sum(peak**2 * -pole.real)))


def samples(preset: Preset) -> NDArray[np.float32]:
    """White noise, which the kernels index by absolute sample."""
    return dice(preset, "noise").standard_normal(layout.NOISE_SAMPLES, np.float32)
