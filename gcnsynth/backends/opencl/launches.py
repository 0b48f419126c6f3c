"""The engine for CPUs, and for GPUs without a resident kernel: one launch for each round."""

import struct
from collections import deque

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.engine import Engine, Request, State
from gcnsynth.backends.opencl.memory import DeviceArena
from gcnsynth.backends.opencl.program import Shape, build, explained, refuse_forked_child
from gcnsynth.tables import Audio, Tables

# On a CPU, one core finishes a job this short before a second one has woken for each round.
_SOLO_BLOCKS = 8


class LaunchEngine(Engine):
    """The end of a launch is the barrier, so nothing spins and any device will do."""

    def __init__(self, device: cl.Device, shape: Shape, tables: Tables, request: Request) -> None:
        self.backend = "gpu" if shape.gpu else "cpu"
        self.device = device.name.strip()
        # A CPU wants its buses in cache; a GPU wants few launches, and few that are half empty.
        stretch, self.max_blocks = (128, 16384) if shape.gpu else (64, 4096)
        self._arena = lay_out(tables, stretch, request.state)
        self._threads = shape.width if shape.gpu else 1
        self._solo_blocks = 0 if shape.gpu else _SOLO_BLOCKS
        self._jobs = 0
        self._flying: deque[tuple[Audio, list[cl.Event]]] = deque()
        with explained(self.device):
            program = build(device, shape)
            context, flags = program.context, cl.mem_flags
            self._memory = DeviceArena(context, self._arena)
            # Pinned memory, which a GPU can fill without the host's help.
            size = layout.JOB_SLOTS * self.max_blocks * layout.BLOCK * 8
            pinned = self._memory.map(cl.Buffer(context, flags.ALLOC_HOST_PTR, size))
            self._results = pinned.view(np.float32).reshape(layout.JOB_SLOTS, -1, 2)
            self._events = cl.Buffer(
                context, flags.READ_ONLY, layout.JOB_EVENTS * layout.EVENT.itemsize
            )
            self._audio = cl.Buffer(context, flags.WRITE_ONLY, self._results[0].nbytes)
            self._kernel = cl.Kernel(program, "run_rounds")
            for index, buffer in enumerate((self._memory.buffer, self._events, self._audio)):
                self._kernel.set_arg(index, buffer)

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        refuse_forked_child()
        queue, kernel, threads = self._memory.queue, self._kernel, self._threads
        result = self._results[self._jobs % layout.JOB_SLOTS, : blocks * layout.BLOCK]
        self._jobs += 1
        rounds = self._arena.rounds(blocks)
        groups, step = (1, rounds) if blocks <= self._solo_blocks else (self._arena.tasks, 1)
        count = len(events) // layout.EVENT.itemsize
        # pyopencl waits for a copy when its event is dropped, so the events are kept.
        copies = []
        with explained(self.device):
            if events:
                copies.append(cl.enqueue_copy(queue, self._events, events, is_blocking=False))
            kernel.set_arg(3, struct.pack("<4I", first_block & 0xFFFFFFFF, blocks, count, 0))
            for first in range(0, rounds, step):
                kernel.set_arg(4, struct.pack("<2I", first, first + step))
                cl.enqueue_nd_range_kernel(queue, kernel, (groups * threads,), (threads,))
            copies.append(cl.enqueue_copy(queue, result, self._audio, is_blocking=False))
            queue.flush()
        self._flying.append((result, copies))

    def collect(self) -> Audio:
        refuse_forked_child()
        result, copies = self._flying.popleft()
        with explained(self.device):
            copies[-1].wait()
        return result

    def capture(self) -> State:
        return self._memory.read_state()

    def close(self) -> None:
        refuse_forked_child()
        with explained(self.device):
            self._memory.queue.finish()
        self._flying.clear()
