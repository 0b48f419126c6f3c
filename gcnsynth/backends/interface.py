"""What every back end offers."""

import struct
import sys
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import BackendError
from gcnsynth.layout import EVENT, JOB_EVENTS
from gcnsynth.tables import Audio, Records

State = NDArray[np.uint8]

JOB_BYTES = JOB_EVENTS * EVENT.itemsize  # of events, at most
_block_of = struct.Struct("<I").unpack_from


class NoDeviceError(BackendError):
    """A back end has no device, as opposed to one that fails."""


@dataclass(frozen=True)
class Request:
    """What the caller wants of an engine, beyond the tables."""

    throughput: bool = False  # many engines will come and go, so throughput beats latency
    max_blocks: int = sys.maxsize  # that a job will need; few save memory, and time in opening
    gcn_target: str = "gfx900"  # for the emulator
    segment: int = 0  # blocks between plain launches, if not the usual number
    reuse: bool = False  # others like it will follow, so its memory is kept for them


@dataclass(frozen=True, eq=False)
class Slice:
    """All that a piano is to play, starting at rest. It needs no other slice."""

    first_block: int
    blocks: int
    events: Records  # by block
    pre_roll: int = 0  # so many of the first blocks only set the piano ringing


class Engine(ABC):
    """One instrument on one device. One thread at a time may use it.

    Up to `JOB_SLOTS` jobs may be in flight; they are collected in order.
    """

    backend: str  # the name that `--backend` takes
    device: str  # for people
    max_blocks: int  # in one job

    @abstractmethod
    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        """Start a job, without waiting. `events` are at most `JOB_EVENTS` records, by block."""

    @abstractmethod
    def collect(self) -> Audio:
        """Wait for the oldest job. The caller may change the result, until its next `submit`."""

    @abstractmethod
    def capture(self) -> State:
        """Everything that the next job starts from. No job may be in flight."""

    def restore(self, state: State) -> None:
        """Go on from any engine's state for these tables. No job may be in flight."""
        raise NotImplementedError

    def barrier_rate(self) -> float | None:
        """Global barriers a second with no work between them, if the engine can time that."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Free the device. Jobs in flight are dropped."""


def fit_job(first: int, blocks: int, events: bytes) -> tuple[int, bytes, bytes]:
    """How many of these blocks one job can take, their events, and the later events."""

    def ahead(index: int) -> int:
        return int(_block_of(events, index * EVENT.itemsize)[0] - first) & 0xFFFFFFFF

    count = len(events) // EVENT.itemsize
    if count > JOB_EVENTS:
        blocks = min(blocks, ahead(JOB_EVENTS))
    cut = EVENT.itemsize * bisect_left(range(count), blocks, key=ahead)
    return blocks, events[:cut], events[cut:]
