"""A performance as a stream of audio, in constant memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gcnsynth.engine import action
from gcnsynth.engine.limiter import Limiter
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.engine.program_changes import Part, parts
from gcnsynth.errors import OptionError
from gcnsynth.layout import BLOCK
from gcnsynth.midi import Performance, protocol
from gcnsynth.midi.keyboard_state import LET_GO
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
        whole = performance.end if self.tail is None else performance.duration
        if self.start > whole:
            raise OptionError(
                f"{performance.name}: cannot start at {self.start:g} s, as it ends at {whole:.2f} s"
            )
        asked = math.inf if self.duration is None else self.start + self.duration
        return min(asked, whole)

    def notices(self, performance: Performance) -> list[str]:
        """The performance's notices, and one more if the span stops before the first note."""
        lines = list(performance.notices)
        if self.duration is not None:
            kinds = performance.messages[:, 0] & protocol.KIND_MASK
            strikes = performance.times[kinds == protocol.NOTE_ON]
            if self.duration and len(strikes) and self.start + self.duration <= strikes[0]:
                lines.append(f"the duration is over before the first note, at {strikes[0]:.2f} s")
        return lines


class Rendering:
    """Iterate over it once for the audio. Each chunk is valid until the next is asked for.

    `tables` and `skip` are those of `Pipeline`, and `throughput` is that of `Request`.
    """

    def __init__(
        self,
        performance: Performance,
        sound: Sound,
        span: Span = Span(),
        *,
        tables: Tables | None = None,
        throughput: bool = False,
        skip: float = action.SKIP,
    ) -> None:
        end_s = span.end(performance)
        tables = tables or sound.retuned(performance.tuning).tables()
        # What was struck earlier than this has died by the start, so it need not be computed.
        unheard_s = max(0.0, span.start - float(tables.touch["ring_s"]))
        first, *later = parts(performance, sound)
        performance = first.performance
        self._later = [p for p in later if p.start < end_s and p.performance.duration >= unheard_s]
        self._from_s, self._end_s = span.start, end_s
        self._limiter = Limiter(sound.rate) if self._later else None  # for the sum of the pianos
        self._ringing: list[_Ringing] = []
        self._sound, self._open_ended = sound, span.tail is None
        self._start = round(span.start * sound.rate)
        # The length without an open-ended tail.
        self.frames = round((end_s + (span.tail or 0)) * sound.rate) - self._start
        self._begin = int(unheard_s * sound.rate) // BLOCK * BLOCK
        first_block = self._begin * sound.oversampling // BLOCK
        self._times, self._messages = schedule(performance, tables.rate, first_block * BLOCK, end_s)
        self._played = 0
        self.pipeline = Pipeline(
            sound,
            tables=tables,
            first_block=first_block,
            throughput=throughput,
            skip=skip,
            foresight=performance.foresight,
        )

    @property
    def limited_db(self) -> float:
        """The most that the sound has been turned down so far."""
        return max(each.reduction_db for each in (self.pipeline.limiter, self._limiter) if each)

    def __iter__(self) -> Iterator[Audio]:
        return self._with_later_pianos(self._limiter) if self._limiter else self._first_piano()

    def _with_later_pianos(self, limiter: Limiter) -> Iterator[Audio]:
        """A take with program changes. Each piano is open only while it is heard."""
        rate, now, chunks = self._sound.rate, self._start, self._first_piano()
        while (chunk := next(chunks, None)) is not None or (self._open_ended and self._ringing):
            audio = np.zeros((rate, 2), np.float32) if chunk is None else chunk.copy()
            filled = 0 if chunk is None else len(chunk)
            for each in list(self._ringing):
                filled = max(filled, self._add(each, audio, now))
            while self._later and round(self._later[0].start * rate) < now + len(audio):
                self._ringing.append(_Ringing(self._later.pop(0), self._from_s, self._end_s))
                self._add(self._ringing[-1], audio, now)
            now += filled
            if filled:
                limiter.process(audio[:filled])
                yield audio[:filled]

    def _add(self, piano: "_Ringing", audio: Audio, first: int) -> int:
        if (filled := piano.add_to(audio, first)) < len(audio):
            self._ringing.remove(piano)
            piano.rendering.close()
        return filled

    def _first_piano(self) -> Iterator[Audio]:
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
            if pipeline.in_flight:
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
        threshold, timeout = DEAD * 10 ** (self._sound.gain / 20), round(_DEAD_FOR_S * rate)
        quiet = chunk[:0]
        while True:
            audio = np.concatenate([quiet, chunk])
            ends = np.append(0, np.flatnonzero(np.abs(audio) > threshold) // 2 + 1)
            gaps = np.flatnonzero(np.diff(ends, append=len(audio)) > timeout)
            end = ends[gaps[0] if len(gaps) else -1]
            if end:
                yield audio[:end]
            if len(gaps):
                return
            quiet, chunk = audio[end:], next(chunks)

    def close(self) -> None:
        """Free the device."""
        for each in self._ringing:
            each.rendering.close()
        self.pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Ringing:
    """A later piano of a take, as far as it is heard from `from_s` on and played until `end_s`."""

    def __init__(self, part: Part, from_s: float, end_s: float) -> None:
        start = max(part.start, from_s)
        last = max(part.performance.duration, start)
        music = replace(part.performance, duration=last, idle_from=math.inf)
        self.rendering = Rendering(music, part.sound, Span(start, end_s - start))
        self._chunks, self._rest = iter(self.rendering), np.empty((0, 2), np.float32)
        self._frame = round(start * part.sound.rate)

    def add_to(self, audio: Audio, first: int) -> int:
        """Add to audio that starts at frame `first`. Returns how far into it the sound reaches."""
        while (at := self._frame - first) < len(audio):
            if not len(self._rest):
                self._rest = next(self._chunks, self._rest)
                if not len(self._rest):
                    break
            piece, self._rest = self._rest[: len(audio) - at], self._rest[len(audio) - at :]
            audio[at : at + len(piece)] += piece
            self._frame += len(piece)
        return at


def schedule(
    performance: Performance, rate: int, first_frame: int, end_s: float
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The frames and bytes of the messages to play."""
    cut_short = end_s not in (performance.end, performance.duration)
    count = performance.times.searchsorted(end_s, "left" if cut_short else "right")
    frames = np.rint(performance.times[:count] * rate).astype(np.int64)
    messages = performance.messages[:count].copy()
    kinds = messages[:, 0] & 0xF0
    # Earlier messages only leave the keys and pedals where they would be.
    messages[(frames < first_frame) & (kinds == protocol.NOTE_ON), 2] = protocol.SILENT_VELOCITY
    if not performance.take:  # One channel's "all sound off" must not cut the others, or the room.
        hushes = (kinds == protocol.CONTROL_CHANGE) & (messages[:, 1] == protocol.ALL_SOUND_OFF)
        messages[hushes, 1] = protocol.ALL_NOTES_OFF
    frames = np.maximum(frames, first_frame)
    if cut_short:  # Keys and pedals are released in the first block that is wholly tail.
        messages = np.concatenate([messages, np.array(LET_GO, np.uint8)])
        frames = np.append(frames, [math.ceil(end_s * rate / BLOCK) * BLOCK] * len(LET_GO))
    return frames, messages
