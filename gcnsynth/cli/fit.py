"""`gcnsynth fit`: a preset from recorded notes."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gcnsynth import preset
from gcnsynth.backends.choice import BACKENDS
from gcnsynth.cli import options
from gcnsynth.cli.messages import say
from gcnsynth.engine.options import Sound
from gcnsynth.errors import OptionError
from gcnsynth.files import atomic
from gcnsynth.fit import plot
from gcnsynth.midi import plain_text
from gcnsynth.system.process import unwinding_on_termination

if TYPE_CHECKING:
    from gcnsynth.analysis.note_table import Report
    from gcnsynth.analysis.score import Comparison

_ROUNDS, _MOST_ROUNDS = 3, 20
_MICS = "close"  # as single notes are usually recorded
_BRIGHTENING = 1.0, 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    add = parser.add_argument
    add("notes", type=Path, metavar="NOTES", help="a folder of k060_v070.wav files, or a table")
    add("-o", "--output", type=Path, required=True, metavar="FILE.toml", help="the new preset")
    add("--plot", type=Path, metavar="FILE.png", help="draw the comparison (png, svg or pdf)")
    add("--rounds", type=int, default=_ROUNDS, metavar="N", help="default: %(default)s")
    add(
        "--brightening",
        type=float,
        metavar="FACTOR",
        help="the least rise in centroid from velocity 45 to 120, in the bass and tenor",
    )
    add("--backend", choices=BACKENDS, default="auto", help="default: the fastest that works")
    options.add_preset_options(parser, mics=_MICS)


def run(args: argparse.Namespace) -> int:
    """Fit, write the preset, and print the scores."""
    _check(args)
    settings = {"mics.setup": _MICS} | options.settings(args)
    sound = Sound(preset=args.preset, settings=settings, seed=args.seed, mics=args.mics)
    start = sound.instrument

    from gcnsynth.analysis import note_table
    from gcnsynth.fit import search

    outputs = [path for path in (args.output, args.plot) if path]
    inputs = [*note_table.files(args.notes), *sound.files]
    for path in outputs:
        atomic.refuse_inputs(path, inputs)
    # Opened first, so that a place that cannot be written is found before the work.
    with unwinding_on_termination(), atomic.replacing_all(outputs) as files:
        with _progress() as report:
            goal, found = note_table.load(args.notes, report)
            before, after = search.fit(
                goal,
                start,
                rounds=args.rounds,
                brightening=args.brightening,
                backend=args.backend,
                report=report,
            )
        description = f"Fitted to {plain_text(Path(os.path.abspath(args.notes)).name)}"  # noqa: PTH100
        text = preset.dump(replace(after.preset, description=description))
        with atomic.explained(args.output):
            files[0].write(text.encode(errors="replace"))
        if args.plot:
            plot.draw(files[1], plot.kind(args.plot), goal, before, after)
    if found > len(goal):
        say(f"an even choice of {len(goal)} of the {found} notes was used")
    stream = sys.stderr if any(map(atomic.is_device, outputs)) else sys.stdout
    print(_table(before.comparison, after.comparison), file=stream)
    return 0


def _check(args: argparse.Namespace) -> None:
    if not 0 <= args.rounds <= _MOST_ROUNDS:
        raise OptionError(f"--rounds must be from 0 to {_MOST_ROUNDS}, not {args.rounds}")
    low, high = _BRIGHTENING
    if args.brightening is not None and not low <= args.brightening <= high:
        raise OptionError(f"--brightening must be from {low:g} to {high:g}, not {args.brightening}")
    if args.plot:
        plot.kind(args.plot)
        if os.path.realpath(args.plot) == os.path.realpath(args.output):
            raise OptionError(f"{args.plot}: the plot and the preset need a file each")


@contextmanager
def _progress() -> Iterator["Report"]:
    """A bar for each stage on a terminal, and a line for each anywhere else."""
    from rich import console, progress

    screen = console.Console(stderr=True, markup=False)
    columns = progress.TextColumn("{task.description}"), progress.BarColumn()
    bars = progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=screen,
        transient=True,
        disable=not screen.is_terminal,
    )
    stages: dict[str, progress.TaskID] = {}

    def report(doing: str, done: float) -> None:
        if doing not in stages:
            for stage in stages.values():
                bars.update(stage, completed=1)
            stages[doing] = bars.add_task(doing, total=1)
            if bars.disable:
                say(doing)
        bars.update(stages[doing], completed=done)

    with bars:
        yield report


def _table(before: "Comparison", after: "Comparison") -> str:
    def ratio(comparison: "Comparison", name: str) -> str:
        return f"{comparison.features[name].ratio:8.2f}"

    rows = [f"{name:20}{ratio(before, name)}{ratio(after, name)}" for name in after.features]
    verdict = f"score {before.score:.2f} before, {after.score:.2f} after, over {after.notes} notes"
    heading = f"{'error':20}{'before':>8}{'after':>8}   (1 is the error between real grands)"
    return "\n".join([heading, *rows, verdict])
