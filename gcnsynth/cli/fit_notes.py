"""The half of `gcnsynth fit` that takes single notes."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gcnsynth.cli.messages import say
from gcnsynth.errors import OptionError
from gcnsynth.fit import plot
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import RULES

if TYPE_CHECKING:
    from gcnsynth.analysis.note_table import Report
    from gcnsynth.analysis.score import Comparison

SETTINGS = {"mics.setup": "close"}  # as single notes are usually recorded
ROUNDS = 3
_BRIGHTENING = 1.0, 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that only a fit to notes takes."""
    add = parser.add_argument_group("from notes").add_argument
    add(
        "--pitch",
        type=float,
        metavar="HZ",
        help="about where A4 is (default: by the names, or 440)",
    )
    add(
        "--brightening",
        type=float,
        metavar="FACTOR",
        help="the least rise in centroid from velocity 45 to 120, in the bass and tenor",
    )


def check(args: argparse.Namespace) -> None:
    """Refuse options that are out of range."""
    rule = RULES["tuning.concert_pitch_hz"]
    if args.pitch is not None and not rule.low <= args.pitch <= rule.high:
        raise OptionError(
            f"--pitch must be from {rule.low:g} to {rule.high:g} Hz, not {args.pitch}"
        )
    low, high = _BRIGHTENING
    if args.brightening is not None and not low <= args.brightening <= high:
        raise OptionError(f"--brightening must be from {low:g} to {high:g}, not {args.brightening}")


def inputs(args: argparse.Namespace) -> list[Path]:
    """The files that will be read, which no output may replace."""
    from gcnsynth.fit.notes import sources

    return sources.files(args.source)


def fit(
    args: argparse.Namespace, start: Preset, report: "Report", picture: BinaryIO | None
) -> tuple[Preset, str]:
    """The fitted preset and the scores to print. The plot goes to `picture`."""
    from gcnsynth.fit import search
    from gcnsynth.fit.notes import reading

    goal, _, notices = reading.load(args.source, args.pitch, report)
    for line in notices:
        say(line)
    before, after = search.fit(
        goal,
        start,
        rounds=args.rounds,
        brightening=args.brightening,
        backend=args.backend,
        report=report,
    )
    if picture:
        plot.draw(picture, plot.kind(args.plot), goal, before, after)
    return after.preset, _table(before.comparison, after.comparison)


def _table(before: "Comparison", after: "Comparison") -> str:
    def ratio(comparison: "Comparison", name: str) -> str:
        return f"{comparison.features[name].ratio:8.2f}"

    rows = [f"{name:20}{ratio(before, name)}{ratio(after, name)}" for name in after.features]
    verdict = f"score {before.score:.2f} before, {after.score:.2f} after, over {after.notes} notes"
    heading = f"{'error':20}{'before':>8}{'after':>8}   (1 is the error between real grands)"
    return "\n".join([heading, *rows, verdict])
