"""`gcnsynth export`: a preset as an SFZ sample library."""

import argparse
from pathlib import Path

from gcnsynth.cli import options
from gcnsynth.cli.messages import ProgressBar, say
from gcnsynth.engine.options import Sound
from gcnsynth.files.encoding import SAMPLE_BYTES, Encoding
from gcnsynth.sampling import library
from gcnsynth.system.process import unwinding_on_termination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's options."""
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE.sfz", help="the new library")
    add("--layers", type=int, default=library.LAYERS, metavar="N", help="of velocity; default: 6")
    add("--type", choices=("flac", "wav"), default="flac", help="of the samples (default: flac)")
    add("--format", choices=SAMPLE_BYTES, default="pcm16", help="default: pcm16")
    add("--rate", type=int, default=Sound.rate, metavar="HZ", help="8000 to 192000; default: 48000")
    add("--overwrite", action="store_true", help="replace an earlier library of that name")
    options.add_sound_options(parser)


def run(args: argparse.Namespace) -> int:
    """Write the library, and say what it holds."""
    sound = Sound(**(options.sound_options(args) | {"rate": args.rate}))
    encoding = Encoding(type=args.type, format=args.format)
    with unwinding_on_termination(), ProgressBar(args.output.name, library.STEPS) as bar:
        summary = library.write(
            args.output,
            sound,
            encoding,
            layer_count=args.layers,
            overwrite=args.overwrite,
            advance=bar.advance,
        )
    say(
        f"wrote {args.output}, and {summary.samples} samples "
        f"({summary.size / 1e6:.0f} MB) in {summary.folder}"
    )
    return 0
