"""The outside of a Standard MIDI File: its wrapper, its header, and where its tracks lie."""

import re
import struct
from typing import NamedTuple

from gcnsynth.errors import MidiError
from gcnsynth.midi.other_formats import archive, other_format
from gcnsynth.midi.performance import MAX_BYTES, MAX_CHUNKS

CUT_SHORT = "a track is cut short"
END_OF_TRACK = b"\xff\x2f\x00"

_HEADER = struct.Struct(">4sIHHH")
HEADER_TAG = b"MThd"
_TRACK_TAG = b"MTrk"
_ANY_TAG = re.compile(rb"[ -~]{4}")
_PREFIX = 8  # a chunk's tag and length
_RIFF_PREFIX = 12
_HEADER_SEARCH = 4096  # reaches past a MacBinary header or a small ID3 tag


class Damage:
    """Keeps the first place of each kind of fault, so that a ruined file gives a few lines."""

    def __init__(self) -> None:
        self._faults: dict[str, tuple[int, int]] = {}

    def add(self, fault: str, byte: int, count: int = 1) -> None:
        """Record `count` cases of `fault`, the first of them at offset `byte` of the file."""
        first, earlier = self._faults.get(fault, (byte, 0))
        if byte != first or not earlier:  # a cut is seen from outside a track and from inside
            self._faults[fault] = (first, earlier + count)

    def lines(self) -> tuple[str, ...]:
        """Return one line for each kind of fault."""
        return tuple(
            f"byte {byte}: {fault}" + (f" ({count:,} times)" if count > 1 else "")
            for fault, (byte, count) in self._faults.items()
        )


class Layout(NamedTuple):
    """A file's header fields, and the start and end offsets of each track's events."""

    sequential: bool
    division: int
    tracks: list[tuple[int, int]]


def read_layout(data: bytes, damage: Damage) -> Layout:
    """Find the header and the tracks in `data`."""
    if not data:
        raise MidiError("the file is empty")
    if not data.startswith(HEADER_TAG) and (refusal := archive(data)):
        raise MidiError(refusal)
    start, end = _unwrap(data)
    header = data.find(HEADER_TAG, start, start + _HEADER_SEARCH)
    if header < 0 and (refusal := other_format(data)):
        raise MidiError(refusal)
    if len(data) > MAX_BYTES:
        raise MidiError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    if header < 0:
        raise MidiError("not a MIDI file (it has no MThd header)")
    if header > start:
        damage.add("skipped data in front of the header", start)
    if header + _HEADER.size > end:
        raise MidiError(f"the file ends inside its header, at byte {end}")
    _, length, file_type, announced, division = _HEADER.unpack_from(data, header)
    if file_type > 2:
        damage.add(f"unknown file type {file_type}, read as type 1", header)

    body = header + _PREFIX + length
    if body < header + _HEADER.size or not _starts_chunk(data, body, end):
        body = header + _HEADER.size
    tracks = _find_tracks(data, body, end, damage)
    if not tracks:
        raise MidiError("the file has no tracks")
    if len(tracks) != announced:
        damage.add(f"the header's track count is {announced}, the file's is {len(tracks)}", header)
    return Layout(file_type == 2, division, tracks)


def _unwrap(data: bytes) -> tuple[int, int]:
    """Return the span of the MIDI file inside an RMID wrapper, or else of all the data."""
    if data[:4] == b"RIFF" and data[8:_RIFF_PREFIX] == b"RMID":
        position = _RIFF_PREFIX
        for _ in range(MAX_CHUNKS):
            start = position + _PREFIX
            if start > len(data):
                break
            length = int.from_bytes(data[position + 4 : start], "little")
            if data.startswith(b"data", position):
                return start, min(start + length, len(data)) if length else len(data)
            position = start + length + length % 2
    return 0, len(data)


def _announced_end(data: bytes, position: int) -> int:
    return position + _PREFIX + int.from_bytes(data[position + 4 : position + _PREFIX], "big")


def _starts_chunk(data: bytes, position: int, end: int) -> bool:
    """Tell whether a track, or a foreign chunk that fits in the file, starts at `position`."""
    if position + _PREFIX > end:
        return False
    return data.startswith(_TRACK_TAG, position) or bool(
        _ANY_TAG.match(data, position) and _announced_end(data, position) <= end
    )


def _next_track(data: bytes, position: int, end: int) -> int:
    found = data.find(_TRACK_TAG, position, end)
    return found if 0 <= found <= end - _PREFIX else end


def _find_tracks(data: bytes, position: int, end: int, damage: Damage) -> list[tuple[int, int]]:
    tracks: list[tuple[int, int]] = []
    for _ in range(MAX_CHUNKS + 1):
        if position >= end:
            return tracks
        if not _starts_chunk(data, position, end):
            damage.add("skipped stray data outside the tracks", position)
            position = _next_track(data, position, end)
        elif data.startswith(_TRACK_TAG, position):
            stop = _track_end(data, position, end, damage)
            tracks.append((position + _PREFIX, stop))
            position = stop
        elif tracks and data.startswith(HEADER_TAG, position):
            damage.add("skipped a second MIDI file joined to the first", position)
            return tracks
        else:
            position = _announced_end(data, position)
    raise MidiError(f"more than the limit of {MAX_CHUNKS:,} tracks and other chunks")


def _track_end(data: bytes, position: int, end: int, damage: Damage) -> int:
    """Return where the track at `position` really ends, for writers often get its length wrong."""
    start, announced = position + _PREFIX, _announced_end(data, position)
    following = _next_track(data, start, end)
    overruns = announced > end or (
        announced > following and data.endswith(END_OF_TRACK, start, following)
    )
    if not overruns and (
        announced == end
        or data.endswith(END_OF_TRACK, start, announced)
        or _starts_chunk(data, announced, end)
    ):
        return announced
    marker = data.rfind(END_OF_TRACK, start, following)
    if marker >= 0:
        stop = marker + len(END_OF_TRACK)
    else:
        stop = min(announced, following) if announced > start else following
    if marker < 0 and stop == end < announced:
        damage.add(CUT_SHORT, end)
    elif stop != announced:
        damage.add("corrected a track's length", position)
    return stop
