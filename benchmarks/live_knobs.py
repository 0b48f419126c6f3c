"""How soon `live` follows a knob, and whether dragging one during a piece drops buffers.

It runs the real session with its processes, but needs no sound card and no MIDI system: a timer
stands in for each. As on JACK, a buffer is dropped if its callback ends after the next is due.
A change counts as heard when the middle of its fade leaves the card, one period after its callback.
Each drag is followed by the same music without one, since a busy machine drops buffers by itself.
"""

import argparse
import itertools
import math
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np
from live_common import RATE, add_options, script_of

from gcnsynth import preset
from gcnsynth.engine.options import Sound
from gcnsynth.layout import BLOCK
from gcnsynth.live import audio, output
from gcnsynth.live.keyboard import audio_process, builder, session, worker
from gcnsynth.live.keyboard.midi_process import Listening, MidiRequest, RingWriter
from gcnsynth.realtime import scheduling
from gcnsynth.realtime.ring import Ring
from gcnsynth.system.process import keep_freed_memory

MOVES_PER_S, SINGLE_MOVES_PER_S = 60, 5
GLIDE_S = 0.01


def microphones(x):
    return [{"x": x + side / 4, "y": -0.5, "z": 1.5, "pan": side} for side in (-1, 1)]


# For each knob: its target in ms, whether it needs tables, and the change for a place from 0 to 1.
KNOBS = {
    "volume": (30, False, lambda at: {"gain": -12 * at}),
    "touch": (30, False, lambda at: {"settings": {"hammer.velocity_curve": 0.7 + at}}),
    "room-level": (30, True, lambda at: {"settings": {"room.level_db": -20 * at}}),
    "room-decay": (150, True, lambda at: {"settings": {"room.decay_s": 0.5 + 3 * at}}),
    "microphones": (150, True, lambda at: {"settings": {"mics.setup": microphones(2 * at)}}),
    "hardness": (150, True, lambda at: {"settings": {"hammer.hardness": 0.5 + 2 * at}}),
    "pitch": (150, True, lambda at: {"settings": {"tuning.concert_pitch_hz": 415 + 30 * at}}),
    "unisons": (150, True, lambda at: {"settings": {"tuning.unison_width": 0.5 + 3 * at}}),
    "board": (150, True, lambda at: {"settings": {"board.lowest_mode_hz": 50 + 40 * at}}),
    "preset": (150, True, lambda _: {"preset": next(PRESETS)}),
}
PRESETS = itertools.cycle([preset.load(name) for name in reversed(preset.names())])

buffers = Ring(1 << 18, 1, np.float64)  # whether each was dropped
work = Ring(1 << 18, 3, np.float64)  # for each: its time, that with the pause's work, and CPU time
heard = Ring(1 << 16, 3, np.float64)  # whether it is tables, the move's number, and when


class Card:
    """What `Output` needs of a stream."""

    active, latency = False, 0.0

    def __init__(self, blocksize, callback, **_):
        self._frames, self._callback = blocksize, callback
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.start = self._thread.start
        self.stop = self.close = lambda: None

    def _run(self):
        out, period = np.empty((self._frames, 2), np.float32), self._frames / RATE
        due, dropped = time.perf_counter(), False
        while True:
            time.sleep(max(0, due - time.perf_counter()))
            self._callback(out, self._frames, None, SimpleNamespace(output_underflow=dropped))
            now = time.perf_counter()
            dropped = now > (due := due + period)
            due = max(due, now)
            buffers.write(np.array([[dropped]]))


class Timed(audio_process.LiveSynth):
    """Notes the audio thread's work, and when each change will be heard."""

    def take_changes(self):
        self._begun, knobs = (time.perf_counter(), time.thread_time()), self._turned
        switched = super().take_changes()
        if self._turned is not knobs:
            heard.write(np.array([[False, self._turned.move, self.leaves + GLIDE_S / 2]]))
        return switched

    def work_ahead(self):
        computed, offer, pipeline = time.perf_counter(), self._offer, self._pipeline
        super().work_ahead()
        wall, cpu = self._begun
        work.write(
            np.array([[computed - wall, time.perf_counter() - wall, time.thread_time() - cpu]])
        )
        if offer and self._offer is not offer:
            blocks = pipeline.changing_until - pipeline.engine._fade / 2 - pipeline.next_block
            late_s = (self.frames + blocks * BLOCK) / RATE
            heard.write(np.array([[True, offer[0].move, self.leaves + late_s]]))


class Scheduler(audio_process.EventScheduler):
    """Tells the piano when each buffer will leave the card."""

    def compute(self, frames, moment):
        synth = self._synth
        synth.leaves = moment + ((worker.LEAD + 1) * frames + synth.latency) / RATE
        synth.frames = frames
        return super().compute(frames, moment)


def keyboard(link, rings, _request):
    """Plays each script that it is sent."""
    writer = RingWriter(*rings)
    scheduling.keep_responsive()
    link.send(Listening(("a timer",)))
    while script := link.recv():
        start = time.perf_counter()
        for frame, message in script:
            time.sleep(max(0, start + frame / RATE - time.perf_counter()))
            writer.post(start + frame / RATE, tuple(message))


def number_tickets():
    """Each tells the audio process which move its tables are for."""
    caught_up, send, move = builder._caught_up, builder._send, None

    def noting(built, tables, newer):
        nonlocal move
        moved = caught_up(built, tables, newer)
        move = vars((built if moved is tables else newer).sound).get("move")
        return moved

    def numbering(message, file):
        if isinstance(message, tuple):
            vars(message[0])["move"] = move
        send(message, file)

    builder._caught_up, builder._send = noting, numbering


def without_hardware():
    """The children are forked, and so get these too."""
    audio_process.EventScheduler, session.run_midi_process = Scheduler, keyboard
    audio_process.LiveSynth = Timed
    audio.portaudio = lambda: SimpleNamespace(OutputStream=Card)
    output.candidates = lambda _: [audio.AudioDevice(0, "a timer", "", 2, RATE, True)]


def hasten_clocks(factor):
    """With time passing faster, all that the machine does takes that much longer."""
    for name in "perf_counter", "thread_time":
        setattr(time, name, lambda clock=getattr(time, name): factor * clock())  # noqa: B008
    sleep, wait, wait_for_messages = time.sleep, threading.Condition.wait, session.wait_for_messages
    threading._time = time.perf_counter
    time.sleep = lambda s: sleep(s / factor)
    threading.Condition.wait = lambda self, s=None: wait(self, s and s / factor)
    session.wait_for_messages = lambda children, s: wait_for_messages(children, s / factor)


def build_ms():
    """How fast this machine is."""
    keep_freed_memory()
    times = []
    for width in range(1, 6):
        sound, start = Sound().changed({"tuning.unison_width": width / 2}), time.perf_counter()
        sound.tables_for_change()
        times.append(1000 * (time.perf_counter() - start))
    return np.median(times)


class Player:
    def __init__(self, live):
        self._live, self._asked = live, []
        for name in "_to_builder", "_to_piano":
            setattr(live._choices, name, self._numbering(getattr(live._choices, name)))

    def _numbering(self, send):
        def numbered(message):
            vars(getattr(message, "sound", message))["move"] = len(self._asked) - 1
            send(message)

        return numbered

    def wait(self, until):
        while (left := until - time.perf_counter()) > 0:
            self._live.step(left)

    def settle(self):
        while not self._live.settled:
            self._live.step()
        self.wait(time.perf_counter() + 0.1)

    def play(self, script, change=None, needs_tables=False, moves_per_s=0.0):
        """Returns the dropped buffers, the work for each, and the moves' delays, in ms."""
        seconds, first = script[-1][0] / RATE, len(self._asked)
        self._live.tell_keyboards(script)
        buffers.read(), work.read(), heard.read()
        start = time.perf_counter()
        for move in range(round(seconds * moves_per_s)):
            self.wait(start + move / moves_per_s)
            self._asked.append(time.perf_counter())
            self._live.set(**change(0.5 + 0.5 * math.sin(1 + move / moves_per_s * 2)))
        self.wait(start + seconds)
        dropped, work_s = buffers.read(), work.read().T
        self.settle()
        rows = heard.read()
        _, moves, times = rows[rows[:, 0] == needs_tables].T
        # A move is heard with the first change that is not older than it.
        answers = np.searchsorted(moves, np.arange(first, len(self._asked)))
        answered = answers < len(moves)
        delays = times[answers[answered]] - np.array(self._asked[first:])[answered]
        return int(dropped.sum()), 1000 * work_s, 1000 * delays


def megabytes(child):
    pages = int(Path(f"/proc/{child._process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--knobs", nargs="+", choices=KNOBS, default=list(KNOBS))
    parser.add_argument("--no-priority", action="store_true", help="as most users get none")
    parser.add_argument("--slower", type=float, default=1, help="as if by this factor")
    add_options(parser, 10)
    args = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("this benchmark needs Linux")
    without_hardware()
    number_tickets()
    if args.no_priority:
        scheduling._PRIORITY = 0  # which is refused
    hasten_clocks(args.slower)
    script, short = (script_of(args.file, each) for each in (args.duration, args.duration / 4))
    requests = audio.AudioRequest(buffer=args.period), MidiRequest()
    print(f"{args.period} frames at {RATE} Hz; load average {os.getloadavg()[0]:.2f}")
    with session.Session({"backend": args.backend}, [preset.DEFAULT], requests, [], print) as live:
        player = Player(live)
        while not live.ready:
            live.step()
        player.wait(time.perf_counter() + 1)
        print(f"one build takes {build_ms():.0f} ms; {len(live._builders) - 1} workers")
        print("times are in ms: median / 99th percentile / most")
        for name in args.knobs:
            target, needs_tables, change = KNOBS[name]
            live.set(preset=preset.DEFAULT, gain=0)
            player.settle()
            single = player.play(short, change, needs_tables, SINGLE_MOVES_PER_S)[2]
            dropped, (own, whole, cpu), delays = player.play(
                script, change, needs_tables, MOVES_PER_S
            )
            print(
                f"{name}: heard after {spread(single)}, in a drag {spread(delays)} "
                f"(target {target}), its last move {delays[-1]:.0f}\n"
                f"    dropped {dropped} in a drag, and {player.play(script)[0]} without one; "
                f"audio process {megabytes(live._piano):.0f} MB, "
                f"builders {sum(map(megabytes, live._builders)):.0f} MB\n"
                f"    a buffer took {spread(own)}; with the work after it {spread(whole)}, "
                f"and in its thread's CPU time {spread(cpu)}",
                flush=True,
            )


def spread(values):
    return " / ".join(f"{each:.3g}" for each in np.percentile(values, [50, 99, 100]))


if __name__ == "__main__":
    main()
