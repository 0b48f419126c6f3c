"""Finds a batch's MIDI files, and their places in the tree that the output mirrors."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gcnsynth.batch.manifest import stored
from gcnsynth.errors import OptionError
from gcnsynth.midi import MAX_BYTES, MIDI_SUFFIXES
from gcnsynth.midi.take import marked_presets, preset_sources


@dataclass(frozen=True)
class Input:
    """One MIDI file, which need not be readable."""

    path: Path
    relative: str  # to the root of the tree, with forward slashes, as a manifest holds it
    size: int
    sha256: str | None
    presets: Sequence[str] = ()  # of a take's programs 2 and up


def find_inputs(names: Sequence[Path], complain: Callable[[str], None]) -> list[Input]:
    """The named files, and the MIDI files in and under the named folders, each once.

    The tree's root is the deepest folder that holds everything named. `complain` gets a line for
    each name or folder that leads nowhere.
    """
    found: dict[Path, Path] = {}
    folders = []
    for name in names:
        try:
            name.stat()
        except OSError as error:
            complain(f"{name}: {error.strerror}")
            continue
        paths = list(walk(name, complain)) if name.is_dir() else [name]
        if not paths:
            complain(f"{name}: there are no MIDI files ({', '.join(MIDI_SUFFIXES)}) in it")
        folders.append(_absolute(name) if name.is_dir() else _absolute(name).parent)
        found |= {_absolute(path): path for path in paths}
    if not found:
        return []
    if len(drives := {os.path.normcase(folder.drive) for folder in folders}) > 1:
        raise OptionError(
            f"the inputs are on {' and '.join(sorted(drives))}: give each drive a batch"
        )
    root = os.path.commonpath(folders)
    return [_input(found[key], stored(key.relative_to(root).as_posix())) for key in sorted(found)]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links keep their place in the tree)


def walk(
    folder: Path, complain: Callable[[str], None], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """The MIDI files in and under a folder, in no order."""
    if (real := folder.resolve()) in above:  # a link to a folder that holds it
        return
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
        kinds = [(path, path.is_dir()) for path in paths]
    except OSError as error:
        complain(f"{folder}: {error.strerror}")
        return
    for path, is_folder in kinds:
        if is_folder:
            yield from walk(path, complain, (*above, real))
        elif path.suffix.lower() in MIDI_SUFFIXES and (path.is_file() or not path.exists()):
            yield path


def _input(path: Path, relative: str) -> Input:
    with suppress(OSError):  # rendering it will give the cause
        if path.is_file():
            with path.open("rb") as file:
                data = file.read(min(path.stat().st_size, MAX_BYTES + 1))
            presets = preset_sources(marked_presets(data) or (), path)
            return Input(path, relative, len(data), hashlib.sha256(data).hexdigest(), presets)
    return Input(path, relative, 0, None)
