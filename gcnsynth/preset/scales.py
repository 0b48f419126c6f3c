"""Temperaments, and Scala's scales and keyboard maps."""

import math
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from gcnsynth.errors import PresetError
from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.preset.fields import Rule

_MOST_BYTES = 1 << 20
_PURE_FIFTH = 1200 * math.log2(3 / 2)
_PYTHAGOREAN = 12 * _PURE_FIFTH - 8400
_SYNTONIC = 1200 * math.log2(81 / 80)

# How much each fifth is narrowed, in cents, round the circle Eb Bb F C G D A E B F# C# G#.
# The twelfth, from G# back to Eb, takes what is left.
_NARROWING = {
    "equal": [_PYTHAGOREAN / 12] * 11,
    "pythagorean": [0.0] * 11,
    "meantone": [_SYNTONIC / 4] * 11,
    "sixth-comma-meantone": [_SYNTONIC / 6] * 11,
    "werckmeister3": [_PYTHAGOREAN / 4 * n for n in (0, 0, 0, 1, 1, 1, 0, 0, 1, 0, 0)],
    "kirnberger3": [0, 0, 0, *[_SYNTONIC / 4] * 4, 0, 0, _PYTHAGOREAN - _SYNTONIC, 0],
    "vallotti": [_PYTHAGOREAN / 6 * n for n in (0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0)],
    "young2": [_PYTHAGOREAN / 6 * n for n in (0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0)],
}
_JUST = (16 / 15, 9 / 8, 6 / 5, 5 / 4, 4 / 3, 45 / 32, 3 / 2, 8 / 5, 5 / 3, 9 / 5, 15 / 8, 2)
TEMPERAMENTS = (*_NARROWING, "just")

DEGREE = Rule("a degree of a scale, in cents", -24000, 24000)
# Any text may follow a value. More of a number may not: 701,955 and 3:2 are not 701 and 3.
_CENTS = re.compile(r"[+-]?(\d++\.\d*+|\.\d++)([eE][+-]?\d++)?+(?![./]\d)")
_RATIO = re.compile(r"\+?(\d++)(?:\s*/\s*(\d++)|(?!\s*/|[,:\\]\d))(?![./]\d)")
_MAP_VALUE = re.compile(r"([+-]?\d++(\.\d*+)?+|[xX]\b)(?![,./]\d)")
_UNMAPPED = "x"
_MAP_DEGREE = Rule('a degree of the scale, or "x"', -(10**6), 10**6, whole=True)
_MAP_HEAD = (
    Rule("the size of the map", 0, 10**4, whole=True),
    Rule("the first key to retune", 0, 127, whole=True),
    Rule("the last key to retune", 0, 127, whole=True),
    Rule("the middle key", 0, 127, whole=True),
    Rule("the reference key", 0, 127, whole=True),
    Rule("the reference frequency", 0.001, 10**5),
    Rule("the formal octave", -(10**6), 10**6, whole=True),
)


@dataclass(frozen=True)
class Scale:
    """The cents of each degree above the root. The last is the interval at which it repeats."""

    cents: tuple[float, ...]

    def above_root(self, steps: int) -> float:
        """Cents from the root to a key so many above it."""
        periods, degree = divmod(steps, len(self.cents))
        return periods * self.cents[-1] + (0.0, *self.cents)[degree]


@dataclass(frozen=True)
class KeyboardMap:
    """Which degree of a scale each key plays. The fields are in the order of a .kbm file."""

    size: int  # keys after which the pattern repeats; 0 gives each key the next degree
    first_key: int
    last_key: int
    middle_key: int  # where the pattern starts
    reference_key: int
    reference_hz: float
    octave_degree: int  # the interval between two patterns; 0 is the scale's own period
    degrees: tuple[int | None, ...]  # None for an unmapped key

    def retunes(self, key: int) -> bool:
        """Whether the map has a say about a key."""
        return self.first_key <= key <= self.last_key

    def is_unmapped(self, key: int) -> bool:
        """Whether the pattern has no degree for a key."""
        return bool(self.size) and self.degrees[(key - self.middle_key) % self.size] is None

    def silent_keys(self) -> list[int]:
        """The piano's keys that are left without a pitch."""
        keys = range(LOWEST_KEY, LOWEST_KEY + KEYS)
        return [key for key in keys if self.retunes(key) and self.is_unmapped(key)]

    def above_root(self, scale: Scale, key: int) -> float:
        """Cents from the scale's root to a key that is mapped."""
        if not self.size:
            return scale.above_root(key - self.middle_key)
        patterns, place = divmod(key - self.middle_key, self.size)
        degree = self.degrees[place]
        assert degree is not None
        octave = scale.above_root(self.octave_degree or len(scale.cents))
        return patterns * octave + scale.above_root(degree)

    def values(self) -> list[object]:
        """What `keyboard_map` makes this map from."""
        *head, degrees = astuple(self)
        return [*head, *(_UNMAPPED if degree is None else degree for degree in degrees)]


def temperament(name: str) -> Scale:
    """A temperament on the root C."""
    if name == "just":
        return Scale(tuple(1200 * math.log2(ratio) for ratio in _JUST))
    circle = [0.0]
    for narrowing in _NARROWING[name]:
        circle.append(circle[-1] + _PURE_FIFTH - narrowing)
    return Scale((*sorted((cents - circle[3]) % 1200 for cents in circle)[1:], 1200.0))


def read_scala(path: Path) -> Scale:
    """Read a .scl file: a description, a count, then cents (with a point) or ratios."""
    # The description may be blank, so it is dropped before the blank lines are.
    entries = [(number, line) for number, line in _lines(path)[1:] if line]
    count = re.match(r"\d{1,9}+(?![\d./])", entries[0][1]) if entries else None
    if not count or not 0 < int(count[0]) < len(entries):
        raise PresetError(
            f"{path}: a Scala file has a description, the number of notes, and that many pitches"
        )
    return Scale(tuple(_cents(path, *entry) for entry in entries[1 : 1 + int(count[0])]))


def _cents(path: Path, number: int, line: str) -> float:
    try:
        if cents := _CENTS.match(line):
            return float(DEGREE.check(float(cents[0])))
        ratio = _RATIO.match(line)
        if ratio and (top := int(ratio[1])) and (bottom := int(ratio[2] or 1)):
            return float(DEGREE.check(1200 * math.log2(top / bottom)))
    except (ValueError, OverflowError) as error:
        raise PresetError(f"{path}, line {number}: in cents, {error}") from error
    raise PresetError(
        f"{path}, line {number}: {line[:40]!r} is neither cents, like 701.96, nor a ratio, like 3/2"
    )


def read_keyboard_map(path: Path) -> KeyboardMap:
    """Read a .kbm file, which has one value on each line."""
    entries = [(number, line) for number, line in _lines(path) if line]
    values: list[object] = []
    for _, line in entries:
        text = found[0] if (found := _MAP_VALUE.match(line)) else line[:40]
        number = float(text) if found and text.lower() != _UNMAPPED else None
        values.append(text if number is None else int(number) if number.is_integer() else number)
    try:
        return keyboard_map(values, [f"line {number}, " for number, _ in entries])
    except ValueError as error:
        raise PresetError(f"{path}: {error}") from error


def keyboard_map(values: Sequence[object], places: Sequence[str] = ()) -> KeyboardMap:
    """The map with the values of a .kbm file. Raises ValueError, which names a value's place."""

    def checked(index: int, rule: Rule) -> Any:
        try:
            return rule.check(values[index])
        except ValueError as error:
            raise ValueError(f"{places[index] if places else ''}{rule.about}: {error}") from error

    if len(values) < len(_MAP_HEAD):
        raise ValueError(f"a keyboard map begins with {', '.join(r.about for r in _MAP_HEAD)}")
    size, first, last, middle, reference, hz, octave = map(checked, range(7), _MAP_HEAD)
    # Unmapped keys may be left out at the end.
    degrees = tuple(
        checked(index, _MAP_DEGREE)
        if index < len(values) and str(values[index]).lower() != _UNMAPPED
        else None
        for index in range(len(_MAP_HEAD), len(_MAP_HEAD) + size)
    )
    result = KeyboardMap(size, first, last, middle, reference, hz, octave, degrees)
    if first > last:
        raise ValueError(f"the first key to retune, {first}, is above the last, {last}")
    if result.is_unmapped(reference):
        raise ValueError(f"the reference key, {reference}, is unmapped")
    if len(result.silent_keys()) == KEYS:
        raise ValueError("all of a piano's keys are unmapped")
    return result


def _lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not comments, with their numbers."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_BYTES)
    except OSError as error:
        raise PresetError(f"{path}: {error.strerror}") from error
    if "\0" in text:
        raise PresetError(f"{path}: this is not plain text; save it as UTF-8")
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in lines if not line.startswith("!")]
