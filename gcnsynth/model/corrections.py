"""A preset's corrections as arrays. A key or partial without one gets what changes nothing."""

import numpy as np

from gcnsynth import layout
from gcnsynth.model.modes import Real, Whole
from gcnsynth.preset import Preset
from gcnsynth.preset.corrections import MOST_PARTIALS, Correction


def of_keys(preset: Preset, name: str, keys: Whole) -> Real:
    """One field of `Correction` for each key."""
    values = np.full(layout.KEYS, getattr(Correction, name))
    for each in preset.corrections:
        values[each.key - layout.LOWEST_KEY] = getattr(each, name)
    return values[keys - layout.LOWEST_KEY]


def of_partials(preset: Preset, name: str, keys: Whole, numbers: Whole) -> Real:
    """One of its lists for each pair of a key and a partial's number."""
    values = np.full((layout.KEYS, MOST_PARTIALS + 1), 0.0 if name.endswith("_db") else 1.0)
    for each in preset.corrections:
        own = getattr(each, name)
        values[each.key - layout.LOWEST_KEY, : len(own)] = own
    return values[keys - layout.LOWEST_KEY, np.minimum(numbers - 1, MOST_PARTIALS)]
