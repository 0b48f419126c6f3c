"""What a technician does last: bring each key into line with its neighbours."""

from dataclasses import replace

import numpy as np

from gcnsynth.model import hammer
from gcnsynth.model.modes import Complex, Modes, mean_decay
from gcnsynth.model.soundboard import Soundboard
from gcnsynth.model.strings import Unison, unison
from gcnsynth.model.tuning import first_partial_hz

_PARTIALS = 24
_HEARD_S = 0.4  # over which the ear judges a note's level
_TUNED_S = 1.0  # and its pitch
_SPEED_M_S = 2.5
_MOST_LIFT = 3.0  # of power
_NULL = 0.1  # a partial that the board takes more from is not lifted further


def voiced(board: Soundboard, key: int) -> Unison:
    """A key's strings, with the level and pitch that a board without resonances would give."""
    strings = unison(board.preset, board, key)
    through = board.power(key, strings.hz)
    # Each key drives the board at another point, where its modes may show more or less.
    even = (through + _NULL) ** (board.preset.board.ripple(key) - 1)

    hz, decay = strings.hz[:_PARTIALS], strings.plain_decay[:_PARTIALS]
    felt, partials = hammer.felt(board.preset, key), Modes.of(2j * np.pi * hz, 1.0)
    blow = hammer.amplitudes(felt, partials, _SPEED_M_S) ** 2
    times = (np.arange(12) + 0.5) * _HEARD_S / 12
    heard = strings.power(times, _PARTIALS).mean(axis=1) * (even * through)[:_PARTIALS]
    wanted = strings.plain_gain[:_PARTIALS] ** 2 / 2 * mean_decay(2 * decay, 0, _HEARD_S)
    # The lowest partials carry a soft note, so they are brought into line one by one.
    own = np.clip(wanted / heard, 1 / _MOST_LIFT, _MOST_LIFT) ** (np.arange(len(hz)) + 1.0) ** -1.5
    even[:_PARTIALS] *= own
    factor = np.sqrt(even * (blow @ wanted) / (blow @ (own * heard)))[:, None]
    gain, shift, read = strings.gain * factor, strings.shift * factor, strings.read / factor
    return replace(strings, pole=_tuned(board, strings), gain=gain, shift=shift, read=read)


def _tuned(board: Soundboard, strings: Unison) -> Complex:
    """The poles, with the first partial back at the pitch from which the bridge has pulled it."""
    pole = strings.pole.copy()
    off = pole[0] - 2j * np.pi * first_partial_hz(board.preset, strings.key)
    motions = strings.gain[0] * np.exp(off * np.linspace(0, _TUNED_S, 32)[:, None])
    motion = motions.sum(axis=1)
    pole[0] -= 1j * np.vdot(motion, motions @ off).imag / np.vdot(motion, motion).real
    return pole
