"""Paces `Synth.process` through a storm in real time, beside an empty loop in another process.
Then, on NVIDIA, times how soon the card is free after `kill -9` of a playing host.

python benchmarks/block_latency.py --seconds 300
python benchmarks/block_latency.py --seconds 60 --lead 2 --frames 128 --backend gpu-portable

The operating system's periodic work may stay on the first busy core that it meets. With --lead, the
empty loop runs alone first: a stall that then moves to it is the machine's.
"""

import argparse
import gc
import multiprocessing
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from gcnsynth import Synth
from gcnsynth.diagnostics import benchmark

RATE = 48000
SPAWN = multiprocessing.get_context("spawn")


def paced_from(start, frames, seconds, synth=None):
    gc.freeze()
    time.sleep(max(0, start - time.time()))
    return benchmark.paced(synth, frames, seconds, RATE)


def play_on(backend, playing):
    with Synth(backend=backend) as synth:
        synth.process(RATE)
        playing.set()
        benchmark.paced(synth, 32, 60, RATE)


def used_megabytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query).split()[0])


def time_a_kill(backend):
    before, playing = used_megabytes(), SPAWN.Event()
    host = SPAWN.Process(target=play_on, args=(backend, playing))
    host.start()
    playing.wait(120)
    time.sleep(0.5)
    held, start = used_megabytes() - before, time.perf_counter()
    host.kill()
    while used_megabytes() > before + held / 10 and time.perf_counter() - start < 10:
        pass
    print(f"after kill -9, its {held} MB were free in {time.perf_counter() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--lead", type=int, default=0, metavar="S")
    parser.add_argument("--frames", type=int, default=32)
    args = parser.parse_args()
    frames, budget_s = args.frames, args.frames / RATE
    with Synth(backend=args.backend) as synth, ProcessPoolExecutor(1, SPAWN) as pool:
        pool.submit(time.time).result()
        benchmark.paced(synth, frames, 1, RATE)
        start = time.time() + 0.05 + args.lead
        empty = pool.submit(paced_from, start - args.lead, frames, args.lead + args.seconds)
        if args.lead:
            paced_from(start - 1.05, frames, 1, synth)  # wakes the kernel again
        times = paced_from(start, frames, args.seconds, synth)
        print(synth.device)
    median, high = 1e6 * np.percentile(times[:, 0], [50, 99.9])
    print(f"process({frames}): median {median:.0f} us, 99.9 % {high:.0f} us")
    for name, run, lead in ("synth", times, 0), ("empty loop", empty.result(), args.lead):
        late = np.flatnonzero(run[:, 1] > budget_s)
        bursts = late[np.diff(late, prepend=-2) > 1]
        print(f"{name}: {len(late)} of {len(run)} blocks late, in {len(bursts)} bursts")
        for block in bursts[:20]:
            inside, overall, waiting = 1e6 * run[block]
            print(
                f"  at {block * budget_s - lead:7.3f} s: {overall:.0f} us, {inside:.0f} of them in"
                f" process and {waiting:.0f} in the waiting loop before any call"
            )
    if shutil.which("nvidia-smi"):
        time_a_kill(args.backend)


if __name__ == "__main__":
    main()
