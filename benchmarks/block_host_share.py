"""The host's share of `Synth.process(32)` in a paced storm. It needs no GPU.

The mailbox of a resident kernel is answered at once with audio computed beforehand, so the times
leave out the device, its driver and the launches. block_latency.py measures the whole.
"""

import argparse
import gc
from contextlib import closing
from unittest import mock

import numpy as np

from gcnsynth import Synth, layout
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.mailbox import ResidentEngine, mailbox_size
from gcnsynth.diagnostics import benchmark
from gcnsynth.engine import pipeline
from gcnsynth.engine.options import Sound

FRAMES, RATE = 32, 48000
BLOCKS_PER_S = RATE // layout.BLOCK


def storm_blocks(seconds=8, kept=4):
    """The engine's own output, before the limiter, once the storm has built up."""
    chunks = []
    with closing(pipeline.Pipeline(Sound(backend="cpu"))) as piano:
        for second in range(seconds):
            piano.action.play(benchmark.storm(second, RATE))
        while piano.submit(seconds * BLOCKS_PER_S):
            piano.in_flight.popleft()
            chunks.append(piano.engine.collect().copy())
    return np.concatenate(chunks)[-kept * RATE :].reshape(-1, layout.BLOCK, 2)


class Replay(ResidentEngine):
    backend = device = "a replay"
    max_blocks = 1

    def __init__(self, blocks):
        memory = np.empty(mailbox_size(self.max_blocks), np.uint8)
        super().__init__(memory, CardSharing())
        self._blocks = blocks
        self._completed = memory[: layout.MAILBOX.itemsize].view(layout.MAILBOX)["completed"]

    def submit(self, first_block, blocks, events):
        slot = self._submitted % layout.JOB_SLOTS
        super().submit(first_block, blocks, events)
        self._audio[slot][:] = self._blocks[first_block % len(self._blocks)]
        self._completed[0] = self._submitted

    def _launch(self, *_):
        pass

    _running = capture = close = _launch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    engine = Replay(storm_blocks())
    with mock.patch.object(pipeline, "open_engine", return_value=engine), Synth() as synth:
        gc.freeze()
        times = 1e6 * benchmark.paced(synth, FRAMES, seconds, RATE)[:, 0]
    median, high = np.percentile(times, [50, 99.9])
    print(f"process(32): median {median:.0f} us, 99.9 % {high:.0f} us")
    usual = np.median(times.reshape(seconds, -1), axis=0)
    for buffer in np.argsort(-usual)[:4]:
        print(f"  {1e3 * buffer * FRAMES / RATE:5.1f} ms into each second: {usual[buffer]:.0f} us")


if __name__ == "__main__":
    main()
