"""One file of a batch: what a thread here, or a worker elsewhere, does."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from gcnsynth import midi
from gcnsynth.batch import outputs
from gcnsynth.batch.manifest import DONE, FAILED, Entry
from gcnsynth.batch.outputs import AUDIO_DIGEST, LABELS_DIGEST
from gcnsynth.batch.variation import varied_tables
from gcnsynth.errors import GcnsynthError
from gcnsynth.files import atomic, labels
from gcnsynth.files.export import FileSpec, Watcher, export
from gcnsynth.tables import Tables


@dataclass(frozen=True, kw_only=True)
class BatchSpec:
    """What is asked of every file."""

    file: FileSpec
    music: midi.LoadOptions
    labels: bool
    vary: float  # the strength
    overwrite: bool

    def pinned(self, backend: str) -> "BatchSpec":
        """The same on this back end, holding the preset itself in place of its file's name."""
        sound = self.file.sound
        sound = replace(
            sound, preset=sound.instrument, settings=None, seed=None, mics=None, backend=backend
        )
        return replace(self, file=replace(self.file, sound=sound))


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


def run_job(job: Job, batch: BatchSpec, tables: Callable[[], Tables], watcher: Watcher) -> Entry:
    """Write a job's files as hidden parts, and return the outcome for `outputs.record`."""
    try:
        return _run_job(job, batch, tables, watcher)
    except Exception as error:  # whatever one file does, the others go on
        return failure(job, error)


def failure(job: Job, error: BaseException) -> Entry:
    """The outcome of a job that raised."""
    cause = str(error) if isinstance(error, GcnsynthError) else f"{type(error).__name__}: {error}"
    name = midi.plain_text(str(job.source))
    return {"status": FAILED, "error": midi.plain_text(cause).removeprefix(f"{name}: ")}


def _run_job(
    job: Job, batch: BatchSpec, get_tables: Callable[[], Tables], watcher: Watcher
) -> Entry:
    performance = midi.load(job.source, **batch.music)
    files = _files_in_the_way(job, batch)
    spec, paths = batch.file, job.paths
    if performance.tuning:  # the piano that was prepared for this file is not the one
        sound = spec.sound.retuned(performance.tuning)
        tables = varied_tables(sound, job.seed, batch.vary) if batch.vary else sound.tables()
    else:
        tables = get_tables()
    with ExitStack() as stack:
        part, file = stack.enter_context(atomic.staging(paths[AUDIO_DIGEST]))
        summary = export(
            spec.score(performance, tables),
            spec,
            file,
            watcher,
            folder=part.parent,
            throughput=True,
        )
        file.close()
        # The header is the last thing written, so the file is read back, from the page cache.
        digests, size = {AUDIO_DIGEST: outputs.digest(part)}, part.stat().st_size
        files[AUDIO_DIGEST]["part"] = part.name
        if batch.labels:
            part, file = stack.enter_context(atomic.staging(paths[LABELS_DIGEST]))
            file.write(labels.to_json(labels.labels_of(performance, spec, tables)))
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
        "warnings": list(performance.warnings),
        "notices": spec.span.notices(performance),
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
