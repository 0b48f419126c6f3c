"""A performance as a stream of audio, in constant memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gcnsynth import action
from gcnsynth.errors import OptionError
from gcnsynth.layout import BLOCK
from gcnsynth.midi import Performance
from gcnsynth.pipeline import Pipeline
from gcnsynth.sound import Sound
from gcnsynth.tables import Audio, Tables

MOST_TAIL_S = 600.0
DEAD = 10 ** (-90 / 20)  # a tail ends where the sound stays under this, before any gain

_DEAD_FOR_S = 0.3  # longer than the null of a beat
_TAIL_STEP_S = 1.5  # computed at a time, while the end is not known


@dataclass(frozen=True)
class Span:
    """The part of a performance to render, in seconds. No `tail` means until the sound dies."""

    start: float = 0.0
    duration: float | None = None
    tail: float | None = None

    def __post_init__(self) -> None:
        for name, most in ("start", math.inf), ("duration", math.inf), ("tail", MOST_TAIL_S):
            value = getattr(self, name)
            if value is not None and not (0 <= value <= most and math.isfinite(value)):
                limit = f"from 0 to {most:g}" if math.isfinite(most) else "0 or more"
                raise OptionError(f"the {name} must be {limit} seconds, not {value}")

    def end(self, performance: Performance) -> float:
        """Where the music stops, before the tail."""
        if self.start > performance.duration:
            raise OptionError(
                f"{performance.name}: cannot start at {self.start:g} s, "
                f"as it ends at {performance.duration:.2f} s"
            )
        asked = math.inf if self.duration is None else self.start + self.duration
        return min(asked, performance.duration)


class Rendering:
    """Iterate over it once for the audio. Each chunk is valid until the next is asked for.

    The keyword arguments are those of `Pipeline`.
    """

    def __init__(
        self,
        performance: Performance,
        sound: Sound,
        span: Span = Span(),
        *,
        tables: Tables | None = None,
        crowd: bool = False,
        skip: float = action.SKIP,
    ) -> None:
        end_s = span.end(performance)
        tables = tables or sound.tables()
        self._sound, self._open_ended = sound, span.tail is None
        self._start = round(span.start * sound.rate)
        # The length without an open-ended tail.
        self.frames = round((end_s + (span.tail or 0)) * sound.rate) - self._start
        # What was struck earlier than this has died by the start, so it need not be computed.
        unheard_s = max(0.0, span.start - float(tables.touch["ring_s"]))
        self._begin = int(unheard_s * sound.rate) // BLOCK * BLOCK
        first_block = self._begin * sound.oversampling // BLOCK
        self._times, self._messages = cue(performance, tables.rate, first_block * BLOCK, end_s)
        self._played = 0
        self.pipeline = Pipeline(
            sound, tables=tables, first_block=first_block, crowd=crowd, skip=skip
        )

    def __iter__(self) -> Iterator[Audio]:
        chunks = self._computed()
        unwanted = self._start - self._begin + self.pipeline.delay
        owed, rest = self.frames, np.empty((0, 2), np.float32)
        while owed or unwanted:
            chunk = next(chunks)
            dropped = min(unwanted, len(chunk))
            unwanted, chunk = unwanted - dropped, chunk[dropped:]
            body, rest = chunk[:owed], chunk[owed:]
            owed -= len(body)
            if len(body):
                yield body
        if self._open_ended:
            yield from self._until_dead(rest, chunks)

    def _computed(self) -> Iterator[Audio]:
        """All audio from `_begin` on, with the next job always under way."""
        pipeline, rate = self.pipeline, self._sound.rate
        goal = self._start + self.frames + pipeline.delay
        while True:
            end_block = -(-goal * self._sound.oversampling // BLOCK)
            while True:
                self._play_until(min(end_block, pipeline.next_block + pipeline.engine.max_blocks))
                if not pipeline.submit(end_block):
                    break
            if pipeline.flying:
                yield pipeline.collect()
            else:
                goal += round(_TAIL_STEP_S * rate)

    def _play_until(self, block: int) -> None:
        due = slice(self._played, int(self._times.searchsorted(block * BLOCK)))
        columns = self._messages[due].T.tolist()
        self.pipeline.action.play(zip(self._times[due].tolist(), *columns, strict=True))
        self._played = max(self._played, due.stop)

    def _until_dead(self, chunk: Audio, chunks: Iterator[Audio]) -> Iterator[Audio]:
        rate = self._sound.rate
        threshold, patience = DEAD * 10 ** (self._sound.gain / 20), round(_DEAD_FOR_S * rate)
        quiet = chunk[:0]
        while True:
            audio = np.concatenate([quiet, chunk])
            ends = np.append(0, np.flatnonzero(np.abs(audio) > threshold) // 2 + 1)
            gaps = np.flatnonzero(np.diff(ends, append=len(audio)) > patience)
            end = ends[gaps[0] if len(gaps) else -1]
            if end:
                yield audio[:end]
            if len(gaps):
                return
            quiet, chunk = audio[end:], next(chunks)

    def close(self) -> None:
        """Free the device."""
        self.pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def cue(
    performance: Performance, rate: int, first_frame: int, end_s: float
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The frames and bytes of the messages to play."""
    cut_short = end_s < performance.duration
    count = performance.times.searchsorted(end_s, "left" if cut_short else "right")
    frames = np.rint(performance.times[:count] * rate).astype(np.int64)
    messages = performance.messages[:count].copy()
    kinds = messages[:, 0] & 0xF0
    # Earlier messages only leave the keys and pedals where they would be.
    messages[(frames < first_frame) & (kinds == action.NOTE_ON), 2] = action.SILENT_VELOCITY
    # In a file, one channel's "all sound off" must not cut the others' notes or the room.
    hushes = (kinds == action.CONTROL) & (messages[:, 1] == action.ALL_SOUND_OFF)
    messages[hushes, 1] = action.ALL_NOTES_OFF
    frames = np.maximum(frames, first_frame)
    if cut_short:  # The player lifts hands and feet, in the first block that is wholly tail.
        numbers = action.ALL_NOTES_OFF, action.RESET_CONTROLLERS
        lift = [(action.CONTROL | channel, n, 0) for channel in range(16) for n in numbers]
        messages = np.concatenate([messages, np.array(lift, np.uint8)])
        frames = np.append(frames, [math.ceil(end_s * rate / BLOCK) * BLOCK] * len(lift))
    return frames, messages
