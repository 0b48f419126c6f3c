"""The half of `gcnsynth fit` that takes single notes."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gcnsynth.cli.messages import say
from gcnsynth.errors import OptionError
from gcnsynth.fit import plot
from gcnsynth.preset import Preset

if TYPE_CHECKING:
    from gcnsynth.analysis.note_table import Report
    from gcnsynth.analysis.score import Comparison

SETTINGS = {"mics.setup": "close"}  # as single notes are usually recorded
_ROUNDS, _MOST_ROUNDS = 3, 20
_BRIGHTENING = 1.0, 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that only a fit to notes takes."""
    add = parser.add_argument_group("from notes").add_argument
    add("--rounds", type=int, default=_ROUNDS, metavar="N", help="default: %(default)s")
    add(
        "--brightening",
        type=float,
        metavar="FACTOR",
        help="the least rise in centroid from velocity 45 to 120, in the bass and tenor",
    )


def check(args: argparse.Namespace) -> None:
    """Refuse options that are out of range."""
    if not 0 <= args.rounds <= _MOST_ROUNDS:
        raise OptionError(f"--rounds must be from 0 to {_MOST_ROUNDS}, not {args.rounds}")
    low, high = _BRIGHTENING
    if args.brightening is not None and not low <= args.brightening <= high:
        raise OptionError(f"--brightening must be from {low:g} to {high:g}, not {args.brightening}")


def inputs(args: argparse.Namespace) -> list[Path]:
    """The files that will be read, which no output may replace."""
    from gcnsynth.analysis import note_table

    return list(note_table.files(args.source))


def fit(
    args: argparse.Namespace, start: Preset, report: "Report", picture: BinaryIO | None
) -> tuple[Preset, str]:
    """The fitted preset and the scores to print. The plot goes to `picture`."""
    from gcnsynth.analysis import note_table
    from gcnsynth.fit import search

    goal, found = note_table.load(args.source, report)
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
    if found > len(goal):
        say(f"an even choice of {len(goal)} of the {found} notes was used")
    return after.preset, _table(before.comparison, after.comparison)


def _table(before: "Comparison", after: "Comparison") -> str:
    def ratio(comparison: "Comparison", name: str) -> str:
        return f"{comparison.features[name].ratio:8.2f}"

    rows = [f"{name:20}{ratio(before, name)}{ratio(after, name)}" for name in after.features]
    verdict = f"score {before.score:.2f} before, {after.score:.2f} after, over {after.notes} notes"
    heading = f"{'error':20}{'before':>8}{'after':>8}   (1 is the error between real grands)"
    return "\n".join([heading, *rows, verdict])
