"""The piano as a stream: messages in, buffers out."""

import operator
import weakref
from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol, Self, Unpack

import numpy as np

from gcnsynth.action import Message
from gcnsynth.errors import BackendError, OptionError
from gcnsynth.layout import BLOCK
from gcnsynth.pipeline import Pipeline
from gcnsynth.sound import Sound, SoundOptions
from gcnsynth.tables import Audio

_frame = operator.itemgetter(0)


class MidiMessage(Protocol):
    """What `Synth.send` needs of a `mido.Message`."""

    def bytes(self) -> Sequence[int]:
        """The message as it goes over the wire."""


class Synth:
    """A piano that is played a buffer at a time. One thread at a time may use it.

    Options: `preset` (a name, a file or a `Preset`), `settings` (like {"hammer.hardness": 2}),
    `seed`, `rate`, `dry`, `gain` in dB, `backend` and `gcn_target`.
    """

    def __init__(self, **options: Unpack[SoundOptions]) -> None:
        sound = Sound(**options)
        self._pipeline = pipeline = Pipeline(sound)
        self._close = weakref.finalize(self, pipeline.close)
        self._oversampling = sound.oversampling
        self._waiting: list[Message] = []
        self._sorted = True
        self._now = 0  # model frames asked for so far
        # A block can be computed only once all its messages are in, so output starts a block late.
        self._ready: Audio = np.zeros((-(-BLOCK // sound.oversampling), 2), np.float32)
        self.rate = sound.rate
        self.latency = len(self._ready) + pipeline.delay  # frames from a message to its sound
        self.backend = pipeline.engine.backend
        self.device = pipeline.engine.device

    @property
    def limited_db(self) -> float:
        """The most that the limiter has turned the sound down; 0 while output has been linear."""
        return self._pipeline.limiter.reduction_db

    def send(self, message: MidiMessage, offset: int = 0) -> None:
        """Play a `mido.Message` so many frames into the next `process`, or beyond it."""
        data = message.bytes()
        if len(data) == 3:
            self.send_bytes(data[0], data[1], data[2], offset)

    def send_bytes(self, status: int, data1: int, data2: int, offset: int = 0) -> None:
        """The same for the three bytes of a message."""
        if operator.index(offset) < 0:
            raise OptionError(f"the offset must not be negative, as {offset} is")
        if not (0x80 <= status <= 0xFF and 0 <= data1 | data2 < 0x80):
            if status >= 0xF0:  # system and meta messages have other data
                return
            raise OptionError(f"({status}, {data1}, {data2}) is not a MIDI message")
        frame = self._now + int(offset) * self._oversampling
        if self._waiting and frame < self._waiting[-1][0]:
            self._sorted = False
        self._waiting.append((frame, int(status), int(data1), int(data2)))

    def process(self, frames: int) -> Audio:
        """The next frames, as float32 of shape (frames, 2)."""
        if not self._close.alive:
            raise BackendError("this Synth is closed")
        if frames < 0:
            raise OptionError(f"cannot process {frames} frames")
        audio = np.empty((frames, 2), np.float32)
        pipeline = self._pipeline
        self._now += int(frames) * self._oversampling
        end_block = self._now // BLOCK
        if self._waiting:
            self._play_until(end_block * BLOCK)
        ready, filled = self._ready, 0
        # The newest block is started but not waited for, unless this buffer needs it.
        while len(ready) < frames - filled or pipeline.next_block < end_block:
            audio[filled : filled + len(ready)] = ready[: frames - filled]
            taken = min(len(ready), frames - filled)
            ready, filled = ready[taken:].copy(), filled + taken
            while pipeline.submit(end_block):
                pass
            if filled < frames or pipeline.next_block < end_block:
                chunk = pipeline.collect()
                ready = np.concatenate([ready, chunk]) if len(ready) else chunk
        audio[filled:] = ready[: frames - filled]
        self._ready = ready[frames - filled :]
        return audio

    def _play_until(self, frame: int) -> None:
        if not self._sorted:
            self._waiting.sort(key=_frame)
            self._sorted = True
        due = bisect_left(self._waiting, frame, key=_frame)
        self._pipeline.action.play(self._waiting[:due])
        del self._waiting[:due]

    def close(self) -> None:
        """Free the device. Closing twice does no harm."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
