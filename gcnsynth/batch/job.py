"""One file of a batch: what a thread here, or a worker elsewhere, does."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gcnsynth import midi
from gcnsynth.batch import outputs
from gcnsynth.batch.manifest import DONE, FAILED, Entry
from gcnsynth.batch.outputs import AUDIO_DIGEST, LABELS_DIGEST
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.errors import GcnsynthError
from gcnsynth.files import atomic, labels
from gcnsynth.files.export import FileSpec, Watcher, export
from gcnsynth.system.workers import WorkerLostError


@dataclass(frozen=True, kw_only=True)
class BatchSpec:
    """What is asked of every file."""

    file: FileSpec
    music: midi.LoadOptions
    labels: bool
    vary: float  # the strength
    overwrite: bool

    def pinned(self, backend: str) -> "BatchSpec":
        """The same with `Sound.pinned`."""
        return replace(self, file=replace(self.file, sound=self.file.sound.pinned(backend)))


@dataclass(frozen=True)
class Job:
    """One input, and the output that the manifest holds for it."""

    source: Path
    folder: Path
    size: int  # of the input, which stands for the length of the work
    claim: Entry  # the row that the output is to have, but for the outcome
    earlier: Entry  # the row that it had, which tells the batch's own files from others

    @property
    def seed(self) -> int:
        """Of this file's piano."""
        return int(self.claim["seed"])

    @property
    def paths(self) -> dict[str, Path]:
        """Where the audio and any labels go, by the fields that hold their digests."""
        return outputs.paths_of(self.folder, self.claim["output"])


@dataclass(frozen=True)
class Prepared:
    """What a file needs before the device, which is nearly all of its work in Python."""

    score: Score
    mono: bool
    own_piano: bool  # or else the batch's
    labels: bytes | None
    warnings: list[str]
    notices: list[str]

    @cached_property
    def rendering(self) -> Rendering:
        """Opens the device, the first time."""
        return Rendering(self.score, mono=self.mono, throughput=True)


def prepare(job: Job, batch: BatchSpec) -> Prepared:
    """Read a job's music, and make its piano, its score and its labels."""
    performance = midi.load(job.source, **batch.music)
    spec = replace(batch.file, sound=batch.file.sound.varied(job.seed, batch.vary))
    tables = spec.sound.retuned(performance.tuning).tables()
    return Prepared(
        spec.score(performance, tables),
        spec.encoding.mono,
        bool(batch.vary or performance.tuning),
        labels.to_json(labels.labels_of(performance, spec, tables)) if batch.labels else None,
        list(performance.warnings),
        spec.span.notices(performance),
    )


def run_job(
    job: Job, batch: BatchSpec, prepared: Callable[[], Prepared], watcher: Watcher
) -> Entry:
    """Write a job's files as hidden parts, and return the outcome for `outputs.record`."""
    try:
        return _run_job(job, batch, prepared(), watcher)
    except WorkerLostError as error:  # which is no fault of this file's
        raise WorkerLostError(f"{error}; run again to resume") from error
    except Exception as error:  # whatever one file does, the others go on
        return failure(job, error)


def failure(job: Job, error: BaseException) -> Entry:
    """The outcome of a job that raised."""
    cause = str(error) if isinstance(error, GcnsynthError) else f"{type(error).__name__}: {error}"
    name = midi.plain_text(str(job.source))
    return {"status": FAILED, "error": midi.plain_text(cause).removeprefix(f"{name}: ")}


def _run_job(job: Job, batch: BatchSpec, prepared: Prepared, watcher: Watcher) -> Entry:
    with prepared.rendering as rendering, ExitStack() as stack:
        spec, paths, files = batch.file, job.paths, _files_in_the_way(job, batch)
        part, file = stack.enter_context(atomic.staging(paths[AUDIO_DIGEST]))
        summary = export(rendering, spec, file, watcher, folder=part.parent)
        file.close()
        # The header is the last thing written, so the file is read back, from the page cache.
        digests, size = {AUDIO_DIGEST: outputs.digest(part)}, part.stat().st_size
        files[AUDIO_DIGEST]["part"] = part.name
        if prepared.labels:
            part, file = stack.enter_context(atomic.staging(paths[LABELS_DIGEST]))
            file.write(prepared.labels)
            file.close()
            digests[LABELS_DIGEST], files[LABELS_DIGEST]["part"] = outputs.digest(part), part.name
    return {
        "status": DONE,
        outputs.NOTE: files,
        **digests,
        "backend": summary.backend,
        "bytes": size,
        "frames": summary.frames,
        "duration": summary.frames / spec.sound.rate,
        "peak": summary.peak,
        "limited_db": summary.limited_db,
        "warnings": prepared.warnings,
        "notices": prepared.notices,
    }


def _files_in_the_way(job: Job, batch: BatchSpec) -> dict[str, Entry]:
    """Check the files that are to be replaced or removed, and note their present state."""
    paths = job.paths
    # Old labels would not match the new audio, so they go even if no new ones are asked for.
    if not (batch.labels or labels.holds_labels(paths[LABELS_DIGEST])):
        del paths[LABELS_DIGEST]
    files = {field: {"part": None, "found": outputs.stamp(path)} for field, path in paths.items()}
    if not batch.overwrite:
        for field, path in paths.items():
            outputs.refuse_foreign(path, field, job.earlier)
    return files
