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
        if _is_midi(source) == _is_midi(other) and is_audio(source) == is_audio(other):
            raise FitError(f"{source} and {other}: give one recording and its MIDI, or a folder")
        return [
            Pair(other, source) if _is_midi(source) or is_audio(other) else Pair(source, other)
        ], []
    try:
        whole = source.is_dir()
        files = sorted((source if whole else source.parent).iterdir()) if source.exists() else []
    except OSError as error:
        raise FitError(f"{source}: {error.strerror}") from error
    files = [path for path in files if _is_midi(path) or is_audio(path)]
    if whole:
        files = [path for path in files if not path.name.startswith(".")]
    else:
        files = [path for path in files if _name(path) == _name(source)]
        files = [p for p in files if p.name == source.name or _is_midi(p) != _is_midi(source)]

    pairs = []
    for name in {_name(path): None for path in files}:
        midis, audios = (
            [p for p in files if _name(p) == name and kind(p)] for kind in (_is_midi, is_audio)
        )
        if midis and audios and len(midis + audios) > 2:
            names = ", ".join(path.name for path in audios + midis)
            raise FitError(f"{source}: it is not clear which of {names} go together")
        if midis and audios:
            pairs.append(Pair(audios[0], midis[0]))
    if not pairs and files and all(map(_is_midi, files)):
        raise FitError(
            f"{source}: MIDI needs its recording, as in `gcnsynth fit take.wav take.mid`"
        )
    return pairs, [path for path in files if not any(path in pair for pair in pairs)]


def _is_midi(path: Path) -> bool:
    return path.suffix.lower() in MIDI_SUFFIXES


def _name(path: Path) -> str:
    """Without case, and without the recording's suffix, which a transcriber may leave on."""
    stem = Path(path.stem)
    return (stem.stem if _is_midi(path) and is_audio(stem) else stem.name).casefold()
