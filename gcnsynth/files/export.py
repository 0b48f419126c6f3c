"""A performance to an audio file or a pipe, in constant memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gcnsynth.engine.limiter import peak_of
from gcnsynth.engine.options import MOST_GAIN_DB, Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import MOST_TAIL_S, Span
from gcnsynth.errors import OptionError
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.wav import WavWriter
from gcnsynth.midi import Performance
from gcnsynth.tables import Audio, Tables

_PIECE_FRAMES = 1 << 20  # bounds the converters' memory, in few enough calls to share the GIL

PEAK_DB = -1.0  # leaves room for the overshoot of resamplers and lossy codecs

_CHUNK_FRAMES = 1 << 18


@dataclass(frozen=True)
class FileSpec:
    """Everything that decides a file's contents, given a performance."""

    sound: Sound
    span: Span
    encoding: Encoding

    def __post_init__(self) -> None:
        self.encoding.check_rate(self.sound.rate)
        if self.encoding.normalize and self.sound.gain:
            raise OptionError("--normalize sets the level, so it does not go with --gain")

    def score(self, performance: Performance, tables: Tables | None = None) -> Score:
        """What `export` is to play. `tables` replaces those of the sound."""
        tables = tables or self.sound.retuned(performance.tuning).tables()
        # Floats lose nothing down there, and the limiter is out of reach.
        sound = replace(self.sound, gain=-MOST_GAIN_DB) if self.encoding.normalize else self.sound
        return Score(performance, sound, self.span, tables=tables)


@dataclass(frozen=True)
class Summary:
    """What was written."""

    frames: int
    peak: float
    limited_db: float
    backend: str


class Watcher:
    """Follows an export, in its thread. An exception from any method stops it."""

    def opened(self, rendering: Rendering) -> None:
        """The engine is ready."""

    def rendered(self, frames: int) -> None:
        """So many more frames have been computed."""

    def wrote(self, audio: Audio) -> None:
        """This went into the file. It is valid only during the call."""


def export(
    rendering: Rendering, spec: FileSpec, file: BinaryIO, watcher: Watcher, *, folder: Path | None
) -> Summary:
    """Write into `file`, which is a new file in `folder`, or a WAV stream if there is no folder.

    The rendering is of `spec.score`, with as many channels as the encoding has.
    """
    encoding, frames, found = spec.encoding, 0, 0.0

    def rendered() -> Iterator[Audio]:
        nonlocal found
        for chunk in rendering:
            if rendering.bound > found:
                found = max(found, peak_of(chunk))
            watcher.rendered(len(chunk))
            for first in range(0, len(chunk), _PIECE_FRAMES):
                yield chunk[first : first + _PIECE_FRAMES]

    watcher.opened(rendering)
    pieces = rendered()
    if encoding.normalize:
        pieces = normalized(pieces, encoding.channels, folder)
    open_tail = round(MOST_TAIL_S * spec.sound.rate) if spec.span.tail is None else 0
    most = None if folder is None else rendering.frames + open_tail
    with audio_file(file, encoding, spec.sound.rate, rendering.title, most) as write:
        for piece in pieces:
            write(piece)
            watcher.wrote(piece)
            frames += len(piece)
    peak = np.float32(found)
    if encoding.normalize:
        peak *= normalizing_gain(found)
    return Summary(frames, float(peak), rendering.limited_db, rendering.stream.backend)


@contextmanager
def audio_file(
    file: BinaryIO, encoding: Encoding, rate: int, title: str, most_frames: int | None
) -> Iterator[Callable[[Audio], None]]:
    """Yield a function that adds audio to `file`, which without `most_frames` is a stream."""
    if encoding.type != "wav":
        from gcnsynth.files.compressed import compressed_file

        with compressed_file(file, encoding, rate, title) as write:
            yield write
        return
    wav = WavWriter(file, encoding, rate, "" if most_frames is None else title, most_frames)
    yield wav.write
    wav.finish()


def normalizing_gain(peak: float) -> np.float32:
    """What takes a peak to `PEAK_DB`."""
    return np.float32(10 ** (PEAK_DB / 20) / peak if peak else 1)


def normalized(chunks: Iterable[Audio], channels: int, folder: Path | None) -> Iterator[Audio]:
    """The same audio with its peak at `PEAK_DB`. It waits in a nameless file in `folder`."""
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as spool:
        peak = 0.0
        for chunk in chunks:
            peak = max(peak, peak_of(chunk))
            spool.write(chunk.data)
        spool.seek(0)
        gain = normalizing_gain(peak)
        buffer = np.empty((_CHUNK_FRAMES, channels), np.float32)
        while size := spool.readinto(buffer.data):
            chunk = buffer[: size // buffer[0].nbytes]
            chunk *= gain
            yield chunk
