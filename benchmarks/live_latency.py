"""MIDI to sound on a JACK server: from an event's frame to the first frame of its note."""

import argparse
import gc

import live_common as common
import numpy as np
from live_common import RATE, rig

SPACING = 9601  # frames between strikes, which so fall on every frame of a period


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    common.add_options(parser, 60)
    args = parser.parse_args()
    strike, hush = (0x90, 84, 110), (0xB0, 120, 0)
    starts = range(0, round(args.duration * RATE), SPACING)
    gc.disable()
    with common.server(args) as server:
        recorder, keyboard = rig.Recorder(server), rig.Keyboard(server)
        with common.gcnsynth(server, args, "--dry"):
            keyboard.play([pair for at in starts for pair in ((at, strike), (at + 2400, hush))])
            recorder.take(0.2)
    strikes = [frame for frame, message in keyboard.sent if message == strike]
    delays = [delay for delay in rig.onsets(recorder, strikes, 2400) if delay is not None]
    low, median, high = np.percentile(delays, [1, 50, 99]) / RATE * 1000
    target = 2 * args.period / RATE * 1000 + 2
    print(f"{len(delays)} of {len(strikes)} notes were heard; a card's own delay is not included")
    common.report("median", f"{median:.2f} ms", f"at most {target:.2f} ms", median <= target)
    print(f"1st to 99th percentile: {low:.2f} to {high:.2f} ms, a spread of {high - low:.2f} ms")


if __name__ == "__main__":
    main()
