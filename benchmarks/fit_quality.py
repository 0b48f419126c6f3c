"""The long checks of the default preset and of `gcnsynth fit`.

python benchmarks/fit_quality.py [default] [seeds] [held-out] [one-velocity] [recovery]
python benchmarks/fit_quality.py --piano FOLDER
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.analysis.score import compare
from gcnsynth.analysis.spectra import decibels, unevenness
from gcnsynth.fit.notes import reading
from gcnsynth.fit.render_notes import NoteRenderer, measured
from gcnsynth.fit.search import fit
from gcnsynth.model.piano import ALL_KEYS

REFERENCE = note_table.load(note_table.REFERENCE).notes
ROUNDS = 3
OTHER_SEEDS = 1, 2, 3

# A small, dull, short-lived piano with another board. The default preset has seen the whole
# reference, so a fit that started from it would prove nothing about keys left out.
STRANGER = {
    "seed": 11,
    "tuning.concert_pitch_hz": 435,
    "tuning.stretch_cents": {21: -35, 69: 0, 108: 20},
    "tuning.unison_cents": 1.5,
    "strings.inharmonicity": {21: 6e-4, 45: 2e-4, 60: 4e-4, 108: 2.5e-2},
    "strings.loss_db_s": 4,
    "strings.friction_db_s": 6,
    "strings.viscosity_db_s": 0.6,
    "hammer.mass_g": {21: 10, 108: 5},
    "hammer.felt_n": {21: 30, 108: 1500},
    "hammer.felt_exponent": 2.5,
    "hammer.strike_point": {21: 0.118, 108: 0.08},
    "hammer.tilt": 0.1,
    "board.admittance_s_kg": 6e-4,
    "board.mobility": 1,
    "board.direct": 0.3,
    "board.ripple": 1,
    "board.radiation_db": {30: -35, 160: 0, 1000: -3, 16000: -25},
    "board.bass_bridge_db": 0,
    "board.brightness_db": -2,
    "board.voicing_db": 0,
    "noises.knock_db": -15,
    "noises.knock_shape_db": {150: 0, 6000: -14},
    "noises.knock_brightness_db": 0,
    "noises.body_db": -22,
    "noises.frame_db": -26,
    "noises.body_shape_db": 0,
    "noises.body_decay_s": 1.2,
}


def summary(heard, goal):
    comparison = compare(heard, goal)
    name, worst = max(comparison.features.items(), key=lambda item: item[1].ratio)
    envelope = comparison.features["envelope_db"].median
    return f"score {comparison.score:.2f}, envelope {envelope:.1f} dB, {name} {worst.ratio:.2f}"


def fit_and_check(start, goal, unseen):
    began = time.monotonic()
    before, after = fit(goal, start, rounds=ROUNDS)
    print(f"  {len(goal)} notes, {time.monotonic() - began:.0f} s")
    print(f"  before:   {summary(before.notes, goal)}")
    print(f"  after:    {summary(after.notes, goal)}")
    print(f"  left out: {summary(measured(after.preset, unseen), unseen)}")
    others = (measured(replace(after.preset, seed=seed), unseen) for seed in OTHER_SEEDS)
    scores = ", ".join(f"{compare(heard, unseen).score:.2f}" for heard in others)
    print(f"  left out, with other seeds: {scores}", flush=True)


def split_reference(is_used):
    used = {strike: note for strike, note in REFERENCE.items() if is_used(*strike)}
    return used, {strike: note for strike, note in REFERENCE.items() if strike not in used}


def default():
    """The default preset against the reference, and its dynamics on all keys up to 72."""
    print(f"  {summary(measured(preset.load(), REFERENCE), REFERENCE)}")
    soft, loud = (measured(preset.load(), [(k, v) for k in range(21, 73)]) for v in (45, 120))
    pairs = list(zip(soft.values(), loud.values(), strict=True))
    level = np.median([b["level_db"] - a["level_db"] for a, b in pairs])
    centroid = np.median([b["centroid_hz"] / a["centroid_hz"] for a, b in pairs])
    print(f"  velocity 45 to 120: {level:+.1f} dB, centroid times {centroid:.2f}")


def seeds():
    """Other seeds: their scores, their most uneven key and their weakest mono sum."""
    for seed in range(6):
        reseeded = preset.load(settings={"seed": seed})
        piano = NoteRenderer(reseeded, ALL_KEYS)
        scale = np.array([piano.note((key, 80), 0.5) for key in ALL_KEYS], float)
        levels = decibels(np.mean(scale**2, axis=(1, 2)))
        mono = decibels(np.mean(scale.mean(axis=2) ** 2, axis=1)) - levels
        print(
            f"  seed {seed}: {summary(measured(reseeded, REFERENCE), REFERENCE)}; "
            f"uneven by {np.abs(unevenness(levels)).max():.1f} dB, mono {mono.min():.1f} dB"
        )


def held_out():
    """From the stranger to every other key of the reference, and then to the rest instead."""
    halves = split_reference(lambda key, _: key % 6 == 3)
    for used, unseen in halves, halves[::-1]:
        fit_and_check(preset.load(settings=STRANGER), used, unseen)


def one_velocity():
    """From the stranger to one velocity of the reference."""
    fit_and_check(preset.load(settings=STRANGER), *split_reference(lambda _, v: v == 70))


def recovery():
    """From the default preset to the stranger's renders; other keys and velocities are left out."""
    stranger = preset.load(settings=STRANGER)
    unseen = [(key, velocity) for key in range(22, 109, 3) for velocity in (58, 108)]
    fit_and_check(preset.load(), measured(stranger, REFERENCE), measured(stranger, unseen))


def another_piano(folder):
    """From the default preset to every other key of a recorded piano, and then to the rest."""
    goal = reading.load(folder).notes
    print(f"  the default preset: {summary(measured(preset.load(), goal), goal)}")
    keys = sorted({key for key, _ in goal})
    halves = [{s: note for s, note in goal.items() if s[0] in keys[n::2]} for n in (0, 1)]
    for used, unseen in halves, halves[::-1]:
        fit_and_check(preset.load(), used, unseen)


def main():
    checks = {
        f.__name__.replace("_", "-"): f for f in (default, seeds, held_out, one_velocity, recovery)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help="default: all")
    parser.add_argument("--piano", type=Path, metavar="FOLDER", help=another_piano.__doc__)
    args = parser.parse_args()
    names = args.checks or ([] if args.piano else list(checks))
    if unknown := set(names) - checks.keys():
        parser.error(f"no such check: {', '.join(sorted(unknown))}")
    for name in names:
        print(f"{name}: {checks[name].__doc__}", flush=True)
        checks[name]()
    if args.piano:
        print(f"{args.piano}: {another_piano.__doc__}", flush=True)
        another_piano(args.piano)


if __name__ == "__main__":
    main()
