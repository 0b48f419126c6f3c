"""The kinds of value that a setting can take, and their checks."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Axis = Literal["key", "velocity", "hertz"]
AXES: dict[Axis, tuple[int, int]] = {"key": (21, 108), "velocity": (1, 127), "hertz": (10, 24000)}


@dataclass(frozen=True)
class Curve:
    """A value that varies along the keyboard, with velocity or with frequency.

    It runs straight between its points and stays level beyond them. Frequency is on a log
    scale, and so is the value of a setting that cannot be zero.
    """

    points: tuple[tuple[int, float], ...]
    axis: Axis = "key"
    log: bool = False

    def __call__(self, at: ArrayLike) -> NDArray[np.float64]:
        """The value at each place."""
        at = np.log(at) if self.axis == "hertz" else np.asarray(at, float)
        value = np.interp(at, *_scaled_points(self))
        return np.asarray(np.exp(value) if self.log else value)


@functools.lru_cache(maxsize=128)  # more than a preset has
def _scaled_points(curve: Curve) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    x, y = np.transpose(curve.points)
    return np.log(x) if curve.axis == "hertz" else x, np.log(y) if curve.log else y


@dataclass(frozen=True)
class Rule:
    """What a setting means, and may be. With an axis it is a curve; with choices, a word."""

    about: str
    low: float = 0.0
    high: float = 0.0
    axis: Axis | None = None
    whole: bool = False
    choices: tuple[str, ...] = ()

    def check(self, value: object) -> Any:
        """The value as a preset holds it. Raises ValueError with what is wrong and allowed."""
        if self.choices:
            value = str(value).strip().lower()
            if value not in self.choices:
                hint = nearest(value, self.choices)
                raise ValueError(f"{value!r} is not one of {', '.join(self.choices)}{hint}")
            return value
        if self.axis is None:
            return self._number(value)
        if isinstance(value, Curve):
            value = dict(value.points)
        given = value if isinstance(value, Mapping) and value else {AXES[self.axis][0]: value}
        points = sorted((self._place(at), self._number(v)) for at, v in given.items())
        return Curve(tuple(points), self.axis, self.low > 0)

    def _number(self, value: object) -> float:
        if type(value) is float and not self.whole and self.low <= value <= self.high:
            return value  # as nearly all are, and a varied piano has hundreds
        kinds = (int, np.integer) if self.whole else (int, float, np.integer, np.floating)
        allowed = f"a {'whole ' * self.whole}number from {self.low} to {self.high}"
        if isinstance(value, bool) or not isinstance(value, kinds):
            raise ValueError(f"{value!r} is not {allowed}")
        if not self.low <= value <= self.high:
            raise ValueError(f"{value!r} is out of range: it must be {allowed}")
        return int(value) if self.whole else float(value)

    def _place(self, at: object) -> int:
        assert self.axis is not None
        low, high = AXES[self.axis]
        if not ((text := str(at)).isdecimal() and low <= (place := int(text)) <= high):
            raise ValueError(f"the {self.axis} {at!r} is not a whole number from {low} to {high}")
        return place


def checked_table(
    table: Mapping[Any, object], checks: Mapping[str, Callable[[object], Any]]
) -> dict[str, Any]:
    """A table's values as a preset holds them. Raises ValueError with the name that is wrong."""
    values = {}
    for name, value in table.items():
        if name not in checks:
            hint = nearest(str(name), checks)
            raise ValueError(f"{name!r} is not one of {', '.join(checks)}{hint}")
        try:
            values[name] = checks[name](value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    return values


def nearest(word: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """The end of a message that offers the closest spelling, if any is close."""
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=likeness)
    return f"; did you mean {close[0]}?" if close else ""


def number(low: float, high: float, about: str, *, whole: bool = False) -> Any:
    """Declare a plain setting."""
    return field(metadata={"rule": Rule(about, low, high, whole=whole)})


def curve(low: float, high: float, about: str, axis: Axis = "key") -> Any:
    """Declare a setting that is one number, or a table of points."""
    return field(metadata={"rule": Rule(about, low, high, axis)})


def word(choices: Iterable[str], about: str) -> Any:
    """Declare a setting that is one of some words."""
    return field(metadata={"rule": Rule(about, choices=tuple(choices))})
