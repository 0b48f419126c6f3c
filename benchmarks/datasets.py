"""Times one file to an array, and a batch of varied files to 24-bit WAV.

python benchmarks/datasets.py MUSIC_FOLDER --backend gpu
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mido
import soundfile

import gcnsynth


def write_variants(sources: list[Path], folder: Path, count: int) -> None:
    """Copies of the sources in turn, each at another tempo and in another key."""
    chance, files = random.Random(0), [mido.MidiFile(path) for path in sources]
    for number in range(count):
        file, shift = files[number % len(files)], chance.randint(-3, 3)
        notes = [m for track in file.tracks for m in track if m.type in ("note_on", "note_off")]
        ticks = file.ticks_per_beat
        for sign in 1, -1:
            for note in notes:
                vars(note)["note"] += sign * shift
            if sign == 1:
                file.ticks_per_beat = round(ticks * chance.uniform(0.85, 1.2))
                file.save(folder / f"{number:03}.mid")
        file.ticks_per_beat = ticks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=Path, help="a folder of piano pieces")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--storage", default="/dev/shm", help="memory-backed, 15 GB free")
    parser.add_argument("--runs", nargs="*", default=["", "--vary"], help="options of each batch")
    args = parser.parse_args()
    sources = sorted(args.music.glob("*.mid"))

    gcnsynth.render(sources[0], backend=args.backend, duration=1)
    for path in sources:
        start = time.perf_counter()
        seconds = len(gcnsynth.render(path, backend=args.backend)) / 48000
        print(f"{path.name:20} {seconds / (time.perf_counter() - start):6.0f} times real time")

    with tempfile.TemporaryDirectory(dir=args.storage) as name:
        inputs, outputs = Path(name, "in"), Path(name, "out")
        inputs.mkdir()
        write_variants(sources, inputs, args.files)
        command = [sys.executable, "-m", "gcnsynth", "render", "-o", f"{outputs}/"]
        command += ["--backend", args.backend]
        subprocess.run([*command, *sources[:2], "--duration", "1"], check=True)  # warms the caches
        for options in args.runs:
            shutil.rmtree(outputs)
            start = time.perf_counter()
            subprocess.run([*command, inputs, *options.split()], check=True, capture_output=True)
            wall = time.perf_counter() - start
            seconds = sum(soundfile.info(path).duration for path in outputs.glob("*.wav"))
            print(
                f"{args.files} files {options:10} {seconds / wall:6.0f} times real time "
                f"({seconds / 3600:.1f} hours in {wall:.1f} s)"
            )


if __name__ == "__main__":
    main()
