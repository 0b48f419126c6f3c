"""The events inside tracks. This is the reader's only loop over every event."""

import re
from array import array
from itertools import repeat
from operator import length_hint
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import MidiError
from gcnsynth.midi.chunks import CUT_SHORT, END_OF_TRACK, Damage
from gcnsynth.midi.performance import (
    MAX_EVENTS,
    MAX_SET_UP_MESSAGES,
    TOO_MANY_EVENTS,
    TOO_MUCH_SET_UP,
)
from gcnsynth.midi.protocol import CHANNEL_PRESSURE, DATA_MAX, KIND_MASK, PROGRAM_CHANGE
from gcnsynth.midi.set_up import SET_UP_SYSEX

_SYSEX, _ESCAPE, _META = 0xF0, 0xF7, 0xFF
_TEXT, _TRACK_NAME, _TRACK_END, _TEMPO = 0x01, 0x03, 0x2F, 0x51
_DEVICE_NAME, _PORT = 0x09, 0x21
_MOST_PORTS = 128
_TEMPO_BYTES = 3
_KARAOKE_TITLE = b"@T"
_LARGEST_NUMBER = 0x0FFFFFFF
_SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
_DATA_BYTES = [1 if s & KIND_MASK in (PROGRAM_CHANGE, CHANNEL_PRESSURE) else 2 for s in range(256)]
# 0x80 to 0x8f are left out because they more often start a delta time than a note-off.
_LIKELY_STATUS = re.compile(rb"[\x90-\xff]")


class Run(NamedTuple):
    """Channel messages in a row, from the index `first` on, that share a track and a port."""

    first: int
    track: int
    port: int
    """An index into the reader's ports, or -1 if the track names none."""


class _NumberTooLargeError(Exception):
    """A variable-length number exceeds the format's 28 bits."""


def _read_number(track: bytes, position: int) -> tuple[int, int]:
    """Return the variable-length number at `position`, and the position after it."""
    value = 0
    while value <= _LARGEST_NUMBER >> 7:
        byte = track[position]
        position += 1
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value, position
    raise _NumberTooLargeError


class TrackReader:
    """Collects the events of a file's tracks, in file order."""

    def __init__(self, data: bytes, damage: Damage) -> None:
        # The arrays that grow with each event are unsigned, which makes appending much faster.
        self.ticks = array("Q")
        """The tick of each channel message."""
        self.tempo_ticks = array("q")
        self.tempos = array("q")
        """Microseconds per quarter note."""
        self.sysex: list[tuple[int, int, int, bytes]] = []
        """Set-up messages: tick, channel messages read before it, run, and payload."""
        self.track_names: list[bytes] = []
        self.runs: list[Run] = []
        self.ports: dict[bytes, int] = {}
        """The index of each port that the file names."""
        self._data = data
        self._damage = damage
        self._statuses = bytearray()
        self._offsets = array("I")
        self._budget = repeat(None, MAX_EVENTS + 1)  # counts events at no cost to the loop
        self._port_event: int | None = None  # the kind of meta event that names this track's port
        self._karaoke_title = b""

    @property
    def title(self) -> bytes:
        """The karaoke title, or else the name of the first track."""
        return self._karaoke_title or self.track_names[0]

    def read(self, start: int, end: int, tick: int) -> int:
        """Read the track in data[start:end], beginning at `tick`, and return its last tick."""
        track = self._data[start:end]
        size = len(track)
        self.runs.append(Run(len(self.ticks), len(self.track_names), -1))
        self.track_names.append(b"")
        self._port_event = None
        add_tick, add_status = self.ticks.append, self._statuses.append
        add_offset, data_bytes = self._offsets.append, _DATA_BYTES
        position = event = status = step = 0
        try:
            for _ in self._budget if track else ():
                event = position
                delta = track[position]
                if delta < 0x80:
                    position += 1
                elif (low := track[position + 1]) < 0x80:
                    delta, position = (delta - 0x80) * 0x80 + low, position + 2
                else:
                    delta, position = _read_number(track, position)
                byte = track[position]
                if byte < 0x80 and not status:
                    position = self._find_status(track, position, start)
                    byte = track[position]
                if byte >= 0xF0:
                    # Running status outlives these, as it does in the programs that write them.
                    position = self._read_system(track, position, start, tick + delta)
                    tick += delta
                else:
                    if byte >= 0x80:
                        status, step = byte, data_bytes[byte]
                        position += 1
                    offset = start + position
                    position += step
                    if position > size:
                        raise IndexError
                    tick += delta
                    add_tick(tick)
                    add_status(status)
                    add_offset(offset)
                if position == size:
                    break
        except IndexError:
            self._damage.add(CUT_SHORT, end)
        except _NumberTooLargeError:
            self._damage.add("impossible time or length; skipped the track's rest", start + event)
        if not length_hint(self._budget):
            raise MidiError(TOO_MANY_EVENTS)
        return tick

    def messages(self) -> NDArray[np.uint8]:
        """Return a row of status, data 1 and data 2 for each of `ticks`.

        A value above 127 becomes 127. A message for a key or controller above 127 gets status 0.
        """
        data = np.frombuffer(self._data, np.uint8)
        offsets = np.frombuffer(self._offsets, np.int32)
        status = np.frombuffer(self._statuses, np.uint8)
        first, second = data[offsets], data.take(offsets + 1, mode="clip")
        second[(np.array(_DATA_BYTES) == 1)[status]] = 0
        for values, index, fault in (
            (first, 0, "skipped a message whose first data byte is above 127"),
            (second, 1, "a velocity or other value above 127 is read as 127"),
        ):
            wrong = offsets[values > DATA_MAX]
            if len(wrong):
                self._damage.add(fault, int(wrong[0]) + index, len(wrong))
        return np.column_stack((status * (first <= DATA_MAX), first, np.minimum(second, DATA_MAX)))

    def _find_status(self, track: bytes, position: int, start: int) -> int:
        self._damage.add("skipped data that has no status byte", start + position)
        found = _LIKELY_STATUS.search(track, position)
        return found.start() if found else len(track)

    def _read_system(self, track: bytes, position: int, start: int, tick: int) -> int:
        """Read an event that belongs to no channel, and return the position after it."""
        status, meta_type = track[position], None
        if status == _META:
            meta_type = track[position + 1]
            length, body = _read_number(track, position + 2)
        elif status in (_SYSEX, _ESCAPE):
            length, body = _read_number(track, position + 1)
        else:
            self._damage.add("skipped a system message not allowed in files", start + position)
            length, body = _SYSTEM_DATA_BYTES.get(status, 0), position + 1
        stop = body + length
        if stop > len(track):
            raise IndexError

        if meta_type == _TEMPO:
            if length < _TEMPO_BYTES:
                self._damage.add("skipped an incomplete tempo", start + position)
            else:
                self.tempo_ticks.append(tick)
                self.tempos.append(int.from_bytes(track[body : body + _TEMPO_BYTES], "big"))
        elif meta_type == _TRACK_END and stop < len(track):
            if not track.endswith(END_OF_TRACK):
                self._damage.add("skipped data after the end of a track", start + stop)
                return len(track)
            self._damage.add("read on past an early end of track", start + position)
        elif meta_type == _TRACK_NAME and not self.track_names[-1]:
            self.track_names[-1] = track[body:stop]
        elif meta_type in (_PORT, _DEVICE_NAME) and length:
            self._set_port(meta_type, track[body:stop])
        elif meta_type == _TEXT and track.startswith(_KARAOKE_TITLE, body, stop):
            self._karaoke_title = self._karaoke_title or track[body + len(_KARAOKE_TITLE) : stop]
        elif status == _SYSEX and SET_UP_SYSEX.match(track, body, stop):
            if len(self.sysex) == MAX_SET_UP_MESSAGES:
                raise MidiError(TOO_MUCH_SET_UP)
            self.sysex.append((tick, len(self.ticks), len(self.runs) - 1, track[body:stop]))
        return stop

    def _set_port(self, meta_type: int, data: bytes) -> None:
        if self._port_event not in (None, meta_type):  # a number and a name for the same port
            return
        name = b"%d" % (data[0] + 1) if meta_type == _PORT else data
        if len(self.ports) < _MOST_PORTS:
            self.ports.setdefault(name, len(self.ports))
        run = self.runs[-1]._replace(port=self.ports.get(name, _MOST_PORTS - 1))
        if self._port_event is None:  # MuseScore, for one, names the port after the set-up.
            self.runs[-1], self._port_event = run, meta_type
        elif run != self.runs[-1]:
            self.runs.append(run._replace(first=len(self.ticks)))
