"""What a 5 s span costs beside its share of the whole piece, and how far it is from the whole.

    python benchmarks/spans.py FILE.mid... --backend cpu

Spans start at random times. Cost is the CPU time of `gcnsynth.render`, reading the file included.
The whole is played by one piano, so on a graphics card its slices are compared with that too;
the cost means nothing there.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import gcnsynth
from gcnsynth import midi
from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.tables import Audio

RATE, SPAN_S = 48000, 5


def error_db(audio: Audio, right: Audio) -> float:
    """The energy of the difference over that of `right`."""
    frames = min(len(audio), len(right))
    error = np.square(audio[:frames] - right[:frames]).sum(dtype=float)
    return float(10 * np.log10(error / np.square(right).sum(dtype=float) + 1e-30))


def main() -> None:
    """Print a line for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--spans", type=int, default=10, help="from each file")
    args = parser.parse_args()
    rng, sound = np.random.default_rng(0), Sound(backend=args.backend)
    gcnsynth.render(args.files[0], backend=args.backend, duration=1)
    print(f"{'':24} cost: median, worst    error in dB: median, worst    all slices")
    for path in args.files:
        performance, begun = midi.load(path), time.process_time()
        with Rendering(Score(performance, sound), uncut=True) as rendering:
            whole = np.concatenate([chunk.copy() for chunk in rendering])
        share = (time.process_time() - begun) * SPAN_S * RATE / len(whole)
        costs, errors = [], []
        for start in rng.integers(0, performance.end - SPAN_S, args.spans).tolist():
            begun = time.process_time()
            span = gcnsynth.render(path, backend=args.backend, start=start, duration=SPAN_S, tail=0)
            costs.append((time.process_time() - begun) / share)
            errors.append(error_db(span, whole[start * RATE :][: len(span)]))
        line = f"{path.name[:24]:24} {np.median(costs):12.1f} {max(costs):6.1f}"
        line += f" {np.median(errors):22.0f} {max(errors):6.0f}"
        if rendering.stream.backend.startswith("gpu"):
            line += f" {error_db(gcnsynth.render(path, backend=args.backend), whole):13.0f}"
        print(line)


if __name__ == "__main__":
    main()
