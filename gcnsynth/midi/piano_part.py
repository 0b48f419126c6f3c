"""Chooses from a recording what a piano plays, and says what it leaves out."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.drums import drum_rows
from gcnsynth.midi.performance import Recording
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CHANNEL_MODES,
    CONTROL_CHANGE,
    DATA_MAX,
    HIGHEST_KEY,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
    PEDALS,
    PITCH_BEND,
    VELOCITY_PREFIX,
)

_KEY_COUNT = DATA_MAX + 1
_CENTRE = 64  # of a pedal's travel, and of a pitch bend's upper byte
_CONTROLLERS = np.zeros(256, np.bool_)
_CONTROLLERS[[*PEDALS, VELOCITY_PREFIX, *CHANNEL_MODES]] = True


def piano_part(
    recording: Recording, channels: Collection[int] | None, transpose: int
) -> tuple[NDArray[np.float64], NDArray[np.uint8], tuple[str, ...]]:
    """Return the times and messages to play, and notices about the rest."""
    status, number, value = recording.messages.T
    kind, channel = status & KIND_MASK, status & CHANNEL_MASK
    strikes, releases = kind == NOTE_ON, kind == NOTE_OFF
    notes = strikes | releases
    controls = (kind == CONTROL_CHANGE) & _CONTROLLERS[number]
    keep = notes | controls
    notices = []

    if channels is None:
        heard = ~drum_rows(recording)
        skipped = channel[strikes & ~heard]
        if len(skipped):
            names = [str(index + 1) for index in np.flatnonzero(np.bincount(skipped))]
            where = f"channel{'s' * (len(names) > 1)} {', '.join(names)}"
            notices.append(f"skipped {_count(len(skipped), 'drum note')} on {where}")
        # A channel that turns into a drum kit must still let go of what it holds.
        lets_go = ~heard & (releases | (controls & (value < _CENTRE)))
        for index in np.flatnonzero(np.bincount(channel[lets_go])):
            own = channel == index
            heard |= own & lets_go & np.logical_or.accumulate(own & keep & heard)
    else:
        heard = np.isin(channel + 1, list(channels))
    keep &= heard

    keys = number.astype(np.int16) + transpose
    outside = keep & notes & ((keys < LOWEST_KEY) | (keys > HIGHEST_KEY))
    keep &= ~outside
    if dropped := int(np.count_nonzero(outside & strikes)):
        notices.append(f"dropped {_count(dropped, 'note')} outside the piano's 88 keys")
    bends = heard & (kind == PITCH_BEND) & ((number != 0) | (value != _CENTRE))
    if bent := int(np.count_nonzero(bends)):
        notices.append(f"ignored {_count(bent, 'pitch bend')}")
    if not (keep & strikes).any():
        notices.append("there are no notes to play")

    note_rows = np.flatnonzero(keep & notes)
    keep[note_rows[_early_releases(recording.messages.take(note_rows, axis=0))]] = False
    messages = recording.messages.compress(keep, axis=0)
    messages[:, 1] = np.where(notes, keys, number)[keep]
    return recording.times[keep], messages, tuple(notices)


def _early_releases(notes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return the rows of the note-offs after which a note still sounds that is ended later.

    The piano lifts a key at the first note-off, however often it was struck, so that missing
    note-offs leave nothing stuck. That alone would cut a note short when the one before it ends
    late. A file can be read ahead, so such note-offs are found and left out.
    """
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


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
