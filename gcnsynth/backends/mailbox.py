"""The host's side of a resident kernel: rings in host memory, hand-overs and time-outs."""

import struct
import time
from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.interface import JOB_BYTES, Engine
from gcnsynth.errors import BackendError
from gcnsynth.tables import Audio

IDLE_S = 0.1  # a kernel leaves after this long without a job, so a dead host frees the GPU
SHARED_IDLE_S = 1e-4  # or this long, while other pianos need the card for their buffers too
LIFE_S = 0.8  # and at the first pause between jobs after this
WATCHDOG_S = 2.0  # how long a desktop lets one launch run

_SPIN_S = 300e-6  # longer than a live block takes, and about what a sleep would cost
_WRAP = 0xFFFFFFFF
_EVENT_BYTES = layout.EVENT.itemsize
_AUDIO_AT = JOB_BYTES
_FRAME_BYTES = 8
_JOB = struct.Struct("<4I")


def _offset(field: str) -> int:
    assert layout.MAILBOX.fields is not None
    return layout.MAILBOX.fields[field][1]


_SUBMITTED, _STOP, _SLOT_BYTES, _COMPLETED, _LEFT, _FAULT = (
    _offset(name) // 4 for name in ("submitted", "stop", "slot_bytes", "completed", "left", "fault")
)
_JOBS_AT = _offset("jobs")


def mailbox_size(max_blocks: int) -> int:
    """Bytes of host memory that jobs of this length need."""
    slot = _AUDIO_AT + max_blocks * layout.BLOCK * _FRAME_BYTES
    return layout.MAILBOX.itemsize + layout.JOB_SLOTS * slot


class ResidentEngine(Engine):
    """Feeds a kernel that stays on the device. A subclass allocates and launches.

    All state is in device memory between jobs, so any launch carries on exactly where the last
    one left. While jobs flow, a successor is always queued behind the running launch.

    A card may hold only one such kernel at a time. So while other engines play on it, each job
    gets a launch that leaves when it is done.
    """

    queued_launches = 2  # how many there are after each top-up
    timeout_s = 10.0  # for one job, before the kernel counts as dead

    def __init__(self, memory: NDArray[np.uint8], card_sharing: CardSharing) -> None:
        """`memory` is `mailbox_size` bytes that the running kernel and the host both see."""
        self._card_sharing, self._sharing = card_sharing, False
        self._staying = False  # whether launches that wait long for a job may be queued
        head = layout.MAILBOX.itemsize
        memory[:head] = 0
        slots = memory[head:].reshape(layout.JOB_SLOTS, -1)
        self._head = memory[:head].data
        self._words = self._head.cast("I")
        self._words[_SLOT_BYTES] = slots.shape[1]
        self._events = [slot[:_AUDIO_AT].data for slot in slots]
        self._audio = [slot[_AUDIO_AT:].view(np.float32).reshape(-1, 2) for slot in slots]
        self._frames = [0] * layout.JOB_SLOTS
        self._submitted = self._collected = self._launched = 0

    @abstractmethod
    def _launch(self, number: int, idle_s: float) -> None:
        """Queue the kernel behind any earlier launch. Launches count from 1."""

    @abstractmethod
    def _running(self) -> bool:
        """Whether any launch has yet to end. Raises `BackendError` if the device has failed."""

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        self._sharing = self._card_sharing.take(self)
        if self._words[_STOP]:  # by `release_card`
            self.stop()
        slot = self._submitted % layout.JOB_SLOTS
        if events:
            self._events[slot][: len(events)] = events
        job = first_block & _WRAP, blocks, len(events) // _EVENT_BYTES, slot
        _JOB.pack_into(self._head, _JOBS_AT + slot * _JOB.size, *job)
        self._frames[slot] = blocks * layout.BLOCK
        self._submitted += 1
        self._words[_SUBMITTED] = self._submitted & _WRAP
        # A top-up is slow, and so is a buffer with events: keep them apart while we can.
        self._keep_queued(2 if events else 3)

    def collect(self) -> Audio:
        words, before = self._words, self._collected & _WRAP
        if words[_COMPLETED] == before:
            start = time.perf_counter()
            while words[_COMPLETED] == before:
                if (waited := time.perf_counter() - start) > _SPIN_S:
                    self._idle(waited)
                    self._keep_queued(2)
        slot = self._collected % layout.JOB_SLOTS
        self._collected += 1
        return self._audio[slot][: self._frames[slot]]

    @property
    def last_to_leave(self) -> int:
        """The number of the last launch that has left, or 0."""
        return self._words[_LEFT]

    def stop(self) -> None:
        """Make the kernel leave, and wait for that. The next job starts it again."""
        self._words[_STOP] = 1
        start = time.perf_counter()
        while self._running():
            self._idle(time.perf_counter() - start)
        self._staying = False
        self._words[_STOP] = 0

    def _clear_card(self) -> None:
        """Stop, and have any other piano's kernel leave too, so that a copy cannot wait for it."""
        self._card_sharing.take(self)
        self.stop()

    def release_card(self) -> None:
        """Have the kernel leave after its jobs, without waiting. Any thread may call this."""
        if self._staying:
            self._words[_STOP] = 1

    def _retire(self) -> None:
        """Stop, and let go of the mailbox, which another engine may get."""
        self._card_sharing.leave(self)
        self.stop()
        self._head = memoryview(bytearray(len(self._head)))
        self._words, self._events, self._audio = self._head.cast("I"), [], []

    def _keep_queued(self, fewest: int) -> None:
        queued = (self._launched - self._words[_LEFT]) & _WRAP
        if self._sharing:
            # A launch that is running may just have decided to leave; one behind it has not.
            if queued < 2:
                self._queue(SHARED_IDLE_S)
        elif queued < fewest:
            self._staying = True
            for _ in range(queued, self.queued_launches):
                self._queue(IDLE_S)

    def _queue(self, idle_s: float) -> None:
        self._launched = (self._launched + 1) & _WRAP
        self._launch(self._launched, idle_s)

    def _idle(self, waited: float) -> None:
        # The time is checked against a fresh look at the device, since this process may be the
        # one that was held up.
        answered = self._words[_COMPLETED] != self._collected & _WRAP and not self._words[_STOP]
        if self._running() and waited > self.timeout_s and not answered:
            self._words[_FAULT] = 1
        if self._words[_FAULT]:
            raise BackendError(f"the kernel on {self.device} has stopped answering")
        time.sleep(50e-6)
