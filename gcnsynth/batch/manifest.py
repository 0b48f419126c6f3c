"""manifest.jsonl: a line of JSON for each output, of which the last one counts."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from gcnsynth.batch.lock import only_batch_in
from gcnsynth.errors import OutputError
from gcnsynth.files import atomic

NAME = "manifest.jsonl"
FORMAT = 1
PENDING, DONE, FAILED, ORPHANED = "pending", "done", "failed", "orphaned"

Entry = dict[str, Any]

_LINE_START = b'{"format": '
_NAME_FIELDS = "input", "output", "labels", "source"


def stored(name: str) -> str:
    """A file's name as a manifest holds it: its bytes read as UTF-8, whatever the locale."""
    return os.fsencode(name).decode(errors="surrogateescape")


def on_disk(name: str) -> str:
    """The reverse of `stored`."""
    return os.fsdecode(name.encode(errors="surrogateescape"))


class Manifest:
    """The entries by output. Lines are only ever added, so a kill can tear none but the last."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.folder = path.parent
        self.entries: dict[str, Entry] = {}
        self._lines = 0
        file.seek(0)
        for line in file:
            self._read(line)

    def _read(self, line: bytes) -> None:
        self._lines += 1
        entry, ended = self._parsed(line), line.endswith(b"\n")
        if entry:
            self.entries[entry["output"]] = entry
            if not ended:
                self._file.write(b"\n")
        elif not ended and _LINE_START.startswith(line[: len(_LINE_START)]):  # torn
            self._file.truncate(self._file.tell() - len(line))
        elif line.strip():
            raise OutputError(f"{self._path}: line {self._lines} is not from a gcnsynth manifest")

    def _parsed(self, line: bytes) -> Entry | None:
        try:
            entry = json.loads(line)
        except ValueError:
            return None
        if not (isinstance(entry, dict) and isinstance(entry.get("format"), int)):
            return None
        if entry["format"] > FORMAT:
            raise OutputError(
                f"{self._path}: format {entry['format']} is from a newer gcnsynth; "
                f"this one reads {FORMAT}"
            )
        for field in _NAME_FIELDS:  # 0.1.0 in an ASCII locale escaped each byte of a letter
            if isinstance(name := entry.get(field), str):
                try:
                    entry[field] = stored(on_disk(name))
                except UnicodeError:
                    return None
        return entry if isinstance(entry.get("output"), str) else None

    def add(self, entries: Iterable[Entry]) -> None:
        """Record entries, in place of any earlier ones for their outputs."""
        rows: list[Entry] = [{"format": FORMAT} | entry for entry in entries]
        self._lines += len(rows)
        with atomic.explained(self._path):
            self._file.writelines(map(_line, rows))
            self._file.flush()
        self.entries |= {row["output"]: row for row in rows}

    def tidy(self) -> None:
        """Leave one line for each output, sorted. Nothing may be added afterwards."""
        if self._lines != len(self.entries):
            with atomic.explained(self._path):
                self._file.close()  # Windows replaces no open file
            with atomic.replacing(self._path) as file:
                file.writelines(_line(self.entries[name]) for name in sorted(self.entries))


def _line(entry: Entry) -> bytes:
    return json.dumps(entry).encode() + b"\n"


@contextmanager
def open_manifest(folder: Path) -> Iterator[Manifest]:
    """The folder's manifest, kept from other batches until the block ends, and then tidied."""
    path = folder / NAME
    with only_batch_in(folder), atomic.explained(path), path.open("a+b") as file:
        manifest = Manifest(path, file)
        atomic.sweep([path])
        try:
            yield manifest
        finally:
            with suppress(OutputError):  # on a full disk it stays untidy, and valid
                manifest.tidy()
