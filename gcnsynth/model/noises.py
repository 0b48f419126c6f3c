"""The knock of the key, the ring of the body, and the sounds of dampers and pedal."""

import functools

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.model.modes import (
    DB_PER_NEPER,
    Modes,
    Real,
    Whole,
    amplitude,
    band_passes,
    identities,
    poles,
)
from gcnsynth.model.rng import key_uniforms, seeded, white_noise
from gcnsynth.model.soundboard import full_scale
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import Noises
from gcnsynth.tables import Part

_KNOCK_MODES = 16
_BODY_MODES = 256
_BODY_HZ = 45.0, 5100.0
_BODY_KNEE_HZ = 400.0
_BODY_SPREAD = 10.0  # from the slowest decay to the fastest
_BANDS_HZ = ((90.0, 900.0), (70.0, 4000.0))  # a damper's thud; the pedal's rumble and swish


def knock(preset: Preset, keys: Whole) -> Modes:
    """Key by key, the hammer's force as the key bed carries it to the board."""
    noises, column = preset.noises, keys[:, None]
    jitter, sign = key_uniforms(preset, "knock", keys, 2, _KNOCK_MODES).transpose(1, 0, 2)
    hz = np.geomspace(70, 8000, _KNOCK_MODES) * np.exp(0.1 * jitter)
    shape = noises.knock_shape_db(hz) + noises.knock_brightness_db(column) * np.log2(hz / 500)
    level = amplitude(noises.knock_db(column) + shape + preset.board.voicing_db(column))
    peak = 4 * noises.amount * full_scale(preset) * level * np.sign(sign)
    owner, identity = np.arange(len(keys)), identities(Part.KNOCK, column, np.arange(_KNOCK_MODES))
    return band_passes(poles(hz, 0.08), peak, owner=owner[:, None], identity=identity, size=peak)


def body(preset: Preset) -> tuple[Modes, Modes]:
    """The low modes of the case and the high ones of the frame, which every blow sets ringing.

    Their decays differ widely, so the ring starts as a thump and trails off as in a recording.
    """
    return _body(preset.seed, preset.noises, full_scale(preset))


@functools.lru_cache(maxsize=1)
def _body(seed: int, noises: Noises, scale: float) -> tuple[Modes, Modes]:
    generator, count = seeded(seed, "body"), _BODY_MODES
    # Evenly spaced for the ear: by hertz at the bottom, and by ratio above.
    grid = np.geomspace(_BODY_HZ[0] + _BODY_KNEE_HZ, _BODY_HZ[1] + _BODY_KNEE_HZ, count)
    spacing = np.gradient(grid)
    hz = grid - _BODY_KNEE_HZ + spacing * generator.uniform(-0.5, 0.5, count)
    # Steps of the golden ratio give every band its share of slow modes.
    haste = _BODY_SPREAD ** ((generator.uniform() + 0.618034 * np.arange(count)) % 1) ** 1.5
    slowest = 60 / DB_PER_NEPER / noises.body_decay_s(hz)
    level = noises.amount * scale * amplitude(noises.body_shape_db(hz))
    level *= np.minimum(1, 2 * np.log2(1.05 * _BODY_HZ[1] / hz)) ** 2  # no edge at the top
    peak = level * np.sqrt(spacing / slowest) * generator.choice([-1, 1], count)
    modes = band_passes(2j * np.pi * hz - slowest * haste, peak).numbered(Part.BODY)
    # The two overlap by more than an octave, so no edge is heard between them.
    halves = np.split(np.argsort(np.log2(hz) + generator.uniform(-0.8, 0.8, count)), 2)
    case, frame = (modes[half[np.argsort(-modes.pole.real[half])]] for half in halves)
    return case, frame


def body_drives(preset: Preset, keys: Whole) -> Real:
    """How much of each key's blow reaches the case, the frame and the duplex strings."""
    curves = preset.noises.body_db, preset.noises.frame_db, preset.strings.duplex_db
    levels = np.array([curve(keys) for curve in curves])
    return amplitude(levels + preset.board.voicing_db(keys))


@functools.lru_cache(maxsize=layout.NOISES)
def colour(source: int, rate: int) -> Modes:
    """Modes that turn a noise row into that source's sound, with a mean square of one."""
    hz = np.geomspace(*_BANDS_HZ[source], 16)
    pole, peak = poles(hz, 0.3), (-1) ** np.arange(16) / hz
    modes = band_passes(pole, peak * np.sqrt(rate / np.sum(peak**2 * -pole.real)))
    return modes.numbered(Part.NOISE, source)


def samples(preset: Preset) -> NDArray[np.float32]:
    """White noise, which the kernels index by absolute sample."""
    return white_noise(preset.seed, layout.NOISE_SAMPLES)
