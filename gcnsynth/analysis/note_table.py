"""Measured notes, and the table that stores them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from gcnsynth.analysis.features import (
    BAND_ERBS,
    DECAY_PARTIALS,
    LEVEL_PARTIALS,
    TIME_EDGES_S,
    Note,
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
_R = TypeVar("_R")
NAME = re.compile(r"k(\d{3})_v(\d{3})", re.ASCII | re.IGNORECASE)
_MOST_KEYS, _MOST_VELOCITIES = 44, 4  # more would take longer, and move no smooth curve
_MOST_TABLE_BYTES = 64 << 20
_THREADS = 4


class Source(NamedTuple):
    """What was read."""

    notes: Notes
    found: int  # notes that there were to choose from
    notices: tuple[str, ...] = ()  # what the user should know about them


def quiet(doing: str, done: float) -> None:
    """A `Report` that shows nothing."""


def load(path: Path) -> Source:
    """Read a table. Of a very large one, an even choice is taken."""
    table = _table(path)
    return Source({strike: table[strike] for strike in chosen(table)}, len(table))


def measure_all(
    items: Sequence[_T], one: Callable[[_T], _R], advance: Callable[[float], None]
) -> dict[_T, _R]:
    """Call `one` for each item, on several threads."""
    results: dict[_T, _R] = {}
    pool = ThreadPoolExecutor(_THREADS)
    try:
        for item, result in zip(items, pool.map(one, items), strict=True):
            results[item] = result
            advance(len(results) / len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _strike(name: str, origin: object) -> Strike:
    if not (match := NAME.fullmatch(name)):
        raise FitError(f"{origin}: a note's name must be like k060_v070")
    key, velocity = int(match[1]), int(match[2])
    if not (21 <= key <= 108 and 2 <= velocity <= 127):
        raise FitError(f"{origin}: the key must be from 21 to 108, and the velocity from 2 to 127")
    return key, velocity


def chosen(strikes: Iterable[Strike]) -> list[Strike]:
    """As many as a fit can use, spread evenly over keys and velocities."""
    keys = [list(same) for _, same in groupby(sorted(strikes), lambda strike: strike[0])]
    return [s for same in _evenly(keys, _MOST_KEYS) for s in _evenly(same, _MOST_VELOCITIES)]


def _evenly(items: list[_T], most: int) -> list[_T]:
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(most, len(items)))]


def _table(path: Path) -> Notes:
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(_MOST_TABLE_BYTES))
    except OSError as error:
        raise FitError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise FitError(
            f"{path}: this is not a folder, a recording, an SFZ file or a table"
        ) from error
    rows = document.get("notes") if isinstance(document, dict) else None
    if not isinstance(rows, dict) or not rows:
        raise FitError(f'{path}: a table needs "notes", with entries named like k060_v070')
    notes = {}
    for name, note in rows.items():
        strike = _strike(name, f"{path}: {name}")
        for feature in (*FEATURES, "level_db"):
            if not (isinstance(note, dict) and _is_valid(note, feature, strike[0])):
                raise FitError(f"{path}: {name}: {feature} is missing, or is not as measured")
        notes[strike] = {feature: note[feature] for feature in (*FEATURES, "level_db")}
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
