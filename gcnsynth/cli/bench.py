"""`gcnsynth bench`."""

import argparse

import numpy as np

from gcnsynth.cli import options
from gcnsynth.diagnostics import benchmark
from gcnsynth.engine.options import Sound
from gcnsynth.engine.synth import Synth
from gcnsynth.errors import OptionError

_MOST_SECONDS, _MOST_FRAMES = 3600, 8192
_OFFLINE_FACTOR = 20  # renders are quick, so they get more music than the paced run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--seconds", type=int, default=3, help="of paced playing (default: 3)")
    parser.add_argument("--buffer", type=int, default=32, metavar="FRAMES", help="default: 32")
    options.add_sound_options(parser)


def run(args: argparse.Namespace) -> int:
    """Print the figures as they come."""
    if not (0 < args.seconds <= _MOST_SECONDS and 0 < args.buffer <= _MOST_FRAMES):
        raise OptionError(f"--seconds is 1 to {_MOST_SECONDS}, and --buffer 1 to {_MOST_FRAMES}")
    sound = Sound(**options.sound_options(args))
    with Synth(**options.sound_options(args)) as synth:
        print(f"back end        {synth.backend}: {synth.device}", flush=True)
        synth.process(sound.rate)  # the first jobs of each size make the driver compile
        synth.process(2 * args.buffer + synth.latency)
        times = 1e6 * benchmark.paced(synth, args.buffer, args.seconds, sound.rate)
    median, high = np.percentile(times[:, 0], [50, 99.9])
    budget = 1e6 * args.buffer / sound.rate
    print(
        f"block latency   {median:.0f} us median, {high:.0f} us at 99.9 %, of {budget:.0f} us "
        f"for {args.buffer} frames; {np.sum(times[:, 1] > budget)} of {len(times)} late"
    )
    music_s = min(_OFFLINE_FACTOR * args.seconds, 300)
    print(f"the demo        {benchmark.demo_speed(sound, music_s):.0f} times real time", flush=True)
    full = benchmark.throughput(sound, music_s // 4)
    print(f"all keys        {full.real_time:.0f} times real time, with nothing skipped")
    print(f"arithmetic      {full.gflops:.0f} GFLOP/s in {full.modes} modes")
    rate = f"{full.barriers_per_s / 1e6:.2f} MHz" if full.barriers_per_s else "not timed here"
    print(f"global barrier  {rate}")
    return 0
