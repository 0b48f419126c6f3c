"""An instrument's arena on an OpenCL device."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from gcnsynth.backends.arena import Arena
from gcnsynth.backends.interface import State


class DeviceArena:
    """A buffer, and a queue of its own for the kernels that use it."""

    def __init__(self, context: cl.Context, size: int) -> None:
        self.queue = cl.CommandQueue(context)
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
        self._state = slice(0, 0)

    def load(self, arena: Arena) -> None:
        """Put an instrument in."""
        self._state = arena.state
        cl.enqueue_copy(self.queue, self.buffer, arena.image)

    def map(self, buffer: cl.Buffer) -> NDArray[np.uint8]:
        """A buffer in host memory as an array, which keeps it alive."""
        enqueue: Any = cl.enqueue_map_buffer  # its type stub is wrong
        access = cl.map_flags.READ | cl.map_flags.WRITE
        return np.asarray(enqueue(self.queue, buffer, access, 0, buffer.size, np.uint8)[0])

    def read_state(self) -> State:
        """Wait for the queue, and copy the state to the host."""
        state = np.empty(self._state.stop - self._state.start, np.uint8)
        cl.enqueue_copy(self.queue, state, self.buffer, src_offset=self._state.start)
        return state
