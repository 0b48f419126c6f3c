"""`gcnsynth render` for many files."""

import argparse
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from gcnsynth import midi
from gcnsynth.batch import outputs
from gcnsynth.batch.inputs import find_inputs
from gcnsynth.batch.job import BatchSpec, Job
from gcnsynth.batch.manifest import DONE, Entry, Manifest, open_manifest
from gcnsynth.batch.plan import plan
from gcnsynth.cli import options, shell
from gcnsynth.cli.messages import ProgressBar, say, say_limited
from gcnsynth.errors import OptionError
from gcnsynth.files import atomic
from gcnsynth.files.encoding import type_of
from gcnsynth.files.export import FileSpec


class _Tally:
    """Tells the user of each file's troubles, and at the end of the whole."""

    def __init__(self) -> None:
        self.failed = self.rendered = self.skipped = 0
        self.planned: int | None = None  # files, finished or not
        self._seconds = self._limited_db = 0.0

    def complain(self, line: str) -> None:
        self.failed += 1
        say(line)

    def count(self, job: Job, outcome: Entry) -> None:
        if outcome["status"] != DONE:
            self.complain(f"{job.source}: {outcome['error']}")
            return
        for line in (*outcome["warnings"], *outcome["notices"]):
            say(f"{job.source}: {line}")
        self.rendered += 1
        self._seconds += outcome["duration"]
        self._limited_db = max(self._limited_db, outcome["limited_db"])

    def sum_up(self) -> None:
        say_limited(self._limited_db)
        minutes, seconds = divmod(round(self._seconds), 60)
        say(
            f"{self.rendered} rendered ({minutes // 60}:{minutes % 60:02}:{seconds:02} of audio), "
            f"{self.skipped} already finished, {self.failed} failed"
        )

    def say_stopped(self, *, overwrite: bool) -> None:
        done = f"with {self.rendered + self.skipped} of {self.planned} files done"
        then = "the same command resumes"
        if overwrite:
            then = "with --overwrite the same command starts afresh"
        with suppress(OSError):  # the terminal has been closed
            say(f"stopped {'before rendering' if self.planned is None else done}; {then}")


def render_batch(args: argparse.Namespace, spec: FileSpec) -> int:
    """Render every input into the output folder, and return the exit status."""
    folder = _output_folder(args)
    music = options.music_options(args)
    # A wrong option or preset is one error, before anything is written.
    midi.load([], **(music | {"tracks": None}))  # whether a track is there depends on the file
    _ = spec.sound.instrument
    batch = BatchSpec(
        file=spec, labels=args.labels, vary=args.vary, overwrite=args.overwrite, music=music
    )
    tally = _Tally()
    try:
        inputs = find_inputs([Path(name) for name in args.inputs], tally.complain)
        if not inputs:
            return 1
        with atomic.explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with open_manifest(folder) as manifest:
            outputs.recover(manifest)
            jobs, tally.skipped = plan(inputs, batch, manifest, say=say, complain=tally.complain)
            tally.planned = len(inputs)
            if jobs:
                _follow(_outcomes(jobs, batch, args), jobs, manifest, tally)
    except (KeyboardInterrupt, SystemExit):  # the second is a termination signal
        tally.say_stopped(overwrite=args.overwrite)
        raise
    tally.sum_up()
    return 1 if tally.failed else 0


def _output_folder(args: argparse.Namespace) -> Path:
    if "-" in args.inputs:
        raise OptionError("standard input cannot be part of a batch: give it alone, with -o FILE")
    if args.plot:
        raise OptionError("--plot draws one file, not a batch")
    if args.output is None and type_of(Path(args.inputs[-1])):
        raise OptionError(f"to name the output, write -o {args.inputs[-1]}")
    if args.output in (None, "-"):
        raise OptionError("a batch needs a folder for its files: give -o DIR/")
    folder = Path(args.output)
    looks_like_audio = type_of(folder) and not shell.names_a_folder(args.output)
    if not folder.is_dir() and (folder.exists() or looks_like_audio):
        raise OptionError(f"{folder}: a batch goes into a folder, not a file: give -o DIR/")
    return folder


def _outcomes(
    jobs: Sequence[Job], batch: BatchSpec, args: argparse.Namespace
) -> Generator[tuple[Job, Entry], None, None]:
    if args.cluster:
        from gcnsynth.batch.cluster import run_on_cluster

        return run_on_cluster(jobs, batch, args.cluster, say)
    from gcnsynth.batch.local import run_locally

    return run_locally(jobs, batch, args.jobs, say)


def _follow(
    outcomes: Generator[tuple[Job, Entry], None, None],
    jobs: Sequence[Job],
    manifest: Manifest,
    tally: _Tally,
) -> None:
    try:
        with closing(outcomes), ProgressBar("rendering", sum(job.size for job in jobs)) as bar:
            for job, outcome in outcomes:
                tally.count(job, outputs.record(manifest, job.claim, outcome))
                bar.advance(job.size)
    finally:
        outputs.recover(manifest)  # after a signal, and after workers that died
