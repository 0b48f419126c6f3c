"""One file of a batch: what a thread here, or a worker elsewhere, does."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from gcnsynth import midi
from gcnsynth.errors import GcnsynthError
from gcnsynth.offline import atomic, labels
from gcnsynth.offline.batch.manifest import DONE, FAILED, Entry
from gcnsynth.offline.export import Recipe, Watcher, export
from gcnsynth.tables import Tables


@dataclass(frozen=True, kw_only=True)
class Order:
    """What is asked of every file."""

    recipe: Recipe
    speed: float
    transpose: int
    channels: list[int] | None
    labels: bool
    vary: bool

    def pinned(self, backend: str) -> "Order":
        """The same on this back end, holding the preset itself in place of its file's name."""
        sound = self.recipe.sound
        sound = replace(sound, preset=sound.instrument, settings=None, seed=None, backend=backend)
        return replace(self, recipe=replace(self.recipe, sound=sound))


@dataclass(frozen=True)
class Job:
    """One input, and the output that the manifest holds for it."""

    source: Path
    folder: Path
    output: str
    seed: int
    size: int  # of the input, which stands for the length of the work

    @property
    def audio_path(self) -> Path:
        """Where the audio goes."""
        return self.folder / self.output

    @property
    def labels_path(self) -> Path:
        """Where the labels go, if there are any."""
        return self.folder / (self.output + labels.SUFFIX)


def perform(job: Job, order: Order, tables: Callable[[], Tables], watcher: Watcher) -> Entry:
    """Write a job's files, and return what the manifest is to say of the outcome."""
    try:
        return _perform(job, order, tables, watcher)
    except Exception as error:  # whatever one file does, the others go on
        return failure(job, error)


def failure(job: Job, error: BaseException) -> Entry:
    """The outcome of a job that raised."""
    cause = str(error) if isinstance(error, GcnsynthError) else f"{type(error).__name__}: {error}"
    name = midi.plain_text(str(job.source))
    return {"status": FAILED, "error": midi.plain_text(cause).removeprefix(f"{name}: ")}


def _perform(job: Job, order: Order, get_tables: Callable[[], Tables], watcher: Watcher) -> Entry:
    performance = midi.load(
        job.source, channels=order.channels, speed=order.speed, transpose=order.transpose
    )
    recipe, tables, path = order.recipe, get_tables(), job.audio_path
    with ExitStack() as stack:
        file = stack.enter_context(atomic.replacing(path))
        summary = export(
            performance, recipe, file, watcher, folder=path.parent, tables=tables, crowd=True
        )
        if order.labels:
            notes = labels.labels_of(performance, recipe, tables, summary.frames)
            stack.enter_context(atomic.replacing(job.labels_path)).write(notes.to_json())
    return {
        "status": DONE,
        "backend": summary.backend,
        "bytes": path.stat().st_size,
        "frames": summary.frames,
        "duration": summary.frames / recipe.sound.rate,
        "peak": summary.peak,
        "limited_db": summary.limited_db,
        "warnings": list(performance.warnings),
        "notices": list(performance.notices),
    }
