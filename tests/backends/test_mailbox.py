"""The host's side of a resident kernel: its launches, and its failures."""

import numpy as np
import pytest

from gcnsynth import BackendError, layout
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.mailbox import IDLE_S, SHARED_IDLE_S, ResidentEngine, mailbox_size


class Hung(ResidentEngine):
    backend = device = "a hung card"
    max_blocks, timeout_s = 1, 0.02

    def __init__(self, sharing=None):
        memory = np.empty(mailbox_size(self.max_blocks), np.uint8)
        self.mailbox = memory[: layout.MAILBOX.itemsize].view(layout.MAILBOX)
        self.launches, self.idles = [], []
        super().__init__(memory, sharing or CardSharing())

    def _launch(self, number, idle_s):
        self.launches.append(number)
        self.idles.append(idle_s)

    def _running(self):
        return True

    def capture(self):
        self.stop()

    close = capture


def test_a_successor_is_always_queued():
    engine = Hung()
    engine.submit(0, 1, b"")
    assert engine.launches == [1, 2]
    engine.mailbox["left"] = 1
    engine.submit(1, 1, b"")
    assert engine.launches == [1, 2, 3]


def test_a_top_up_waits_for_a_job_without_events_while_a_successor_is_queued():
    engine, event = Hung(), bytes(layout.EVENT.itemsize)
    engine.queued_launches = 4
    launched = []
    for left, events in (0, event), (2, event), (2, b""), (4, event), (5, event):
        engine.mailbox["left"] = left
        engine.submit(len(launched), 1, events)
        launched.append(engine.launches[-1])
    assert launched == [4, 4, 6, 6, 9]


class Obedient(Hung):
    def _running(self):
        if self.mailbox["stop"]:
            self.mailbox["left"] = len(self.launches)
        return self.mailbox["left"] < len(self.launches)


@pytest.fixture
def clock(monkeypatch):
    now = [1.0]
    monkeypatch.setattr("gcnsynth.backends.card_sharing.perf_counter", lambda: now[0])
    return now


def test_engines_that_play_on_one_card_give_it_up_after_each_job_until_one_is_alone(clock):
    sharing = CardSharing()
    first, second = Obedient(sharing), Obedient(sharing)
    first.submit(0, 1, b"")
    second.submit(0, 1, b"")
    assert not first._running()
    first.submit(1, 1, b"")
    assert (first.idles, second.idles) == ([IDLE_S, IDLE_S, SHARED_IDLE_S], [SHARED_IDLE_S])
    clock[0] += 1
    first.submit(2, 1, b"")
    assert first.idles[-1] == IDLE_S and first._running()


def test_two_engines_go_on_sharing_when_a_third_retires(clock):
    sharing = CardSharing()
    first, second, third = (Obedient(sharing) for _ in range(3))
    for engine in first, second, third:
        engine.submit(0, 1, b"")
    third._retire()
    first.submit(1, 1, b"")
    assert first.idles[-1] == SHARED_IDLE_S


def test_launch_numbers_wrap():
    engine = Hung()
    engine._launched = engine.mailbox["left"] = 2**32 - 1
    engine.submit(0, 1, b"")
    engine.submit(1, 1, b"")
    assert engine.launches == [0, 1]


def test_a_kernel_that_never_answers_is_an_error_not_a_hang():
    engine = Hung()
    engine.submit(0, 1, b"")
    with pytest.raises(BackendError, match="a hung card has stopped answering"):
        engine.collect()
    with pytest.raises(BackendError):
        engine.close()


def test_a_fault_in_the_kernel_is_reported_at_once():
    engine = Hung()
    engine.timeout_s = float("inf")
    engine.submit(0, 1, b"")
    engine.mailbox["fault"] = 1
    with pytest.raises(BackendError, match="stopped answering"):
        engine.collect()
