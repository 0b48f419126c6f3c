"""Measured notes, from a folder of recordings or from a table."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import soundfile

from gcnsynth.analysis.features import (
    BAND_ERBS,
    DECAY_PARTIALS,
    LEVEL_PARTIALS,
    TIME_EDGES_S,
    Note,
    measure,
)
from gcnsynth.analysis.partials import nominal_hz, partial_count
from gcnsynth.analysis.score import FEATURES
from gcnsynth.errors import FitError

# The Salamander Grand Piano V3, recorded by Alexander Holm (CC BY 3.0).
REFERENCE = Path(__file__).parents[1] / "fit" / "reference.json"

Strike = tuple[int, int]  # key and velocity
Notes = dict[Strike, Note]
Report = Callable[[str, float], None]  # what is being done, and how much of it, from 0 to 1

_T = TypeVar("_T")
_NAME = re.compile(r"k(\d{3})_v(\d{3})", re.ASCII | re.IGNORECASE)
_SUFFIXES = ".wav", ".flac", ".ogg"
_MOST_KEYS, _MOST_VELOCITIES = 44, 4  # more would take longer, and move no smooth curve
_MOST_FILE_S = 30
_MOST_TABLE_BYTES = 64 << 20
_THREADS = 4


class Source(NamedTuple):
    """What was read."""

    notes: Notes
    found: int  # notes that there were to choose from


def quiet(doing: str, done: float) -> None:
    """A `Report` that shows nothing."""


def files(path: Path) -> list[Path]:
    """The table itself, or the recordings in a folder."""
    try:
        if not path.is_dir():
            return [path]
        named = (file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES)
        return [file for file in named if _NAME.fullmatch(file.stem)]
    except OSError as error:
        raise FitError(f"{path}: {error.strerror}") from error


def recordings(folder: Path) -> dict[Strike, Path]:
    """The file of each note in a folder."""
    if not (found := files(folder)):
        raise FitError(f"{folder}: no files are named like k060_v070.wav (MIDI key and velocity)")
    return {_strike(file.stem, file): file for file in found}


def load(path: Path, report: Report = quiet) -> Source:
    """Read a table, or measure a folder. Of a very large set, an even choice is taken."""
    if files(path) == [path]:
        table = _table(path)
        return Source({strike: table[strike] for strike in _chosen(table)}, len(table))
    by_strike = recordings(path)
    notes = measure_all(
        _chosen(by_strike),
        lambda strike: _recording(by_strike[strike], strike[0]),
        lambda done: report("measuring the recordings", done),
    )
    return Source(notes, len(by_strike))


def measure_all(
    strikes: list[Strike], one: Callable[[Strike], Note], advance: Callable[[float], None]
) -> Notes:
    """Call `one` for each strike, on several threads."""
    notes: Notes = {}
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for strike, note in zip(strikes, pool.map(one, strikes), strict=True):
            notes[strike] = note
            advance(len(notes) / len(strikes))
    finally:
        pool.shutdown(cancel_futures=True)
    return notes


def _strike(name: str, origin: object) -> Strike:
    if not (match := _NAME.fullmatch(name)):
        raise FitError(f"{origin}: a note's name must be like k060_v070")
    key, velocity = int(match[1]), int(match[2])
    if not (21 <= key <= 108 and 2 <= velocity <= 127):
        raise FitError(f"{origin}: the key must be from 21 to 108, and the velocity from 2 to 127")
    return key, velocity


def _chosen(strikes: Iterable[Strike]) -> list[Strike]:
    keys = [list(same) for _, same in groupby(sorted(strikes), lambda strike: strike[0])]
    return [s for same in _evenly(keys, _MOST_KEYS) for s in _evenly(same, _MOST_VELOCITIES)]


def _evenly(items: list[_T], most: int) -> list[_T]:
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _recording(file: Path, key: int) -> Note:
    try:
        with file.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            return measure(sound.read(_MOST_FILE_S * sound.samplerate), sound.samplerate, key)
    except OSError as error:
        raise FitError(f"{file}: {error.strerror}") from error
    except soundfile.SoundFileError as error:
        raise FitError(f"{file}: this is not a sound file that can be read") from error
    except ValueError as error:
        raise FitError(f"{file}: {error}") from error


def _table(path: Path) -> Notes:
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(_MOST_TABLE_BYTES))
    except OSError as error:
        raise FitError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise FitError(f"{path}: this is neither a folder of notes nor a JSON table") from error
    rows = document.get("notes") if isinstance(document, dict) else None
    if not isinstance(rows, dict) or not rows:
        raise FitError(f'{path}: a table needs "notes", with entries named like k060_v070')
    notes = {}
    for name, note in rows.items():
        strike = _strike(name, f"{path}: {name}")
        for feature in (*FEATURES, "level_db"):
            if not (isinstance(note, dict) and _is_valid(note, feature, strike[0])):
                raise FitError(f"{path}: {name}: {feature} is missing, or is not as measured")
        notes[strike] = note
    return notes


def _is_valid(note: Mapping[str, object], feature: str, key: int) -> bool:
    """Whether a table has this feature, in the shape that `measure` gives it."""
    try:
        value = np.array(note[feature], dtype=float)
    except (KeyError, TypeError, ValueError, OverflowError):
        return False
    if np.any(np.abs(value) > 1e5) or (feature.startswith("centroid") and np.any(value <= 0)):
        return False
    if feature == "envelope_db":
        fits = value.shape[1:] == BAND_ERBS.shape and len(value) < len(TIME_EDGES_S)
        return fits and bool(np.isfinite(value).all())
    if feature.startswith("partial"):
        most = LEVEL_PARTIALS if feature == "partials_db" else DECAY_PARTIALS
        return value.shape == (min(most, partial_count(nominal_hz(key))),)
    return value.shape == ()
