"""Notes that overlap on one key of one channel.

The piano lifts a key at the first note-off, however often it was struck, so that missing note-offs
leave nothing stuck. That alone would cut a note short when the one before it ends late. A file can
be read ahead, so such note-offs are found and left out.
"""

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.protocol import CHANNEL_COUNT, CHANNEL_MASK, DATA_MAX, NOTE_ON

_KEY_COUNT = DATA_MAX + 1


def early_releases(notes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return the rows of the note-offs after which a note still sounds that is ended later."""
    lanes = (notes[:, 0] & CHANNEL_MASK).astype(np.uint16) * _KEY_COUNT + notes[:, 1]
    order = np.argsort(lanes, kind="stable")
    lanes = lanes[order]
    steps = np.where(notes[order, 0] >= NOTE_ON, np.int8(1), np.int8(-1))

    # The number of notes sounding is the running sum above its lowest point so far, which ignores
    # surplus note-offs. Each lane starts below all earlier ones, and so counts from zero.
    level = np.cumsum(steps, dtype=np.int64) - lanes.astype(np.int64) * len(notes)
    sounding = level - np.minimum.accumulate(np.minimum(level, level - steps))

    silent = np.flatnonzero(sounding == 0)
    last_silent = np.zeros(CHANNEL_COUNT * _KEY_COUNT, np.intp)
    np.maximum.at(last_silent, lanes[silent], silent)
    early = np.flatnonzero((steps < 0) & (sounding > 0))
    rows: NDArray[np.intp] = order[early[early < last_silent[lanes[early]]]]
    return rows
