"""Settings on their way to a live piano: the session's choices, the builder and the audio side.

Here threads stand in for the processes.
"""

import multiprocessing
import queue
import socket
import threading
import time
from collections import defaultdict
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from live.music import offer
from playing import RATE, db, error_db, hz, treble_db
from waiting import TIMEOUT_S, until

from gcnsynth import Synth
from gcnsynth.engine.carry import Carry
from gcnsynth.engine.options import Sound
from gcnsynth.errors import PresetError
from gcnsynth.live.keyboard import builder
from gcnsynth.live.keyboard.builder import Ticket, run_builder
from gcnsynth.live.keyboard.choices import Choices
from gcnsynth.live.keyboard.live_synth import LiveSynth

PERIOD = 128
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


class Live:
    def __init__(self, stack, backend, workers=0):
        self.synth = synth = stack.enter_context(LiveSynth(backend=backend, buffer=PERIOD))
        inlet, outlet = map(stack.enter_context, socket.socketpair())
        self.link, theirs = map(stack.enter_context, multiprocessing.Pipe())
        self._told, self.played, self.failures = queue.SimpleQueue(), [], []
        self.choices = Choices(
            Sound(backend=backend), self.link.send, lambda knobs: setattr(synth, "knobs", knobs)
        )
        pairs = [[*map(stack.enter_context, socket.socketpair())] for _ in range(workers)]
        for work, given, stop in [
            *(
                (builder._keep_building, (far,), partial(near.shutdown, socket.SHUT_WR))
                for near, far in pairs
            ),
            (synth.keep_changing, (inlet, self._told.put), lambda: outlet.shutdown(socket.SHUT_WR)),
            (
                run_builder,
                (theirs, outlet, [near for near, _ in pairs]),
                lambda: self.link.send(None),
            ),
        ]:
            thread = threading.Thread(target=work, args=given, daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(stop)

    def begin(self):
        self.choices.begin(self.synth.sound)
        return self

    def set(self, settings=None, **changes):
        self.choices.choose(self.choices.wanted.sound.changed(settings, **changes))

    def play(self, buffers):
        chunks = []
        for _ in range(buffers):
            self.synth.take_changes()
            chunks.append(self.synth.process(PERIOD))
            self.synth.work_ahead()
        return np.concatenate(chunks)

    def settle(self):
        """Time stands still while the builder works, so the audio is as long on any machine."""
        chunks, deadline = [np.empty((0, 2), np.float32)], time.monotonic() + TIMEOUT_S
        while not self.choices.settled:
            assert time.monotonic() < deadline
            pipeline = self.synth._pipeline
            if self.synth._offer or pipeline.next_block < pipeline.changing_until:
                chunks.append(self.play(10))
            elif self.link.poll(0.002):
                self.failures.append(self.link.recv())
                self.choices.failed(self.failures[-1])
            elif not self._told.empty():
                self.played.append(self._told.get())
                self.choices.playing = self.played[-1]
        return np.concatenate(chunks)

    def sounds_like(self, **options):
        with Synth(backend=self.synth.backend, **options) as new:
            self.play(8)
            new.process(self.synth._now)
            for synth in self.synth, new:
                synth.send_bytes(0x90, 60, 70)
            return error_db(self.play(40), new.process(40 * PERIOD)) < -50


@pytest.fixture
def live(stack, backend):
    return Live(stack, backend).begin()


@pytest.fixture
def builds(monkeypatch):
    """A build for another pitch than 440 Hz waits to be let go. That for 421 Hz then fails."""
    gates, build = defaultdict(threading.Event), Sound.tables_for_change
    begun = queue.SimpleQueue()

    def held_up(sound):
        if (pitch := sound.instrument.tuning.concert_pitch_hz) != 440:
            begun.put(pitch)
            assert gates[pitch].wait(TIMEOUT_S)
        if pitch == 421:
            raise PresetError("no string reaches it")
        return build(sound)

    monkeypatch.setattr(Sound, "tables_for_change", held_up)
    return SimpleNamespace(
        next=lambda: begun.get(timeout=TIMEOUT_S), let_go=lambda hz: gates[hz].set()
    )


@with_and_without_workers
def test_of_a_drag_only_a_few_places_are_built_and_the_last_one_plays(stack, backend, workers):
    live = Live(stack, backend, workers).begin()
    for step in range(101):
        live.set({"tuning.concert_pitch_hz": 440 - step / 4})
    live.settle()
    assert 1 <= len(live.played) < 30
    assert live.sounds_like(settings={"tuning.concert_pitch_hz": 415})


def test_a_move_does_not_wait_for_the_build_before_and_that_does_not_undo_it(stack, builds):
    live = Live(stack, "cpu", workers=2).begin()
    for pitch in 400, 430:
        live.set({"tuning.concert_pitch_hz": pitch})
        assert builds.next() == pitch
    builds.let_go(430)
    live.settle()
    live.set({"tuning.concert_pitch_hz": 410})
    assert builds.next() == 410
    live.set({"tuning.concert_pitch_hz": 470})
    builds.let_go(400)
    assert builds.next() == 470  # so the first worker has answered
    time.sleep(0.05)
    assert not live.synth._offer
    builds.let_go(470)
    live.settle()
    builds.let_go(410)
    assert [each.serial for each in live.played] == [2, 4]


def test_the_rooms_level_does_not_wait_for_a_worker(stack, monkeypatch):
    monkeypatch.setattr(builder._Builder, "keep_asking", lambda *_: None)
    live = Live(stack, "cpu", workers=2).begin()
    live.set({"room.level_db": -3})
    live.settle()
    assert live.sounds_like(settings={"room.level_db": -3})


@pytest.mark.parametrize("failing", [False, True])
def test_a_tuning_that_moves_during_a_build_is_heard_only_until_its_own_build_ends(
    stack, monkeypatch, builds, failing
):
    monkeypatch.setattr(
        builder, "_Latest", Mock(side_effect=[Mock(), latest := builder._Latest(Ticket(0))])
    )
    live, second = Live(stack, "cpu").begin(), 421 if failing else 420
    live.set({"tuning.concert_pitch_hz": 430})
    assert builds.next() == 430
    live.set({"tuning.concert_pitch_hz": second})
    until(lambda: latest.newest.serial == 2, "the second choice")
    builds.let_go(430)
    assert builds.next() == second
    until(lambda: live.synth._offer, "the tables")
    live.play(20)
    live.synth.send_bytes(0x90, 69, 70)
    assert hz(live.play(150)) == pytest.approx(second, abs=1)
    assert live._told.get(timeout=TIMEOUT_S).serial < live.choices.wanted.serial
    builds.let_go(second)
    live.settle()
    assert len(live.failures) == failing
    built = Sound(settings={"tuning.concert_pitch_hz": 430 if failing else 420}).tables()
    assert live.synth._pipeline.tables.tiles.tobytes() == built.tiles.tobytes()


def test_small_changes_do_not_pile_up_behind_a_piano_that_is_not_played(live):
    for step in range(20):
        live.set({"room.level_db": -step})
        until(lambda: live.synth._offer, "the tables")
        time.sleep(0.01)
    live.settle()
    assert len(live.played) <= 3  # one that waits, one on its way, and the last
    assert live.sounds_like(settings={"room.level_db": -19})


@pytest.mark.parametrize("buffer", [64, 96, 128])
@pytest.mark.parametrize("settings", [{"room.level_db": 0}, {"tuning.concert_pitch_hz": 430}])
def test_working_ahead_takes_the_carrying_out_of_buffers_and_sounds_the_same(
    backend, buffer, settings
):
    sound = Sound(settings=settings)
    tables, heard, mended_ahead = sound.tables(), [], []
    for ahead in False, True:
        with LiveSynth(backend=backend, buffer=buffer) as synth:
            note(synth)
            synth.process(-synth._now % (3 * PERIOD))
            carry, chunks = Carry(synth.sound.tables(), tables), []
            carry.mend = mend = Mock(wraps=carry.mend)
            offer(synth, Ticket(1), tables, carry)
            synth.work_ahead()
            for number in range(24):
                synth.take_changes()
                synth.send_bytes(0x90, 50 + number, 60, 5)
                chunks.append(synth.process(buffer))
                if ahead:
                    before = mend.call_count
                    synth.work_ahead()
                    mended_ahead.append(mend.call_count - before)
        heard.append(np.concatenate(chunks))
    assert np.array_equal(*heard)
    assert sum(mended_ahead) == 1 or PERIOD % buffer


def test_no_buffer_does_a_step_of_a_handover_and_no_pause_does_two():
    sound, log = Sound(settings={"tuning.concert_pitch_hz": 430}), Mock()
    with LiveSynth(backend="cpu", buffer=PERIOD) as synth:
        carry = Carry(synth.sound.tables(), sound.tables())
        offer(synth, Ticket(1), sound.tables(), carry)
        watched = [(carry, name) for name in ("begin", "finish", "mend")]
        for owner, name in (synth._pipeline.engine, "capture"), *watched:
            log.attach_mock(Mock(wraps=getattr(owner, name)), name)
            setattr(owner, name, getattr(log, name))
        for _ in range(10):
            steps = len(log.mock_calls)
            synth.take_changes()
            synth.process(PERIOD)
            assert len(log.mock_calls) == steps
            synth.work_ahead()
            assert len(log.mock_calls) <= steps + 1
    assert [call[0] for call in log.mock_calls] == ["capture", "begin", "finish", "capture", "mend"]


def test_changes_need_no_fresh_device_memory_after_the_first(stack, monkeypatch):
    from gcnsynth.backends.opencl import launches

    monkeypatch.setattr(launches, "_spares", defaultdict(launches.SparePool))
    monkeypatch.setattr(launches, "_Workspace", made := Mock(wraps=launches._Workspace))
    live = Live(stack, "cpu").begin()
    for level in -1, -2, -3:
        live.set({"room.level_db": level})
        live.settle()
    assert made.call_count == 2  # the first piano's, and the one made ready at the start


def test_one_change_after_another_makes_no_click_and_the_notes_ring_on(live):
    for key in 40, 47, 56:
        live.synth.send_bytes(0x90, key, 35)
    chunks = [live.play(375)[-1024:]]
    for change in (
        {"mics": "player"},
        {"settings": {"room.level_db": 0}},
        {"settings": {"room.decay_s": 5}},
        {"dry": True},
        {"dry": False, "seed": 9},
        {"preset": "upright", "gain": -3},
    ):
        live.set(**change)
        chunks += [live.settle(), live.play(20)]
    chunks.append(live.play(RATE // 4 // PERIOD))
    assert len(live.played) == 6
    assert abs(db(chunks[-1]) - db(chunks[0])) < 12
    assert treble_db(np.concatenate(chunks)) < db(chunks[0]) - 45


def test_touch_and_volume_do_not_wait_for_tables_and_older_tables_do_not_undo_them(live):
    live.set({"noises.pedal_db": -50})
    until(lambda: live.synth._offer, "the tables")
    live.choices._to_builder = lambda _: None  # these tables never come
    live.set({"hammer.velocity_curve": 2}, gain=-6)
    live.play(10)
    quick = note(live.synth)
    with Synth(backend=live.synth.backend, settings={"hammer.velocity_curve": 2}, gain=-6) as new:
        new.process(10 * PERIOD)
        assert error_db(quick, note(new)) < -40


def note(synth):
    synth.send_bytes(0x90, 60, 70)
    return synth.process(4800)


@with_and_without_workers
def test_what_cannot_be_built_is_reported_and_the_last_good_sound_stays(stack, backend, workers):
    live = Live(stack, backend, workers).begin()
    live.set(seed=3)
    live.settle()
    live.set({"tuning.scala": [4800.0], "hammer.velocity_curve": 2}, gain=-6)
    live.settle()
    assert "this scale puts key" in live.failures[0].reason
    assert live.choices.wanted.sound.instrument == Sound(seed=3).instrument
    assert live.sounds_like(seed=3, gain=-6)


def test_what_is_asked_before_the_piano_runs_is_played(stack):
    live = Live(stack, "cpu")
    live.set(preset="felt", gain=-4)
    live.begin().settle()
    assert live.sounds_like(preset="felt", gain=-4)
