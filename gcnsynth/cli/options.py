"""The options that several commands share."""

import argparse
import sys
from collections.abc import Callable

from gcnsynth import midi, preset
from gcnsynth.backends.choice import BACKENDS
from gcnsynth.cli.messages import say
from gcnsynth.engine.options import Sound, SoundOptions, names_a_tuning
from gcnsynth.engine.span import Span
from gcnsynth.preset.microphones import SETUPS


def add_set_option(add_argument: Callable[..., object]) -> None:
    """`--set`, which `settings` reads."""
    add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting"
    )


def add_preset_options(parser: argparse.ArgumentParser, mics: str = "the preset's") -> None:
    """Which instrument."""
    add = parser.add_argument_group("instrument").add_argument
    add("--preset", default=preset.DEFAULT, metavar="NAME|FILE", help="see `gcnsynth presets`")
    add_set_option(add)
    add("--seed", type=int, metavar="N", help="another piano of the same make")
    add("--mics", type=str.lower, choices=SETUPS, help=f"where it is heard from (default: {mics})")


def add_sound_options(parser: argparse.ArgumentParser) -> None:
    """The instrument, its level and room, and the back end. The rate is each command's own."""
    add_preset_options(parser)
    add = parser.add_argument_group("sound and engine").add_argument
    add("--dry", action="store_true", help="turn the room off")
    add("--gain", type=float, default=0.0, metavar="DB", help="louder or softer")
    add("--backend", choices=BACKENDS, default="auto", help="default: the first that works")
    add("--gcn-target", default=Sound.gcn_target, metavar="GFX", help="for gcn-emulator")


def settings(args: argparse.Namespace) -> dict[str, object]:
    """What `--set` asks for."""
    return dict(map(preset.parse_setting, args.set))


def sound_options(args: argparse.Namespace) -> SoundOptions:
    """The keyword arguments of `Sound` and `Synth`, but for the rate."""
    return SoundOptions(
        preset=args.preset,
        settings=settings(args),
        seed=args.seed,
        mics=args.mics,
        dry=args.dry,
        gain=args.gain,
        backend=args.backend,
        gcn_target=args.gcn_target,
    )


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """How to read a MIDI file, and which part of it to play."""
    add = parser.add_argument_group("music").add_argument
    add("--start", type=float, default=0.0, metavar="S", help="begin so many seconds in")
    add("--duration", type=float, metavar="S", help="stop the music after so many seconds")
    add("--tail", type=float, metavar="S", help="seconds after the end (default: until silent)")
    add("--speed", type=float, default=1.0, metavar="FACTOR", help="2 is twice as fast")
    add("--transpose", type=int, default=0, metavar="SEMITONES", help="up, or down if negative")
    add("--channels", type=_channels, metavar="LIST", help="like 1,3-5 (default: all but drums)")
    add(
        "--tracks",
        type=_tracks,
        metavar="LIST",
        help="only these tracks' notes: see `gcnsynth info`",
    )


def span(args: argparse.Namespace) -> Span:
    """What `--start`, `--duration` and `--tail` ask for."""
    return Span(args.start, args.duration, args.tail)


def music_options(args: argparse.Namespace) -> midi.LoadOptions:
    """The keyword arguments of `midi.load`."""
    return midi.LoadOptions(
        channels=args.channels,
        tracks=args.tracks,
        speed=args.speed,
        transpose=args.transpose,
        retune=not names_a_tuning(settings(args)),
    )


def midi_source(name: str) -> midi.Source:
    """A file's name, or "-" for standard input."""
    return sys.stdin.buffer if name == "-" else name


def read_performance(name: str, args: argparse.Namespace) -> midi.Performance:
    """Read what `midi_source` names, and print its warnings and notices."""
    performance = midi.load(midi_source(name), **music_options(args))
    for line in (*performance.warnings, *span(args).notices(performance)):
        say(f"{performance.name}: {line}")
    return performance


def _channels(text: str) -> list[int]:
    return _numbers(text, "channels", 16)


def _tracks(text: str) -> list[int]:
    return _numbers(text, "tracks", midi.MAX_CHUNKS)


def _numbers(text: str, things: str, most: int) -> list[int]:
    try:
        pairs = [(int(p.partition("-")[0]), int(p.rpartition("-")[2])) for p in text.split(",")]
    except ValueError:
        pairs = []
    if not pairs or not all(1 <= low <= high <= most for low, high in pairs):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of {things} 1 to {most}, like 1,3-5"
        )
    return sorted({number for low, high in pairs for number in range(low, high + 1)})
