"""Matches one preset's loudness to another's."""

from dataclasses import replace

import numpy as np

from gcnsynth.fit.audition import Audition
from gcnsynth.fit.spectra import decibels
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import RULES

_KEYS = range(33, 94, 4)  # where most music lies
_VELOCITY = 80
_SECONDS = 0.5


def loudness_db(preset: Preset, backend: str = "auto") -> float:
    """The mean power of some notes at mezzo forte, dry, against full scale."""
    piano = Audition(preset, _KEYS, backend)
    notes = [piano.note((key, _VELOCITY), _SECONDS) for key in _KEYS]
    return float(decibels(np.mean(np.square(notes, dtype=float))))


def matched(preset: Preset, model: Preset, backend: str = "auto") -> Preset:
    """The preset with the gain that makes it as loud as `model`."""
    gain = preset.gain_db + loudness_db(model, backend) - loudness_db(preset, backend)
    rule = RULES["gain_db"]
    return replace(preset, gain_db=round(min(max(gain, rule.low), rule.high), 1))
