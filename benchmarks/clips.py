"""How fast `Clips` makes 5 s clips at 16 kHz, in times real time. Needs Linux.

    python benchmarks/clips.py FOLDER                   # one core, beside pyfluidsynth
    python benchmarks/clips.py FOLDER --batches 100000  # batches(64), and their memory
    python benchmarks/clips.py FOLDER --likeness        # drafts against exact clips

On one core all contenders take each crop in turn, and CPU time is counted. FluidSynth, which needs
pyfluidsynth and Debian's fluid-soundfont-gm, starts at the oldest note that still sounds in a crop.
"""

import argparse
import os
import time
from collections import Counter

import numpy as np
import psutil
from scipy.signal import resample_poly

import gcnsynth

RATE, SECONDS = 16000, 5


class Fluid:
    """One synthesizer with its default settings, which stays open from clip to clip."""

    def __init__(self, soundfont: str, rate: int) -> None:
        import fluidsynth

        self.synth, self.rate = fluidsynth.Synth(samplerate=rate), rate
        self.synth.program_select(0, self.synth.sfload(soundfont), 0, 0)

    def play(self, clip: gcnsynth.Clip) -> np.ndarray:
        """The offsets have the pedal in them."""
        notes = clip.notes[clip.notes[:, 0] > 0].tolist()
        events = [(onset, key, velocity) for key, velocity, onset, _ in notes]
        events += [(offset, key, 0) for key, _, _, offset in notes if offset < SECONDS]
        events = sorted((round(t * self.rate), int(v), int(key)) for t, key, v in events)
        now, chunks = min(events[0][0], 0) if events else 0, []
        for frame, velocity, key in [*events, (SECONDS * self.rate, 0, 0)]:
            if frame > now:
                chunks.append(self.synth.get_samples(frame - now))
            now = frame
            self.synth.noteon(0, key, velocity)
        self.synth.all_sounds_off(0)
        stereo = np.concatenate(chunks)[-2 * SECONDS * self.rate :].astype(np.float32)
        mono = (stereo[::2] + stereo[1::2]) / 65536
        return mono if self.rate == RATE else resample_poly(mono, RATE, self.rate)

    def play_once(self, clip: gcnsynth.Clip) -> None:
        self.play(clip)
        self.synth.delete()


def one_core(folder: str, count: int, soundfont: str) -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    fixed, varied = (gcnsynth.Clips(folder, vary=vary, backend="cpu") for vary in (False, True))
    exact = gcnsynth.Clips(folder, vary=False, exact=True, backend="cpu")
    low, high = Fluid(soundfont, RATE), Fluid(soundfont, 48000)
    contenders = {
        "one piano": lambda index, _: fixed[index],
        "a new piano for each": lambda index, _: varied[index],
        "one piano, exact": lambda index, _: exact[index],
        "pyfluidsynth, kept open, at 16 kHz": lambda _, clip: low.play(clip),
        "pyfluidsynth, kept open, at 48 kHz and resampled": lambda _, clip: high.play(clip),
        "pyfluidsynth, opened for each": lambda _, clip: Fluid(soundfont, RATE).play_once(clip),
    }
    spent = Counter[str]()
    for index in range(count + 1):  # the first warms up
        clip = fixed[index]
        for name, play in contenders.items():
            begun = time.process_time()
            play(index, clip)
            spent[name] += (time.process_time() - begun) * bool(index)
    for name, seconds in spent.items():
        print(f"{count * SECONDS / seconds:6.1f}  {name}")


def likeness(folder: str, count: int) -> None:
    """Each octave's level in drafts against exact clips, on varied pianos."""
    edges = np.searchsorted(np.fft.rfftfreq(SECONDS * RATE, 1 / RATE), 100 * 2 ** np.arange(7))
    window, levels = np.hanning(SECONDS * RATE), []
    for exact in False, True:
        clips = gcnsynth.Clips(folder, length=count, exact=exact)
        power = np.abs(np.fft.rfft([clip.audio * window for clip in clips])) ** 2
        levels.append(10 * np.log10(np.add.reduceat(power, edges, axis=1)[:, :-1] + 1e-12))
    apart = np.subtract(*levels)
    print("dB in the octaves from 100 Hz up")
    print("mean", apart.mean(axis=0).round(1), "deviation", apart.std(axis=0).round(1))


def batches(folder: str, count: int, backend: str, workers: int | None) -> None:
    """Ten lines. The first includes the start, and the last line leaves that tenth out."""
    clips, us = gcnsynth.Clips(folder, length=10**9, backend=backend), psutil.Process()
    marks = [(0, time.perf_counter())]
    print("  clips  seconds  times real time  MB here  MB in workers")
    for number, batch in enumerate(clips.batches(64, workers=workers), 1):
        if (done := number * len(batch.audio)) >= count * len(marks) / 10:
            marks.append((done, time.perf_counter()))
            clips_made, seconds = np.subtract(marks[-1], marks[-2])
            here, *theirs = (each.memory_info().rss >> 20 for each in [us, *us.children()])
            line = f"{done:7} {seconds:8.1f} {clips_made * SECONDS / seconds:16.0f}"
            print(f"{line} {here:8} {sum(theirs):14}", flush=True)
        if len(marks) > 10:
            break
    clips_made, seconds = np.subtract(marks[-1], marks[1])
    print(f"{clips_made * SECONDS / seconds:.0f} times real time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--clips", type=int, default=40, help="on one core, or for the likeness")
    parser.add_argument("--soundfont", default="/usr/share/sounds/sf2/FluidR3_GM.sf2")
    parser.add_argument("--likeness", action="store_true")
    parser.add_argument("--batches", type=int, metavar="CLIPS")
    parser.add_argument("--backend", default="auto", help="of the batches")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    if args.batches:
        batches(args.folder, args.batches, args.backend, args.workers)
    elif args.likeness:
        likeness(args.folder, args.clips)
    else:
        one_core(args.folder, args.clips, args.soundfont)


if __name__ == "__main__":
    main()
