"""Which recording goes with which MIDI file."""

from pathlib import Path
from typing import NamedTuple

from gcnsynth.analysis.audio_files import is_audio
from gcnsynth.errors import FitError
from gcnsynth.midi import MIDI_SUFFIXES


class Pair(NamedTuple):
    """The files of one take."""

    audio: Path
    midi: Path


def find(source: Path, other: Path | None) -> tuple[list[Pair], list[Path]]:
    """The pairs, and a folder's files that have no partner. No pairs means that it is not music.

    Two files may come in either order. One is enough if its partner of a like name is beside it.
    """
    if other:
        if is_midi(source) == is_midi(other) and is_audio(source) == is_audio(other):
            raise FitError(f"{source} and {other}: give one recording and its MIDI, or a folder")
        backwards = is_midi(source) or is_audio(other)
        return [Pair(other, source) if backwards else Pair(source, other)], []
    alike: dict[str, list[Path]] = {}
    for path in _candidates(source):
        alike.setdefault(_name(path), []).append(path)
    pairs, alone = [], []
    for paths in alike.values():
        if len(set(map(is_midi, paths))) == 1:
            alone += paths
        elif len(paths) == 2:
            pairs.append(Pair(*sorted(paths, key=is_midi)))
        else:
            names = ", ".join(path.name for path in paths)
            raise FitError(f"{source}: it is not clear which of {names} go together")
    if alone == [source] and is_midi(source):
        raise FitError(f"{source}: MIDI needs its recording, as in `fit take.wav take.mid`")
    return pairs, alone


def _candidates(source: Path) -> list[Path]:
    """A folder's recordings and MIDI files, or a file and those that could be its partner."""
    try:
        whole = source.is_dir()
        files = sorted((source if whole else source.parent).iterdir()) if source.exists() else []
    except OSError as error:
        raise FitError(f"{source}: {error.strerror}") from error
    files = [path for path in files if is_midi(path) or is_audio(path)]
    if whole:
        return [path for path in files if not path.name.startswith(".")]
    own = [path for path in files if _name(path) == _name(source)] if source in files else []
    return [path for path in own if path == source or is_midi(path) != is_midi(source)]


def is_midi(path: Path) -> bool:
    """Whether the suffix is that of a MIDI file."""
    return path.suffix.lower() in MIDI_SUFFIXES


def _name(path: Path) -> str:
    """Without case, and without the recording's suffix, which a transcriber may leave on."""
    stem = Path(path.stem)
    return (stem.stem if is_midi(path) and is_audio(stem) else stem.name).casefold()
