"""A score as a stream of finished audio, in constant memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from gcnsynth.engine.decimator import DELAY, TILE
from gcnsynth.engine.limiter import THRESHOLD, peak_of
from gcnsynth.engine.output_stage import OutputStage
from gcnsynth.engine.scheduler import open_stream
from gcnsynth.engine.score import Score
from gcnsynth.layout import BLOCK
from gcnsynth.system.threads import in_parts
from gcnsynth.tables import Audio

DEAD = 10 ** (-90 / 20)  # a tail ends where the sound stays under this, before any gain

_DEAD_FOR_S = 0.3  # longer than the null of a beat
_SPARE_TILES, _MOST_TILES = 16, 256
_OVERSHOOT = 2.5  # of the decimator, at most


class Rendering:
    """Iterate over it once for the audio. Each chunk is valid until the next is asked for.

    `mono` gives one channel, the mean of the two. The other options are those of `open_stream`.
    """

    def __init__(
        self, score: Score, *, mono: bool = False, throughput: bool = False, uncut: bool = False
    ) -> None:
        self._score, self._sound = score, score.sound
        self.title = score.title
        self.open_ended = score.span.tail is None
        self.frames, self.rate = score.frames, score.sound.rate  # without an open-ended tail
        self.channels = 1 if mono else 2
        self.stream = open_stream(score, throughput=throughput, uncut=uncut)

    @cached_property
    def _output(self) -> OutputStage:
        """It is made in the thread that iterates."""
        # Long runs take few calls, each of which may have to wait for the GIL.
        tiles = min(self.frames // TILE + _SPARE_TILES, _MOST_TILES)
        measure = _peak_in_parts if self.stream.urgent else peak_of
        return OutputStage(self._sound, self.channels, tiles, measure)

    @property
    def limited_db(self) -> float:
        """The most that the sound has been turned down so far."""
        return self._output.limiter.reduction_db

    @property
    def bound(self) -> float:
        """The last chunk's peak is no higher."""
        return self._output.limiter.found

    def __iter__(self) -> Iterator[Audio]:
        chunks, owed, rest = self._finished(), self.frames, np.empty((0, self.channels), "f4")
        while owed:
            chunk = next(chunks)
            body, rest = chunk[:owed], chunk[owed:]
            owed -= len(body)
            yield body
        if self.open_ended:
            yield from self._until_dead(rest, chunks)

    def _finished(self) -> Iterator[Audio]:
        """All audio from the start on, through the output stage."""
        score, factor, output = self._score, self._sound.oversampling, self._output
        now = first = score.begin * BLOCK
        unwanted = score.start - first // factor + self._sound.delay
        for chunk in self.stream:
            output.fader.add((max(block, score.begin), a, b) for block, a, b in score.gains)
            score.gains.clear()
            spare = self._spare_frames(chunk[: unwanted * factor]) if now == first else 0
            audio = output.process(chunk[spare * factor :], now + spare * factor)
            dropped = min(unwanted - spare, len(audio))
            now, unwanted = now + len(chunk), unwanted - spare - dropped
            if dropped < len(audio):
                yield audio[dropped:]

    def _spare_frames(self, pre_roll: Audio) -> int:
        """Output frames at its start that leave no trace in the decimator or the limiter."""
        if peak_of(pre_roll) * self._output.fader.fixed * _OVERSHOOT > THRESHOLD:
            return 0
        return max(len(pre_roll) // self._sound.oversampling - 3 * DELAY, 0) // TILE * TILE

    def _until_dead(self, chunk: Audio, chunks: Iterator[Audio]) -> Iterator[Audio]:
        threshold, timeout = DEAD * self._output.fader.fixed, round(_DEAD_FOR_S * self.rate)
        quiet = chunk[:0]
        while True:
            audio = np.concatenate([quiet, chunk]) if len(quiet) else chunk
            loud = np.abs(audio).reshape(-1) > threshold
            # A frame is loud if either channel is. Bytes are searched without an array of places.
            frames = (loud[:: self.channels] | loud[self.channels - 1 :: self.channels]).tobytes()
            gap = frames.find(bytes(timeout))
            if end := gap if gap >= 0 else frames.rfind(1) + 1:
                yield audio[:end]
            if gap >= 0:
                return
            quiet = audio[end:].copy()
            chunk = next(chunks)

    def close(self) -> None:
        """Free the device."""
        self.stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _peak_in_parts(audio: Audio) -> float:
    return float(np.max(in_parts(peak_of, audio)))
