"""What the action needs to know of the instrument."""

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.model import hammer
from gcnsynth.model.modes import DB_PER_NEPER, amplitude
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset
from gcnsynth.tables import TOUCH, Records

_PEDAL_TRAVEL_S = 0.015
_UNSPECIFIED_RELEASE = 64
_AUDIBLE_DB = 90.0
_NO_STRINGS_DB_S = 1000.0
_SLOWEST_DUPLEX = 1.5  # times the setting
_STEP = 16  # between the velocities whose energy is worked out


def speeds(preset: Preset, rate: int) -> NDArray[np.float32]:
    """The hammers' speed for each velocity, in mm per sample."""
    return (hammer.speed_m_s(preset, np.arange(129)) * 1000 / rate).astype(np.float32)


def touch(preset: Preset, rate: int, strings: Strings) -> Records:
    """The record for an instrument with these strings."""
    dampers, noises, midi = preset.dampers, preset.noises, np.arange(128)
    record = np.zeros((), TOUCH)
    speed = hammer.speed_m_s(preset, np.arange(129))
    record["speed"] = speeds(preset, rate)
    hammers, owner, pole = hammer.felt(preset, strings.keys), strings.owner, strings.pole.T
    strung = strings.keys - layout.LOWEST_KEY
    record["stiffness"][strung] = hammers.stiffness
    gain, hz = np.abs(strings.gain.T), pole.imag / (2 * np.pi)
    firsts = np.searchsorted(owner, np.arange(len(strung)))
    # A partial's modes lie so close together that they get one blow, that at their centre.
    shares = hammer.energies(pole, gain)
    energy = shares.sum(axis=0)
    centre_hz = np.sum(shares * hz, axis=0) / energy
    blows = np.array([hammer.spectrum(hammers, owner, centre_hz, each) for each in speed[::_STEP]])
    some = np.log(np.add.reduceat(blows**2 * energy, firsts, axis=1))
    between = np.maximum(1 - np.abs(np.arange(129) / _STEP - np.arange(len(some))[:, None]), 0)
    record["energy"][strung] = np.exp(some.T @ between)
    level = hammer.spectrum(hammers, owner, hz, 2.5) * gain
    loudest = np.maximum.reduceat(level.max(axis=0), firsts)
    over = np.log(level / loudest[owner] + 1e-30) + _AUDIBLE_DB / DB_PER_NEPER
    body_s = max(seconds for _, seconds in noises.body_decay_s.points)
    others_s = max(preset.room.decay_s, body_s, 2 * preset.strings.duplex_decay_s)
    record["ring_s"] = max(others_s * _AUDIBLE_DB / 60, np.max(over / -pole.real))
    free, damped = (
        _AUDIBLE_DB / np.maximum.reduceat(np.max(over / (more - pole.real), axis=0), firsts)
        for more in (0, strings.damping * (strings.damper != layout.CHANNEL_ZERO)[owner])
    )
    record["free_decay"] = _NO_STRINGS_DB_S
    record["free_decay"][strung], record["damper_decay"][strung] = free, damped - free
    record["room_decay"] = 60 / max(preset.room.decay_s, body_s)
    record["duplex_decay"] = 60 / (_SLOWEST_DUPLEX * preset.strings.duplex_decay_s)
    record["shift_stiffness"] = dampers.una_corda_hardness
    record["shift_speed"] = dampers.una_corda_speed
    record["fall_s"] = dampers.fall_s(np.where(midi, midi, _UNSPECIFIED_RELEASE))
    record["lift"] = np.interp(midi, [dampers.pedal_bite, dampers.pedal_clear], [0, 1])
    record["pedal_travel_s"] = _PEDAL_TRAVEL_S
    keys = np.arange(layout.KEYS) + layout.LOWEST_KEY
    record["damping_s"] = dampers.decay_s(keys).max()
    # Bass dampers are the heaviest.
    thud = amplitude(noises.damper_db - (keys - 60) / 8) * (keys <= dampers.highest_key)
    record["damper_noise"] = noises.amount * thud
    record["pedal_noise"] = noises.amount * amplitude(noises.pedal_db)
    return record
