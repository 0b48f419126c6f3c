"""Stamps become exact frames, whatever the callbacks do. Time is simulated."""

import numpy as np
import pytest
from live.music import off, on

from gcnsynth import Synth
from gcnsynth.live.keyboard.audio_process import EventScheduler, Rings
from gcnsynth.live.keyboard.live_synth import LiveSynth
from gcnsynth.live.status import Meters
from gcnsynth.realtime.clock import Clock, Pace

RATE, PERIOD = 48000, 128


def perform(stamped, burst=1, periods=120):
    """Messages arrive at their frames; callbacks come `burst` at a time, and most of them late."""
    rings, clock, chunks, waiting = Rings.make(), Clock(RATE), [], list(stamped)
    with LiveSynth(backend="cpu") as synth:
        scheduler = EventScheduler(synth, rings, Meters())
        for index in range(periods):
            wake = index // burst
            now = wake * burst * PERIOD + wake % 3 * 40
            while waiting and waiting[0][0] <= now:
                frame, message = waiting.pop(0)
                rings.stamped.write(np.array([[round(frame / RATE * 1e9), *message]]))
            chunks.append(scheduler.compute(PERIOD, clock.tick(now / RATE, PERIOD)))
    return np.concatenate(chunks), rings


@pytest.mark.parametrize("burst", [1, 4])
def test_every_message_sounds_exactly_one_host_period_after_its_stamp(burst):
    stamped = [(2000 + 333 * i, on(50 + i)) for i in range(20)] + [(9001, off(50))]
    audio, rings = perform(stamped, burst)
    with Synth(backend="cpu") as synth:
        for frame, message in stamped:
            synth.send_bytes(*message, frame + burst * PERIOD)
        assert np.array_equal(audio, synth.process(len(audio)))
    assert np.array_equal(rings.audio.read(), audio)
    heard = [[frame + burst * PERIOD + synth.latency, *message] for frame, message in stamped]
    assert rings.played.read().tolist() == heard


def test_a_release_never_overtakes_its_strike():
    audio, _ = perform([(2170, on(60)), (2060, off(60))], periods=600)
    assert np.abs(audio[-4800:]).max() < 0.01 * np.abs(audio).max()


def test_a_key_pressed_long_ago_is_not_struck():
    audio, _ = perform([(-2 * RATE, on(60))], periods=10)
    assert not audio.any()


@pytest.mark.parametrize("drift", [-2e-4, 2e-4])
def test_the_clock_follows_a_card_that_drifts(drift):
    clock, late = Clock(RATE), np.random.default_rng(0).exponential(3e-4, 50_000)
    due = np.arange(len(late)) * PERIOD / RATE * (1 + drift)
    told = [clock.tick(now, PERIOD) for now in due + late]
    assert np.abs(told - due)[200:].max() < 1.5e-4


def judged(speed, seconds, burst=PERIOD, load=0.1, stall_s=0):
    """Whether a card that takes `burst` frames at a time was ever found wrong, and ever stopped."""
    pace, taken, wrong, stopped = Pace(RATE, burst / RATE, 0.0), 0, False, False
    for tick in range(1, round(seconds * 10)):
        frames = int(tick / 10 * speed * RATE) // burst * burst - taken
        taken += frames
        pace.count(frames, load / 10)
        pace.check(tick / 10 + stall_s * (tick > 10))
        wrong, stopped = wrong or pace.wrong, stopped or pace.stopped
    return wrong, stopped


def test_a_card_that_races_crawls_or_stands_is_found_out():
    assert judged(5.4, 1.5, load=1) == judged(0.4, 1.5) == judged(0, 1.5) == (True, False)
    assert judged(0, 4) == (True, True)


def test_bursts_a_stall_or_a_slow_engine_are_not_blamed_on_the_card():
    assert judged(1, 60, burst=16384) == judged(1, 5, stall_s=60) == (False, False)
    assert judged(0.5, 5, load=0.9) == (False, False)
