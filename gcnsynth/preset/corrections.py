"""Corrections key by key: where one piano's keys stray from the smooth curves of its preset."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from gcnsynth.preset.fields import AXES, Rule, checked_table

SECTION = "corrections"
MOST_PARTIALS = 64


@dataclass(frozen=True)
class Correction:
    """One key's. The lists run from the first partial, and later partials are left alone."""

    key: int
    cents: float = 0.0
    inharmonicity: float = 1.0
    damper: float = 1.0
    partials_db: tuple[float, ...] = ()
    partials_decay: tuple[float, ...] = ()


FIELDS = {
    "cents": Rule("added to the pitch", -100, 100),
    "inharmonicity": Rule("factor on strings.inharmonicity", 0.25, 4),
    "damper": Rule("factor on dampers.decay_s", 0.25, 4),
    "partials_db": Rule("added to the level of each partial", -24, 24),
    "partials_decay": Rule("factor on how fast each partial dies", 0.25, 4),
}


def checked(key: str, table: object) -> Correction:
    """One line of the section. Raises ValueError with what is wrong."""
    low, high = AXES["key"]
    if not (key.isdecimal() and key == str(int(key)) and low <= int(key) <= high):
        raise ValueError(
            f"a correction is named by its key, from {low} to {high}, "
            f"like {SECTION}.60 = {{ cents = 2 }}"
        )
    if not isinstance(table, Mapping):
        raise ValueError(f"{table!r} is not a table like {{ cents = 2, partials_db = [-3, 1] }}")
    checks = {
        name: partial(_listed, rule) if name.startswith("partials_") else rule.check
        for name, rule in FIELDS.items()
    }
    return Correction(int(key), **checked_table(table, checks))


def _listed(rule: Rule, value: object) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or len(value) > MOST_PARTIALS:
        raise ValueError(f"it must be a list of up to {MOST_PARTIALS} numbers")
    return tuple(map(rule.check, value))


def lines(corrections: tuple[Correction, ...]) -> list[str]:
    """The section as TOML, or nothing if it is empty."""
    text = ["", f"[{SECTION}]"]
    text += [f"# {name}: {r.about} ({r.low:g} to {r.high:g})" for name, r in FIELDS.items()]
    for each in corrections:
        plain = vars(Correction(each.key))
        values = (
            f"{name} = {list(map(float, value)) if isinstance(value, tuple) else float(value)}"
            for name, value in vars(each).items()
            if value != plain[name]
        )
        text.append(f"{each.key} = {{ {', '.join(values)} }}")
    return text if corrections else []
