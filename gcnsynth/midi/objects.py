"""Music that is already in memory -> recording: notes and pedals, and other libraries' objects.

Times stay in seconds, and are never rounded to a file's ticks. No library is imported here: one
whose object is at hand has been loaded already.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth.errors import MidiError
from gcnsynth.midi.performance import (
    MAX_CHUNKS,
    MAX_EVENTS,
    MAX_SET_UP_MESSAGES,
    TOO_MANY_EVENTS,
    TOO_MUCH_SET_UP,
    Recording,
    SetUpMessage,
)
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CONTROL_CHANGE,
    DATA_MAX,
    KIND_MASK,
    NOTE_OFF,
    NOTE_ON,
    PEDAL_NAMES,
    PITCH_BEND,
    PROGRAM_CHANGE,
    SOSTENUTO,
    SUSTAIN,
    SYSTEM_EXCLUSIVE,
)
from gcnsynth.midi.set_up import RESET, SET_UP_SYSEX
from gcnsynth.midi.smf import read_mido, seconds_at

_SHAPE = "each note must be four numbers: key, velocity, start, end"
_DRUM_CHANNEL = 9
_MELODIC_CHANNELS = [channel for channel in range(CHANNEL_COUNT) if channel != _DRUM_CHANNEL]
_LIKELY_TICKS = 30  # between two messages, a whole number this large is hardly seconds

Table = NDArray[np.float64]


class Note(NamedTuple):
    """One stroke of a key. Middle C is key 60, velocity is 1 to 127, and times are seconds."""

    key: int
    velocity: int
    start: float
    end: float


class Pedal(NamedTuple):
    """A pedal that is down from `start` to `end`, in seconds. A `depth` of 127 is all the way."""

    start: float
    end: float
    kind: Literal["sustain", "sostenuto", "soft"] = "sustain"
    depth: int = DATA_MAX


def read_object(source: Any) -> Recording | None:
    """The recording of a source, or none if it is of no kind that is known here."""
    if _is(source, "mido", "MidiFile"):
        return read_mido(source)
    if _is(source, "pretty_midi", "PrettyMIDI"):
        return _read_pretty_midi(source)
    if _is(source, "symusic", "Score"):
        return _read_symusic(source)
    if isinstance(source, np.ndarray):
        return _read_notes(source)
    if not isinstance(source, list | tuple):
        return None
    return _read_messages(source) if source and _is_message(source[0]) else _read_notes(source)


def is_one_source(items: Iterable[Any]) -> bool:
    """Whether these are the notes or messages of one source, as opposed to sources."""
    if isinstance(items, list | tuple | np.ndarray) and len(items):
        first = items[0]
        row = isinstance(first, list | tuple | np.ndarray) and len(first)
        return isinstance(first[0], Real) if row else _is_message(first)
    return _is(items, "mido", "MidiFile")


def _is(source: object, library: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(library), name, ()))


def _is_message(item: object) -> bool:
    return _is(item, "mido.messages", "BaseMessage")


def _read_notes(items: Sequence[Any] | NDArray[Any]) -> Recording:
    """Play notes and pedals, given in any order, on channel 1."""
    pedals: dict[int, Pedal] = {}
    if not isinstance(items, np.ndarray):
        if 2 * len(items) > MAX_EVENTS:
            raise MidiError(TOO_MANY_EVENTS)
        pedals = {index: item for index, item in enumerate(items) if isinstance(item, Pedal)}
    if pedals:  # A note stands in for each, so that errors count as the caller does.
        items = [(0, DATA_MAX, 0, 0) if isinstance(item, Pedal) else item for item in items]
    notes = _checked(items)
    for index in np.flatnonzero(notes[:, 1] == 1).tolist():
        given = items[index][1]
        if isinstance(items[index], np.ndarray) and notes[:, 1].max() > 1:
            continue  # an array has one type, and its other velocities show the scale
        if isinstance(given, bool) or not isinstance(given, Integral):
            raise MidiError(
                f"note at index {index}: the velocity runs from 1 to 127, not up to {given}: "
                "the loudest is 127, and the whole number 1 presses a key silently"
            )
    recording = _merged([_track(0, np.delete(notes, list(pedals), axis=0), _moves(pedals))])
    return recording._replace(true_pedals=any(each.depth < DATA_MAX for each in pedals.values()))


def _checked(notes: Any, where: str = "") -> Table:
    try:
        table = np.asarray(notes, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise MidiError(where + _SHAPE) from error
    if table.shape == (0,):
        table = table.reshape(0, len(Note._fields))
    if table.shape[1:] != (len(Note._fields),):
        raise MidiError(where + _SHAPE)
    if 2 * len(table) > MAX_EVENTS:
        raise MidiError(TOO_MANY_EVENTS)
    key, velocity, start, end = table.T
    for valid, rule in (
        (np.isin(key, range(DATA_MAX + 1)), "key must be a whole number, 0 to 127"),
        (np.isin(velocity, range(1, DATA_MAX + 1)), "velocity must be a whole number, 1 to 127"),
        (np.isfinite(start) & (start >= 0), "start must be finite and not negative"),
        (np.isfinite(end) & (end >= start), "end must be finite and not before the start"),
    ):
        if not valid.all():
            raise MidiError(f"{where}note at index {valid.argmin()}: the {rule}")
    return table


def _moves(pedals: dict[int, Pedal]) -> list[tuple[float, int, int]]:
    """Time, controller and value. Where spans of a pedal overlap, the deepest counts."""
    numbers, edges = {name: number for number, name in PEDAL_NAMES.items()}, []
    for index, (start, end, kind, depth) in pedals.items():
        times = isinstance(start, Real) and isinstance(end, Real)
        for valid, rule in (
            (times and 0 <= start <= end < math.inf, "times must be finite, in order and from 0"),
            (kind in PEDAL_NAMES.values(), f"kind must be one of {', '.join(numbers)}"),
            (isinstance(depth, Integral) and 0 < depth <= DATA_MAX, "depth must be 1 to 127"),
        ):
            if not valid:
                raise MidiError(f"pedal at index {index}: the {rule}")
        if start < end:
            edges += [(start, 1, numbers[kind], depth), (end, -1, numbers[kind], depth)]
    spans, moves = {number: np.zeros(DATA_MAX + 1, int) for number in PEDAL_NAMES}, []
    for time, step, number, depth in sorted(edges):  # how many spans hold each depth
        spans[number][depth] += step
        moves.append((time, number, int(np.flatnonzero(spans[number]).max(initial=0))))
    return moves


def _track(channel: int, notes: Table, controls: ArrayLike, others: ArrayLike = ()) -> Table:
    """Rows of time and three bytes, from notes, from rows of time, controller and value, and from
    `others`, which are such rows already. Those that come first play first when times are equal."""
    notes = notes[np.argsort(notes[:, 2], kind="stable")]
    pairs = np.zeros((len(notes), 2, 4))
    pairs[:, :, 0], pairs[:, :, 1] = notes[:, 2:], (NOTE_ON, NOTE_OFF)
    pairs[:, :, 2], pairs[:, 0, 3] = notes[:, :1], notes[:, 1]
    moves = np.insert(np.asarray(controls, np.float64).reshape(-1, 3), 1, CONTROL_CHANGE, axis=1)
    late = moves[:, 2] == SOSTENUTO  # it is meant to catch the notes that start with it
    rows = np.vstack([np.reshape(others, (-1, 4)), moves[~late], pairs.reshape(-1, 4), moves[late]])
    rows[:, 1] += channel
    return rows


def _merged(tracks: Sequence[Table], names: Sequence[str] = ("",)) -> Recording:
    if sum(map(len, tracks)) > MAX_EVENTS:
        raise MidiError(TOO_MANY_EVENTS)
    rows = np.vstack([np.empty((0, 4)), *tracks])
    if not (np.isfinite(rows[:, 0]) & (rows[:, 0] >= 0)).all():
        raise MidiError("times must be finite and not negative")
    if not ((rows[:, 2:] >= 0) & (rows[:, 2:] <= DATA_MAX)).all():
        raise MidiError("controllers, their values and programs must be from 0 to 127")
    order = np.argsort(rows[:, 0], kind="stable")
    times, messages = rows[order, 0], rows[order, 1:].astype(np.uint8)
    return Recording(
        times,
        messages,
        float(times.max(initial=0)),
        np.repeat(np.arange(len(tracks), dtype=np.uint16), list(map(len, tracks)))[order],
        (messages[:, 0] & CHANNEL_MASK).astype(np.uint16),
        tuple(name.encode(errors="replace") for name in names or [""]),
    )


def _read_instruments(
    instruments: Sequence[Any], parts: Sequence[tuple[Table, ArrayLike, Table]]
) -> Recording:
    """A track and a channel for each instrument, from its notes, controllers and pitch bends."""
    if len(instruments) > MAX_CHUNKS:
        raise MidiError(f"more than the limit of {MAX_CHUNKS:,} tracks")
    tracks, melodic = [], 0
    for number, (each, (notes, controls, bends)) in enumerate(zip(instruments, parts, strict=True)):
        channel = _MELODIC_CHANNELS[melodic % len(_MELODIC_CHANNELS)]
        melodic += not each.is_drum
        high, low = np.divmod(np.clip(bends[:, 1] + 2**13, 0, 2**14 - 1), DATA_MAX + 1)
        bent = np.column_stack([bends[:, 0], np.full(len(bends), PITCH_BEND), low, high])
        others = np.vstack([(0, PROGRAM_CHANGE, each.program, 0), bent])
        notes = _checked(notes[notes[:, 1] != 0], f"track {number + 1}: ")  # as in a file
        tracks.append(_track(_DRUM_CHANNEL if each.is_drum else channel, notes, controls, others))
    return _merged(tracks, [each.name for each in instruments])


def _read_pretty_midi(source: Any) -> Recording:
    def table(items: Sequence[Any], *names: str) -> Table:
        columns = [[getattr(item, name) for item in items] for name in names]
        return np.array(columns, np.float64).T

    parts = [
        (
            table(each.notes, "pitch", "velocity", "start", "end"),
            table(each.control_changes, "time", "number", "value"),
            table(each.pitch_bends, "time", "pitch"),
        )
        for each in source.instruments
    ]
    return _read_instruments(source.instruments, parts)


def _read_symusic(score: Any) -> Recording:
    """Its own conversion to seconds is in float32, which would move notes by a sample or more."""
    unit, tempos = type(score.ttype).__name__, score.tempos.numpy()

    def table(events: Any, *names: str) -> Table:
        columns = {name: column.astype(np.float64) for name, column in events.numpy().items()}
        columns["end"] = columns["time"] + columns.get("duration", 0)
        if unit != "Second":
            division = score.ticks_per_quarter if unit == "Tick" else 1
            for name in "time", "end":
                columns[name] = seconds_at(columns[name], division, tempos["time"], tempos["mspq"])
        return np.column_stack([columns[name] for name in names])

    parts = []
    for track in score.tracks:
        controls: ArrayLike = (moves := table(track.controls, "time", "number", "value"))
        if SUSTAIN not in moves[:, 1]:  # from a file, its pedals are among its controllers too
            spans = (Pedal(*span) for span in table(track.pedals, "time", "end").tolist())
            controls = [*moves.tolist(), *_moves(dict(enumerate(spans)))]
        notes = table(track.notes, "pitch", "velocity", "time", "end")
        parts.append((notes, controls, table(track.pitch_bends, "time", "value")))
    return _read_instruments(score.tracks, parts)


def _read_messages(messages: Sequence[Any]) -> Recording:
    """Each `time` is the seconds since the message before, as a `mido.MidiFile` yields them."""
    if len(messages) > MAX_EVENTS:
        raise MidiError(TOO_MANY_EVENTS)
    for index, message in enumerate(messages):
        if not _is_message(message):
            raise MidiError(f"item at index {index}: a list of mido messages holds nothing else")
        if not 0 <= message.time < math.inf:
            raise MidiError(f"message at index {index}: the time must be finite and not negative")
    waits = [message.time for message in messages]
    whole = all(isinstance(wait, Integral) for wait in waits)
    if _is(messages, "mido", "MidiTrack") or (whole and max(waits) >= _LIKELY_TICKS):
        raise MidiError(
            "these messages seem to be timed in ticks, whose length is unknown: "
            "give the mido.MidiFile, or a list whose times are seconds, as floats"
        )
    times = np.cumsum(waits, dtype=np.float64).tolist()
    rows, set_up = list[tuple[float, ...]](), []
    for time, message in zip(times, messages, strict=True):
        if message.is_meta:
            continue
        status, *data = message.bytes()
        if status & KIND_MASK == NOTE_ON and not data[1]:
            status -= NOTE_ON - NOTE_OFF
        if status < SYSTEM_EXCLUSIVE:
            rows.append((time, status, *data, 0)[:4])
        elif status == SYSTEM_EXCLUSIVE and SET_UP_SYSEX.match(payload := bytes(data)):
            set_up.append((time, len(rows), payload))
    if len(set_up) > MAX_SET_UP_MESSAGES:
        raise MidiError(TOO_MUCH_SET_UP)
    recording = _merged([np.reshape(rows, (-1, 4))])
    return recording._replace(
        duration=times[-1],
        sysex=tuple(
            SetUpMessage(row, int(recording.times.searchsorted(time)), 0, payload)
            for time, row, payload in set_up
        ),
        resets=tuple(time for time, _, payload in set_up if RESET.match(payload)),
    )
