"""Decides which files of a batch need rendering, and claims their outputs in the manifest."""

import hashlib
import itertools
import json
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath

from gcnsynth import preset
from gcnsynth.batch import outputs
from gcnsynth.batch.inputs import Input
from gcnsynth.batch.job import BatchSpec, Job
from gcnsynth.batch.manifest import DONE, ORPHANED, PENDING, Entry, Manifest
from gcnsynth.batch.sources import follow_moves, mark_orphans, source_of
from gcnsynth.batch.variation import variation_seed
from gcnsynth.engine.program_changes import readable_presets
from gcnsynth.errors import OutputError
from gcnsynth.files import atomic, labels
from gcnsynth.version import VERSION


def plan(
    inputs: Sequence[Input],
    batch: BatchSpec,
    manifest: Manifest,
    *,
    say: Callable[[str], None],
    complain: Callable[[str], None],
) -> tuple[list[Job], int]:
    """The jobs, longest first, and the number of files that are finished already.

    No output is touched. A job is marked pending only if it has no finished output to keep.
    """
    sound, folder = batch.file.sound, manifest.folder
    settings, run_seed = _settings(batch), sound.instrument.seed
    follow_moves(inputs, manifest)
    names = list(output_names(inputs, f".{batch.file.encoding.type}", folder, manifest.entries))
    readable = {name for item, name in zip(inputs, names, strict=True) if item.sha256}
    mark_orphans(inputs, readable, manifest, say)
    programs = readable_presets(name for item in inputs for name in item.presets)
    read = [*(item.path for item in inputs), *sound.files]
    read += (path for _, files in programs.values() for path in files)
    protected = set(map(_identity, read)) - {None}
    jobs, claims, finished = [], [], 0
    for item, name in zip(inputs, names, strict=True):
        seed = variation_seed(run_seed, item.relative) if batch.vary else run_seed
        claim = {
            "status": PENDING,
            "input": item.relative,
            "output": name,
            "labels": name + labels.SUFFIX if batch.labels else None,
            "source": source_of(item, folder),
            "input_sha256": item.sha256,
            "seed": seed,
            **settings,
        }
        if others := [programs[each][0] for each in item.presets if each in programs]:
            claim["preset_sha256"] = _digest(sound.instrument, *others)
        earlier = manifest.entries.get(name, {})
        job = Job(item.path, folder, item.size, claim, earlier)
        if not batch.overwrite and _is_finished(job):
            finished += 1
            continue
        try:
            _prepare_output(job, batch, protected)
        except OutputError as error:
            complain(f"{item.path}: {error}")
            continue
        jobs.append(job)
        audio = job.paths[outputs.AUDIO_DIGEST]
        if earlier.get("status") not in (DONE, ORPHANED) or not os.path.lexists(audio):
            claims.append(claim | outputs.proofs(folder, earlier))
    manifest.add(claims)
    return sorted(jobs, key=lambda job: -job.size), finished


def _settings(batch: BatchSpec) -> Entry:
    """The fields that all entries of a run share."""
    sound = batch.file.sound
    given = sound.preset
    return {
        "version": VERSION,
        "preset": given.description if isinstance(given, preset.Preset) else os.fspath(given),
        "set": json.loads(json.dumps(dict(sound.settings or {}), default=str)),
        "preset_sha256": _digest(sound.instrument),
        "options": {
            **{name: getattr(sound, name) for name in ("rate", "mics", "dry", "gain")},
            **asdict(batch.file.encoding),
            **asdict(batch.file.span),
            **batch.music,
            "vary": batch.vary,
        },
    }


def _digest(*presets: preset.Preset) -> str:
    """Of the values alone, so that a reworded comment has no batch rendered again."""
    lines = "".join(map(preset.dump, presets)).split("\n")
    values = [line for line in lines if line and not line.startswith("#")]
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def _is_finished(job: Job) -> bool:
    """The size is enough here, since skipping harms no file. So resuming reads no audio."""
    earlier, claim, (audio, notes) = job.earlier, job.claim, job.paths.values()
    deciding = "input_sha256", "seed", "version", "preset_sha256", "options"
    return (
        earlier.get("status") == DONE
        and claim["input_sha256"] is not None
        and all(earlier.get(field) == claim[field] for field in deciding)
        and audio.is_file()
        and audio.stat().st_size == earlier.get("bytes")
        and (not claim["labels"] or bool(earlier.get("labels") and notes.is_file()))
    )


def _prepare_output(job: Job, batch: BatchSpec, protected: set[tuple[int, int] | None]) -> None:
    """Refuse what can be refused without reading a file, and prepare the job's folder."""
    audio, notes = job.paths.values()
    for path in (audio, notes) if batch.labels else (audio,):
        if _identity(path) in protected:
            raise OutputError(f"{path} is an input, so it will not be replaced")
        if os.path.lexists(path) and not (job.earlier or batch.overwrite):
            raise OutputError(f"{path} is not in the manifest: add --overwrite to replace it")
    with atomic.explained(audio.parent):
        audio.parent.mkdir(parents=True, exist_ok=True)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def output_names(
    inputs: Sequence[Input], suffix: str, folder: Path, entries: Mapping[str, Entry]
) -> Iterator[str]:
    """A name in `folder` for each input, which stays its own from run to run."""
    earlier = {_folded(name): entry for name, entry in entries.items()}
    paths = [*entries, *(item.relative for item in inputs)]
    taken = {_folded(str(above)) for path in paths for above in PurePosixPath(path).parents}
    for item in inputs:
        for name in _candidates(PurePosixPath(item.relative), suffix):
            entry = earlier.get(_folded(name))
            if _folded(name) not in taken and (not entry or _belongs(entry, item, folder)):
                taken.add(_folded(name))
                yield name
                break


def _candidates(path: PurePosixPath, suffix: str) -> Iterator[str]:
    yield str(path.with_suffix(suffix))
    yield f"{path}{suffix}"
    yield from (f"{path}-{number}{suffix}" for number in itertools.count(2))


def _folded(name: str) -> str:
    """Names that only differ in case or in the coding of accents are one file on many disks."""
    return unicodedata.normalize("NFC", name).casefold()


def _belongs(entry: Entry, item: Input, folder: Path) -> bool:
    moved = (entry.get("input"), entry.get("input_sha256")) == (item.relative, item.sha256)
    return moved or entry.get("source") == source_of(item, folder)
