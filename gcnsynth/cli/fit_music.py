"""The half of `gcnsynth fit` that takes recordings of music with their MIDI."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gcnsynth.cli import options
from gcnsynth.cli.messages import say
from gcnsynth.errors import OptionError
from gcnsynth.fit import plot
from gcnsynth.preset import Preset

if TYPE_CHECKING:
    from gcnsynth.analysis.note_table import Report

SETTINGS: dict[str, object] = {}
ROUNDS = 6


def is_music(args: argparse.Namespace) -> bool:
    """Whether there is a recording with MIDI."""
    from gcnsynth.fit.music import pairs

    found, alone = pairs.find(args.source, args.midi)
    if not found and any(map(pairs.is_midi, alone)):
        say(
            f"{args.source}: no recording is named like a MIDI file, so single notes are looked for"
        )
    return bool(found)


def check(args: argparse.Namespace) -> None:
    """Refuse the options that only a fit to notes takes."""
    for name in "brightening", "pitch":
        if getattr(args, name) is not None:
            raise OptionError(f"--{name} is for a fit to notes; with MIDI it is not needed")


def inputs(args: argparse.Namespace) -> list[Path]:
    """The files that will be read, which no output may replace."""
    from gcnsynth.fit.music import pairs

    found, alone = pairs.find(args.source, args.midi)
    return [*alone, *(path for pair in found for path in pair)]


def fit(
    args: argparse.Namespace, start: Preset, report: "Report", picture: BinaryIO | None
) -> tuple[Preset, str]:
    """The fitted preset and the distances to print. The plot goes to `picture`."""
    from gcnsynth.fit.music import pairs, search, takes
    from gcnsynth.fit.music.plot import draw

    found, alone = pairs.find(args.source, args.midi)
    read, notices = takes.read_all(found)
    for line in [*(f"{path}: left out, as it has no partner" for path in alone), *notices]:
        say(line)
    result = search.fit(
        read,
        start,
        rounds=args.rounds,
        kept={*options.settings(args), *(["mics.setup"] if args.mics else [])},
        backend=args.backend,
        report=report,
    )
    for take in result.takes:
        if take.guessed_s >= 1:
            say(f"{take.name}: its MIDI has no sustain pedal; {take.guessed_s:.0f} s were heard")
    if all(np.ptp(take.notes.velocity) == 0 for take in read):
        say("all notes have one velocity, so the touch could not be fitted")
    if picture:
        draw(picture, plot.kind(args.plot), result)
    seconds = sum(passage.seconds for passage in result.held_back)
    return result.preset, (
        f"log-mel distance {result.distance(result.before):.2f} dB before, "
        f"{result.distance(result.after):.2f} dB after, on {seconds:.0f} s that were held back"
    )
