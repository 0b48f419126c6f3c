"""`gcnsynth presets`."""

import argparse
import sys

from gcnsynth import preset
from gcnsynth.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("name", nargs="?", metavar="NAME|FILE", help="print this one, in full")
    options.add_set_option(parser.add_argument)


def run(args: argparse.Namespace) -> int:
    """List the presets, or print one."""
    if args.name is None and not args.set:
        for name in preset.names():
            print(f"{name:16}{preset.load(name).description}")
    else:
        chosen = preset.load(args.name or preset.DEFAULT, options.settings(args))
        sys.stdout.buffer.write(preset.dump(chosen).encode())  # TOML is UTF-8 in any locale
    return 0
