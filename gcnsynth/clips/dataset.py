"""A data set of random crops: which music and which piano an index gets, and who plays it."""

import functools
import inspect
import math
import operator
import os
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from numbers import Integral, Real

import numpy as np

from gcnsynth import midi
from gcnsynth.backends.forks import forked
from gcnsynth.batch.variation import variation_seed
from gcnsynth.clips.batches import batches
from gcnsynth.clips.pieces import LabelledPiece, read_pieces
from gcnsynth.clips.playing import Clip, Crop, Recipe, play
from gcnsynth.engine.options import Sound, check_keywords
from gcnsynth.engine.span import MOST_TAIL_S
from gcnsynth.errors import GcnsynthWarning, MidiError, OptionError
from gcnsynth.preset import DEFAULT, PresetSource
from gcnsynth.preset.variation import strength_of
from gcnsynth.system.process import cores
from gcnsynth.system.workers import Worker

_IMPORTED_IN = os.getpid()


class Clips:
    """Labelled clips from random places in some music, each on a piano of its own.

    `files` is a folder or anything that `midi.load` reads, or a list of such. They are read
    now, and one that is damaged gets a `GcnsynthWarning` and is passed over. `vary` is a strength
    from 0 to 1. `frame_rate` is that of `Clip.roll`. `length` is the number of clips: by default as
    many as the music holds. Clips are drafts, which sound like a render and are quicker; with
    `exact` they have its very samples. The other options are those of `render`.

    A seed and an index always give the same `Clip`, in any thread or process, forked ones too.
    """

    def __init__(
        self,
        files: midi.Source | Iterable[midi.Source],
        seconds: float = 5,
        rate: int = 16000,
        mono: bool = True,
        vary: bool | float = True,
        seed: int = 0,
        *,
        frame_rate: float = 100,
        length: int | None = None,
        exact: bool = False,
        preset: PresetSource = DEFAULT,
        settings: Mapping[str, object] | None = None,
        mics: str | None = None,
        dry: bool = False,
        gain: float = 0.0,
        backend: str = "auto",
        **unknown: None,
    ) -> None:
        check_keywords("Clips", unknown, list(inspect.signature(Clips).parameters)[:-1])
        sound = Sound(
            preset=preset, settings=settings, mics=mics, rate=rate, dry=dry, gain=gain,
            backend=backend, draft=not exact,
        )  # fmt: skip
        samples = max(round(_positive("seconds", seconds, MOST_TAIL_S) * sound.rate), 1)
        frame_rate = _positive("frame_rate", frame_rate, sound.rate)
        self._seed, strength = _whole("seed", seed, 0), strength_of(vary)
        length = None if length is None else _whole("length", length, 1)
        sound.tables()  # A wrong preset is refused before the files are read.

        problems: list[str] = []
        self._pieces = read_pieces(files, sound, problems.append)
        if not self._pieces:
            raise MidiError(f"there is no music for clips: {(problems or ['no files'])[0]}")
        for line in problems:
            warnings.warn(f"{line}; it is passed over", GcnsynthWarning, stacklevel=2)

        seconds = samples / sound.rate
        frames = math.ceil(round(seconds * frame_rate, 6))
        rows = np.max([piece.most_rows(seconds) for piece in self._pieces], axis=0).tolist()
        self._recipe = Recipe(sound, strength, bool(mono), samples, frame_rate, frames, *rows)
        self._held = np.cumsum([max(self._samples(each) // samples, 1) for each in self._pieces])
        self._length = length or int(self._held[-1])

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Clip:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Clip]:
        """PyTorch's loader asks for a batch through this, and so its clips share launches."""
        crops = [
            Crop(*self._place(index), variation_seed(self._seed, f"clip {index}"))
            for index in map(self._checked, indices)
        ]
        # A driver that the parent has used is broken in a fork, and PyTorch may have used it too.
        if os.getpid() != _IMPORTED_IN or forked():
            batch = _in_stand_in(self._recipe, crops)
        else:
            batch = play(self._recipe, crops)
        return [Clip(*fields) for fields in zip(*batch, strict=True)]

    def place(self, index: int) -> tuple[str, float]:
        """Where a clip is from: the name of its file, and its start in seconds."""
        piece, start = self._place(self._checked(index))
        return piece.performance.name, start / self._recipe.sound.rate

    def batches(self, n: int, *, workers: int | None = None) -> Generator[Clip, None, None]:
        """All clips in order, `n` at a time, with pianos from a pool of 128 that is kept fresh.

        The last batch may be smaller. Up to `workers` processes prepare them, and one more plays
        them, until the generator ends or is dropped. By default there is a worker for every two
        cores. Their number does not change the batches.
        """
        n, places = _whole("n", n, 1), map(self._place, range(self._length))
        workers = max(cores() // 2, 1) if workers is None else _whole("workers", workers, 1)
        return batches(self._recipe, self._seed, places, n, workers)

    def _checked(self, index: int) -> int:
        try:
            return range(self._length)[operator.index(index)]
        except IndexError:
            raise IndexError(f"there is no clip {index} among {self._length}") from None

    def _place(self, index: int) -> tuple[LabelledPiece, int]:
        """A piece is drawn as often as it has room for clips."""
        which, where = np.random.default_rng([self._seed, index]).random(2)
        piece = self._pieces[self._held.searchsorted(which * self._held[-1], "right")]
        return piece, int(where * max(self._samples(piece) - self._recipe.samples + 1, 0))

    def _samples(self, piece: LabelledPiece) -> int:
        return int(piece.performance.end * self._recipe.sound.rate)


def _positive(name: str, value: object, most: float) -> float:
    if not (isinstance(value, Real) and 0 < float(value) <= most):
        raise OptionError(f"{name} must be over 0 and up to {most:g}, not {value!r}")
    return float(value)


def _whole(name: str, value: object, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise OptionError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


@functools.cache
def _stand_in(pid: int) -> Worker:
    """The process that plays for a forked one."""
    return Worker()


def _in_stand_in(recipe: Recipe, crops: list[Crop]) -> Clip:
    try:
        return _stand_in(os.getpid()).call(play, recipe, crops)
    except BaseException:  # It may have ended, so the next call gets a new one.
        _stand_in.cache_clear()
        raise
