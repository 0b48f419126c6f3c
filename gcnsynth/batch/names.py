"""Gives each input an output of its own, which stays its own from run to run."""

import itertools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from gcnsynth.batch.inputs import Input
from gcnsynth.batch.manifest import Entry
from gcnsynth.batch.sources import source_of


def output_names(
    inputs: Sequence[Input], suffix: str, folder: Path, entries: Mapping[str, Entry]
) -> Iterator[str]:
    """A name in `folder` for each input, in turn."""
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
