"""`gcnsynth render` for one file."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from gcnsynth.cli import options
from gcnsynth.cli.messages import say, say_limited
from gcnsynth.cli.progress import ProgressBar
from gcnsynth.errors import OptionError, OutputError
from gcnsynth.offline import atomic
from gcnsynth.offline.encoding import TYPES, Encoding, type_of
from gcnsynth.offline.export import Recipe, Watcher, export
from gcnsynth.offline.rendering import Rendering
from gcnsynth.sound import Sound


class _Reporter(Watcher):
    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar

    def opened(self, rendering: Rendering) -> None:
        engine = rendering.pipeline.engine
        say(f"rendering on {engine.backend} ({engine.device})")
        self._bar.total = rendering.frames

    def rendered(self, frames: int) -> None:
        self._bar.advance(frames)


def render_one(args: argparse.Namespace) -> None:
    """Render the only input."""
    name = args.inputs[0]
    path = _output_path(name, args)
    stream = path is None or atomic.is_device(path)
    encoding = Encoding(
        type=_type(path, stream, args.type),
        format=args.format,
        mono=args.mono,
        normalize=args.normalize,
    )
    recipe = Recipe(
        Sound(rate=args.rate, **options.sound_options(args)), options.span(args), encoding
    )
    if path:
        atomic.refuse_inputs(path, [0 if name == "-" else Path(name)])
    performance = options.read_performance(name, args)
    try:
        with ExitStack() as stack:
            file = stack.enter_context(atomic.replacing(path) if path else _standard_output())
            bar = stack.enter_context(ProgressBar(performance.name))
            folder = path.parent if path and not stream else None
            summary = export(performance, recipe, file, _Reporter(bar), folder=folder)
    except BrokenPipeError:
        return
    say_limited(summary.limited_db)


def _output_path(name: str, args: argparse.Namespace) -> Path | None:
    """Where the audio goes; nothing for standard output."""
    if args.output is not None:
        return None if args.output == "-" else Path(args.output)
    if name == "-":
        raise OptionError("standard input has no name: give -o FILE.wav, or -o - for a pipe")
    path = Path(f"{Path(name).stem}.{args.type or 'wav'}")
    # A WAV beside a MIDI file may well be the real recording.
    if os.path.lexists(path) and not args.overwrite:
        raise OutputError(f"{path} exists: name it with -o, or add --overwrite, to replace it")
    return path


def _type(path: Path | None, stream: bool, asked: str | None) -> str:
    named = type_of(path) if path else None
    if named and asked and named != asked:
        raise OptionError(f"{path}: the suffix does not go with --type {asked}")
    if not (named or asked or stream):
        suffixes = ", ".join(f".{name}" for name in TYPES)
        raise OptionError(f"{path}: end the name in one of {suffixes}, or in / for a folder")
    return named or asked or "wav"


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    if sys.stdout.isatty():
        raise OutputError("standard output is a terminal: pipe it into a player, or give -o FILE")
    # A stream of our own leaves nothing in sys.stdout that would fail again at exit.
    with (
        atomic.explained("standard output"),
        open(sys.stdout.fileno(), "wb", closefd=False) as file,
    ):
        yield file
