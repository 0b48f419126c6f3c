"""Dropouts of gcnsynth and FluidSynth, which play the same live MIDI on one server at once.

Each has a recorder downstream. A buffer is bad if it never came, repeats the one before, or is
digital silence straight after sound. A dropout is a run of bad buffers. A third recorder, which
waits for no synthesiser, shows what the machine loses by itself.
"""

import argparse
import gc
import itertools
from pathlib import Path

import live_common as common
import numpy as np
from live_common import rig


def count(cycles, period):
    """Dropouts, and bad buffers."""
    bad = set()
    for (before, earlier), (frame, audio) in itertools.pairwise(cycles):
        bad.update(range(before // period + 1, frame // period))
        if np.abs(earlier).max() > 1e-4 and (not audio.any() or np.array_equal(audio, earlier)):
            bad.add(frame // period)
    return sum(index - 1 not in bad for index in bad), len(bad)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    common.add_options(parser, None)
    args = parser.parse_args()
    script = common.script_of(args.file, args.duration)
    gc.disable()
    with common.server(args) as server:
        ours, theirs, idle = (rig.Recorder(server, name) for name in ("recorder", "tape", "idle"))
        keyboard = rig.Keyboard(server)
        with common.fluidsynth(server), common.gcnsynth(server, args):
            ports = theirs.client.get_ports
            for source, port in zip(ports("fluid", is_audio=True), theirs.ports, strict=True):
                port.connect(source)
            keyboard.port.connect(ports("fluid", is_midi=True)[0])
            idle.take(1)
            starts = [len(each.cycles) for each in (ours, theirs, idle)]
            keyboard.play(script)
            takes = [
                each.cycles[at:] for each, at in zip((ours, theirs, idle), starts, strict=True)
            ]
    assert all(any(audio.any() for _, audio in take) for take in takes[:2]), "one was silent"
    mine, fluid, floor = (count(take, args.period) for take in takes)
    print(f"{args.file.name}, {script[-1][0] / common.RATE:.0f} s")
    for name, (dropouts, buffers) in ("gcnsynth", mine), ("FluidSynth", fluid), ("idle", floor):
        print(f"  {name}: {dropouts} dropouts, {buffers} bad buffers")
    common.report("dropouts", mine[0], f"at most FluidSynth's {fluid[0]}", mine[0] <= fluid[0])


if __name__ == "__main__":
    main()
