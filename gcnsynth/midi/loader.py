"""The reader's entry point: any source, with options -> performance."""

import io
import math
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias, TypedDict

import numpy as np

from gcnsynth.errors import MidiError, OptionError
from gcnsynth.midi.contents import Track, list_tracks
from gcnsynth.midi.controllers import settle_controllers
from gcnsynth.midi.objects import read_object
from gcnsynth.midi.performance import (
    MAX_BYTES,
    MAX_CHUNKS,
    MAX_SECONDS,
    Performance,
    Recording,
)
from gcnsynth.midi.piano_part import LONG_SILENCE_S, Choice, piano_part
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CONTROL_CHANGE,
    DATA_MAX,
    HIGHEST_KEY,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
)
from gcnsynth.midi.smf import read_smf
from gcnsynth.midi.take import as_played
from gcnsynth.midi.text import plain_text
from gcnsynth.system.announce import announce
from gcnsynth.system.resources import DEMO

MIDI_SUFFIXES = (".mid", ".midi", ".kar", ".rmi", ".smf")
"""For finding MIDI files in a folder. `load` itself goes by content."""


class MidoFile(Protocol):
    """Stands for `mido.MidiFile` in annotations, since mido is slow to import."""

    tracks: list[Any]
    ticks_per_beat: int


class PrettyMidi(Protocol):
    """Stands for `pretty_midi.PrettyMIDI`."""

    instruments: list[Any]


class SymusicScore(Protocol):
    """Stands for `symusic.Score`."""

    def dumps_midi(self) -> bytes: ...


Source: TypeAlias = (
    str
    | os.PathLike[str]
    | bytes
    | BinaryIO
    | MidoFile
    | PrettyMidi
    | SymusicScore
    | Sequence[Any]  # notes and pedals, or mido's messages
    | np.ndarray
    | Performance
)


class LoadOptions(TypedDict):
    """The keyword arguments of `load`."""

    channels: Collection[int] | None
    tracks: Collection[int] | None
    speed: float
    transpose: int
    retune: bool


def load(
    source: Source,
    *,
    channels: Collection[int] | None = None,
    tracks: Collection[int] | None = None,
    speed: float = 1.0,
    transpose: int = 0,
    retune: bool = True,
) -> Performance:
    """Read a path, bytes, a binary stream, notes, or an object of mido, pretty_midi or symusic.

    Notes are a list of `Note` and `Pedal`, or an array with rows of key, velocity, start and end.
    A `Performance` is taken too, but its channels and tracks have been chosen.

    `channels` (1 to 16) are played, drums or not; by default, all but drums are. `tracks` (from 1)
    picks whose notes are played. `speed` 2 is twice as fast, and `transpose` is in semitones.
    Without `retune`, the file's own tuning gives way to the preset's. Raises `MidiError` or
    `OptionError`. Prints nothing, and any thread may call it.
    """
    _check_options(channels, tracks, speed, transpose)
    if isinstance(source, Performance):
        if channels is not None or tracks is not None:
            raise OptionError("give channels and tracks to the midi.load that reads the file")
        return _changed(source, float(speed), int(transpose), retune)
    source = _or_demo(source)
    with _naming(source) as name:
        recording = _read(source)
        recording = recording._replace(
            times=recording.times / float(speed),
            duration=recording.duration / float(speed),
            resets=tuple(time / float(speed) for time in recording.resets),
        )
        return _performance(recording, Choice(channels, tracks, int(transpose), retune), name)


def inspect(source: Source) -> tuple[Performance, list[Track]]:
    """Return the source as `load` plays it by default, and what each of its tracks holds."""
    source = _or_demo(source)
    with _naming(source) as name:
        recording = _read(source)
        return _performance(recording, Choice(), name), list_tracks(recording)


def _or_demo(source: Source) -> Source:
    """The demo's bare name means the demo, unless the current folder has a file of that name."""
    if isinstance(source, str) and source == DEMO.name and not os.path.lexists(source):
        announce(f"there is no {source} here, so this is the demo that comes with gcnsynth")
        return DEMO
    return source


def _performance(recording: Recording, choice: Choice, name: str) -> Performance:
    duration, end, ending = _ending(recording)
    part = piano_part(recording, choice)
    count = part.times.searchsorted(duration, "right")
    performance = Performance(
        part.times[:count],
        part.messages[:count],
        duration,
        recording.title,
        name,
        recording.warnings,
        (*part.notices, *ending),
        part.tuning,
        idle_from=end if ending else math.inf,
    )
    if recording.take is not None:
        return as_played(performance, recording)
    resets = [time for time in recording.resets if time <= duration]
    return settle_controllers(performance, resets, recording.true_pedals)


def _changed(performance: Performance, speed: float, transpose: int, retune: bool) -> Performance:
    """A performance that has been read already, at another speed or pitch."""
    if speed != 1:
        with _naming(performance):
            _check_length(performance.duration / speed)
        performance = replace(
            performance,
            times=performance.times / speed,
            duration=performance.duration / speed,
            idle_from=performance.idle_from / speed,
            programs=tuple((time / speed, name) for time, name in performance.programs),
        )
    if transpose:
        messages = performance.messages.astype(np.int16)
        notes = messages[:, 0] < CONTROL_CHANGE
        messages[notes, 1] += transpose
        keep = ~notes | ((messages[:, 1] >= LOWEST_KEY) & (messages[:, 1] <= HIGHEST_KEY))
        cents = performance.tuning  # A note's tuning moves with it.
        moved = (cents[min(max(key - transpose, 0), len(cents) - 1)] for key in range(len(cents)))
        performance = replace(
            performance,
            times=performance.times[keep],
            messages=messages[keep].astype(np.uint8),
            tuning=tuple(moved),
        )
    return performance if retune else replace(performance, tuning=())


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise MidiError(
            f"lasts {seconds / 3600:.4g} hours, over the limit of {MAX_SECONDS // 3600}"
        )


def _check_options(channels: object, tracks: object, speed: object, transpose: object) -> None:
    for name, given, most in ("channels", channels, CHANNEL_COUNT), ("tracks", tracks, MAX_CHUNKS):
        if not _is_choice(given, most):
            raise OptionError(
                f"{name} must be a list of whole numbers from 1 to {most}, not {given!r}"
            )
    if not (isinstance(speed, Real) and 0 < float(speed) < math.inf):
        raise OptionError(f"speed must be a number above 0, not {speed!r}")
    if not (isinstance(transpose, Integral) and abs(int(transpose)) <= DATA_MAX):
        raise OptionError(f"transpose must be a whole number from -127 to 127, not {transpose!r}")


def _is_choice(numbers: object, most: int) -> bool:
    return numbers is None or (
        isinstance(numbers, Collection)
        and len(numbers) > 0
        and all(isinstance(n, Integral) and 1 <= int(n) <= most for n in numbers)
    )


def _ending(recording: Recording) -> tuple[float, float, list[str]]:
    """Return the duration, the end of the music, and a notice if they are far apart.

    Editors leave the end of a track, or a stray controller, minutes or days after the music. All
    notes count here, played or not, so that the tracks of a file end together.
    """
    times, duration = recording.times, recording.duration
    end, notices = duration, []
    kind = recording.messages[:, 0] & KIND_MASK
    notes = (kind == NOTE_ON) | (kind == NOTE_OFF)
    if notes.any():
        last_note = float(times[len(notes) - 1 - notes[::-1].argmax()])
        if duration - last_note > LONG_SILENCE_S:
            end = float(times[times.searchsorted(last_note + LONG_SILENCE_S, "right") - 1])
            unless = " unless a tail is given" if duration <= MAX_SECONDS else ""
            notices.append(
                f"the file ends {duration - last_note:,.0f} s after its last note; "
                f"that silence is left out{unless}"
            )
    _check_length(end)
    return duration if duration <= MAX_SECONDS else end, end, notices


@contextmanager
def _naming(source: object) -> Iterator[str]:
    """Yield the source's name, and put it in front of each `MidiError`."""
    name = plain_text(_name(source))
    try:
        yield name
    except MidiError as error:
        raise MidiError(f"{name}: {plain_text(str(error))}") from error.__cause__


def _name(source: object) -> str:
    if isinstance(source, list | tuple | np.ndarray):
        return "<notes>"
    for name in (source, getattr(source, "filename", None), getattr(source, "name", None)):
        if isinstance(name, str | os.PathLike):
            return os.fsdecode(name)
    return "<MIDI data>"


def _read(source: Any) -> Recording:
    if isinstance(source, bytes | bytearray | memoryview):
        return read_smf(bytes(source))
    if isinstance(source, str | os.PathLike | io.BufferedIOBase):
        return read_smf(_read_bytes(source))
    if (recording := read_object(source)) is None:
        raise OptionError(
            "MIDI input must be a path, bytes, a binary stream, a list or an array of notes, a "
            "list of mido messages, a mido.MidiFile, a pretty_midi.PrettyMIDI, a symusic.Score "
            f"or the result of midi.load, not {type(source).__name__}"
        )
    return recording


def _read_bytes(source: str | os.PathLike[str] | io.BufferedIOBase) -> bytes:
    """Read no more than one byte past the limit, because a device or a pipe may never end."""
    try:
        if isinstance(source, io.BufferedIOBase):
            return source.read(MAX_BYTES + 1)
        with Path(source).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise MidiError(error.strerror or str(error)) from error
    except ValueError as error:  # a closed stream, or a null character in a path
        raise MidiError(str(error)) from error
