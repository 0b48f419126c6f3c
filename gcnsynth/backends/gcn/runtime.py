"""The calls that the engine makes of a card. HIP answers them, or the emulator."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Card:
    """What a driver says of a card."""

    name: str
    target: str  # like "gfx906"
    compute_units: int
    cooperative: bool  # whether the driver offers a cooperative launch
    clock_hz: int  # of the counter that the kernel reads
    driver: str  # its versions
    index: int = 0  # among the driver's cards


class Runtime(ABC):
    """One kernel and its memory on one card. Every call raises `BackendError` if it fails."""

    backend: str
    card: Card
    timeout_s: float  # for one job
    autonomous: bool  # whether the kernel runs on while the host does not look

    @abstractmethod
    def load(self, code_object: bytes) -> int:
        """Load the kernel, and return how many of its waves a compute unit can hold."""

    @abstractmethod
    def allocate(self, size: int, start: Bytes) -> int:
        """The address of device memory that begins with `start`. The rest may hold anything."""

    @abstractmethod
    def share(self, size: int) -> tuple[int, Bytes]:
        """Host memory that a running kernel sees: the kernel's address, and the host's view."""

    @abstractmethod
    def read(self, address: int, span: slice) -> Bytes:
        """A copy of part of what `allocate` gave. No kernel may be running."""

    @abstractmethod
    def write(self, address: int, offset: int, data: Bytes) -> None:
        """Replace part of what `allocate` gave. No kernel may be running."""

    @abstractmethod
    def launch(self, waves: int, arguments: bytes) -> None:
        """Queue a cooperative launch, with a `contract.ARGUMENTS` record."""

    @abstractmethod
    def running(self) -> bool:
        """Whether any launch has yet to end."""

    @abstractmethod
    def close(self) -> None:
        """Let go of everything. An autonomous kernel must have left."""
