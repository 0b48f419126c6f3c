"""Chooses from a recording what a piano plays, and says what it leaves out."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.drums import drum_rows
from gcnsynth.midi.overlaps import early_releases
from gcnsynth.midi.protocol import (
    CHANNEL_MASK,
    CHANNEL_MODES,
    CONTROL_CHANGE,
    HIGHEST_KEY,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
    PEDALS,
    PITCH_BEND,
    VELOCITY_PREFIX,
)
from gcnsynth.midi.recording import Recording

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
    keep[note_rows[early_releases(recording.messages.take(note_rows, axis=0))]] = False
    messages = recording.messages.compress(keep, axis=0)
    messages[:, 1] = np.where(notes, keys, number)[keep]
    return recording.times[keep], messages, tuple(notices)


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
