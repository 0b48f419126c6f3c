"""Memory on an OpenCL device."""

import threading
from bisect import bisect_left, insort
from collections import deque
from operator import attrgetter
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from gcnsynth.backends.arena import Arena
from gcnsynth.backends.interface import State
from gcnsynth.tables import Audio

_size = attrgetter("size")


def mapped(queue: cl.CommandQueue, buffer: cl.Buffer) -> NDArray[np.uint8]:
    """A buffer in host memory as an array, which keeps it alive."""
    enqueue: Any = cl.enqueue_map_buffer  # its type stub is wrong
    access = cl.map_flags.READ | cl.map_flags.WRITE
    return np.asarray(enqueue(queue, buffer, access, 0, buffer.size, np.uint8)[0])


def pinned(queue: cl.CommandQueue, frames: int) -> Audio:
    """Room for audio that a GPU can fill without the host's help."""
    buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, 8 * frames)
    return mapped(queue, buffer).view(np.float32).reshape(-1, 2)


class DeviceArena:
    """A buffer, and a queue of its own for the kernels that use it."""

    def __init__(self, context: cl.Context, size: int) -> None:
        self.queue = cl.CommandQueue(context)
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
        self._state = slice(0, 0)

    def load(self, arena: Arena) -> None:
        """Put an instrument in."""
        self._state = arena.state
        cl.wait_for_events(
            [
                cl.enqueue_copy(self.queue, self.buffer, piece, dst_offset=at, is_blocking=False)
                for at, piece in arena.pieces
            ]
        )

    def write_state(self, state: State) -> None:
        """Wait for the queue, and replace the state."""
        assert len(state) == self._state.stop - self._state.start
        cl.enqueue_copy(self.queue, self.buffer, state, dst_offset=self._state.start)

    def read_state(self) -> State:
        """Wait for the queue, and copy the state to the host."""
        state = np.empty(self._state.stop - self._state.start, np.uint8)
        cl.enqueue_copy(self.queue, state, self.buffer, src_offset=self._state.start)
        return state


class BufferPool:
    """Buffers to use again, because a GPU's driver holds up all threads while it frees one.

    There are never more than were once in use together. Any thread may call this.
    """

    def __init__(self, context: cl.Context) -> None:
        self._context, self._lock = context, threading.Lock()
        self._free: list[cl.Buffer] = []
        self._given: deque[cl.Buffer] = deque()

    def take(self, size: int) -> cl.Buffer:
        """The smallest that is large enough. If none is, a new one replaces the smallest."""
        with self._lock:
            while self._given:
                insort(self._free, self._given.pop(), key=_size)
            if (index := bisect_left(self._free, size, key=_size)) < len(self._free):
                return self._free.pop(index)
            del self._free[:1]
        roomy = min(size * 5 // 4, self._context.devices[0].max_mem_alloc_size)
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(size, roomy))

    def give(self, buffer: cl.Buffer) -> None:
        """Hand one back. This takes no lock, so a finalizer may call it."""
        self._given.append(buffer)
