"""The error that skipping and lower rates leave, against a run with neither and the same delays.

python benchmarks/skipping.py FILE.mid...
"""

import argparse
from pathlib import Path

import numpy as np

from gcnsynth import midi
from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.model.piano import build


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--preset", default="concert-grand")
    parser.add_argument("--duration", type=float)
    args = parser.parse_args()
    sound, span = Sound(backend=args.backend, preset=args.preset), Span(0, args.duration, 0)
    plain = build(sound.instrument, sound.rate, lower_rates=False)
    for path in args.files:
        music = midi.load(path)
        scores = Score(music, sound, span), Score(music, sound, span, tables=plain, skip=0)
        with Rendering(scores[0]) as quick, Rendering(scores[1]) as full:
            pairs = zip(quick, full, strict=True)
            error, signal = np.array([(np.sum((a - b) ** 2), np.sum(b**2)) for a, b in pairs]).T
        whole, worst = error.sum() / signal.sum(), np.max(error / (signal + 1e-30))
        print(f"{path.name:20}{10 * np.log10(whole):7.1f} dB, worst job {10 * np.log10(worst):.1f}")


if __name__ == "__main__":
    main()
