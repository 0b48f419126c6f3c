"""Measures one device."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth import midi
from gcnsynth.backends.arena import awake_modes
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.engine.synth import Synth
from gcnsynth.layout import BLOCK, KEYS, LOWEST_KEY
from gcnsynth.midi import protocol
from gcnsynth.midi.keyboard_state import Message
from gcnsynth.system.resources import DEMO

_FLOPS_PER_MODE = 5  # two multiply-adds and an addition; inputs, hammers and the room are left out
_STORM_VELOCITY, _STORM_RELEASE = 120, 64


@dataclass(frozen=True)
class Throughput:
    """With every key struck each second, the pedal down, and nothing skipped."""

    modes: int  # still awake just before the next strike, so computed all the time
    real_time: float
    gflops: float
    barriers_per_s: float | None


def storm(second: int, rate: int) -> Iterator[Message]:
    """One second of the heaviest playing: all keys at once with the pedal down, then released."""
    if not second:
        yield 0, protocol.CONTROL_CHANGE, protocol.SUSTAIN, 127
    for status, frame, velocity in (
        (protocol.NOTE_ON, second * rate, _STORM_VELOCITY),
        (protocol.NOTE_OFF, second * rate + rate // 2, _STORM_RELEASE),
    ):
        for key in range(LOWEST_KEY, LOWEST_KEY + KEYS):
            yield frame, status, key, velocity


def demo_speed(sound: Sound, seconds: float) -> float:
    """Times real time for the start of the demo."""
    score = Score(midi.load(DEMO), sound, Span(duration=seconds, tail=0))
    with Rendering(score, uncut=True) as rendering:
        start = time.perf_counter()
        frames = sum(map(len, rendering))
        return frames / sound.rate / (time.perf_counter() - start)


def throughput(sound: Sound, seconds: int) -> Throughput:
    """Time the engine alone on so many seconds of storm."""
    with closing(Pipeline(sound, skip=0)) as pipeline:
        rate, engine = pipeline.tables.rate, pipeline.engine
        for second in range(seconds):
            pipeline.action.play(storm(second, rate))
        start = time.perf_counter()
        while pipeline.submit(seconds * rate // BLOCK) or pipeline.in_flight:
            if not pipeline.submit(seconds * rate // BLOCK):
                pipeline.in_flight.popleft()
                engine.collect()
        speed = seconds / (time.perf_counter() - start)
        modes = awake_modes(pipeline.tables, engine.capture())
        flops = _FLOPS_PER_MODE * modes * rate * speed
        return Throughput(modes, speed, flops / 1e9, engine.barrier_rate())


def paced(synth: Synth | None, frames: int, seconds: int, rate: int) -> NDArray[np.float64]:
    """Play the storm in real time. Each row is a buffer's seconds in `process`, its seconds from
    being due to being done, messages included, and how late the loop began it. Without a synth,
    the loop is empty."""
    messages = (message for second in range(seconds + 1) for message in storm(second, rate))
    message, clock = next(messages), time.perf_counter
    times = np.ones((seconds * rate // frames, 3))
    start = clock()
    for number in range(len(times)):
        first = number * frames
        due = start + first / rate
        while (begun := clock()) < due:
            pass
        while message[0] < first + frames:
            if synth:
                synth.send_bytes(*message[1:], message[0] - first)
            message = next(messages)
        before = clock()
        if synth:
            synth.process(frames)
        after = clock()
        times[number] = after - before, after - due, begun - due
    return times
