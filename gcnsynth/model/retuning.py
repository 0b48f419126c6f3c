"""Strings that are tightened or slackened a little, without solving and voicing them again."""

from dataclasses import replace

import numpy as np

from gcnsynth import layout
from gcnsynth.errors import PresetError
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Preset
from gcnsynth.tables import KEY_SHIFT, PART_SHIFT, Part, Tables

_MOST_CENTS = 100  # so every mode stays below half of its rate
_KEYS = np.arange(layout.KEYS) + layout.LOWEST_KEY


def retuned(tables: Tables, old: Preset, new: Preset) -> Tables | None:
    """A stand-in for the new preset's tables, if it only moves the keys' pitches, and not far."""
    unisons = {name: getattr(new.tuning, name) for name in ("unison_width", "unison_cents")}
    if replace(new, tuning=replace(old.tuning, **unisons)) != old:
        return None
    try:
        ratios = first_partials_hz(new, _KEYS) / first_partials_hz(old, _KEYS)
    except PresetError:
        return None
    if 1200 * np.abs(np.log2(ratios)).max() > _MOST_CENTS:
        return None
    by_part_and_key = np.ones((max(Part) + 1, 1 << PART_SHIFT - KEY_SHIFT), np.float32)
    by_part_and_key[[[Part.STRING], [Part.SYMPATHY]], _KEYS] = ratios
    ratio = by_part_and_key.take(tables.labels["identity"] >> KEY_SHIFT)

    # With r and a the pole's radius and angle, keep + spring is r ** 2, which stays,
    # and spring is (1 - r) ** 2 + 4 * r * sin(a / 2) ** 2.
    tiles = tables.tiles.copy()
    keep, spring = tiles["keep"].copy(), tiles["spring"].copy()
    radius = np.sqrt(keep + spring)
    swing = np.maximum(spring - (1 - radius) ** 2, 0) / (4 * radius)
    tighter = 4 * radius * (np.sin(ratio * np.arcsin(np.sqrt(swing.clip(max=1)))) ** 2 - swing)
    tiles["spring"] = tightened = spring + tighter * (ratio != 1)
    tiles["keep"] = keep - (tightened - spring)
    return replace(tables, tiles=tiles)
