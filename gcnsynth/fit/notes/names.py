"""Keys and velocities from the names that sample libraries give their files."""

import re
from collections.abc import Sequence
from pathlib import Path

from gcnsynth.analysis.note_table import NAME
from gcnsynth.fit.notes.clips import Clip
from gcnsynth.midi.protocol import DATA_MAX

_STEPS = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11, "h": 11}
_SHARPS, _FLATS = r"#|\u266f|sharp|is|s", r"b|\u266d|flat"
_NOTE = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-H]))"  # a word of its own, or a capital as in PianoC4
    rf"(?i:(?P<step>[a-h])(?:(?P<sharp>{_SHARPS})|(?P<flat>{_FLATS}))?)"
    r"(?P<octave>-[12]|[ _-]?\d)(?!\d)"
)
_NUMBER = re.compile(r"(?<![a-z])(?:v|vl|vel|velocity|layer|dyn)[ _-]?(\d{1,3})(?!\d)", re.I)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DYNAMICS = {"ppp": 16, "pp": 33, "p": 49, "mp": 64, "mf": 80, "f": 96, "ff": 112, "fff": 127}
_DYNAMICS |= {"soft": 45, "med": 80, "medium": 80, "loud": 112, "hard": 112}
_EXTRAS = {"rel", "release", "releases", "harm", "res", "resonance", "ring", "damper", "noise"}
_EXTRAS |= {"noises", "pedal"}
_MOST_LAYERS, _USUAL_LAYERS = 20, 16
_SOFTEST = 20


def key_of(text: str) -> int | None:
    """The MIDI key of a note's name such as C#4, Db4 or Cs4, with middle C as C4."""
    match = _NOTE.fullmatch(text)
    return _key(match) if match else None


def _key(match: re.Match[str]) -> int:
    octave = match["octave"]
    number = int(octave if octave in ("-1", "-2") else octave[-1])
    return (
        12 * number
        + 12
        + _STEPS[match["step"].lower()]
        + bool(match["sharp"])
        - bool(match["flat"])
    )


def stated_strike(file: Path) -> tuple[int, int] | None:
    """The key and velocity of a name like k060_v070."""
    match = NAME.fullmatch(file.stem)
    return (int(match[1]), int(match[2])) if match else None


def clips(files: Sequence[Path], folder: Path) -> list[Clip]:
    """The files that are named as notes, or all if none is. Folders may name the velocity."""
    exact = [Clip(file, *strike) for file in files if (strike := stated_strike(file))]
    if exact:
        return exact
    names = {file: file.relative_to(folder).with_suffix("").as_posix() for file in files}
    # A word that all the files share is the library's name.
    extras = {file: _EXTRAS & set(_words(name)) for file, name in names.items()}
    shared = set.intersection(*extras.values()) if files else set()
    parsed = {file: _parsed(name) for file, name in names.items() if extras[file] == shared}
    parsed = {file: row for file, row in parsed.items() if row[0] is not None} or parsed
    numbers = {number for _, number, _ in parsed.values() if number is not None}
    top = max(numbers, default=0)
    # Small numbers count layers. If there are many, some of the usual sixteen may be missing.
    # One low number alone may be any layer, or a version.
    layers = max(top, _USUAL_LAYERS) if top > _USUAL_LAYERS // 2 else top * (len(numbers) > 1)

    def velocity(number: int | None, dynamic: int | None) -> int | None:
        if number is None or not layers:
            return dynamic
        if top > _MOST_LAYERS:
            return number
        return round(_SOFTEST + (DATA_MAX - _SOFTEST) * (number - 0.5) / layers)

    return [Clip(file, key, velocity(*rest)) for file, (key, *rest) in parsed.items()]


def _parsed(name: str) -> tuple[int | None, int | None, int | None]:
    """The key, the number of the layer or velocity, and the velocity of a dynamic mark."""
    notes = list(_NOTE.finditer(name, name.rfind("/") + 1))
    # In "f 1 C4" or "Yamaha C5 A2" the note is the last that is written as one word.
    note = max(reversed(notes), key=lambda match: match["octave"][0] not in " _", default=None)
    rest = f"{name[: note.start()]} {name[note.end() :]}" if note else name
    numbers = _NUMBER.findall(rest)
    dynamics = [_DYNAMICS[word] for word in _words(rest) if word in _DYNAMICS]
    return (
        _key(note) if note else None,
        int(numbers[-1]) if numbers else None,
        dynamics[-1] if dynamics else None,
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
