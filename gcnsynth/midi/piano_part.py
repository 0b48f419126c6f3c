"""Chooses from a recording what a piano plays, and says what it leaves out."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import MidiError
from gcnsynth.midi.contents import INSTRUMENTS, PIANOS
from gcnsynth.midi.controllers import sounding_channels
from gcnsynth.midi.performance import Recording
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CHANNEL_MODES,
    CHANNEL_PRESSURE,
    CONTROL_CHANGE,
    DATA_MAX,
    FULL_LEVELS,
    HIGHEST_KEY,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
    PEDALS,
    PITCH_BEND,
    SUSTAIN,
    VELOCITY_PREFIX,
)
from gcnsynth.midi.set_up import DRUMS, SetUp, follow_set_up
from gcnsynth.midi.tuning import coarse_shifts, has_tuning, retuning

LONG_SILENCE_S = 30.0  # before the first note or after the last, it is worth a notice

_KEY_COUNT = DATA_MAX + 1
_CENTRE = 64  # of a pedal's travel, and of a pitch bend's upper byte
_CONTROLLERS = np.zeros(256, np.bool_)
_CONTROLLERS[[*FULL_LEVELS, *PEDALS, VELOCITY_PREFIX, *CHANNEL_MODES]] = True
_MODULATION, _PORTAMENTO, _ALL_SOUND_OFF, _ALL_NOTES_OFF = 1, 65, 120, 123
_MOST_LISTED = 6

Mask: TypeAlias = NDArray[np.bool_]


class Choice(NamedTuple):
    """The options of `load` that decide what is played."""

    channels: Collection[int] | None = None
    tracks: Collection[int] | None = None
    transpose: int = 0
    retune: bool = True


class PianoPart(NamedTuple):
    """The fields of `Performance` that have these names."""

    times: NDArray[np.float64]
    messages: NDArray[np.uint8]
    tuning: tuple[float, ...]
    notices: list[str]


class _Rows:
    """The columns of a recording, and a mask for each kind of row."""

    def __init__(self, recording: Recording) -> None:
        status, self.number, self.value = np.ascontiguousarray(recording.messages.T)
        self.kind, self.channel = status & KIND_MASK, status & CHANNEL_MASK
        self.parts, self.tracks = recording.parts, recording.tracks
        self.strikes, self.releases = self.kind == NOTE_ON, self.kind == NOTE_OFF
        self.notes = self.strikes | self.releases
        self.controls = (self.kind == CONTROL_CHANGE) & _CONTROLLERS.take(self.number)

    def controller(self, number: int) -> Mask:
        """The rows of one controller."""
        rows: Mask = (self.kind == CONTROL_CHANGE) & (self.number == number)
        return rows


def piano_part(recording: Recording, choice: Choice) -> PianoPart:
    """Return the messages to play and the tuning for them, with notices about the rest."""
    rows, set_up = _Rows(recording), follow_set_up(recording)
    if as_played := recording.take is not None:  # where every channel and program was a piano
        set_up = SetUp(np.zeros_like(set_up.programs), [])
    notices: list[str] = []
    heard = _on_tracks(rows, choice.tracks, len(recording.track_names), notices)
    if choice.channels is None:
        heard &= _not_drums(rows, set_up.programs == DRUMS, heard, notices)
    else:
        heard &= np.isin(rows.channel + 1, list(choice.channels))
    keep = heard & (rows.notes | rows.controls)
    if not (keep & rows.strikes).any():
        notices.append(_why_no_notes(rows, choice))

    keys, tuned = rows.number.astype(np.int16) + choice.transpose, has_tuning(set_up.tuning)
    if tuned:
        keys += coarse_shifts(recording, set_up.tuning)
    outside = keep & rows.notes & ((keys < LOWEST_KEY) | (keys > HIGHEST_KEY))
    keep &= ~outside
    played = keep & rows.strikes
    if dropped := int(np.count_nonzero(outside & rows.strikes)):
        notices.append(f"dropped {_count(dropped, 'note')} outside the piano's 88 keys")
        if not played.any():
            notices.append("there are no notes to play")
    if choice.tracks is None and choice.channels is None:
        notices += _other_instruments(set_up.programs[played])
    notices += _ignored(rows, heard)

    times, messages = recording.times[keep], recording.messages.compress(keep, axis=0)
    messages[:, 1] = np.where(rows.notes, keys, rows.number)[keep]
    if len(recording.ports) > 1:
        messages[:, 0] = rows.kind[keep] | _own_channels(rows.parts[keep], rows.notes[keep])
    tuning: tuple[float, ...] = ()
    if tuned:
        notes = keep & rows.notes  # a muted channel has no say, unless all are muted
        if sounding := sounding_channels(times, messages, recording.resets):
            notes[keep] &= np.isin(messages[:, 0] & CHANNEL_MASK, list(sounding))
        tuning, lines = retuning(recording, set_up.tuning, notes, choice.transpose)
        if tuning and not choice.retune:
            tuning, lines = (), ["ignored the file's tuning, because the settings name one"]
        notices += lines
    notices += _surprises(times, messages)
    note_rows = np.flatnonzero(rows.notes[keep])
    if not as_played and len(early := note_rows[_early_releases(messages.take(note_rows, axis=0))]):
        times, messages = np.delete(times, early), np.delete(messages, early, axis=0)
    return PianoPart(times, messages, tuning, notices)


def _on_tracks(rows: _Rows, tracks: Collection[int] | None, count: int, notices: list[str]) -> Mask:
    """The chosen tracks, and from every track the controllers that act on their notes."""
    if tracks is None:
        return np.ones(len(rows.kind), np.bool_)
    if missing := sorted({int(track) for track in tracks if track > count}):
        absence = f"there is no track {_listed(missing)}: the file has {_count(count, 'track')}"
        if min(tracks) > count:
            raise MidiError(absence)
        notices.append(absence)
    chosen = np.isin(rows.tracks, [track - 1 for track in tracks])
    # A pedal on a channel that has no notes at all is nobody else's.
    others = np.setdiff1d(rows.parts[rows.strikes], rows.parts[rows.strikes & chosen])
    shared = ~(rows.notes | rows.controller(VELOCITY_PREFIX) | np.isin(rows.parts, others))
    heard: Mask = chosen | shared
    return heard


def _not_drums(rows: _Rows, drums: Mask, chosen: Mask, notices: list[str]) -> Mask:
    heard = ~drums
    if not drums.any():
        return heard
    if len(skipped := rows.channel[rows.strikes & drums & chosen]):
        notices.append(
            f"skipped {_count(len(skipped), 'drum note')} on {_named('channel', skipped)}"
        )
    # A channel that turns into a drum kit must still let go of what it holds.
    lets_go = drums & (
        rows.releases | (rows.controls & (rows.number >= SUSTAIN) & (rows.value < _CENTRE))
    )
    for part in np.flatnonzero(np.bincount(rows.parts[lets_go])):
        own = rows.parts == part
        heard |= (
            own & lets_go & np.logical_or.accumulate(own & (rows.notes | rows.controls) & heard)
        )
    return heard


def _own_channels(parts: NDArray[np.uint16], notes: Mask) -> NDArray[np.uint8]:
    """Move parts that share a channel number to free channels, for as long as there are some."""
    present = dict.fromkeys([*np.unique(parts[notes]).tolist(), *np.unique(parts).tolist()])
    free = sorted(set(range(CHANNEL_COUNT)) - {part & CHANNEL_MASK for part in present})
    channels, taken = np.zeros(max(present, default=0) + 1, np.uint8), set()
    for part in present:
        channel = part & CHANNEL_MASK
        channels[part] = free.pop(0) if channel in taken and free else channel
        taken.add(channel)
    return channels[parts]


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


def _why_no_notes(rows: _Rows, choice: Choice) -> str:
    if not rows.strikes.any():
        return "there are no notes to play"
    where = _named("channel", rows.channel[rows.strikes])
    if choice.tracks is None and choice.channels is None:
        return f"there are no notes to play but drums; --channels can pick {where}"
    tracks = _named("track", rows.tracks[rows.strikes])
    return f"there are no notes to play in this choice: the file has notes on {tracks} and {where}"


def _other_instruments(programs: NDArray[np.int16]) -> Iterator[str]:
    notes = np.bincount(programs[programs >= PIANOS])
    if len(notes):
        busiest = np.argsort(-notes, kind="stable")[: np.count_nonzero(notes)]
        names = _listed(INSTRUMENTS[program] for program in busiest)
        yield (
            f"other instruments are played on the piano ({names}): "
            "`gcnsynth info` lists the parts, and --tracks or --channels picks among them"
        )


def _ignored(rows: _Rows, heard: Mask) -> Iterator[str]:
    """What changes a note after its start, as a piano cannot."""
    number, value = rows.number, rows.value
    for thing, found in (
        ("pitch bend", (rows.kind == PITCH_BEND) & ((number != 0) | (value != _CENTRE))),
        ("modulation message", rows.controller(_MODULATION) & (value > 0)),
        ("portamento message", rows.controller(_PORTAMENTO) & (value >= _CENTRE)),
        ("aftertouch message", (rows.kind == CHANNEL_PRESSURE) & (number > 0)),
    ):
        if count := int(np.count_nonzero(found & heard)):
            yield f"ignored {_count(count, thing)}"


def _surprises(times: NDArray[np.float64], messages: NDArray[np.uint8]) -> Iterator[str]:
    """What is played as written, and yet sounds like a fault."""
    status, number, value = np.ascontiguousarray(messages.T)
    kind = status & KIND_MASK
    strikes = kind == NOTE_ON
    if not strikes.any():
        return
    if silent := int(np.count_nonzero(strikes & (value == 1))):
        which = "every note" if silent == np.count_nonzero(strikes) else _count(silent, "note")
        yield f"velocity 1 presses a key silently, so {which} will not be heard"
    if (first := times[strikes.argmax()]) > LONG_SILENCE_S:
        yield f"the first note comes after {first:,.0f} s of silence"

    last_row = np.full((CHANNEL_COUNT, _KEY_COUNT), -1)
    notes = np.flatnonzero(strikes | (kind == NOTE_OFF))
    np.maximum.at(
        last_row.ravel(),
        (status[notes] & CHANNEL_MASK).astype(np.intp) * _KEY_COUNT + number[notes],
        notes,
    )
    lifts = (kind == CONTROL_CHANGE) & ((number == _ALL_SOUND_OFF) | (number >= _ALL_NOTES_OFF))
    last_lift = np.full(CHANNEL_COUNT, -1)
    np.maximum.at(last_lift, status[lifts] & CHANNEL_MASK, np.flatnonzero(lifts))
    if held := int(np.count_nonzero(strikes[last_row[last_row > last_lift[:, None]]])):
        yield f"no note-off comes for {_count(held, 'key')}, so the sound rings until it dies away"


def _named(thing: str, indices: NDArray[np.uint8 | np.uint16]) -> str:
    """Like "channels 1, 10", for indices from 0."""
    numbers = np.flatnonzero(np.bincount(indices)) + 1
    return f"{thing}{'s' * (len(numbers) > 1)} {_listed(numbers)}"


def _listed(things: Iterable[object]) -> str:
    names = list(map(str, things))
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"
