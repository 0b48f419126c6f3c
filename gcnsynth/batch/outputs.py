"""Replaces a batch's outputs: only its own bytes, and only once the new ones are complete.

A job checks the files that are in its way, and leaves its own as hidden parts. The command notes
in the manifest what it is about to rename, renames, and marks the row done. After a kill between
those steps, the next run finishes from the note.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from gcnsynth.batch.manifest import DONE, FAILED, PENDING, Entry, Manifest, on_disk
from gcnsynth.errors import OutputError
from gcnsynth.files import atomic, labels

AUDIO_DIGEST, LABELS_DIGEST = "output_xxh128", "labels_xxh128"
NOTE = "replacing"  # of a row or an outcome: for each file, its part and what was in its place

_READ_BYTES = 1 << 23  # few enough calls to share the GIL


def digest(path: Path) -> str | None:
    """The XXH128 of a regular file, or none if there is no such file."""
    if not path.is_file():
        return None
    state, buffer = xxhash.xxh3_128(), np.empty(_READ_BYTES, np.uint8).data  # and not cleared
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            state.update(buffer[:size])
    return state.hexdigest()


def stamp(path: Path) -> list[int] | None:
    """What shows, without reading it, that a file has been changed, or has come or gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def refuse_foreign(path: Path, field: str, row: Entry) -> None:
    """Raise if there is a file that `row` does not show to be the batch's own."""
    with atomic.explained(path):
        if not os.path.lexists(path) or _is_ours(path, field, row):
            return
    # Data sets keep their real recordings beside their MIDI files, and people correct labels.
    listed = field in row or ("bytes" in row and (field == AUDIO_DIGEST or row.get("labels")))
    cause = "has changed since it was rendered" if listed else "is not known to be from this batch"
    raise OutputError(f"{path} {cause}: move it away, or add --overwrite to give it up")


def _is_ours(path: Path, field: str, row: Entry) -> bool:
    if not path.is_file():
        return False
    size = path.stat().st_size
    if field in row:
        return not size or digest(path) == row[field]  # a power cut can leave a new file empty
    if "bytes" not in row:
        return False
    # The finished rows of 0.1.0 have no digests, and no size for the labels.
    if field == AUDIO_DIGEST:
        return bool(size == row["bytes"])
    return bool(row.get("labels")) and _has_written_form(path.read_bytes())


def _has_written_form(data: bytes) -> bool:
    """Whether these are labels in the very layout of 0.1.0, which few edits would keep."""
    with suppress(ValueError, TypeError, RecursionError):
        stored = json.loads(data)
        layout = json.dumps(stored).encode() + b"\n"
        return layout == data and list(stored) == ["format", "notes", "pedals"]
    return False


def paths_of(folder: Path, output: str) -> dict[str, Path]:
    """An output's audio and labels, by the fields that hold their digests."""
    name = on_disk(output)
    return {AUDIO_DIGEST: folder / name, LABELS_DIGEST: folder / (name + labels.SUFFIX)}


def proofs(folder: Path, row: Entry) -> Entry:
    """The digests that an unfinished row takes over from `row`, so that its files stay known."""
    known = {field: row[field] for field in (AUDIO_DIGEST, LABELS_DIGEST) if field in row}
    if "bytes" in row and not known:
        for field, path in paths_of(folder, row["output"]).items():
            with suppress(OSError):
                if _is_ours(path, field, row):
                    known[field] = digest(path)
    return known


def record(manifest: Manifest, claim: Entry, outcome: Entry) -> Entry:
    """Put a job's files in place and its outcome in the manifest, and return the outcome.

    A failure leaves a finished row as it is, with its files.
    """
    output = claim["output"]
    if outcome["status"] == DONE:
        note = {"files": outcome[NOTE], "row": manifest.entries[output]}
        manifest.add([claim | outcome | {"status": PENDING, NOTE: note}])
        if (error := _finish(manifest, manifest.entries[output])) is None:
            return outcome
        outcome = {"status": FAILED, "error": error}
    if manifest.entries[output]["status"] == PENDING:
        manifest.add([manifest.entries[output] | outcome])
    return outcome


def recover(manifest: Manifest) -> None:
    """Finish the replacements that were interrupted, and remove all other abandoned parts."""
    for row in [row for row in manifest.entries.values() if NOTE in row]:
        _finish(manifest, row)
    paths = [p for name in manifest.entries for p in paths_of(manifest.folder, name).values()]
    atomic.sweep(atomic.target_of(path) if os.path.islink(path) else path for path in paths)  # noqa: PTH114


def _finish(manifest: Manifest, noted: Entry) -> str | None:
    """Do what is left of a noted replacement. If that cannot be done, return the cause."""
    row = {field: value for field, value in noted.items() if field != NOTE}
    paths, earlier = paths_of(manifest.folder, row["output"]), noted[NOTE]["row"]
    try:
        _rename(paths, noted[NOTE]["files"], row)
    except OutputError as error:
        with suppress(OSError):
            audio_is_new = digest(paths[AUDIO_DIGEST]) == row[AUDIO_DIGEST]
            if audio_is_new and earlier.get(AUDIO_DIGEST) != row[AUDIO_DIGEST]:
                known = proofs(manifest.folder, earlier)
                earlier = row | known | {AUDIO_DIGEST: row[AUDIO_DIGEST]}
        manifest.add([earlier])
        return str(error)
    manifest.add([row | {"status": DONE}])
    return None


def _rename(paths: Mapping[str, Path], files: Mapping[str, Entry], row: Entry) -> None:
    steps: list[tuple[Path, Path | None]] = []
    for field, file in files.items():
        path = paths[field]
        with atomic.explained(path):
            part = atomic.target_of(path).with_name(file["part"]) if file["part"] else None
            if not (part or path).exists():  # this step has been taken
                if digest(path) != row.get(field):
                    raise OutputError(f"{path}: its new contents were removed; run again")
            elif stamp(path) != file["found"]:
                raise OutputError(f"{path} was changed during the rendering, so it is kept")
            else:
                steps.append((path, part))
    for path, part in steps:
        with atomic.explained(path):
            if part:
                atomic.put_in_place(part, path)
            else:
                path.unlink()
