"""The time from launch until ready to play, with warm caches, beside FluidSynth's."""

import argparse
import os
import statistics
import subprocess
import sys
import time

import live_common as common
from live_common import rig


def gcnsynth_s(server, args):
    argv = sys.executable, "-m", "gcnsynth", *common.live_words(args, "system (JACK)")
    begun = time.perf_counter()
    with subprocess.Popen(
        argv, env=server.env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        if b"gcnsynth: ready\n" not in process.stderr:
            sys.exit("gcnsynth does not start")
        took = time.perf_counter() - begun
        process.terminate()
        process.communicate()
    return took


def fluidsynth_s(server):
    begun = time.perf_counter()
    with common.fluidsynth(server):
        return time.perf_counter() - begun


def imports_s():
    argv = sys.executable, "-c", "import numpy, pyopencl; print(flush=True)"
    begun = time.perf_counter()
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        return time.perf_counter() - begun


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_options(parser, 20)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # compiled modules are one of the caches
    runs = []
    with common.server(args) as server:
        rig.Keyboard(server)
        end = time.monotonic() + args.duration
        while len(runs) < 2 or time.monotonic() < end:
            runs.append((gcnsynth_s(server, args), fluidsynth_s(server), imports_s()))
    ours, fluid, imports = map(statistics.median, zip(*runs[1:], strict=True))  # the first warms
    target = 1.5 * fluid + imports
    print(f"medians of {len(runs) - 1}: FluidSynth {fluid:.3f} s, the imports {imports:.3f} s")
    rule = f"1.5 x FluidSynth + importing NumPy and pyopencl = {target:.3f} s"
    common.report("ready after", f"{ours:.3f} s", rule, ours <= target)


if __name__ == "__main__":
    main()
