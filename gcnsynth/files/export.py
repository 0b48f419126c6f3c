"""A performance to an audio file or a pipe, in constant memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gcnsynth.engine.options import MOST_GAIN_DB, Sound
from gcnsynth.engine.rendering import MOST_TAIL_S, Rendering, Span
from gcnsynth.errors import OptionError
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.normalize import normalized, peak_of
from gcnsynth.files.wav import WavWriter
from gcnsynth.midi import Performance
from gcnsynth.tables import Audio, Tables

_PIECE_FRAMES = 1 << 20  # bounds the converters' memory, in few enough calls to share the GIL


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a file's contents, given a performance."""

    sound: Sound
    span: Span
    encoding: Encoding

    def __post_init__(self) -> None:
        self.encoding.check_rate(self.sound.rate)
        if self.encoding.normalize and self.sound.gain:
            raise OptionError("--normalize sets the level, so it does not go with --gain")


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
    performance: Performance,
    recipe: Recipe,
    file: BinaryIO,
    watcher: Watcher,
    *,
    folder: Path | None,
    tables: Tables | None = None,
    crowd: bool = False,
) -> Summary:
    """Render into `file`, which is a new file in `folder`, or a WAV stream if there is no folder.

    `tables` and `crowd` are those of `Pipeline`.
    """
    sound, encoding = recipe.sound, recipe.encoding
    tables = tables or sound.retuned(performance.tuning).tables()
    if encoding.normalize:  # Floats lose nothing down there, and the limiter is out of reach.
        sound = replace(sound, gain=-MOST_GAIN_DB)
    frames, peak = 0, 0.0
    with Rendering(performance, sound, recipe.span, tables=tables, crowd=crowd) as rendering:
        watcher.opened(rendering)
        pieces = _pieces(rendering, encoding.mono, watcher)
        if encoding.normalize:
            pieces = normalized(pieces, encoding.channels, folder)
        with _writer(file, recipe, performance.title, rendering.frames, folder is None) as write:
            for piece in pieces:
                write(piece)
                watcher.wrote(piece)
                frames, peak = frames + len(piece), max(peak, peak_of(piece))
        return Summary(frames, peak, rendering.limited_db, rendering.pipeline.engine.backend)


def _pieces(rendering: Rendering, mono: bool, watcher: Watcher) -> Iterator[Audio]:
    for chunk in rendering:
        watcher.rendered(len(chunk))
        for first in range(0, len(chunk), _PIECE_FRAMES):
            piece = chunk[first : first + _PIECE_FRAMES]
            if mono:
                piece = (piece[:, 0] + piece[:, 1])[:, None]
                piece *= np.float32(0.5)
            yield piece


@contextmanager
def _writer(
    file: BinaryIO, recipe: Recipe, title: str, frames: int, stream: bool
) -> Iterator[Callable[[Audio], None]]:
    rate, encoding = recipe.sound.rate, recipe.encoding
    if encoding.type != "wav":
        from gcnsynth.files.compressed import compressed_file

        with compressed_file(file, encoding, rate, title) as write:
            yield write
        return
    if stream:
        wav = WavWriter(file, encoding, rate)
    else:
        open_tail = round(MOST_TAIL_S * rate) if recipe.span.tail is None else 0
        wav = WavWriter(file, encoding, rate, title, frames + open_tail)
    yield wav.write
    wav.finish()
