"""`gcnsynth devices`, and the options that choose a sound card."""

import argparse
from collections.abc import Callable

from gcnsynth.live.audio import LIVE_BUFFER, AudioRequest
from gcnsynth.sound import HIGHEST_RATE, LOWEST_RATE

NO_SOUND_DEVICE = 3  # the exit status

_BUFFERS = 16, 8192


def add_audio_options(parser: argparse.ArgumentParser) -> None:
    """The sound card, its rate and its period."""
    add = parser.add_argument_group("sound card").add_argument
    add("--audio", metavar="NAME", help="part of a name from `gcnsynth devices`")
    add("--rate", type=_within(LOWEST_RATE, HIGHEST_RATE), metavar="HZ", help="default: the card's")
    add(
        "--buffer",
        type=_within(*_BUFFERS),
        metavar="FRAMES",
        help=f"the period (default: JACK's own; else {LIVE_BUFFER} live, and the card's for files)",
    )


def audio_request(args: argparse.Namespace) -> AudioRequest:
    """What `--audio`, `--rate` and `--buffer` ask for."""
    return AudioRequest(args.audio, args.rate, args.buffer)


def _within(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse
