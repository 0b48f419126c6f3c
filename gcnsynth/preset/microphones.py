"""Microphones: the set-ups that have names, and those that a preset lists itself."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields

from gcnsynth.preset.fields import Rule, checked_table

MOST_MICROPHONES = 4


@dataclass(frozen=True)
class Microphone:
    """One microphone. It points at the middle of the soundboard, unless it is turned."""

    x: float
    y: float
    z: float
    pan: float = 0.0
    gain_db: float = 0.0
    pattern: float = 0.0
    turn_deg: float = 0.0


FIELDS = {
    "x": Rule("metres along the keyboard, from its bass end", -30, 30),
    "y": Rule("metres from the front of the keys towards the tail", -30, 30),
    "z": Rule("metres above the floor", 0, 15),
    "pan": Rule("-1 is left, 1 is right", -1, 1),
    "gain_db": Rule("against the other microphones", -40, 12),
    "pattern": Rule("0 hears all round, 0.5 is a cardioid, 1 a figure of eight", 0, 1),
    "turn_deg": Rule("clockwise, seen from above", -180, 180),
}

# Each pair is wired so that the bass is on the left, as the player hears it.
SETUPS = {
    "close": (Microphone(0.5, 1.2, 1.2, -1), Microphone(1.0, 0.7, 1.2, 1)),
    "player": (
        Microphone(0.64, -0.3, 1.25, -1, pattern=0.4, turn_deg=-70),
        Microphone(0.82, -0.3, 1.25, 1, pattern=0.4, turn_deg=70),
    ),
    "recording": (
        Microphone(1.75, 1.92, 1.54, -1, pattern=0.5, turn_deg=55),
        Microphone(2.0, 1.1, 1.54, 1, pattern=0.5, turn_deg=-55),
    ),
    "hall": (Microphone(6.5, 3.1, 2.4, -1), Microphone(6.8, 1.9, 2.4, 1)),
}


def listed(tables: list[object]) -> tuple[Microphone, ...]:
    """The microphones in a preset's list. Raises ValueError with what is wrong."""
    if not 1 <= len(tables) <= MOST_MICROPHONES:
        raise ValueError(f"there must be 1 to {MOST_MICROPHONES} microphones, not {len(tables)}")
    microphones = []
    for number, table in enumerate(tables, 1):
        try:
            microphones.append(_microphone(table))
        except ValueError as error:
            raise ValueError(f"microphone {number}: {error}") from error
    return tuple(microphones)


def _microphone(table: object) -> Microphone:
    if isinstance(table, Microphone):
        table = vars(table)
    if not isinstance(table, Mapping):
        raise ValueError(f"{table!r} is not a table like {{ x = 2, y = 1, z = 1.5, pan = -1 }}")
    values = checked_table(table, {name: rule.check for name, rule in FIELDS.items()})
    for each in fields(Microphone):
        if each.default is MISSING and each.name not in values:
            raise ValueError(f"it needs {each.name}, in {FIELDS[each.name].about}")
    return Microphone(**values)
