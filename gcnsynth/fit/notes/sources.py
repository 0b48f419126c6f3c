"""What the user named: an SFZ instrument, a folder, one recording or a table."""

import os
from pathlib import Path

from gcnsynth.analysis.audio_files import is_audio, opened
from gcnsynth.errors import FitError
from gcnsynth.fit.notes import names, sfz
from gcnsynth.fit.notes.clips import Clip

_MOST_ENTRIES = 50_000


def files(path: Path) -> list[Path]:
    """Every file that belongs to the source, whether or not a fit will use it."""
    found = _contents(path) if os.path.isdir(path) else [path]  # noqa: PTH112 (it never raises)
    instrument = _instrument(found, path)
    return [*found, *(sfz.Instrument(instrument).files if instrument else ())]


def is_table(path: Path) -> bool:
    """Whether it is none of the others."""
    if os.path.isdir(path) or is_audio(path) or is_sfz(path):  # noqa: PTH112
        return False
    try:
        if os.path.isfile(path):  # noqa: PTH113 (a pipe can be read only once)
            with opened(path):
                return False
    except FitError:
        pass
    return True


def clips(path: Path) -> list[Clip]:
    """The source's notes, as they are named. A file without a key may hold any number."""
    found = _contents(path) if path.is_dir() else [path]
    if instrument := _instrument(found, path):
        return sfz.Instrument(instrument).clips()
    if not path.is_dir():
        return names.clips(found, path.parent)
    sounds = [file for file in found if not is_sfz(file)]
    # Notes at the top are not mixed with those of other pianos, or older takes, further down.
    top = names.clips([file for file in sounds if file.parent == path], path)
    named = top if any(clip.key for clip in top) else names.clips(sounds, path)
    if not named:
        raise FitError(f"{path}: there are no recordings of notes in it")
    return named


def is_sfz(path: Path) -> bool:
    """Whether the suffix is that of an SFZ instrument."""
    return path.suffix.lower() == ".sfz"


def _instrument(found: list[Path], path: Path) -> Path | None:
    """The SFZ file that was named, or the one that lies alone at the top of a folder."""
    top = [file for file in found if path in (file, file.parent)]
    return top[0] if len(top) == 1 and is_sfz(top[0]) else None


def _contents(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise FitError(f"{folder}: {error.strerror}") from error

    found: list[Path] = []
    entries = 0
    for parent, folders, names_there in os.walk(folder, onerror=refuse):
        if (entries := entries + len(folders) + len(names_there)) > _MOST_ENTRIES:
            raise FitError(
                f"{folder}: it holds over {_MOST_ENTRIES:,} files; name one piano's folder"
            )
        folders[:] = [name for name in folders if not name.startswith(".")]
        visible = (Path(parent, name) for name in names_there if not name.startswith("."))
        found += (file for file in visible if is_audio(file) or is_sfz(file))
    return sorted(found)
