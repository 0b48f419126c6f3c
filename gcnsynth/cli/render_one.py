"""`gcnsynth render` for one file."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from gcnsynth.batch.variation import varied_for_file
from gcnsynth.cli import options
from gcnsynth.cli.messages import ProgressBar, say, say_limited
from gcnsynth.engine.program_changes import readable_presets
from gcnsynth.engine.rendering import Rendering
from gcnsynth.errors import OptionError, OutputError
from gcnsynth.files import atomic, labels
from gcnsynth.files.export import FileSpec, Summary, Watcher, export
from gcnsynth.midi import Performance
from gcnsynth.tables import Audio

if TYPE_CHECKING:
    from gcnsynth.files.plot import Spectrogram

_STANDARD_INPUT = 0


class _Reporter(Watcher):
    def __init__(self, bar: ProgressBar, spectrogram: "Spectrogram | None") -> None:
        self._bar, self._spectrogram = bar, spectrogram

    def opened(self, rendering: Rendering) -> None:
        say(f"rendering on {rendering.stream.backend} ({rendering.stream.device})")
        self._bar.total = rendering.frames

    def rendered(self, frames: int) -> None:
        self._bar.advance(frames)

    def wrote(self, audio: Audio) -> None:
        if self._spectrogram:
            self._spectrogram.add(audio)


def render_one(args: argparse.Namespace, spec: FileSpec) -> int:
    """Render the only input, and return the exit status."""
    name = args.inputs[0]
    audio = _audio_path(name, args, spec.encoding.type)
    folder = audio.parent if audio and not atomic.is_device(audio) else None
    if args.labels and not folder:
        raise OptionError("--labels go beside the audio file, so they need -o FILE")
    if args.plot and args.plot.suffix.lower() != ".png":
        raise OptionError(f"{args.plot}: the name of a plot must end in .png")
    if args.plot and audio and os.path.realpath(args.plot) == os.path.realpath(audio):
        raise OptionError(f"{args.plot}: the plot and the audio need a file each")
    notes = Path(f"{audio}{labels.SUFFIX}") if folder else None
    inputs = [_STANDARD_INPUT if name == "-" else Path(name), *spec.sound.files]
    outputs = [path for path in (audio, notes, args.plot) if path]
    for path in outputs:
        atomic.refuse_inputs(path, inputs)
    _refuse_unnamed(args, audio, notes)
    performance = options.read_performance(name, args)
    for _, files in readable_presets(each for _, each in performance.programs if each).values():
        for path in outputs:
            atomic.refuse_inputs(path, files)
    try:
        summary = _write(performance, spec, args, audio, folder, notes)
    except BrokenPipeError:  # The reader has had enough.
        return 0
    say_limited(summary.limited_db)
    if args.output is None:
        say(f"wrote {audio}")
    return 0


def _write(
    performance: Performance,
    spec: FileSpec,
    args: argparse.Namespace,
    audio: Path | None,
    folder: Path | None,
    notes: Path | None,
) -> Summary:
    rate, spectrogram = spec.sound.rate, None
    if args.plot:
        from gcnsynth.files.plot import Spectrogram, draw

        spectrogram = Spectrogram(rate)

    def prepare() -> None:
        _refuse_unnamed(args, audio, notes)  # one may have appeared during the work
        if notes and labels.holds_labels(notes):  # first, so that no kill leaves them by new audio
            with atomic.explained(notes):
                (atomic.target_of(notes) if args.labels else notes).unlink()

    new_notes = notes if args.labels else None
    paths = [path for path in (audio, args.plot, new_notes) if path]
    with ExitStack() as stack:
        # Every output is opened before the work, and none is put in place until all are whole.
        opened = stack.enter_context(atomic.replacing_all(paths, prepare))
        files = dict(zip(paths, opened, strict=True))
        file = files[audio] if audio else stack.enter_context(_standard_output())
        plot_file, notes_file = files.get(args.plot), files.get(new_notes)
        spec = replace(spec, sound=varied_for_file(spec.sound, args.inputs[0], args.vary))
        tables = spec.sound.retuned(performance.tuning).tables()
        with atomic.explained(audio or "standard output"), ProgressBar(performance.name) as bar:
            reporter = _Reporter(bar, spectrogram)
            with Rendering(spec.score(performance, tables), mono=spec.encoding.mono) as rendering:
                summary = export(rendering, spec, file, reporter, folder=folder)
        if plot_file or notes_file:
            heard = labels.labels_of(performance, spec, tables)
        if plot_file and spectrogram:
            with atomic.explained(args.plot):
                title = performance.title or Path(performance.name).name
                draw(plot_file, title, heard, spectrogram, summary.frames / rate)
                plot_file.flush()
        if notes_file:
            notes_file.write(labels.to_json(heard))
    return summary


def _audio_path(name: str, args: argparse.Namespace, file_type: str) -> Path | None:
    """Where the audio goes; nothing for standard output."""
    if args.output is not None:
        return None if args.output == "-" else Path(args.output)
    if name == "-":
        raise OptionError("standard input has no name: give -o FILE.wav, or -o - for a pipe")
    return Path(f"{Path(name).stem}.{file_type}")


def _refuse_unnamed(args: argparse.Namespace, audio: Path | None, notes: Path | None) -> None:
    """Raise if a file that the command line does not name would be replaced or outdated."""
    if args.overwrite:
        return
    # A WAV beside a MIDI file may well be the real recording, and labels may have been corrected.
    if args.output is None and audio and os.path.lexists(audio):
        raise OutputError(f"{audio} exists: name it with -o, or add --overwrite, to replace it")
    if notes and os.path.lexists(notes):
        if args.labels:
            raise OutputError(f"{notes} exists: add --overwrite to replace it")
        raise OutputError(
            f"{notes} would not match the new audio: move it away, or add --overwrite, "
            "which removes old labels"
        )


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    if sys.stdout.isatty():
        raise OutputError("standard output is a terminal: pipe it into a player, or give -o FILE")
    # Without a buffer, nothing is left to fail again on a closed pipe, or to wait on a full one.
    with (
        atomic.explained("standard output"),
        open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as file,
    ):
        yield file
