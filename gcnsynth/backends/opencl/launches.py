"""The engine for CPUs, and for GPUs without a resident kernel: one launch for each round."""

import struct
from collections import defaultdict, deque

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.forks import forked, leak_in_children, refuse_forked_child
from gcnsynth.backends.interface import Engine, Request, State
from gcnsynth.backends.opencl.memory import DeviceArena
from gcnsynth.backends.opencl.program import Shape, build, explained
from gcnsynth.tables import Audio, Tables

# On a CPU, one core finishes a job this short before a second one has woken for each round.
_SOLO_BLOCKS = 8
# Blocks in a segment and in a job. A CPU wants its buses in cache, and a GPU wants few launches.
# A batch's launches all come from one interpreter, so a card with memory to spare gets fewer.
_CPU_SIZES, _GPU_SIZES, _THROUGHPUT_SIZES = (64, 4096), (128, 16384), (512, 32768)
_GROUPS_PER_CORE = 4
_THROUGHPUT_BYTES = 20 << 30


class _Workspace(DeviceArena):
    """An arena with a kernel, and buffers for its events and audio."""

    def __init__(self, program: cl.Program, size: int, max_blocks: int) -> None:
        context, flags = program.context, cl.mem_flags
        super().__init__(context, size)
        audio_bytes = max_blocks * layout.BLOCK * 8
        # Pinned memory, which a GPU can fill without the host's help.
        pinned = self.map(cl.Buffer(context, flags.ALLOC_HOST_PTR, layout.JOB_SLOTS * audio_bytes))
        self.results = pinned.view(np.float32).reshape(layout.JOB_SLOTS, -1, 2)
        self.events = cl.Buffer(context, flags.READ_ONLY, layout.JOB_EVENTS * layout.EVENT.itemsize)
        self.audio = cl.Buffer(context, flags.WRITE_ONLY, audio_bytes)
        self.kernel = cl.Kernel(program, "run_rounds")
        for index, buffer in enumerate((self.buffer, self.events, self.audio)):
            self.kernel.set_arg(index, buffer)
        leak_in_children(self)


# A GPU's driver holds up all threads while it allocates or frees, so a batch reuses workspaces.
_spare: defaultdict[object, list[_Workspace]] = defaultdict(list)


class LaunchEngine(Engine):
    """The end of a launch is the barrier, so nothing spins and any device will do."""

    def __init__(self, device: cl.Device, shape: Shape, tables: Tables, request: Request) -> None:
        self.backend = "gpu" if shape.gpu else "cpu"
        self.device = device.name.strip()
        roomy = request.throughput and device.global_mem_size >= _THROUGHPUT_BYTES
        gpu_sizes = _THROUGHPUT_SIZES if roomy else _GPU_SIZES
        segment, blocks = gpu_sizes if shape.gpu else _CPU_SIZES
        self.max_blocks = min(blocks, request.max_blocks)
        self._arena = lay_out(tables, segment, request.state)
        self._threads = shape.width if shape.gpu else 1
        self._solo_blocks = 0 if shape.gpu else _SOLO_BLOCKS
        # PoCL hands out runs of neighbouring groups, and the longest tasks are neighbours. With
        # few groups, each takes every so-manyth task, and the cores get like shares.
        cpu_groups = _GROUPS_PER_CORE * device.max_compute_units
        self._groups = self._arena.tasks if shape.gpu else min(cpu_groups, self._arena.tasks)
        self._jobs = 0
        self._in_flight: deque[tuple[Audio, list[cl.Event]]] = deque()
        leak_in_children(self)
        # Variations of one preset differ a little in size, and are to share workspaces.
        grain = 1 << self._arena.size.bit_length() - 4
        size = -(-self._arena.size // grain) * grain
        self._spare = _spare[device, shape, size, self.max_blocks] if request.throughput else []
        with explained(self.device):
            try:
                self._memory = self._spare.pop()
            except IndexError:
                self._memory = _Workspace(build(device, shape), size, self.max_blocks)
            self._memory.load(self._arena)

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        refuse_forked_child()
        queue, kernel, threads = self._memory.queue, self._memory.kernel, self._threads
        result = self._memory.results[self._jobs % layout.JOB_SLOTS, : blocks * layout.BLOCK]
        self._jobs += 1
        rounds = self._arena.rounds(blocks)
        groups, step = (1, rounds) if blocks <= self._solo_blocks else (self._groups, 1)
        count = len(events) // layout.EVENT.itemsize
        # pyopencl waits for a copy when its event is dropped, so the events are kept.
        copies = []
        with explained(self.device):
            if events:
                copies.append(
                    cl.enqueue_copy(queue, self._memory.events, events, is_blocking=False)
                )
            kernel.set_arg(3, struct.pack("<4I", first_block & 0xFFFFFFFF, blocks, count, 0))
            for first in range(0, rounds, step):
                kernel.set_arg(4, struct.pack("<2I", first, first + step))
                cl.enqueue_nd_range_kernel(queue, kernel, (groups * threads,), (threads,))
            copies.append(cl.enqueue_copy(queue, result, self._memory.audio, is_blocking=False))
            queue.flush()
        self._in_flight.append((result, copies))

    def collect(self) -> Audio:
        refuse_forked_child()
        result, copies = self._in_flight.popleft()
        with explained(self.device):
            copies[-1].wait()
        return result

    def capture(self) -> State:
        return self._memory.read_state()

    def close(self) -> None:
        if forked() or not hasattr(self, "_memory"):
            return
        with explained(self.device):
            self._memory.queue.finish()
        self._in_flight.clear()
        self._spare.append(self._memory)
        del self._memory, self._arena, self._spare
