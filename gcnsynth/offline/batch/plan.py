"""Decides which files of a batch need rendering, and claims their outputs in the manifest."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from gcnsynth import preset
from gcnsynth.errors import OutputError
from gcnsynth.offline import atomic, labels
from gcnsynth.offline.batch.inputs import Input
from gcnsynth.offline.batch.job import Job, Order
from gcnsynth.offline.batch.manifest import DONE, PENDING, Entry, Manifest
from gcnsynth.offline.batch.names import output_names, source_of
from gcnsynth.offline.specimens import specimen_seed
from gcnsynth.version import VERSION


def plan(
    inputs: Sequence[Input],
    order: Order,
    folder: Path,
    manifest: Manifest,
    *,
    overwrite: bool,
    complain: Callable[[str], None],
) -> tuple[list[Job], int]:
    """The jobs, longest first, and the number of files that are finished already.

    Each job is pending in the manifest before its files are touched, so that no kill can leave
    a finished entry beside a file that was made in another way.
    """
    settings, run_seed = _settings(order), order.recipe.sound.instrument.seed
    names = output_names(inputs, f".{order.recipe.encoding.type}", folder, manifest.entries)
    protected = {_identity(item.path) for item in inputs} - {None}
    jobs, claims, finished = [], [], 0
    for item, name in zip(inputs, names, strict=True):
        seed = specimen_seed(run_seed, item.relative) if order.vary else run_seed
        job, earlier = Job(item.path, folder, name, seed, item.size), manifest.entries.get(name, {})
        claim = {
            "status": PENDING,
            "input": item.relative,
            "output": name,
            "labels": name + labels.SUFFIX if order.labels else None,
            "source": source_of(item, folder),
            "input_sha256": item.sha256,
            "seed": seed,
            **settings,
        }
        if not overwrite and _is_finished(job, earlier, claim):
            finished += 1
            continue
        try:
            _make_way(job, order, earlier, overwrite, protected)
        except OutputError as error:
            complain(f"{item.path}: {error}")
            continue
        jobs.append(job)
        claims.append(claim)
    manifest.add(claims)
    return sorted(jobs, key=lambda job: -job.size), finished


def _settings(order: Order) -> Entry:
    """The fields that all entries of a run share."""
    sound = order.recipe.sound
    given = sound.preset
    return {
        "version": VERSION,
        "preset": given.description if isinstance(given, preset.Preset) else os.fspath(given),
        "set": json.loads(json.dumps(dict(sound.settings or {}), default=str)),
        "preset_sha256": hashlib.sha256(ascii(preset.dump(sound.instrument)).encode()).hexdigest(),
        "options": {
            **{name: getattr(sound, name) for name in ("rate", "dry", "gain")},
            **asdict(order.recipe.encoding),
            **asdict(order.recipe.span),
            **{name: getattr(order, name) for name in ("speed", "transpose", "channels", "vary")},
        },
    }


def _is_finished(job: Job, earlier: Entry, claim: Entry) -> bool:
    deciding = "input_sha256", "seed", "version", "preset_sha256", "options"
    return (
        earlier.get("status") == DONE
        and claim["input_sha256"] is not None
        and all(earlier.get(field) == claim[field] for field in deciding)
        and job.audio_path.is_file()
        and job.audio_path.stat().st_size == earlier.get("bytes")
        and (not claim["labels"] or bool(earlier.get("labels") and job.labels_path.is_file()))
    )


def _make_way(
    job: Job, order: Order, earlier: Entry, overwrite: bool, protected: set[tuple[int, int] | None]
) -> None:
    """Check that the job's files may be written, and prepare their folder."""
    claimed = {job.audio_path: bool(earlier)}
    if order.labels:
        claimed[job.labels_path] = bool(earlier.get("labels"))
    for path, ours in claimed.items():
        if _identity(path) in protected:
            raise OutputError(f"{path} is an input, so it will not be replaced")
        # Data sets keep their real recordings beside their MIDI files.
        if os.path.lexists(path) and not (ours or overwrite):
            raise OutputError(f"{path} is not in the manifest: add --overwrite to replace it")
    with atomic.explained(job.audio_path.parent):
        job.audio_path.parent.mkdir(parents=True, exist_ok=True)
        if earlier.get("labels") and not order.labels:  # they would not match the new audio
            job.labels_path.unlink(missing_ok=True)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
