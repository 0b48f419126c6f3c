"""Recordings that are whole files after every write, and never replace another file."""

import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from gcnsynth import preset
from gcnsynth.errors import OptionError, OutputError
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.wav import MOST_BYTES, WavWriter
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState
from gcnsynth.midi.protocol import KIND_MASK, PROGRAM_CHANGE, SYSTEM_RESET
from gcnsynth.midi.take import RELATIVE, mark
from gcnsynth.tables import Audio

_ENCODING = Encoding(format="pcm24")
WAV_FRAMES = MOST_BYTES // (_ENCODING.channels * _ENCODING.sample_bytes)

_TICKS_PER_BEAT = 960
_TICKS_PER_S = 2 * _TICKS_PER_BEAT  # at a MIDI file's default of 120 beats a minute
_MIDI_HEAD = b"MThd" + struct.pack(">IHHH", 6, 0, 1, _TICKS_PER_BEAT) + b"MTrk"
_SEQUENCER_SPECIFIC = b"\xff\x7f"
_END_OF_TRACK = b"\xff\x2f\x00"


class Take(ABC):
    """Claims its file at once, so that a bad path fails before anything is played.

    If take.wav exists, the file is take-2.wav, and so on from `number`. It passes over numbers
    that `partner`, the other file of the take, could not have. Writing may raise `OSError`.
    """

    suffixes: tuple[str, ...]

    def __init__(self, path: Path, *, partner: Path | None = None, number: int = 1) -> None:
        if path.suffix.lower() not in self.suffixes:
            raise OptionError(f"{path}: the name of this recording must end in {self.suffixes[0]}")
        self._asked, self._partner, self.number = path, partner, number
        self.paths: list[Path] = []
        self._rate = self._frames = 0
        try:
            self._file = self._claim()
        except OSError as error:
            raise OutputError(f"{path}: {error.strerror}") from error

    def _claim(self) -> BinaryIO:
        while True:
            if not (self._partner and os.path.lexists(_numbered(self._partner, self.number))):
                with suppress(FileExistsError):
                    file = (path := _numbered(self._asked, self.number)).open("xb")
                    self.paths.append(path)
                    return file
            self.number += 1

    def start(self, rate: int) -> None:
        """Call this before the first `write`."""
        self._rate = rate

    @abstractmethod
    def write(self, audio: Audio, played: NDArray[np.int64]) -> None:
        """Add the next frames, and rows of a frame number and three bytes."""

    def close(self) -> None:
        """Finish the file. One that was never started is removed."""
        self._file.close()
        if not self._rate:
            self.paths.pop().unlink(missing_ok=True)


def _numbered(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-{number}") if number > 1 else path


class AudioTake(Take):
    """24-bit stereo WAV. When that format is full, it goes on in the next numbered file."""

    suffixes = (".wav",)

    def start(self, rate: int) -> None:
        super().start(rate)
        self._frames, self._wav = 0, WavWriter(self._file, _ENCODING, rate)
        self._wav.update_header()

    def write(self, audio: Audio, played: NDArray[np.int64]) -> None:
        if not len(audio):
            return
        if self._frames + len(audio) > WAV_FRAMES:
            self.close()
            self._file = self._claim()
            self.start(self._rate)
        self._wav.write(audio)
        self._wav.update_header()
        self._frames += len(audio)

    def close(self) -> None:
        try:
            if self._rate:
                self._wav.finish()
        finally:
            super().close()


class MidiTake(Take):
    """A MIDI file of one track, in step with the audio. At its end everything is released.

    `presets` are those of programs 2 and up.
    """

    suffixes = ".mid", ".midi"

    def __init__(self, path: Path, presets: Sequence[str] = (), *, number: int = 1) -> None:
        super().__init__(path, number=number)
        self._mark = mark([_seen_from(path.parent, name) for name in presets])

    def start(self, rate: int) -> None:
        super().start(rate)
        self._state = KeyboardState()
        first = _number(0) + _SEQUENCER_SPECIFIC + _number(len(self._mark)) + self._mark
        self._tick, self._length = 0, len(first)  # of the track, without its end
        self._file.write(_MIDI_HEAD + bytes(4) + first)
        self._append([])

    def write(self, audio: Audio, played: NDArray[np.int64]) -> None:
        self._frames += len(audio)
        if len(played):
            self._append([(frame, (a, b, c)) for frame, a, b, c in played.tolist()])

    def _append(self, messages: list[tuple[int, Bytes]]) -> None:
        events = bytearray()
        for frame, played in messages:
            # A file cannot hold a System Reset.
            for message in self._state.reset() if played[0] == SYSTEM_RESET else [played]:
                self._state.follow(*message)
                length = 2 if message[0] & KIND_MASK == PROGRAM_CHANGE else 3
                events += _number(delta := self._delta(frame)) + bytes(message[:length])
                self._tick += delta
        end = _number(self._delta(self._frames)) + _END_OF_TRACK
        self._file.seek(len(_MIDI_HEAD) + 4 + self._length)
        self._file.write(events + end)
        self._file.truncate()
        self._length += len(events)
        self._file.seek(len(_MIDI_HEAD))
        self._file.write(struct.pack(">I", self._length + len(end)))
        self._file.flush()

    def _delta(self, frame: int) -> int:
        return max(0, round(frame * _TICKS_PER_S / self._rate) - self._tick)

    def close(self) -> None:
        try:
            if self._rate:
                self._append([(self._frames, message) for message in self._state.releases()])
        finally:
            super().close()


def _number(value: int) -> bytes:
    from mido.midifiles.meta import encode_variable_int

    return bytes(encode_variable_int(value))


def _seen_from(folder: Path, name: str) -> str:
    """A built-in preset's name, or the way to a file that holds if both are moved together."""
    if name in preset.names():
        return name
    path = Path(name).expanduser().resolve()
    try:
        return RELATIVE + Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # it is on another drive
        return str(path)


def open_takes(audio: Path | None, midi: Path | None, presets: Sequence[str]) -> list[Take]:
    """The files of one take, under one number. `presets` are those of programs 2 and up."""
    takes: list[Take] = []
    with ExitStack() as undo:
        if audio:
            takes.append(AudioTake(audio, partner=midi))
            undo.callback(takes[0].close)
        if midi:
            takes.append(MidiTake(midi, presets, number=takes[0].number if audio else 1))
        undo.pop_all()
    return takes
