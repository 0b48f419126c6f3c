"""The host's side of a resident kernel that fails."""

import numpy as np
import pytest

from gcnsynth import BackendError, layout
from gcnsynth.backends.mailbox import ResidentEngine, mailbox_size


class Hung(ResidentEngine):
    backend = device = "a hung card"
    max_blocks, patience_s = 1, 0.02

    def __init__(self):
        memory = np.empty(mailbox_size(self.max_blocks), np.uint8)
        self.mailbox = memory[: layout.MAILBOX.itemsize].view(layout.MAILBOX)
        self.launches = []
        super().__init__(memory)

    def _launch(self, number):
        self.launches.append(number)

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


def test_a_kernel_that_never_answers_is_an_error_not_a_hang():
    engine = Hung()
    engine.submit(0, 1, b"")
    with pytest.raises(BackendError, match="a hung card has stopped answering"):
        engine.collect()
    with pytest.raises(BackendError):
        engine.close()


def test_a_fault_in_the_kernel_is_reported_at_once():
    engine = Hung()
    engine.patience_s = float("inf")
    engine.submit(0, 1, b"")
    engine.mailbox["fault"] = 1
    with pytest.raises(BackendError, match="stopped answering"):
        engine.collect()
