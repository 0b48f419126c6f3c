"""Recordings that are whole files after every write, and never replace another file."""

import itertools
import struct
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import OptionError, OutputError
from gcnsynth.live.hands import Bytes, Hands
from gcnsynth.midi.protocol import PROGRAM_CHANGE
from gcnsynth.offline.encoding import Encoding
from gcnsynth.offline.wav import MOST_BYTES, WavWriter
from gcnsynth.tables import Audio

_ENCODING = Encoding(format="pcm24")
WAV_FRAMES = MOST_BYTES // (_ENCODING.channels * _ENCODING.sample_bytes)

_TICKS_PER_BEAT = 960
_TICKS_PER_S = 2 * _TICKS_PER_BEAT  # at a MIDI file's default of 120 beats a minute
_MIDI_HEAD = b"MThd" + struct.pack(">IHHH", 6, 0, 1, _TICKS_PER_BEAT) + b"MTrk"
_END_OF_TRACK = b"\xff\x2f\x00"


class Take(ABC):
    """Claims its file at once, so that a bad path fails before anything is played.

    If take.wav exists, the file is take-2.wav, and so on. Writing may raise `OSError`.
    """

    suffixes: tuple[str, ...]

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in self.suffixes:
            raise OptionError(f"{path}: the name of this recording must end in {self.suffixes[0]}")
        self._asked = path
        self.paths: list[Path] = []
        self._rate = self._frames = 0
        try:
            self._file = self._claim()
        except OSError as error:
            raise OutputError(f"{path}: {error.strerror}") from error

    def _claim(self) -> BinaryIO:
        path, numbers = self._asked, itertools.count(2)
        while True:
            with suppress(FileExistsError):
                file = path.open("xb")
                self.paths.append(path)
                return file
            path = self._asked.with_stem(f"{self._asked.stem}-{next(numbers)}")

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
    """A MIDI file of one track, in step with the audio. At its end everything is released."""

    suffixes = ".mid", ".midi"

    def start(self, rate: int) -> None:
        super().start(rate)
        self._hands = Hands()
        self._tick = self._length = 0  # of the track, without its end
        self._file.write(_MIDI_HEAD)
        self._append([])

    def write(self, audio: Audio, played: NDArray[np.int64]) -> None:
        self._frames += len(audio)
        if len(played):
            self._append([(frame, (a, b, c)) for frame, a, b, c in played.tolist()])

    def _append(self, messages: list[tuple[int, Bytes]]) -> None:
        events = bytearray()
        for frame, message in messages:
            self._hands.follow(*message)
            events += self._delta(frame) + bytes(
                message[: 3 - (message[0] & 0xF0 == PROGRAM_CHANGE)]
            )
            self._tick = self._tick_of(frame)
        end = self._delta(self._frames) + _END_OF_TRACK
        self._file.seek(len(_MIDI_HEAD) + 4 + self._length)
        self._file.write(events + end)
        self._file.truncate()
        self._length += len(events)
        self._file.seek(len(_MIDI_HEAD))
        self._file.write(struct.pack(">I", self._length + len(end)))
        self._file.flush()

    def _tick_of(self, frame: int) -> int:
        return max(self._tick, round(frame * _TICKS_PER_S / self._rate))

    def _delta(self, frame: int) -> bytes:
        from mido.midifiles.meta import encode_variable_int

        return bytes(encode_variable_int(self._tick_of(frame) - self._tick))

    def close(self) -> None:
        try:
            if self._rate:
                self._append([(self._frames, message) for message in self._hands.releases()])
        finally:
            super().close()
