"""Speed on one device: one file to an array, the whole command, and batches.

    python benchmarks/datasets.py FILE.mid... --batch FOLDER --backend gpu --storage /dev/shm

Each figure is the median of three warm runs, but a batch is run once. A batch is FOLDER so many
times over, and its time is that of the whole process.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gcnsynth
from gcnsynth.system.resources import DEMO

RATE = 48000
BATCHES = ["", "--vary --labels --rate 16000 --mono"]


def seconds(work: Callable[..., object], *arguments: object, runs: int = 3) -> float:
    """The median time of a call."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    """Print a line for each figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--batch", type=Path, help="a folder of MIDI files")
    parser.add_argument("--times", type=int, default=3, help="copies of that folder")
    parser.add_argument("--runs", nargs="+", default=BATCHES, help="the options of each batch")
    parser.add_argument("--storage", type=Path, help="where the audio goes")
    args = parser.parse_args()

    def command(*words: object) -> None:
        render = [sys.executable, "-m", "gcnsynth", "render", "--backend", args.backend]
        done = subprocess.run([*render, *map(str, words)], check=False, capture_output=True)
        if done.returncode:
            sys.exit(f"{done.stderr.decode()}the command ended with status {done.returncode}")

    def to_array(path: Path) -> float:
        return len(gcnsynth.render(path, backend=args.backend)) / RATE

    with tempfile.TemporaryDirectory(dir=args.storage) as name:
        inputs, outputs = Path(name, "in"), Path(name, "out")
        command(DEMO, "--duration", 1, "-o", Path(name, "warm.wav"))
        for path in args.files[:1]:
            wall = seconds(command, path, "-o", Path(name, "one.wav"))
            print(f"{path.name:24} the whole command {wall:8.2f} s")
        for copy in range(args.times if args.batch else 0):
            shutil.copytree(args.batch, inputs / str(copy))
        for options in args.runs if args.batch else ():
            wall = seconds(command, inputs, "-o", f"{outputs}/", *options.split(), runs=1)
            rows = (outputs / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
            length = sum(json.loads(row)["duration"] for row in rows)
            print(
                f"{f'{len(rows)} files':24} as a batch        {length / wall:8.0f} times real time "
                f"({length / 3600:.1f} hours in {wall:.1f} s) {options}"
            )
            shutil.rmtree(outputs)
    for path in args.files:  # last, since from here on this process holds the device
        speed = to_array(path) / seconds(to_array, path)
        print(f"{path.name:24} to an array       {speed:8.0f} times real time")


if __name__ == "__main__":
    main()
