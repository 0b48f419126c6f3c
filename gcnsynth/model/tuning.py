"""The pitch of each key."""

from gcnsynth.errors import PresetError
from gcnsynth.layout import LOWEST_KEY
from gcnsynth.model.chance import dice
from gcnsynth.preset import Preset
from gcnsynth.preset.scales import temperament

_A4 = 69
_RANGE_HZ = 8.0, 10000.0
# A scale of five or seven notes runs out of that range, and its outer keys break back by octaves.
_FOLDS = sorted(range(-4, 5), key=abs)


def first_partial_hz(preset: Preset, key: int) -> float:
    """A4 is at concert pitch in every scale, but for the stretch that its curve gives there.

    A keyboard map sets the pitch of its own reference key, exactly.
    """
    tuning, keyboard = preset.tuning, preset.keyboard_map
    scale = preset.scale or temperament(tuning.temperament)
    fork_key, fork_hz = _A4, tuning.concert_pitch_hz
    if not keyboard:
        cents = scale.above_root(key - tuning.root_key) - scale.above_root(_A4 - tuning.root_key)
    elif keyboard.retunes(key) and not keyboard.is_unmapped(key):
        fork_key, fork_hz = keyboard.reference_key, keyboard.reference_hz
        cents = keyboard.above_root(scale, key) - keyboard.above_root(scale, fork_key)
        cents -= tuning.stretch * float(tuning.stretch_cents(fork_key))
    else:  # not retuned
        cents = 100.0 * (key - _A4)
    cents += tuning.stretch * float(tuning.stretch_cents(key))
    cents += preset.retuning_cents[key - LOWEST_KEY]
    if key != fork_key:
        cents += tuning.error_cents * dice(preset, "tuning", key).normal()
    hz = fork_hz * 2 ** min(cents / 1200, 20)
    for octaves in _FOLDS:
        if _RANGE_HZ[0] <= (folded := hz * 2**octaves) <= _RANGE_HZ[1]:
            return float(folded)
    raise PresetError(
        f"tuning.{'kbm' if keyboard else 'scala'}: this scale puts key {key} at {hz:.4g} Hz, "
        f"and strings reach from {_RANGE_HZ[0]:g} to {_RANGE_HZ[1]:g} Hz"
    )
