"""`gcnsynth render`: its options, and the choice between one file and a batch."""

import argparse
import os
import re
from itertools import pairwise
from pathlib import Path

from gcnsynth.cli import options, shell
from gcnsynth.engine.options import Sound
from gcnsynth.errors import OptionError
from gcnsynth.files import atomic
from gcnsynth.files.encoding import SAMPLE_BYTES, TYPES, Encoding, type_of
from gcnsynth.files.export import PEAK_DB, FileSpec
from gcnsynth.system.process import unwinding_on_termination

_VARY = "--vary"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)%?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "inputs",
        nargs="+",
        type=_name,
        action=shell.Files,
        metavar="FILE",
        help="MIDI files or folders; - is standard input",
    )
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=_name, metavar="OUT", help="FILE, DIR/ or - (default: NAME.wav)")
    add("--type", choices=TYPES, help="default: by the output's suffix, or wav")
    add("--format", choices=SAMPLE_BYTES, help="of the samples (default: pcm24)")
    add("--rate", type=int, default=Sound.rate, metavar="HZ", help="8000 to 192000; default: 48000")
    add("--mono", action="store_true", help="the mean of left and right")
    add("--normalize", action="store_true", help=f"bring the peak to {PEAK_DB:g} dBFS")
    add("--plot", type=Path, metavar="FILE.png", help="draw piano roll, pedals and spectrogram")
    add("--overwrite", action="store_true", help="also replace files that -o does not name")
    add = parser.add_argument_group("data sets").add_argument
    add("--labels", action="store_true", help="write the notes as they sounded, to NAME.wav.json")
    add(
        _VARY,
        nargs="?",
        type=_strength,
        default=0.0,
        const=1.0,
        metavar="STRENGTH",
        help="give each file its own piano and room: 0.5 is like the preset, 1 any (default: 1)",
    )
    add("--jobs", type=_count, metavar="N", help="files at a time (default: to suit the device)")
    add("--cluster", type=_name, metavar="ADDRESS", help="spread the batch over a Dask cluster")
    options.add_file_options(parser)
    options.add_sound_options(parser)


def prepare(words: list[str]) -> list[str]:
    """A number after --vary is its strength, unless it names an input, like a folder 2018."""
    end = words.index("--") if "--" in words else len(words)
    prepared = list(words)
    for index, (word, following) in enumerate(pairwise(words[:end])):
        is_vary = len(word) > len("--") and _VARY.startswith(word)
        if is_vary and (not _NUMBER.fullmatch(following) or os.path.lexists(following)):
            prepared[index] = f"{_VARY}=1"
    return prepared


def run(args: argparse.Namespace) -> int:
    """Render, and return the exit status."""
    output = args.output or ""
    names = [name for name in (output, *args.inputs) if name != "-"]
    with unwinding_on_termination():
        if (
            len(args.inputs) > 1
            or args.cluster
            or shell.names_a_folder(output)
            or any(map(os.path.isdir, names))
        ):
            from gcnsynth.cli.render_batch import render_batch

            if args.cluster and args.jobs:
                raise OptionError("--jobs does not go with --cluster: set the workers' --nthreads")
            return render_batch(args, _file_spec(args, args.type or "wav"))
        from gcnsynth.cli.render_one import render_one

        return render_one(args, _file_spec(args, _type(output, args.type)))


def _file_spec(args: argparse.Namespace, file_type: str) -> FileSpec:
    sound = options.sound_options(args)
    sound["rate"] = args.rate
    encoding = Encoding(
        type=file_type, format=args.format, mono=args.mono, normalize=args.normalize
    )
    return FileSpec(Sound(**sound), options.span(args), encoding)


def _type(output: str, asked: str | None) -> str:
    named = type_of(Path(output))
    if named and asked and named != asked:
        raise OptionError(f"{output}: the suffix does not go with --type {asked}")
    stream = output == "-" or atomic.is_device(Path(output))
    if stream and (named or asked or "wav") != "wav":
        raise OptionError(f"{output}: a pipe or a device takes only WAV")
    if output and not (named or asked or stream):
        suffixes = ", ".join(f".{name}" for name in TYPES)
        raise OptionError(f"{output}: end the name in one of {suffixes}, or in / for a folder")
    return named or asked or "wav"


def _name(text: str) -> str:
    if not text:  # as from an unset shell variable; a path would take it for the current folder
        raise argparse.ArgumentTypeError("it must not be empty")
    return text


def _strength(text: str) -> float:
    from gcnsynth.preset.variation import strength_of

    try:
        return strength_of(float(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a strength from 0 to 1") from None


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
