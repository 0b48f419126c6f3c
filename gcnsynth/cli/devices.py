"""`gcnsynth devices`, and the options that choose a sound card."""

import argparse
from collections.abc import Callable
from functools import partial

from gcnsynth.engine.options import HIGHEST_RATE, LOWEST_RATE
from gcnsynth.errors import GcnsynthError
from gcnsynth.live.audio import (
    FILE_BUFFER,
    LIVE_BUFFER,
    LONGEST_BUFFER,
    SHORTEST_BUFFER,
    AudioRequest,
    audio_devices,
)
from gcnsynth.live.ports import SYSTEMS, MidiSystem
from gcnsynth.midi import plain_text
from gcnsynth.system import advice

NO_SOUND_DEVICE = 3  # the exit status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are no options."""


def run(args: argparse.Namespace) -> int:
    """List what there is. A kind that is missing gets its fix instead, and is no failure."""
    _section("Compute (--backend)", _compute)
    _section("AMD cards (--backend gcn)", _cards)
    _section("Audio (--audio)", _audio)
    for name, system in SYSTEMS.items():
        _section(f"MIDI (--midi, with --midi-api {name})", partial(_midi, system))
    return 0


def _section(heading: str, find: Callable[[], list[str]]) -> None:
    try:
        lines = find()
    except GcnsynthError as error:
        lines = [str(error)]
    print(heading, *(f"  {plain_text(line)}" for line in lines), sep="\n", flush=True)


def _compute() -> list[str]:
    from gcnsynth.backends.opencl.program import find_devices

    return [
        f"{kind}: {device.name.strip()} ({device.platform.name}), "
        f"{device.max_compute_units} compute units"
        for kind in ("gpu", "cpu")
        for device in find_devices(kind)
    ] or [f"no CPU driver: {advice.cpu_driver()}", f"no GPU driver: {advice.gpu_driver()}"]


def _cards() -> list[str]:
    from gcnsynth.backends.gcn.cards import find_cards, refusal

    return [refusal(card) or f"{card.name} ({card.target})" for card in find_cards()]


def _audio() -> list[str]:
    return [
        f"{device.name}, {device.channels} channels, {device.rate} Hz{'' if rank else ', default'}"
        for rank, device in enumerate(audio_devices())
    ]


def _midi(system: MidiSystem) -> list[str]:
    return system.inputs() or ["there is no input: plug a keyboard in"]


def add_audio_options(parser: argparse.ArgumentParser) -> None:
    """The sound card, its rate and its period."""
    add = parser.add_argument_group("sound card").add_argument
    add("--audio", metavar="NAME", help="part of a name from `gcnsynth devices`")
    add("--rate", type=_within(LOWEST_RATE, HIGHEST_RATE), metavar="HZ", help="default: the card's")
    add(
        "--buffer",
        type=_within(SHORTEST_BUFFER, LONGEST_BUFFER),
        metavar="FRAMES",
        help=f"the period (default: JACK's own; else {LIVE_BUFFER} live, {FILE_BUFFER} for files)",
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
