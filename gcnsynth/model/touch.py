"""What the action needs to know of the instrument."""

from collections.abc import Mapping

import numpy as np

from gcnsynth import layout
from gcnsynth.model import hammer
from gcnsynth.model.modes import DB_PER_NEPER, Modes, amplitude
from gcnsynth.preset import Preset
from gcnsynth.tables import TOUCH, Records

_PEDAL_TRAVEL_S = 0.015
_UNSPECIFIED_RELEASE = 64
_AUDIBLE_DB = 90.0


def touch(preset: Preset, rate: int, sounding: Mapping[int, Modes]) -> Records:
    """The record for an instrument whose keys have these modes."""
    dampers, noises, midi = preset.dampers, preset.noises, np.arange(128)
    record = np.zeros((), TOUCH)
    speed = hammer.speed_m_s(preset, np.arange(129))
    record["speed"] = speed * 1000 / rate
    body_s = max(seconds for _, seconds in noises.body_decay_s.points)
    ring_s = max(preset.room.decay_s, body_s) * _AUDIBLE_DB / 60
    for key, modes in sounding.items():
        felt, index = hammer.felt(preset, key), key - layout.LOWEST_KEY
        record["stiffness"][index] = felt.stiffness
        some = np.log(hammer.energy(felt, modes, speed[::16]) * rate)
        record["energy"][index] = np.exp(np.interp(np.arange(129), np.arange(0, 129, 16), some))
        level = hammer.amplitudes(felt, modes, 2.5)
        over = np.log(level / level.max() + 1e-30) + _AUDIBLE_DB / DB_PER_NEPER
        ring_s = max(ring_s, np.max(over / -modes.pole.real))
    record["ring_s"] = ring_s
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
