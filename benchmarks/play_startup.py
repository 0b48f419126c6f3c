"""The time from launching `gcnsynth play` until its first sound on JACK, with warm caches.

python benchmarks/play_startup.py FILE.mid...
"""

import argparse
import statistics
import time
from pathlib import Path

import live_common as common
from live_common import rig

from gcnsynth import midi
from gcnsynth.midi import protocol

REPEATS = 5


def first_sound_s(server, recorder, *words):
    recorder.wait_for_silence(under=0)
    begun = time.perf_counter()
    with rig.Command(server.env, "play", *words, "--audio", "recorder"):
        recorder.wait_for_sound()
        return time.perf_counter() - begun


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    common.add_options(parser, None)
    args = parser.parse_args()
    with common.server(args) as server:
        recorder = rig.Recorder(server)
        for path in args.files:
            music = midi.load(path)
            strikes = music.times[music.messages[:, 0] & 0xF0 == protocol.NOTE_ON]
            for place, start in ("first", strikes[0]), ("middle", strikes[len(strikes) // 2]):
                words = path, "--start", start, "--backend", args.backend
                took = statistics.median(
                    first_sound_s(server, recorder, *words) for _ in range(REPEATS)
                )
                print(f"{path.name}, {music.duration:.0f} s, from its {place} note: {took:.2f} s")


if __name__ == "__main__":
    main()
