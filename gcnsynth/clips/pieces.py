"""The music of a data set, read once, and the labels of any part of it."""

import io
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth import midi
from gcnsynth.batch.inputs import walk
from gcnsynth.engine.options import Sound
from gcnsynth.errors import MidiError
from gcnsynth.files.sounded import sounded
from gcnsynth.layout import LOWEST_KEY
from gcnsynth.midi.objects import is_one_source
from gcnsynth.midi.protocol import PEDAL_NAMES
from gcnsynth.system.process import cores
from gcnsynth.system.workers import in_turn, workers

_FILES_FOR_A_PROCESS = 24  # which take about as long to read as it takes to start
_SLACK_S = 1e-6  # more than the rounding of any time

Rows = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class LabelledPiece:
    """A performance with those of its labels that are the same on every piano."""

    performance: midi.Performance
    notes: Rows  # key, velocity, onset and offset, by onset
    pedals: dict[int, Rows]  # for each controller: time and value, by time

    def notes_in(self, start: float, end: float) -> Rows:
        """Those that sound between these times, counted from the first."""
        begun = self.notes[: self.notes[:, 2].searchsorted(end)]
        return np.asarray(begun[begun[:, 3] > start] - (0, 0, start, start))

    def pedals_in(self, start: float, end: float) -> Rows:
        """Rows of controller, value and time: where each pedal stands, and then every change."""
        standing, moves = [], []
        for number, changes in self.pedals.items():
            first = changes[:, 0].searchsorted(start, "right")
            times, values = changes[first : changes[:, 0].searchsorted(end)].T
            standing.append((number, changes[first - 1, 1] if first else 0, 0))
            moves.append(np.column_stack([np.full(len(times), number), values, times - start]))
        rows = np.concatenate([standing, *moves])
        return rows[rows[:, 2].argsort(kind="stable")]

    def most_rows(self, seconds: float) -> tuple[int, int]:
        """The most notes, and the most rows of pedals, that any part of this length has."""
        times = np.sort(np.concatenate([changes[:, 0] for changes in self.pedals.values()]))
        notes = _most_at_once(self.notes[:, 2], np.sort(self.notes[:, 3]), seconds)
        return notes, len(self.pedals) + _most_at_once(times, times, seconds)


def _most_at_once(starts: Rows, ends: Rows, seconds: float) -> int:
    over = ends.searchsorted(starts - seconds - _SLACK_S)
    return int((np.arange(1, len(starts) + 1) - over).max(initial=0))


def draw_roll(roll: NDArray[np.uint8], notes: Rows, frame_rate: float) -> None:
    """Write each note's velocity into every frame in which it sounds. The later note wins."""
    keys, velocities, onsets, offsets = notes.T
    first = np.floor(np.maximum(onsets + _SLACK_S, 0) * frame_rate)
    end = np.maximum(np.ceil((offsets - _SLACK_S) * frame_rate), first + 1)
    rows = np.column_stack([first, end, keys - LOWEST_KEY, velocities]).astype(np.int64)
    for since, until, key, velocity in rows.tolist():
        roll[since:until, key] = velocity


def read_pieces(
    files: midi.Source | Iterable[midi.Source], sound: Sound, complain: Callable[[str], None]
) -> list[LabelledPiece]:
    """A folder stands for the MIDI files in and under it. What is left out gets one complaint."""
    sources: list[midi.Source] = []
    for each in _listed(files):
        if isinstance(each, str | os.PathLike) and Path(each).is_dir():
            if not (found := sorted(walk(Path(each), complain))):
                complain(f"{each}: there are no MIDI files in it")
            sources += found
        else:
            sources.append(each)
    read, count = partial(_read, sound), min(cores(), len(sources) // _FILES_FOR_A_PROCESS)
    at_once = count > 1 and all(isinstance(each, str | os.PathLike) for each in sources)
    with workers(count if at_once else 0, __name__) as readers:
        results = list(in_turn(read, sources, readers) if readers else map(read, sources))
    for line in dict.fromkeys(each for each in results if isinstance(each, str)):
        complain(line)
    return [each for each in results if isinstance(each, LabelledPiece)]


def _listed(files: Any) -> Iterable[midi.Source]:
    """Some sources can be iterated over themselves."""
    several = isinstance(files, Iterable) and not isinstance(files, str | bytes | io.IOBase)
    return files if several and not is_one_source(files) else [files]


def _read(sound: Sound, source: midi.Source) -> LabelledPiece | str:
    """The piece, or what is wrong with it."""
    try:
        performance = replace(midi.load(source, retune=False), programs=())
    except MidiError as error:
        return str(error)
    if performance.warnings:
        return f"{performance.name}: {performance.warnings[0]}"
    labels = sounded(performance, sound)
    if not len(labels.notes):
        return f"{performance.name}: it has no notes for a piano"
    notes = np.column_stack([labels.notes[name] for name in ("key", "velocity", "onset", "offset")])
    pedals = {
        number: np.column_stack([labels.pedals[name]["time"], labels.pedals[name]["value"]])
        for number, name in PEDAL_NAMES.items()
    }
    return LabelledPiece(performance, notes, pedals)
