"""Temperaments, and Scala files."""

import math
from dataclasses import dataclass
from pathlib import Path

from gcnsynth.errors import PresetError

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


@dataclass(frozen=True)
class Scale:
    """The cents of each degree above the root. The last is the interval at which it repeats."""

    cents: tuple[float, ...]

    def above_root(self, steps: int) -> float:
        """Cents from the root to a key so many above it."""
        periods, degree = divmod(steps, len(self.cents))
        return periods * self.cents[-1] + (0.0, *self.cents)[degree]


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
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_BYTES)
    except OSError as error:
        raise PresetError(f"{path}: {error.strerror}") from error
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()[:1] != "!"]
    # The description may be blank, so it is dropped before the blank lines are.
    entries = [(n, line.partition("!")[0]) for n, line in lines[1:] if line.strip()]
    count = entries[0][1].split()[0] if entries else ""
    if not count.isdecimal() or not 0 < int(count) < len(entries):
        raise PresetError(
            f"{path}: a Scala file has a description, the number of notes, and that many pitches"
        )
    return Scale(tuple(_cents(path, *entry) for entry in entries[1 : 1 + int(count)]))


def _cents(path: Path, number: int, line: str) -> float:
    pitch = "/".join(part.strip() for part in line.split("/")).split()[0]
    top, _, bottom = pitch.partition("/")
    try:
        cents = float(pitch) if "." in pitch else 1200 * math.log2(int(top) / int(bottom or 1))
    except (ValueError, ArithmeticError):
        cents = math.nan
    if not math.isfinite(cents):
        raise PresetError(
            f"{path}, line {number}: {pitch!r} is neither cents, like 701.96, nor a ratio, like 3/2"
        )
    return cents
