"""Crops of pieces in, labelled clips out. This may run in another process than the data set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.batch.variation import varied_tables
from gcnsynth.clips.pieces import Piece, draw_roll
from gcnsynth.engine.options import Sound
from gcnsynth.engine.render import render_many
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.layout import KEYS
from gcnsynth.tables import Tables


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

    piece: Piece
    start: int  # in samples
    piano: int  # its seed
    slot: int | None = None  # where this process keeps that piano, until another takes the place


_pool: dict[int, tuple[int, Tables]] = {}  # A process that is given slots serves only one recipe.


def play(recipe: Recipe, crops: Sequence[Crop]) -> Clip:
    """A batch. Each clip has the samples that it would have alone."""
    rate, count = recipe.sound.rate, len(crops)
    plain = None if recipe.strength else recipe.sound.tables()
    scores = [_score(recipe, crop, plain or _piano(recipe, crop)) for crop in crops]
    sounds = render_many(scores, mono=recipe.mono)
    batch = Clip(
        np.empty((count, recipe.samples) if recipe.mono else (count, recipe.samples, 2), "f4"),
        np.zeros((count, recipe.frames, KEYS), np.uint8),
        np.zeros((count, recipe.note_rows, 4), np.float32),
        np.zeros((count, recipe.pedal_rows, 3), np.float32),
    )
    for row, crop in enumerate(crops):
        times = crop.start / rate, (crop.start + recipe.samples) / rate
        notes, pedals = crop.piece.notes_in(*times), crop.piece.pedals_in(*times)
        batch.notes[row, : len(notes)], batch.pedals[row, : len(pedals)] = notes, pedals
        draw_roll(batch.roll[row], notes, recipe.frame_rate)
    for audio, sound in zip(batch.audio, sounds, strict=True):
        audio[:] = sound.result().reshape(audio.shape)
    return batch


def _score(recipe: Recipe, crop: Crop, tables: Tables) -> Score:
    """If the piece ends within the clip, the piano rings on."""
    performance, rate = crop.piece.performance, recipe.sound.rate
    start, seconds = crop.start / rate, recipe.samples / rate
    span = Span(start, seconds, tail=max(start + seconds - performance.duration, 0))
    return Score(performance, recipe.sound, span, tables=tables)


def _piano(recipe: Recipe, crop: Crop) -> Tables:
    if crop.slot in _pool and _pool[crop.slot][0] == crop.piano:
        return _pool[crop.slot][1]
    tables = varied_tables(recipe.sound, crop.piano, recipe.strength)
    if crop.slot is not None:
        _pool[crop.slot] = crop.piano, tables
    return tables
