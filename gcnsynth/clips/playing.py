"""Crops of pieces in, labelled clips out."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.clips.pieces import LabelledPiece, draw_roll
from gcnsynth.engine.action import SKIP
from gcnsynth.engine.options import Sound
from gcnsynth.engine.render import render_many
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.layout import KEYS
from gcnsynth.tables import Audio, Tables

_DRAFT_SKIP = 30 * SKIP
_DRAFT_DB = -20.0  # the bound on what its pre-roll leaves out, which is seldom reached

LabelArrays = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.float32]]


class Clip(NamedTuple):
    """A few seconds of sound with their labels. In a batch, each field has one more axis in front.

    Times are seconds from the clip's start. `notes` and `pedals` end in rows of zeros.
    """

    audio: NDArray[np.float32]
    """(samples,), or in stereo (samples, 2)."""
    roll: NDArray[np.uint8]
    """(frames, 88): the velocity of the note that sounds on each key from 21 up, or 0."""
    notes: NDArray[np.float32]
    """Rows of key, velocity, onset and offset. A note that still rings has an onset below 0."""
    pedals: NDArray[np.float32]
    """Rows of controller, value and time. The first three tell where the pedals stand."""


@dataclass(frozen=True)
class Recipe:
    """What all clips of a data set share."""

    sound: Sound
    strength: float
    mono: bool
    samples: int
    frame_rate: float
    frames: int
    note_rows: int
    pedal_rows: int


class Crop(NamedTuple):
    """One clip's music and piano."""

    piece: LabelledPiece
    start: int  # in samples
    piano: int  # its seed


def play(recipe: Recipe, crops: Sequence[Crop]) -> Clip:
    """A batch. Each clip has the samples that it would have alone."""
    scores = [score_of(recipe, crop, tables_of(recipe, crop)) for crop in crops]
    sounds = render_many(scores, mono=recipe.mono)
    labels = labels_of(recipe, crops)
    return Clip(stacked(sounds), *labels)


def tables_of(recipe: Recipe, crop: Crop) -> Tables:
    """A varied piano is built anew."""
    return recipe.sound.varied(crop.piano, recipe.strength).tables()


def score_of(recipe: Recipe, crop: Crop, tables: Tables) -> Score:
    """If the piece ends within the clip, the piano rings on."""
    performance, rate = crop.piece.performance, recipe.sound.rate
    start, seconds = crop.start / rate, recipe.samples / rate
    span = Span(start, seconds, tail=max(start + seconds - performance.duration, 0))
    if not recipe.sound.draft:
        return Score(performance, recipe.sound, span, tables=tables)
    # However faint a labelled note has become, it must sound.
    oldest_s = -crop.piece.notes_in(start, start)[:, 2].min(initial=0)
    draft = {"skip": _DRAFT_SKIP, "pre_roll_s": oldest_s, "pre_roll_db": _DRAFT_DB}
    return Score(performance, recipe.sound, span, tables=tables, **draft)


def labels_of(recipe: Recipe, crops: Sequence[Crop]) -> LabelArrays:
    """The fields of a batch but for its audio."""
    rate, count = recipe.sound.rate, len(crops)
    rolls = np.zeros((count, recipe.frames, KEYS), np.uint8)
    all_notes = np.zeros((count, recipe.note_rows, 4), np.float32)
    all_pedals = np.zeros((count, recipe.pedal_rows, 3), np.float32)
    for row, crop in enumerate(crops):
        times = crop.start / rate, (crop.start + recipe.samples) / rate
        notes, pedals = crop.piece.notes_in(*times), crop.piece.pedals_in(*times)
        all_notes[row, : len(notes)], all_pedals[row, : len(pedals)] = notes, pedals
        draw_roll(rolls[row], notes, recipe.frame_rate)
    return rolls, all_notes, all_pedals


def stacked(sounds: Sequence[Future[Audio]]) -> Audio:
    """Wait for the audio of a batch."""
    audio = np.stack([each.result() for each in sounds])
    return audio[..., 0] if audio.shape[-1] == 1 else audio
