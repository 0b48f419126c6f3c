"""Work out the curves of concert-grand again, and say how far the shipped ones are from them.

    python benchmarks/default_preset.py [--write]

It fits default_start.toml to the reference's notes, heard close by, and then sets the balance of
the registers. That takes a few minutes. Another processor rounds otherwise, and so ends a little
way off.
"""

import argparse
import re
from operator import attrgetter
from pathlib import Path

import numpy as np

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.fit import search
from gcnsynth.fit.parameters import PARAMETERS
from gcnsynth.system.resources import PRESETS

START = Path(__file__).with_name("default_start.toml")
ROUNDS = 2
# Fits of the beats and decays end in many places that are about as good for one seed. The start
# holds those of the fit with the best median score over six seeds.
KEPT = (
    "tuning.unison_cents",
    "strings.loss_db_s",
    "strings.friction_db_s",
    "strings.viscosity_db_s",
    "strings.sideways_cents",
    "strings.sideways_coupling",
    "hammer.tilt",
    "board.admittance_s_kg",
    "board.mobility",
)
# The reference's dynamics are narrow. This gives it those of other grands.
BRIGHTENING = 1.6
# A sample library's levels do not tell the balance that a pianist has. With this one, a
# transcriber hears all registers of real music at the velocities that were played (realism.py).
BALANCE_DB = preset.Curve(((33, 2.5), (45, 0.7), (57, 0.5), (69, -1.3), (81, -1.8)))
MIDDLE_KEY, MIDDLE_DB = 57, 4.0
FITTED = [*(each.name for each in PARAMETERS), "tuning.stretch_cents", "strings.inharmonicity"]


def balanced(piano):
    """With the registers in balance, and the middle where `gain_db` expects it."""
    curve = piano.board.voicing_db
    shift = MIDDLE_DB - curve(MIDDLE_KEY) - BALANCE_DB(MIDDLE_KEY)
    points = {key: round(float(db + BALANCE_DB(key) + shift), 1) for key, db in curve.points}
    return preset.load(piano, {"board.voicing_db": points})


def written(text, piano):
    """A preset file's text with the fitted settings of this piano."""
    for name in FITTED:
        section, _, field = name.partition(".")
        value = attrgetter(name)(piano)
        if isinstance(value, preset.Curve):
            value = "{ " + ", ".join(f"{at} = {v:g}" for at, v in value.points) + " }"
        text = re.sub(
            rf"(\[{section}\].*?\n{field} = )[^\n]*", rf"\g<1>{value}", text, count=1, flags=re.S
        )
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help="put them into the shipped preset")
    args = parser.parse_args()
    goal = note_table.load(note_table.REFERENCE).notes
    start = preset.load(START, {"mics.setup": "close", "gain_db": 0})
    after = search.fit(
        goal, start, rounds=ROUNDS, brightening=BRIGHTENING, kept=KEPT, backend="cpu"
    )[1]
    piano, shipped = balanced(after.preset), preset.load()
    print(
        f"score {after.comparison.score:.2f}; distance in the fit's steps, at the furthest point:"
    )
    for each in PARAMETERS:
        print(f"  {each.name:28}{np.abs(each.read(piano) - each.read(shipped)).max():.2f}")
    if args.write:
        path = PRESETS / f"{preset.DEFAULT}.toml"
        path.write_text(written(path.read_text(encoding="utf-8"), piano), encoding="utf-8")


if __name__ == "__main__":
    main()
