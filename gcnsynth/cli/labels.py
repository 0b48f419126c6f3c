"""`gcnsynth labels`: labels without audio, and labels as MIDI files."""

import argparse
import os
from pathlib import Path

from gcnsynth.cli import options, shell
from gcnsynth.cli.messages import say
from gcnsynth.engine.options import Sound
from gcnsynth.errors import GcnsynthError, OptionError, OutputError
from gcnsynth.files import atomic, labels
from gcnsynth.files.sounded import Labels, sounded

_STANDARD_INPUT = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "inputs",
        nargs="+",
        action=shell.Files,
        metavar="FILE",
        help="one MIDI file; or files from `render --labels`, or folders of them, to write as MIDI",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="OUT", help="FILE.json or FILE.mid, for one input")
    add("--overwrite", action="store_true", help="also replace files that -o does not name")
    options.add_file_options(parser)
    options.add_preset_options(parser)


def run(args: argparse.Namespace) -> int:
    """Write the labels, and return the exit status."""
    name, *more = args.inputs
    if args.output:
        if more or Path(name).is_dir():
            raise OptionError("-o is for one input: without it, x.wav.json becomes x.wav.mid")
        atomic.refuse_inputs(args.output, [_STANDARD_INPUT if name == "-" else Path(name)])
        _write(
            _read(Path(name), args) if _is_json(Path(name)) else _played(name, args), args.output
        )
        return 0
    paths = [path for name in args.inputs for path in _label_files(Path(name))]
    written = 0
    for path in paths:
        try:
            if os.path.lexists(output := path.with_suffix(".mid")) and not args.overwrite:
                raise OutputError(f"{output} exists: add --overwrite to replace it")
            _write(_read(path, args), output)
            written += 1
        except GcnsynthError as error:
            say(str(error))
    say(f"{written} written, {len(paths) - written} failed")
    return int(written < len(paths))


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == labels.SUFFIX


def _label_files(path: Path) -> list[Path]:
    if path.is_dir():
        if found := sorted(filter(labels.holds_labels, path.rglob(f"*{labels.SUFFIX}"))):
            return found
        raise OptionError(f"{path}: there are no labels here; `render --labels` writes them")
    if not _is_json(path):
        raise OptionError(f"{path}: name its labels with -o FILE.json or -o FILE.mid")
    return [path]


def _read(path: Path, args: argparse.Namespace) -> Labels:
    add_arguments(plain := argparse.ArgumentParser())
    for name, value in vars(args).items():
        if name not in ("inputs", "output", "overwrite") and value != plain.get_default(name):
            raise OptionError(f"{path}: --{name} is for a MIDI file, not for finished labels")
    return labels.read(path)


def _played(name: str, args: argparse.Namespace) -> Labels:
    sound = Sound(
        preset=args.preset, settings=options.settings(args), seed=args.seed, mics=args.mics
    )
    atomic.refuse_inputs(args.output, sound.files)
    performance = options.read_performance(name, args)
    return sounded(
        performance, sound, options.span(args), sound.retuned(performance.tuning).tables()
    )


def _write(heard: Labels, path: Path) -> None:
    data = labels.encoded(heard, path)
    with atomic.replacing(path) as file:
        file.write(data)
