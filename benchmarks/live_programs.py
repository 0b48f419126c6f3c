"""Dropouts of `gcnsynth live` in a piece, and in the same piece with frequent program changes.

Under the pedal the old pianos ring on, so up to four play at once. A second recorder, which waits
for no synthesiser, shows what the machine loses by itself.
"""

import argparse
import gc
import re
from pathlib import Path

import live_common as common
from live_common import RATE, rig
from live_dropouts import count

from gcnsynth import preset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=common.ONDINE)
    parser.add_argument("--every", type=float, default=1.5, metavar="S")
    common.add_options(parser, 60)
    args = parser.parse_args()
    plain, programs = common.script_of(args.file, args.duration), len(preset.names())
    frames = range(RATE, plain[-1][0], round(args.every * RATE))
    changes = [(frame, (0xC0, number % programs)) for number, frame in enumerate(frames, 1)]
    gc.disable()
    with common.server(args) as server:
        recorders = [rig.Recorder(server, name) for name in ("recorder", "idle")]
        keyboard = rig.Keyboard(server)
        with common.gcnsynth(server, args) as command:
            recorders[0].take(1)
            for script in plain, sorted(plain + changes, key=lambda pair: pair[0]):
                starts = [len(each.cycles) for each in recorders]
                keyboard.play(script)
                takes = [each.cycles[at:] for each, at in zip(recorders, starts, strict=True)]
                (dropouts, buffers), (floor, _) = (count(take, args.period) for take in takes)
                made = len(re.findall(r"program \d, [\w-]+$", command.said, re.MULTILINE))
                print(
                    f"{made} program changes: {dropouts} dropouts, {buffers} bad buffers; "
                    f"the idle recorder had {floor}"
                )


if __name__ == "__main__":
    main()
