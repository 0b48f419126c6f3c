"""Times `gcnsynth render` beside FluidSynth with FluidR3: whole processes, in turn, at 48 kHz,
with default settings on both sides. Needs Debian's fluidsynth and fluid-soundfont-gm.

    python benchmarks/versus_fluidsynth.py FILE.mid...
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mido

SOUNDFONT = "/usr/share/sounds/sf2/FluidR3_GM.sf2"


def timed(command: list[object]) -> tuple[float, float]:
    """Wall seconds and peak megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def write_five_seconds(path: Path) -> None:
    """Ten notes of a scale, at the default 120 beats a minute."""
    track = mido.MidiTrack()
    for key in 60, 62, 64, 65, 67, 69, 71, 72, 74, 76:
        track.append(mido.Message("note_on", note=key, velocity=80))
        track.append(mido.Message("note_off", note=key, time=480))
    mido.MidiFile(tracks=[track]).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        short, output = Path(folder, "five-seconds.mid"), Path(folder, "out.wav")
        write_five_seconds(short)
        ours = [Path(sys.executable).with_name("gcnsynth"), "render", "--backend", "cpu"]
        theirs = ["fluidsynth", "-niq", "-r", 48000, "-F", output, SOUNDFONT]
        timed([*ours, short, "-o", output])  # warms the caches
        print(f"{'file':20}{'gcnsynth s':>12}{'FluidSynth s':>14}{'ratio':>7}{'gcnsynth MB':>13}")
        for path in short, *args.files:
            runs = []
            for _ in range(args.repeats):
                for command in [*ours, path, "-o", output], [*theirs, path]:
                    output.unlink()
                    runs.append(timed(command))
            mine, other = (statistics.median(run[0] for run in runs[n::2]) for n in (0, 1))
            print(f"{path.name:20}{mine:12.2f}{other:14.2f}{mine / other:7.2f}{runs[0][1]:13.0f}")


if __name__ == "__main__":
    main()
