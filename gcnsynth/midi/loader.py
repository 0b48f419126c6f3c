"""The reader's entry point: any source, with options -> performance."""

import io
import math
import os
import sys
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import numpy as np

from gcnsynth.errors import MidiError, OptionError
from gcnsynth.midi.performance import (
    MAX_BYTES,
    MAX_EVENTS,
    MAX_SECONDS,
    TOO_MANY_EVENTS,
    Performance,
    Recording,
)
from gcnsynth.midi.piano_part import piano_part
from gcnsynth.midi.protocol import CHANNEL_COUNT, DATA_MAX, NOTE_OFF, NOTE_ON
from gcnsynth.midi.smf import read_mido, read_smf
from gcnsynth.midi.text import plain_text

MIDI_SUFFIXES = (".mid", ".midi", ".kar", ".rmi", ".smf")
"""For finding MIDI files in a folder. `load` itself goes by content."""

_SHAPE = "each note must be four numbers: key, velocity, start, end"


class Note(NamedTuple):
    """One stroke of a key. Middle C is key 60, velocity is 1 to 127, and times are seconds."""

    key: int
    velocity: int
    start: float
    end: float


class MidoFile(Protocol):
    """Stands for `mido.MidiFile` in annotations, since mido is slow to import."""

    tracks: list[Any]
    ticks_per_beat: int


Source: TypeAlias = (
    str | os.PathLike[str] | bytes | BinaryIO | MidoFile | Sequence[tuple[int, int, float, float]]
)


def load(
    source: Source,
    *,
    channels: Collection[int] | None = None,
    speed: float = 1.0,
    transpose: int = 0,
) -> Performance:
    """Read a path, bytes, a binary stream, a `mido.MidiFile` or a list of notes.

    `channels` (1 to 16) are played, drums or not; by default, all but drums are. `speed` 2 is twice
    as fast, and `transpose` is in semitones. Raises `MidiError` or `OptionError`. Prints nothing,
    and any thread may call it.
    """
    _check_options(channels, speed, transpose)
    name = plain_text(_name(source))
    try:
        recording = _read(source)
    except MidiError as error:
        raise MidiError(f"{name}: {plain_text(str(error))}") from error.__cause__
    duration = recording.duration / float(speed)
    if duration > MAX_SECONDS:
        raise MidiError(
            f"{name}: lasts {duration / 3600:.4g} hours, over the limit of {MAX_SECONDS // 3600}"
        )
    times, messages, notices = piano_part(recording, channels, int(transpose))
    times /= float(speed)
    return Performance(
        times, messages, duration, recording.title, name, recording.warnings, notices
    )


def _check_options(channels: object, speed: object, transpose: object) -> None:
    if channels is not None and not (
        isinstance(channels, Collection)
        and len(channels)
        and all(isinstance(c, Integral) and 1 <= int(c) <= CHANNEL_COUNT for c in channels)
    ):
        raise OptionError(f"channels must be one or more whole numbers from 1 to {CHANNEL_COUNT}")
    if not (isinstance(speed, Real) and 0 < float(speed) < math.inf):
        raise OptionError(f"speed must be a number above 0, not {speed!r}")
    if not (isinstance(transpose, Integral) and abs(int(transpose)) <= DATA_MAX):
        raise OptionError(f"transpose must be a whole number from -127 to 127, not {transpose!r}")


def _name(source: object) -> str:
    if isinstance(source, list | tuple):
        return "<notes>"
    for name in (source, getattr(source, "filename", None), getattr(source, "name", None)):
        if isinstance(name, str | os.PathLike):
            return os.fsdecode(name)
    return "<MIDI data>"


def _read(source: Any) -> Recording:
    if isinstance(source, bytes | bytearray | memoryview):
        return read_smf(bytes(source))
    if isinstance(source, list | tuple):
        return _read_notes(source)
    if isinstance(source, str | os.PathLike | io.BufferedIOBase):
        return read_smf(_read_bytes(source))
    if "mido" in sys.modules and isinstance(source, sys.modules["mido"].MidiFile):
        return read_mido(source)
    raise OptionError(
        "MIDI input must be a path, bytes, a binary stream, a mido.MidiFile or a list of notes, "
        f"not {type(source).__name__}"
    )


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


def _read_notes(notes: Sequence[tuple[int, int, float, float]]) -> Recording:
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
