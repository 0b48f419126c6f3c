"""The pitch of each key."""

import numpy as np

from gcnsynth.errors import PresetError
from gcnsynth.layout import LOWEST_KEY
from gcnsynth.model import corrections
from gcnsynth.model.modes import Real, Whole
from gcnsynth.model.rng import key_normals
from gcnsynth.preset import Preset
from gcnsynth.preset.scales import temperament

_A4 = 69
_RANGE_HZ = 8.0, 10000.0
# A scale of five or seven notes runs out of that range, and its outer keys break back by octaves.
_FOLDS = 2.0 ** np.array(sorted(range(-4, 5), key=abs))


def first_partials_hz(preset: Preset, keys: Whole) -> Real:
    """A4 is at concert pitch in every scale, but for the stretch that its curve gives there.

    A keyboard map sets the pitch of its own reference key, exactly.
    """
    tuning = preset.tuning
    cents, fork_keys, fork_hz = _from_forks(preset, keys)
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


def _from_forks(preset: Preset, keys: Whole) -> tuple[Real, Whole, Real]:
    """Each key's cents above the key that its tuning fork sets, that key, and its pitch."""
    tuning, keyboard = preset.tuning, preset.keyboard_map
    scale = preset.scale or temperament(tuning.temperament)
    forks, fork_hz = np.full(len(keys), _A4), np.full(len(keys), tuning.concert_pitch_hz, float)
    if not keyboard:
        cents = np.array([scale.above_root(step) for step in (keys - tuning.root_key).tolist()])
        return cents - scale.above_root(_A4 - tuning.root_key), forks, fork_hz
    fork, cents = keyboard.reference_key, np.array(100 * (keys - _A4), float)
    origin = keyboard.above_root(scale, fork) + tuning.stretch * float(tuning.stretch_cents(fork))
    for n, key in enumerate(keys.tolist()):
        if keyboard.retunes(key) and not keyboard.is_unmapped(key):
            cents[n] = keyboard.above_root(scale, key) - origin
            forks[n], fork_hz[n] = fork, keyboard.reference_hz
    return cents, forks, fork_hz
