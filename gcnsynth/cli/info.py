"""`gcnsynth info`: what MIDI files hold."""

import argparse
from collections.abc import Iterator

from rich.cells import cell_len

from gcnsynth import midi
from gcnsynth.cli import options, shell
from gcnsynth.cli.messages import say
from gcnsynth.errors import MidiError
from gcnsynth.midi.contents import Track

_NOTE_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_HEADINGS = (
    "track",
    "name",
    "port",
    "channel",
    "instruments",
    "notes",
    "keys",
    "pedals (messages)",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.epilog = "The numbers are those that --tracks and --channels take."
    parser.add_argument(
        "files", nargs="+", action=shell.Files, metavar="FILE.mid", help="- is standard input"
    )


def run(args: argparse.Namespace) -> int:
    """Describe each file. One that cannot be read is passed over, and makes the status 1."""
    status, gap = 0, ""
    for name in args.files:
        try:
            text = "\n".join(_describe(*midi.inspect(options.midi_source(name))))
        except MidiError as error:
            say(str(error))
            status = 1
            continue
        print(gap + text, flush=True)
        gap = "\n"
    return status


def _describe(performance: midi.Performance, tracks: list[Track]) -> Iterator[str]:
    minutes, tenths = divmod(round(10 * performance.end), 600)
    yield f"file:    {performance.name}"
    if performance.title:
        yield f"title:   {performance.title}"
    yield f"length:  {minutes}:{tenths / 10:04.1f}"
    yield f"notes:   {sum(part.notes for track in tracks for part in track.parts):,}"
    if cents := performance.tuning:
        offsets = dict.fromkeys(f"{offset:+.1f}" for offset in (min(cents), max(cents)))
        yield f"tuning:  {' to '.join(offsets)} cents from the preset"
    yield from (f"warning: {line}" for line in performance.warnings)
    yield from (f"notice:  {line}" for line in performance.notices)
    yield ""
    yield from _aligned([_HEADINGS, *_rows(tracks)])


def _rows(tracks: list[Track]) -> Iterator[tuple[str, ...]]:
    several_ports = len({part.port for track in tracks for part in track.parts}) > 1
    for number, track in enumerate(tracks, 1):
        if not track.parts:
            yield str(number), track.name, "", "", "", "0", "", ""
        for part in track.parts:
            yield (
                str(number),
                track.name,
                part.port if several_ports else "",
                str(part.channel),
                ", ".join(part.instruments),
                f"{part.notes:,}",
                " to ".join(f"{_NOTE_NAMES[key % 12]}{key // 12 - 1}" for key in part.keys or ()),
                ", ".join(f"{pedal} ({count:,})" for pedal, count in part.pedals.items()),
            )


def _aligned(rows: list[tuple[str, ...]]) -> Iterator[str]:
    """Rows as lines, without the columns that have only a heading."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        cells = zip(row, widths, strict=True)
        yield "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip()
