"""A keyboard's own touch: its velocities and its sustain pedal, mapped onto the piano's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from gcnsynth.errors import OptionError
from gcnsynth.live import stored
from gcnsynth.midi.protocol import (
    CONTROL_CHANGE,
    DATA_MAX,
    KIND_MASK,
    SILENT_VELOCITY,
    SUSTAIN,
    is_press,
)

FILE, FORMAT = "touch.json", 1
TARGETS = {"soft": 32, "middle": 68, "loud": 108}  # the piano's velocities for pp, mf and ff
STEPS = (*TARGETS, "pedal")
LEAST_NOTES = 5

_LEAST_APART = 4  # between the velocities of two ways of playing
_LEAST_TRAVEL = 16
_PEDAL_SLACK = 0.03  # of its travel at each end, as a worn pedal does not come back exactly
# ALSA, a2jmidid, Windows and `ports.rtmidi` number a port by the order of plugging in.
_NUMBERING = re.compile(r" \d+:\d+$| \[\d+(/\d+)?\]|^\d+- ")


@dataclass(frozen=True)
class Calibration:
    """What a keyboard sends for each of `TARGETS`, and for the pedal when up and when down."""

    velocities: tuple[int, ...] = tuple(TARGETS.values())
    pedal: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for (softer, low), (louder, high) in pairwise(zip(TARGETS, self.velocities, strict=True)):
            if not SILENT_VELOCITY <= low <= high - _LEAST_APART <= DATA_MAX - _LEAST_APART:
                raise OptionError(
                    f"{louder} playing (velocity {high}) must be clearly louder than {softer} "
                    f"playing ({low}): see that the keyboard is not set to a fixed touch"
                )
        if self.pedal is not None:
            up, down = self.pedal
            if abs(down - up) < _LEAST_TRAVEL:
                raise OptionError(f"the pedal moved only from {up} to {down}: press it right down")

    def velocity_table(self) -> list[int]:
        """The piano's velocity for each that is sent. A release and a silent press stay so."""
        audible = SILENT_VELOCITY + 1
        points = {audible: audible, DATA_MAX: DATA_MAX}
        points |= dict(zip(self.velocities, TARGETS.values(), strict=True))
        sent, played = np.transpose(sorted(points.items()))
        curve = np.interp(np.arange(audible, DATA_MAX + 1), sent, played)
        return [0, SILENT_VELOCITY, *np.rint(curve).astype(int).tolist()]

    def pedal_table(self, *, invert: bool = False) -> list[int]:
        """The same for the sustain pedal. A measured one already tells which way it works."""
        sent = np.arange(DATA_MAX + 1)
        if self.pedal is None:
            return list((sent[::-1] if invert else sent).tolist())
        up, down = self.pedal
        depth = np.interp(
            (sent - up) / (down - up), [_PEDAL_SLACK, 1 - _PEDAL_SLACK], [0, DATA_MAX]
        )
        return list(np.rint(depth).astype(int).tolist())


class Calibrator:
    """Listens to one keyboard through each of `STEPS`: the first that is played."""

    def __init__(self) -> None:
        self.keyboard: str | None = None
        self._heard: list[list[int]] = [[]]

    @property
    def step(self) -> str:
        """What is asked for now."""
        return STEPS[len(self._heard) - 1]

    @property
    def heard(self) -> Sequence[int]:
        """The values of this step so far."""
        return self._heard[-1]

    def hear(self, keyboard: str, status: int, number: int, value: int) -> None:
        """Take a message as the keyboard sent it."""
        if self.step in TARGETS:
            wanted = is_press(status, value)
        else:
            wanted = status & KIND_MASK == CONTROL_CHANGE and number == SUSTAIN
        if wanted and self.keyboard in (None, keyboard):
            self.keyboard = keyboard
            self._heard[-1].append(value)

    def advance(self) -> Calibration | None:
        """Go on to the next step, or return the result. A step that fails begins again."""
        if self.step in TARGETS and len(self.heard) < LEAST_NOTES:
            raise OptionError(f"play at least {LEAST_NOTES} notes first")
        if len(self._heard) >= len(TARGETS):
            medians = (round(np.median(each)) for each in self._heard[: len(TARGETS)])
            try:
                result = Calibration(tuple(medians))
            except OptionError:
                self._heard = [[]]
                raise
            if self.step not in TARGETS:
                return self._with_pedal(result)
        self._heard.append([])
        return None

    def _with_pedal(self, result: Calibration) -> Calibration:
        if not self.heard:
            return result
        values, self._heard[-1] = self.heard, []
        up = values[-1]  # it has been let go
        return replace(result, pedal=(up, max(values, key=lambda value: abs(value - up))))


def keyboard_name(port: str) -> str:
    """A port's name without the numbers that change when it is plugged in again."""
    return _NUMBERING.sub("", port)


def load() -> dict[str, Calibration]:
    """The user's calibrations, by `keyboard_name`."""
    return stored.read(FILE, FORMAT, _parse)


def keep(keyboard: str, calibration: Calibration | None) -> dict[str, Calibration]:
    """Store one keyboard's calibration, or forget it. Returns all."""
    every = load() | {keyboard: calibration}
    kept = {name: each for name, each in every.items() if each}
    stored.write(FILE, FORMAT, {"keyboards": {name: asdict(each) for name, each in kept.items()}})
    return kept


def _parse(fields: Mapping[str, Any]) -> dict[str, Calibration]:
    return {
        name: Calibration(tuple(each["velocities"]), each["pedal"] and tuple(each["pedal"]))
        for name, each in fields.get("keyboards", {}).items()
    }
