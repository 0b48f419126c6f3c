"""A preset that is being changed by hand: dials, undo, and the saved sound to compare with."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from gcnsynth.errors import PresetError
from gcnsynth.preset.fields import Rule
from gcnsynth.preset.files import DEFAULT, load, names, parse
from gcnsynth.preset.microphones import FIELDS, SETUPS
from gcnsynth.preset.schema import RULES, Preset

MICROPHONE = "microphone."  # "microphone.0.z" names a field of the first microphone

_GESTURE_S = 1.0  # changes of one setting that follow within this time are undone together
_MOST_STEPS = 200


@dataclass(frozen=True)
class Dial:
    """Lays a setting's values along a travel from 0 to 1."""

    low: float
    high: float
    power: float = 1.0  # over 1 gives the low values more of the travel
    whole: bool = False

    @property
    def log(self) -> bool:
        """Whether equal steps are equal ratios."""
        return 0 < 8 * self.low <= self.high and not self.whole

    def value(self, travel: float) -> float:
        """The value there, without digits that no hand can set."""
        travel = min(max(travel, 0.0), 1.0)
        if self.log:
            exact = self.low * (self.high / self.low) ** travel
            value = float(f"{exact:.3g}")
        else:
            exact = self.low + (self.high - self.low) * travel**self.power
            value = round(exact, 2 - math.floor(math.log10((self.high - self.low) / 2)))
        return round(exact) if self.whole else min(max(value, self.low), self.high)

    def travel(self, value: float) -> float:
        """Where a value lies."""
        value = min(max(value, self.low), self.high)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return float(((value - self.low) / (self.high - self.low)) ** (1 / self.power))


# Where the whole range is more than a hand wants.
_DIALS = {
    "gain_db": Dial(-30, 15),
    "tuning.unison_width": Dial(0, 50, power=4),
    "room.level_db": Dial(-45, 6),
    f"{MICROPHONE}z": Dial(0, 5),
}


def rule(key: str) -> Rule:
    """What a setting, or a microphone's field, may be."""
    return FIELDS[key.rpartition(".")[2]] if key.startswith(MICROPHONE) else RULES[key]


def dial(key: str) -> Dial:
    """The dial of a number, or of a curve's values."""
    own = MICROPHONE + key.rpartition(".")[2] if key.startswith(MICROPHONE) else key
    return _DIALS.get(own) or Dial((each := rule(key)).low, each.high, whole=each.whole)


def value_of(preset: Preset, key: str) -> Any:
    """A setting, or a microphone's field. It is None if there is no such microphone."""
    if not key.startswith(MICROPHONE):
        return attrgetter(key)(preset)
    _, index, name = key.split(".")
    return dict(enumerate(map(vars, preset.mics.microphones))).get(int(index), {}).get(name)


def changed(preset: Preset, settings: dict[str, object]) -> Preset:
    """The preset with other settings, or other fields of its microphones.

    Microphones that have come back to a named set-up are that set-up again.
    """
    plain, microphones = {}, [dict(vars(each)) for each in preset.mics.microphones]
    for key, value in settings.items():
        if not key.startswith(MICROPHONE):
            plain[key] = value
        elif value_of(preset, key) is not None:
            _, index, name = key.split(".")
            microphones[int(index)][name] = value
            plain["mics.setup"] = microphones
    result = load(preset, plain)
    for name, setup in SETUPS.items():
        if "mics.setup" in plain and result.mics.microphones == setup:
            return load(result, {"mics.setup": name})
    return result


def from_bytes(data: bytes, name: str) -> Preset:
    """A preset file's contents. No other file is read, whatever they name."""
    settings = parse(data, name)
    parent, tuning = settings.pop("extends", DEFAULT), settings.get("tuning")
    files = [settings.get(f"tuning.{key}", []) for key in ("scala", "kbm")]
    files += [tuning.get(key, []) for key in ("scala", "kbm")] if isinstance(tuning, dict) else []
    if parent not in names() or not all(isinstance(each, list) for each in files):
        raise PresetError(f"{name} needs other files, so it has to be named with --preset")
    try:
        return load(parent, settings)
    except PresetError as error:
        raise PresetError(f"{name}: {str(error).removeprefix('setting: ')}") from error


class Sheet(NamedTuple):
    """One state of the editing."""

    name: str
    saved: Preset
    preset: Preset


class Editor:
    """Every change can be undone, the choice of another preset too."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.comparing = False
        self.undone: list[Sheet] = []
        self.done: list[Sheet] = []
        self._gesture: tuple[set[str], float] = set(), 0.0

    @property
    def heard(self) -> Preset:
        """The saved sound while comparing, and else the edited one."""
        return self.sheet.saved if self.comparing else self.sheet.preset

    @property
    def edited(self) -> bool:
        """Whether the sound differs from the saved one."""
        return self.sheet.preset != self.sheet.saved

    def change(self, settings: dict[str, object], now: float) -> None:
        """Change the edited sound. `now` is in seconds. A `PresetError` changes nothing."""
        preset = changed(self.sheet.preset, settings)
        keys, last = self._gesture
        if keys == set(settings) and now - last < _GESTURE_S:
            self.sheet, self.comparing = self.sheet._replace(preset=preset), False
        elif preset != self.sheet.preset:
            self._step(self.sheet._replace(preset=preset))
        else:
            return
        self._gesture = set(settings), now

    def open(self, name: str, preset: Preset) -> None:
        """Go to a saved sound."""
        self.go_to(Sheet(name, preset, preset))

    def go_to(self, sheet: Sheet) -> None:
        """Go to any sound, edited or not."""
        if sheet != self.sheet:
            self._step(sheet)

    def settle(self, preset: Preset) -> None:
        """Make do with this, as what was asked for cannot be played."""
        self.sheet, self.comparing = self.sheet._replace(preset=preset), False

    def undo(self) -> None:
        """Take back the last step, if there is one."""
        self._move(self.done, self.undone)

    def redo(self) -> None:
        """Take back the last `undo`."""
        self._move(self.undone, self.done)

    def _step(self, sheet: Sheet) -> None:
        self._move([sheet], self.done)
        self.undone.clear()
        del self.done[:-_MOST_STEPS]

    def _move(self, source: list[Sheet], target: list[Sheet]) -> None:
        if source:
            target.append(self.sheet)
            self.sheet, self.comparing, self._gesture = source.pop(), False, (set(), 0.0)
