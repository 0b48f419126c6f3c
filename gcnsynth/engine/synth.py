"""The piano as a stream: messages in, buffers out."""

import operator
import sys
import weakref
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, Self, Unpack

import numpy as np

from gcnsynth.engine.options import Changes, Sound, SoundOptions, check_keywords
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.errors import BackendError, OptionError
from gcnsynth.layout import BLOCK
from gcnsynth.midi.keyboard_state import LET_GO, Message
from gcnsynth.midi.protocol import ACTIVE_SENSING, SENSING_S, SYSTEM_EXCLUSIVE, SYSTEM_RESET
from gcnsynth.midi.set_up import reset_controls
from gcnsynth.tables import Audio, Tables

if TYPE_CHECKING:
    from gcnsynth.engine.handover import Successor

_frame = operator.itemgetter(0)
_PASSED_OVER = 0xF0  # stands for a message that shows only that its sender is still there


class MidiMessage(Protocol):
    """What `Synth.send` needs of a `mido.Message`."""

    def bytes(self) -> Sequence[int]:
        """The message as it goes over the wire."""


class Synth:
    """A piano that is played a buffer at a time. One thread at a time may use it.

    Options: `preset` (a name, a file or a `Preset`), `settings` (like {"hammer.hardness": 2}),
    `seed`, `mics`, `rate`, `dry`, `gain` in dB, `backend` and `gcn_target`.

    `buffer` is the most frames that you mean to `process` at once. With it a piano opens without
    holding up others that play on the same GPU. Longer buffers still work.
    """

    _reuse = False  # whether the first engine's memory is kept for the pianos that follow

    def __init__(self, *, buffer: int = sys.maxsize, **options: Unpack[SoundOptions]) -> None:
        if operator.index(buffer) < 1:
            raise OptionError(f"the buffer must be at least one frame, not {buffer}")
        check_keywords("Synth", options, ["buffer", *SoundOptions.__annotations__])
        self._sound, self._buffer = Sound(**options), int(buffer)
        self._open(self._sound.tables())

    def _open(self, tables: Tables) -> None:
        sound = self._sound
        max_blocks = -(-self._buffer * sound.oversampling // BLOCK)
        self._pipeline = pipeline = Pipeline(
            sound, tables=tables, max_blocks=max_blocks, reuse=self._reuse
        )
        self._next: list[Successor] = []  # the piano that `set` has made, until it takes over
        self._close = weakref.finalize(self, _close, pipeline, self._next)
        self._oversampling = sound.oversampling
        self._waiting: list[Message] = []
        self._sorted = True
        self._now = 0  # model frames asked for so far
        self._sensed_until = 0  # the model frame by which active sensing promises a message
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

    def set(self, settings: Mapping[str, object] | None = None, **changes: Unpack[Changes]) -> None:
        """Change the piano from the next `process` on. What is ringing goes on in the new one.

        `settings` add to those so far. Also `seed`, `mics`, `dry`, `gain`, and `preset`, which
        drops earlier settings. After an error, nothing has changed.
        """
        from gcnsynth.engine.carry import Carry
        from gcnsynth.engine.handover import Successor

        self._refuse_if_closed()
        sound, pipeline = self._sound.changed(settings, **changes), self._pipeline
        if not sound.same_piano(self._sound):
            tables = sound.tables_after(self._sound, self._tables)
            carry, engine = Carry(pipeline.tables, tables), pipeline.open_another(tables)
            if self._next:
                self._next.pop().engine.close()
            self._next.append(Successor(tables, carry, engine))
        pipeline.set_gain(sound.gain)
        self._sound = sound

    def reset(self) -> None:
        """Fall silent at once, lift every key and pedal, and drop the messages that are waiting.

        From here on it sounds like a new `Synth` with the present settings.
        """
        self._refuse_if_closed()
        tables = self._tables
        self.close()
        self._open(tables)

    @property
    def _tables(self) -> Tables:
        return self._next[0].tables if self._next else self._pipeline.tables

    def _refuse_if_closed(self) -> None:
        if not self._close.alive:
            raise BackendError("this Synth is closed")

    def send(self, message: MidiMessage, offset: int = 0) -> None:
        """Play a `mido.Message` so many frames into the next `process`, or beyond it."""
        data = message.bytes()
        if len(data) == 3:
            self.send_bytes(data[0], data[1], data[2], offset)
        elif data:
            self.send_bytes(data[0] if len(data) == 1 else _PASSED_OVER, 0, 0, offset)
            if data[0] == SYSTEM_EXCLUSIVE:
                for control in reset_controls(bytes(data)):
                    self.send_bytes(*control, offset)

    def send_bytes(self, status: int, data1: int, data2: int, offset: int = 0) -> None:
        """The same for the three bytes of a message. Pad a shorter one with zeros."""
        if operator.index(offset) < 0:
            raise OptionError(f"the offset must not be negative, as {offset} is")
        frame = self._now + int(offset) * self._oversampling
        if not (0x80 <= status < 0xF0 and 0 <= data1 | data2 < 0x80):
            if status < 0xF0:  # system and meta messages have other data
                raise OptionError(f"({status}, {data1}, {data2}) is not a MIDI message")
            self._sense(frame, asked=status == ACTIVE_SENSING)
            if status != SYSTEM_RESET or data1 or data2:  # meta messages have its status too
                return
        elif self._sensed_until:
            self._sense(frame, asked=False)
        if self._waiting and frame < self._waiting[-1][0]:
            self._sorted = False
        self._waiting.append((frame, int(status), int(data1), int(data2)))

    def _sense(self, frame: int, *, asked: bool) -> None:
        """Once active sensing is asked for, each message renews its promise of another."""
        if 0 < self._sensed_until < frame:
            self._let_go()
        if asked or self._sensed_until:
            timeout = round(SENSING_S * self.rate) * self._oversampling
            self._sensed_until = max(self._sensed_until, frame + timeout)

    def _let_go(self) -> None:
        self._waiting += ((self._sensed_until, *message) for message in LET_GO)
        self._sorted, self._sensed_until = False, 0

    def process(self, frames: int) -> Audio:
        """The next frames, as float32 of shape (frames, 2)."""
        self._refuse_if_closed()
        if frames < 0:
            raise OptionError(f"cannot process {frames} frames")
        if self._next:
            # A change that comes hard on the heels of another waits for that one to end.
            pipeline = self._pipeline
            if pipeline.next_block < pipeline.changing_until:
                first = max(
                    -((self._now - pipeline.changing_until * BLOCK) // self._oversampling), 1
                )
                if first < frames:
                    return np.concatenate([self.process(first), self.process(frames - first)])
            elif (self._now + frames * self._oversampling) // BLOCK > pipeline.next_block:
                pipeline.hand_over(self._next.pop(), instant=True)
        self._now += operator.index(frames) * self._oversampling
        if 0 < self._sensed_until < self._now:
            self._let_go()
        end_block = self._now // BLOCK
        if end_block > self._pipeline.next_block:
            if self._waiting:
                self._play_until(end_block * BLOCK)
            # The newest block is started but not waited for, unless this buffer needs it.
            self._pipeline.submit(end_block)
        audio = self._ready if frames <= len(self._ready) else self._gather(frames, end_block)
        # A copy lets go of a long buffer, but would be a tenth of a short one's time.
        self._ready = audio[frames:] if frames <= BLOCK else audio[frames:].copy()
        return audio[:frames]

    def _gather(self, frames: int, end_block: int) -> Audio:
        """What is ready, and then whole jobs until there are at least so many frames."""
        pipeline, filled = self._pipeline, len(self._ready)
        if not filled and pipeline.in_flight:  # In short buffers, the job under way is enough.
            self._ready = pipeline.collect().copy()
            if (filled := len(self._ready)) >= frames:
                return self._ready
        audio = np.empty((frames + self.latency, 2), np.float32)
        if filled:
            audio[:filled] = self._ready
        while filled < frames:
            while pipeline.next_block < end_block and pipeline.submit(end_block):
                pass
            chunk = pipeline.collect()
            audio[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return audio[:filled]

    def _play_until(self, frame: int) -> None:
        waiting = self._waiting
        if not self._sorted:
            waiting.sort(key=_frame)
            self._sorted = True
        if waiting[-1][0] < frame:
            self._pipeline.action.play(waiting)
            waiting.clear()
        else:
            due = bisect_left(waiting, frame, key=_frame)
            self._pipeline.action.play(waiting[:due])
            del waiting[:due]

    def close(self) -> None:
        """Stop using the device. Closing twice does no harm."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _close(pipeline: Pipeline, successors: "list[Successor]") -> None:
    pipeline.close()
    for each in successors:
        each.engine.close()
