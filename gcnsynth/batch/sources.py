"""Keeps the manifest's rows true to inputs that have been moved, edited or deleted."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path, PurePosixPath

from gcnsynth.batch.inputs import Input
from gcnsynth.batch.manifest import DONE, ORPHANED, Entry, Manifest, on_disk, stored


def source_of(item: Input, folder: Path) -> str:
    """The way from the output folder to an input, which holds when both are moved together."""
    try:
        way = os.path.relpath(item.path, folder)
    except ValueError:  # On Windows, none leads to another drive.
        way = os.path.abspath(item.path)  # noqa: PTH100
    return stored(Path(way).as_posix())


def follow_moves(inputs: Sequence[Input], manifest: Manifest) -> None:
    """Point the rows whose inputs have been moved at the new places.

    A file that was also edited is known by its name, if another file of its tree came along
    unchanged. A name alone proves nothing: it may be that of a different piece.
    """
    by_name = {item.relative: item for item in inputs}
    sources = {item.relative: source_of(item, manifest.folder) for item in inputs}
    lost = [
        (row, by_name[row["input"]])
        for row in manifest.entries.values()
        if row.get("input") in by_name
        and row.get("source") != sources[row["input"]]
        and _is_gone(row, manifest.folder)
    ]
    same = [row for row, item in lost if item.sha256 and row.get("input_sha256") == item.sha256]
    manifest.add([row | {"source": sources[row["input"]]} for row in same])
    moved_roots = {_root(row) for row in same}
    served = {(row.get("source"), _suffix(row)) for row in manifest.entries.values()}
    for row, item in lost:
        place = sources[item.relative], _suffix(row)
        if _root(row) in moved_roots and place not in served:
            served.add(place)
            manifest.add([row | {"source": place[0]}])


def mark_orphans(
    inputs: Sequence[Input],
    outputs: Collection[str],
    manifest: Manifest,
    say: Callable[[str], None],
) -> None:
    """Mark the finished rows whose music is no longer at their source, and unmark them if it is.

    `outputs` are those of this run, which are about to follow their inputs' edits.
    """
    folder, changes = manifest.folder, []
    digests = {source_of(item, folder): item.sha256 for item in inputs if item.sha256}
    for name, row in manifest.entries.items():
        status, now = row.get("status"), digests.get(row.get("source", ""))
        if status == ORPHANED and now and now == row.get("input_sha256"):
            changes.append(row | {"status": DONE})
        elif status == DONE and name not in outputs and (fate := _fate(row, now, folder)):
            changes.append(row | {"status": ORPHANED})
            say(
                f"{folder / on_disk(name)}: its input {_path(row, folder)} {fate}, "
                f"so the manifest marks it {ORPHANED}; no file is removed"
            )
    manifest.add(changes)


def _fate(row: Entry, sha256: str | None, folder: Path) -> str | None:
    """What has become of a row's input, given its digest if this run has read it."""
    if sha256:
        return "has changed" if sha256 != row.get("input_sha256") else None
    return "is gone" if _is_gone(row, folder) else None


def _path(row: Entry, folder: Path) -> Path:
    return Path(os.path.normpath(folder / on_disk(row.get("source", ""))))


def _is_gone(row: Entry, folder: Path) -> bool:
    try:
        _path(row, folder).stat()
    except OSError as error:  # what cannot be reached may still be there
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _root(row: Entry) -> str:
    return str(row["source"].removesuffix(row["input"]))


def _suffix(row: Entry) -> str:
    return PurePosixPath(row["output"]).suffix
