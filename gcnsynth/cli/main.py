"""Picks the command. Each is a module here with `add_arguments(parser)` and `run(args) -> int`.

It may also have `prepare(words) -> words`, for what argparse cannot tell apart.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gcnsynth.cli import shell
from gcnsynth.cli.messages import say
from gcnsynth.errors import GcnsynthError
from gcnsynth.midi import plain_text
from gcnsynth.system.announce import announcing_to
from gcnsynth.system.process import is_closed_pipe
from gcnsynth.version import VERSION

COMMANDS = {
    "play": "play MIDI files through the sound card",
    "live": "play from a MIDI keyboard",
    "gui": "open the piano in the browser",
    "render": "turn MIDI files into audio files",
    "labels": "write the notes as they sound, as JSON or MIDI, without audio",
    "info": "list a MIDI file's tracks, channels, instruments, notes and pedals",
    "presets": "list the instruments, or print one for editing",
    "fit": "make a preset from recordings of a piano",
    "export": "write a preset as an SFZ sample library",
    "devices": "list compute, audio and MIDI devices",
    "doctor": "test each back end, and name the fix for what is missing",
    "bench": "measure a device's speed",
    "gcn": "build the assembly kernel",
}
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    """Its errors quote what was typed, which must not control the terminal."""

    def error(self, message: str) -> NoReturn:
        super().error(plain_text(message))


@announcing_to(say)
def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has only some 200 letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="gcnsynth", description="A physically modelled piano.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = {n: commands.add_parser(n, help=h, description=h) for n, h in COMMANDS.items()}
    try:
        if words and words[0] in COMMANDS:
            # Only the chosen command is imported: start-up time counts.
            command = importlib.import_module(f"gcnsynth.cli.{words[0]}")
            command.add_arguments(parsers[words[0]])
            rest = getattr(command, "prepare", list)([*map(shell.as_typed, words[1:])])
            return int(command.run(parsers[words[0]].parse_intermixed_args(rest)))
        if parser.parse_args(words).version:
            print(f"gcnsynth {VERSION}")
        else:
            parser.print_help()
        return 0
    except GcnsynthError as error:
        say(str(error))
        return 1
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        # The reader has what it wanted. Python's last flush must not fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
