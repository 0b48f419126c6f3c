"""Times `gcnsynth render` beside FluidSynth with FluidR3: whole processes, in turn, at 48 kHz,
with default settings on both sides. Both are held to one core, and then to two, of which
FluidSynth uses one. Needs Linux, and Debian's fluidsynth and fluid-soundfont-gm.

    python benchmarks/versus_fluidsynth.py FILE.mid...

The worst and the median ratio are over the pieces of three minutes or more.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import mido

import gcnsynth

SOUNDFONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"
LONG_S = 180


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    megabytes: float


def timed(command: list[object], cores: list[int]) -> Run:
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)),
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def side_by_side(path: Path, output: Path, cores: list[int], repeats: int) -> list[Run]:
    """The medians of gcnsynth and of FluidSynth."""
    ours = [sys.executable, "-m", "gcnsynth", "render", "--backend", "cpu", path, "-o", output]
    theirs = ["fluidsynth", "-niq", "-r", 48000, "-F", output, SOUNDFONT, path]
    runs = []
    for command in [ours, theirs] * repeats:
        output.unlink(missing_ok=True)
        runs.append(timed(command, cores))
    return [Run(*map(statistics.median, zip(*runs[n::2], strict=True))) for n in (0, 1)]


def write_five_seconds(path: Path) -> None:
    """Ten notes of a scale, at the default 120 beats a minute."""
    track = mido.MidiTrack()
    for key in 60, 62, 64, 65, 67, 69, 71, 72, 74, 76:
        track.append(mido.Message("note_on", note=key, velocity=80))
        track.append(mido.Message("note_off", note=key, time=480))
    mido.MidiFile(tracks=[track]).save(path)


def compare(paths: list[Path], output: Path, cores: list[int], repeats: int) -> None:
    print(f"\n{len(cores)} core{'s' * (len(cores) > 1)}")
    print(f"{'file':32}{'gcnsynth s':>12}{'FluidSynth s':>14}{'ratio':>7}{'of CPU':>8}{'MB':>6}")
    ratios = {}
    for path in paths:
        mine, other = side_by_side(path, output, cores, repeats)
        ratio = mine.wall_s / other.wall_s
        print(
            f"{path.name[-31:]:32}{mine.wall_s:12.2f}{other.wall_s:14.2f}{ratio:7.2f}"
            f"{mine.cpu_s / other.cpu_s:8.2f}{mine.megabytes:6.0f}"
        )
        if gcnsynth.midi.load(path).end >= LONG_S:
            ratios[path] = ratio
    if ratios:
        worst, median = max(ratios, key=ratios.__getitem__), statistics.median(ratios.values())
        print(f"worst {ratios[worst]:.2f} ({worst.name}), median {median:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if not 1 <= min(args.cores) <= max(args.cores) <= len(cores):
        parser.error(f"--cores must be from 1 to {len(cores)}")
    compileall.compile_dir(Path(gcnsynth.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as folder:
        short, output = Path(folder, "five-seconds.mid"), Path(folder, "out.wav")
        write_five_seconds(short)
        for count in args.cores:
            side_by_side(short, output, cores[:count], 1)  # warms the caches
            compare([short, *args.files], output, cores[:count], args.repeats)


if __name__ == "__main__":
    main()
