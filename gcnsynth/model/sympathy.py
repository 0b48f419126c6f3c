"""Sympathetic resonance: what a key's strings give back when others move the bridge."""

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Modes, band_passes
from gcnsynth.model.strings import Unison
from gcnsynth.preset import Preset

# Keys this close share no low partials, so they can share a bank that none of them drives.
GROUP_KEYS = 4
# The case and frame carry the strings, so their ring shakes them more than it moves the air.
SHAKE = 3.0

_KEPT_SHARE = 0.95
_MOST_MODES = 48
_KNEE_HZ = 700.0  # piano music's spectrum falls above this
# The strings answer without taking energy from the source, so their full answer would be too much.
_STRENGTH = 0.6


def sympathetic(preset: Preset, strings: Unison) -> Modes:
    """The modes that hold most of the energy that a key would take up from piano music."""
    pole = strings.pole.ravel()
    # Each key lies elsewhere on the board, so answers come in either sign, and the pedal does not
    # make a note softer.
    signs = dice(preset, "sympathy", strings.key).choice([-1, 1], len(strings.pole))
    reaction = (strings.reaction * signs[:, None]).ravel()
    peak = _STRENGTH * preset.board.resonance * reaction.real / (-2 * pole.real)
    modes = band_passes(pole, peak, damping=strings.damping.ravel(), damper=strings.damper)
    taken = peak**2 * -pole.real / (1 + (modes.hz / _KNEE_HZ) ** 4)
    order = np.argsort(-taken, kind="stable")
    needed = np.searchsorted(np.cumsum(taken[order]), _KEPT_SHARE * taken.sum()) + 1
    count = min(-(-int(needed) // layout.DAMPER_MODES) * layout.DAMPER_MODES, _MOST_MODES)
    kept = modes[order[:count]]
    # Silent copies fill the run of modes that shares this key's damper.
    spare = np.full(count - len(kept), pole[0])
    return Modes.join(kept, Modes.of(spare, 0j, damper=strings.damper))
