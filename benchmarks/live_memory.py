"""The memory of all the processes of `gcnsynth live` over an hour of playing.

It plays a file again and again, with a program change before each time, and records the MIDI.
The server freewheels, so the hour is fed faster than real time, unless --real-time is given.
"""

import argparse
import itertools
import re
import tempfile
import time
from pathlib import Path

import live_common as common
from live_common import RATE, rig

PIECE_S = 120
FLAT = 0.02


def resident_mb(pid):
    """Of a process and its children, without files, and with each shared page counted once."""
    sizes = re.findall(
        r"Pss_(?:Anon|Shmem):\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()
    )
    own = sum(map(int, sizes)) / 1024
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own + sum(map(resident_mb, children))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--real-time", action="store_true")
    common.add_options(parser, 3600)
    args = parser.parse_args()
    script = common.script_of(args.file, min(PIECE_S, args.duration / 8))
    rounds = round(args.duration * RATE / script[-1][0])
    sizes, begun = [], time.monotonic()
    with tempfile.TemporaryDirectory() as folder, common.server(args) as server:
        keyboard = rig.Keyboard(server)
        words = "--record-midi", f"{folder}/take.mid", "--program", "concert-grand"
        with common.gcnsynth(server, args, *words, audio="system (JACK)") as command:
            if not args.real_time:
                keyboard.client.set_freewheel(True)
            for _, program in zip(range(rounds), itertools.cycle((1, 0))):
                keyboard.start([(0, (0xC0, program)), *script])
                while not keyboard.done:
                    assert command.process.poll() is None, command.said
                    time.sleep(0.1)
                sizes.append(resident_mb(command.process.pid))
            if not args.real_time:
                keyboard.client.set_freewheel(False)
    played, took = rounds * script[-1][0] / RATE, time.monotonic() - begun
    changes = len(re.findall(r"program \d, [\w-]+$", command.said, re.MULTILINE))
    pace = "in real time" if args.real_time else "fed faster than real time"
    print(f"{played:.0f} s of {args.file.name} in {took:.0f} s, {pace}; {changes} program changes")
    if args.real_time:
        print([line for line in command.said.splitlines() if "dropouts" in line][-1])
    print("resident MB after each round:", *(f"{size:.0f}" for size in sizes))
    early, late = max(sizes[: rounds // 4]), max(sizes[-(rounds // 4) :])
    figure = f"{early:.1f} MB in the first quarter, {late:.1f} MB in the last"
    common.report("memory", figure, f"flat, within {FLAT:.0%}", late <= early * (1 + FLAT))


if __name__ == "__main__":
    main()
