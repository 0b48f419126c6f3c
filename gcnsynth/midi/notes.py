"""List of notes -> recording."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcnsynth.errors import MidiError
from gcnsynth.midi.limits import MAX_EVENTS, TOO_MANY_EVENTS
from gcnsynth.midi.protocol import DATA_MAX, NOTE_OFF, NOTE_ON
from gcnsynth.midi.recording import Recording

_SHAPE = "each note must be four numbers: key, velocity, start, end"


class Note(NamedTuple):
    """One stroke of a key. Middle C is key 60, velocity is 1 to 127, and times are seconds."""

    key: int
    velocity: int
    start: float
    end: float


def read_notes(notes: Sequence[tuple[int, int, float, float]]) -> Recording:
    """Play `notes`, given in any order, on channel 1."""
    if 2 * len(notes) > MAX_EVENTS:
        raise MidiError(TOO_MANY_EVENTS)
    try:
        table = np.array(notes, np.float64) if notes else np.empty((0, len(Note._fields)))
    except (TypeError, ValueError, OverflowError) as error:
        raise MidiError(_SHAPE) from error
    if table.shape[1:] != (len(Note._fields),):
        raise MidiError(_SHAPE)
    key, velocity, start, end = table.T
    for valid, rule in (
        (np.isin(key, range(DATA_MAX + 1)), "key must be a whole number, 0 to 127"),
        (np.isin(velocity, range(1, DATA_MAX + 1)), "velocity must be a whole number, 1 to 127"),
        (np.isfinite(start) & (start >= 0), "start must be finite and not negative"),
        (np.isfinite(end) & (end >= start), "end must be finite and not before the start"),
    ):
        if not valid.all():
            raise MidiError(f"note at index {valid.argmin()}: the {rule}")

    table = table[np.argsort(start, kind="stable")]
    pairs = np.zeros((len(table), 2, 3), np.uint8)
    pairs[:, :, 0] = NOTE_ON, NOTE_OFF
    pairs[:, :, 1] = table[:, :1]
    pairs[:, 0, 2] = table[:, 1]
    times = table[:, 2:].ravel()
    order = np.argsort(times, kind="stable")
    return Recording(times[order], pairs.reshape(-1, 3)[order], float(end.max(initial=0)))
