"""The pitch of each key."""

import numpy as np

from gcnsynth.errors import PresetError
from gcnsynth.layout import LOWEST_KEY
from gcnsynth.model import corrections
from gcnsynth.model.modes import Real, Whole
from gcnsynth.model.rng import key_normals
from gcnsynth.preset import Preset
from gcnsynth.preset.scales import Scale, temperament

_A4 = 69
_RANGE_HZ = 8.0, 10000.0
# A scale of five or seven notes runs out of that range, and its outer keys break back by octaves.
_FOLDS = 2.0 ** np.array(sorted(range(-4, 5), key=abs))


def first_partials_hz(preset: Preset, keys: Whole) -> Real:
    """A4 is at concert pitch in every scale, but for the stretch that its curve gives there.

    A keyboard map sets the pitch of its own reference key, exactly.
    """
    tuning, scale = preset.tuning, preset.scale or temperament(preset.tuning.temperament)
    cents, fork_keys, fork_hz = np.transpose([_from_fork(preset, scale, k) for k in keys.tolist()])
    cents += tuning.stretch * tuning.stretch_cents(keys)
    cents += corrections.of_keys(preset, "cents", keys)
    cents += np.array(preset.retuning_cents)[keys - LOWEST_KEY]
    cents += (keys != fork_keys) * tuning.error_cents * key_normals(preset, "tuning", keys)
    folded = np.outer(fork_hz * 2 ** np.minimum(cents / 1200, 20), _FOLDS)
    fits = (folded >= _RANGE_HZ[0]) & (folded <= _RANGE_HZ[1])
    if not fits.any(axis=1).all():
        wrong = fits.any(axis=1).argmin()
        raise PresetError(
            f"tuning.{'kbm' if preset.keyboard_map else 'scala'}: this scale puts key "
            f"{keys[wrong]} at {folded[wrong, 0]:.4g} Hz, "
            f"and strings reach from {_RANGE_HZ[0]:g} to {_RANGE_HZ[1]:g} Hz"
        )
    return np.asarray(folded[np.arange(len(keys)), fits.argmax(axis=1)])


def _from_fork(preset: Preset, scale: Scale, key: int) -> tuple[float, int, float]:
    """A key's cents above the key that the tuning fork sets, that key, and its pitch."""
    tuning, keyboard = preset.tuning, preset.keyboard_map
    if not keyboard:
        cents = scale.above_root(key - tuning.root_key) - scale.above_root(_A4 - tuning.root_key)
        return cents, _A4, tuning.concert_pitch_hz
    if not keyboard.retunes(key) or keyboard.is_unmapped(key):
        return 100.0 * (key - _A4), _A4, tuning.concert_pitch_hz
    fork = keyboard.reference_key
    cents = keyboard.above_root(scale, key) - keyboard.above_root(scale, fork)
    return cents - tuning.stretch * float(tuning.stretch_cents(fork)), fork, keyboard.reference_hz
