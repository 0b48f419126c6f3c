"""`gcnsynth render`: its options, and the choice between one file and a batch."""

import argparse

from gcnsynth.cli import options
from gcnsynth.cli.termination import unwinding_on_termination
from gcnsynth.offline.encoding import SAMPLE_BYTES, TYPES
from gcnsynth.offline.normalize import PEAK_DB
from gcnsynth.sound import Sound


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "inputs", nargs="+", metavar="FILE", help="MIDI files or folders; - is standard input"
    )
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="OUT", help="a file, a folder/, or - (default: ./NAME.wav)")
    add("--type", choices=TYPES, help="default: by the output's suffix, or wav")
    add("--format", choices=SAMPLE_BYTES, help="of the samples (default: pcm24)")
    add(
        "--rate", type=int, default=Sound.rate, metavar="HZ", help="8000 to 192000 (default: 48000)"
    )
    add("--mono", action="store_true", help="the mean of left and right")
    add("--normalize", action="store_true", help=f"bring the peak to {PEAK_DB:g} dBFS")
    add("--overwrite", action="store_true", help="also replace files that -o does not name")
    options.add_file_options(parser)
    options.add_sound_options(parser)


def run(args: argparse.Namespace) -> int:
    """Render, and return the exit status."""
    from gcnsynth.cli.render_one import render_one

    with unwinding_on_termination():
        render_one(args)
    return 0
