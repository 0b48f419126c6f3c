"""The microphones and the width, from how unlike the recording's two sides are in each octave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gcnsynth.analysis import music
from gcnsynth.fit.music.medley import Medley, Passage
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset
from gcnsynth.preset.microphones import SETUPS
from gcnsynth.preset.schema import Mics

_PASSAGES = 3
_NARROWEST = 0.02
_BETTER_DB = 0.5  # by which other microphones must beat the preset's own


def with_microphones(preset: Preset, passages: Sequence[Passage], backend: str) -> Preset:
    """With the named set-up that comes nearest, at its best width. Mono changes nothing."""
    if not (medley := _in_stereo(passages)):
        return preset

    def error_db(each: Preset) -> float:
        gaps = _gaps_db(each, medley, backend)
        widened = 10 * np.log10(_width(each, gaps) / max(each.board.width, _NARROWEST))
        return float(np.abs(gaps - widened).mean() - _BETTER_DB * (each is preset))

    others = [replace(preset, mics=Mics(name)) for name in SETUPS if name != preset.mics.setup]
    return min([preset, *others], key=error_db)


def with_width(preset: Preset, passages: Sequence[Passage], backend: str) -> Preset:
    """As wide as the recordings. Mono changes nothing."""
    if medley := _in_stereo(passages):
        for _ in range(2):  # the room stays wide, so one step falls short
            width = _width(preset, _gaps_db(preset, medley, backend))
            preset = replace(preset, board=replace(preset.board, width=width))
    return preset


def _in_stereo(passages: Sequence[Passage]) -> Medley | None:
    stereo = [each for each in passages if len(each.take.audio) == 2]
    return Medley(stereo[:: -(-len(stereo) // _PASSAGES)]) if stereo else None


def _gaps_db(preset: Preset, medley: Medley, backend: str) -> Real:
    real, ours = map(np.hstack, zip(*medley.beside(preset, backend), strict=True))
    heard = min(each.take.top_hz for each in medley.passages) > music.OCTAVES
    return (music.side_over_middle(real) - music.side_over_middle(ours))[heard]


def _width(preset: Preset, gaps_db: Real) -> float:
    width = max(preset.board.width, _NARROWEST) * 10 ** (np.median(gaps_db) / 10)
    return round(float(np.clip(width, _NARROWEST, 1)), 2)
