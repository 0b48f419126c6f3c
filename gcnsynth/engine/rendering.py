"""A score as a stream of finished audio, in constant memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from gcnsynth.engine.decimator import DELAY, TILE, Decimator
from gcnsynth.engine.fader import Fader
from gcnsynth.engine.limiter import THRESHOLD, Limiter
from gcnsynth.engine.program_changes import Part
from gcnsynth.engine.scheduler import open_stream
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.layout import BLOCK
from gcnsynth.tables import Audio

DEAD = 10 ** (-90 / 20)  # a tail ends where the sound stays under this, before any gain

_DEAD_FOR_S = 0.3  # longer than the null of a beat
_OVERSHOOT = 2.5  # of the decimator, at most


class Rendering:
    """Iterate over it once for the audio. Each chunk is valid until the next is asked for.

    `mono` gives one channel, the mean of the two. The other options are those of `open_stream`.
    """

    def __init__(
        self, score: Score, *, mono: bool = False, throughput: bool = False, uncut: bool = False
    ) -> None:
        self._score, self._sound, self._later = score, score.sound, list(score.later)
        self.open_ended, self._uncut = score.span.tail is None, uncut
        self.frames, self.rate = score.frames, score.sound.rate  # without an open-ended tail
        self.channels = 1 if mono else 2
        # A take with several pianos has a second limiter, for their sum.
        self._limiters = [Limiter(self.rate) for _ in range(2 if self._later else 1)]
        self._ringing: list[_Ringing] = []
        self.stream = open_stream(score, throughput=throughput, uncut=uncut)

    @property
    def limited_db(self) -> float:
        """The most that the sound has been turned down so far."""
        return max(each.reduction_db for each in self._limiters)

    def __iter__(self) -> Iterator[Audio]:
        return self._with_later_pianos(self._limiters[1]) if self._later else self._first_piano()

    def _with_later_pianos(self, limiter: Limiter) -> Iterator[Audio]:
        """A take with program changes. Each piano is open only while it is heard."""
        rate, now, chunks = self.rate, self._score.start, self._first_piano()
        while (chunk := next(chunks, None)) is not None or (self.open_ended and self._ringing):
            audio = np.zeros((rate, self.channels), "f4") if chunk is None else chunk.copy()
            filled = 0 if chunk is None else len(chunk)
            for each in list(self._ringing):
                filled = max(filled, self._add(each, audio, now))
            while self._later and round(self._later[0].start * rate) < now + len(audio):
                self._ringing.append(self._ring(self._later.pop(0)))
                self._add(self._ringing[-1], audio, now)
            now += filled
            if filled:
                limiter.process(audio[:filled])
                yield audio[:filled]

    def _ring(self, part: Part) -> "_Ringing":
        """A later piano, as far as it is heard in the span."""
        start = max(part.start, self._score.span.start)
        last = max(part.performance.duration, start)
        music = replace(part.performance, duration=last, idle_from=math.inf)
        score = Score(music, part.sound, Span(start, self._score.end_s - start))
        return _Ringing(Rendering(score, mono=self.channels == 1, uncut=self._uncut), score.start)

    def _add(self, piano: "_Ringing", audio: Audio, first: int) -> int:
        if (filled := piano.add_to(audio, first)) < len(audio):
            self._ringing.remove(piano)
            piano.rendering.close()
        return filled

    def _first_piano(self) -> Iterator[Audio]:
        chunks, owed, rest = self._finished(), self.frames, np.empty((0, self.channels), "f4")
        while owed:
            chunk = next(chunks)
            body, rest = chunk[:owed], chunk[owed:]
            owed -= len(body)
            yield body
        if self.open_ended:
            yield from self._until_dead(rest, chunks)

    def _finished(self) -> Iterator[Audio]:
        """All audio from the start on, through the fader, the decimator and the limiter."""
        score, factor = self._score, self._sound.oversampling
        fader = Fader(score.tables.rate, 10 ** (self._sound.gain / 20))
        decimator = Decimator(factor, self.channels) if factor > 1 else None
        now = first = score.begin * BLOCK
        unwanted = score.start - first // factor + self._sound.delay
        for chunk in self.stream:
            fader.add((max(block, score.begin), gain, glide) for block, gain, glide in score.gains)
            score.gains.clear()
            fader.process(chunk, now)
            spare = _spare_frames(chunk[: unwanted * factor], factor) if now == first else 0
            now, audio, unwanted = now + len(chunk), chunk[spare * factor :], unwanted - spare
            if decimator:
                audio = decimator.process(audio)
            elif self.channels == 1:
                audio = (audio[:, 0] + audio[:, 1])[:, None]
                audio *= np.float32(0.5)
            if len(audio):
                self._limiters[0].process(audio)
                dropped = min(unwanted, len(audio))
                unwanted -= dropped
                if dropped < len(audio):
                    yield audio[dropped:]

    def _until_dead(self, chunk: Audio, chunks: Iterator[Audio]) -> Iterator[Audio]:
        threshold, timeout = DEAD * 10 ** (self._sound.gain / 20), round(_DEAD_FOR_S * self.rate)
        quiet = chunk[:0]
        while True:
            audio = np.concatenate([quiet, chunk])
            ends = np.append(0, np.flatnonzero(np.abs(audio) > threshold) // self.channels + 1)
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
        self.stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Ringing:
    """A later piano of a take, whose sound starts at `frame`."""

    def __init__(self, rendering: Rendering, frame: int) -> None:
        self.rendering, self._frame = rendering, frame
        self._chunks, self._rest = iter(rendering), np.empty((0, 2), np.float32)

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


def _spare_frames(pre_roll: Audio, factor: int) -> int:
    """Output frames at its start that leave no trace in the decimator or the limiter."""
    if peak_of(pre_roll) * _OVERSHOOT > THRESHOLD:
        return 0
    return max(len(pre_roll) // factor - 3 * DELAY, 0) // TILE * TILE


def peak_of(audio: Audio) -> float:
    """The largest magnitude."""
    return float(max(audio.max(initial=0), -audio.min(initial=0)))
