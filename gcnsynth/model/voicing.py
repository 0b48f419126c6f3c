"""What a technician does last: bring each key into line with its neighbours, as it is heard."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from gcnsynth.layout import LOWEST_KEY
from gcnsynth.model import corrections, hammer
from gcnsynth.model.microphones import Pickup
from gcnsynth.model.modes import Complex, Gains, Real, mean_decay
from gcnsynth.model.strings import Strings
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Preset
from gcnsynth.tables import MAKE, Records

_PARTIALS = 24
_HEARD_S = 0.4  # over which the ear judges a note's level
_TUNED_S = 1.0  # and its pitch
_MOMENTS = 32  # at which that is heard
_SPEED_M_S = 2.5
_MOST_LIFT = 12.0  # of power
_NULL = 0.1  # a partial that the board takes more from is not lifted further
_DEEPEST = 0.01  # and the same for one that rings on from another piano


def voiced(pickup: Pickup, strings: Strings) -> Strings:
    """The strings, with the level and pitch that a board without resonances would give."""
    preset, keys = pickup.board.preset, strings.keys[strings.owner]
    through, mean_power = pickup.power(keys, strings.hz), pickup.mean_power(strings.hz)
    # Each key drives the board at another point, where its modes may show more or less.
    even = (through + _NULL) ** (preset.board.ripple(keys) - 1)

    low = strings.number <= _PARTIALS
    hz, owner = strings.hz[low], strings.owner[low]
    felt = hammer.felt(preset, strings.keys)
    blow = hammer.spectrum(felt, owner, hz, _SPEED_M_S) ** 2 * mean_power[low]
    heard = _mean_square(*(each.T.compress(low, axis=1) for each in (strings.pole, strings.gain)))
    heard *= (even * through)[low]
    decay = mean_decay(2 * strings.plain_decay[low], 0, _HEARD_S)
    wanted = strings.plain_gain[low] ** 2 / 2 * decay
    # The lowest partials carry a soft note, so they are brought into line one by one.
    own = np.clip(wanted / heard, 1 / _MOST_LIFT, _MOST_LIFT) ** (strings.number[low] ** -1.5)
    even[low] *= own
    whole = np.bincount(owner, blow * wanted) / np.bincount(owner, blow * own * heard)
    power = even * whole[strings.owner]
    power *= 10 ** (corrections.of_partials(preset, "partials_db", keys, strings.number) / 10)
    # What lifts a first partial leads it by a quarter turn. So it has no response at 0 Hz, and
    # does not lift the thump of a soft blow too.
    leading = (strings.number == 1) * np.maximum(power - 1, 0)
    factor = (np.sqrt(power - leading) + 1j * np.sqrt(leading)).astype(np.complex64)[:, None]
    gain, shift, read = strings.gain * factor, strings.shift * factor, strings.read * (1 / factor)
    pole, heard = _tuned(preset, strings), np.sqrt((through + _DEEPEST) * mean_power)
    return replace(strings, pole=pole, gain=gain, shift=shift, read=read, heard=heard)


def make(preset: Preset, strings: Strings) -> Records:
    """The record by which ringing notes keep their level from one piano to another."""
    record = np.zeros((), MAKE)
    sections = preset.strings, preset.hammer, preset.board
    record["seed"], record["sections"] = preset.seed, [crc32(repr(s).encode()) for s in sections]
    record["heard"][strings.keys[strings.owner] - LOWEST_KEY, strings.number] = strings.heard
    return record


def _mean_square(pole: Complex, gain: Gains) -> Real:
    """Of each column of modes over `_HEARD_S`, after a unit impulse."""
    start = gain.astype(complex)  # the terms nearly cancel
    end, total = start * np.exp(pole * _HEARD_S), np.zeros(pole.shape[1])
    for n in range(len(pole)):
        change = end[n:] * end[n].conj() - start[n:] * start[n].conj()
        pairs = (change / (pole[n:] + pole[n].conj())).real
        total += pairs.sum(axis=0) - pairs[0] / 2
    return total / _HEARD_S


def _tuned(preset: Preset, strings: Strings) -> Complex:
    """The poles, with first partials back at the pitch from which the bridge has pulled them."""
    pole, first = strings.pole.copy("K"), strings.number == 1
    off = pole[first] - 2j * np.pi * first_partials_hz(preset, strings.keys)[:, None]
    steps = np.tile(np.exp(off.T * _TUNED_S / (_MOMENTS - 1)), (_MOMENTS, 1, 1))
    steps[0] = strings.gain[first].T
    motions = np.cumprod(steps, axis=0)
    motion, turning = motions.sum(axis=1), np.sum(motions * off.T, axis=1)
    pull = np.vecdot(motion.T, turning.T).imag / np.vecdot(motion.T, motion.T).real
    pole[first] -= 1j * pull[:, None]
    return pole
