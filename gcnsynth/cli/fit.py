"""`gcnsynth fit`: a preset from a recording. This file has what music and notes share."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gcnsynth import preset
from gcnsynth.backends.choice import BACKENDS
from gcnsynth.cli import fit_music, fit_notes, options
from gcnsynth.cli.messages import ProgressBar, say
from gcnsynth.engine.options import Sound
from gcnsynth.errors import OptionError, OutputError
from gcnsynth.files import atomic
from gcnsynth.fit import plot
from gcnsynth.midi import plain_text
from gcnsynth.system.process import unwinding_on_termination

if TYPE_CHECKING:
    from gcnsynth.analysis.note_table import Report

_MOST_ROUNDS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a recording, a folder of music with MIDI or of single notes, or an SFZ file",
    )
    add("midi", type=Path, nargs="?", metavar="MIDI", help="what a recording of music plays")
    add("-o", "--output", type=Path, required=True, metavar="FILE.toml", help="the new preset")
    add("--overwrite", action="store_true", help="replace an earlier preset of that name")
    add("--plot", type=Path, metavar="FILE.png", help="draw the comparison (png, svg or pdf)")
    add(
        "--rounds",
        type=int,
        metavar="N",
        help=f"default: {fit_music.ROUNDS} for music, {fit_notes.ROUNDS} for notes",
    )
    add("--backend", choices=BACKENDS, default="auto", help="default: the first that works")
    options.add_preset_options(parser, mics="fitted to music; close for notes")
    fit_notes.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    """Fit, write the preset, and print the scores."""
    _check(args)
    half = fit_music if fit_music.is_music(args) else fit_notes
    if args.rounds is None:
        args.rounds = half.ROUNDS
    half.check(args)
    settings = half.SETTINGS | options.settings(args)
    sound = Sound(preset=args.preset, settings=settings, seed=args.seed, mics=args.mics)
    start = sound.instrument
    outputs = [path for path in (args.output, args.plot) if path]
    inputs = [*half.inputs(args), *sound.files]
    for path in outputs:
        atomic.refuse_inputs(path, inputs)
    _check_name(args.output)
    # A render can be made again, but a preset may hold hours of a user's own changes.
    if not args.overwrite and _holds_something(args.output):
        raise OutputError(f"{args.output} exists: choose another name, or add --overwrite")
    # Opened first, so that a place that cannot be written is found before the work.
    with unwinding_on_termination(), atomic.replacing_all(outputs) as files:
        with _progress() as report:
            fitted, scores = half.fit(args, start, report, files[1] if args.plot else None)
        text = preset.dump(replace(fitted, description=_description(args)))
        with atomic.explained(args.output):
            files[0].write(text.encode(errors="replace"))
    stream = sys.stderr if any(map(atomic.is_device, outputs)) else sys.stdout
    print(scores, file=stream)
    return 0


def _check(args: argparse.Namespace) -> None:
    if not 0 <= (args.rounds or 0) <= _MOST_ROUNDS:
        raise OptionError(f"--rounds must be from 0 to {_MOST_ROUNDS}, not {args.rounds}")
    if args.plot:
        plot.kind(args.plot)
        if os.path.realpath(args.plot) == os.path.realpath(args.output):
            raise OptionError(f"{args.plot}: the plot and the preset need a file each")


def _check_name(output: Path) -> None:
    """A slip after `-o` must not cost a recording that this fit does not read."""
    from gcnsynth.analysis.audio_files import is_audio
    from gcnsynth.fit.music.pairs import is_midi
    from gcnsynth.fit.notes.sources import is_sfz

    if is_audio(output) or is_midi(output) or is_sfz(output):
        raise OptionError(f"{output}: -o names the new preset, such as my.toml")


def _holds_something(path: Path) -> bool:
    return os.path.isfile(path) and not atomic.is_device(path) and path.stat().st_size > 0  # noqa: PTH113


def _description(args: argparse.Namespace) -> str:
    from gcnsynth.fit.music import pairs

    source = pairs.find(args.source, args.midi)[0][0].audio if args.midi else args.source
    return f"Fitted to {plain_text(Path(os.path.abspath(source)).name)}"  # noqa: PTH100


@contextmanager
def _progress() -> Iterator["Report"]:
    """A line for each stage, and on a terminal a bar."""
    stage, bar, shown = "", ProgressBar(""), 0.0

    def report(doing: str, done: float) -> None:
        nonlocal stage, bar, shown
        if doing != stage:
            stack.close()
            stage, bar, shown = doing, stack.enter_context(ProgressBar(doing, 1)), 0.0
            say(doing)
        bar.advance(done - shown)
        shown = done

    with ExitStack() as stack:
        yield report
