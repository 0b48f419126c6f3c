"""The engine for CPUs, and for GPUs without a resident kernel: each job is plain launches."""

import math
import struct
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.forks import forked, leak_in_children, refuse_forked_child
from gcnsynth.backends.interface import JOB_BYTES, Engine, Request, State
from gcnsynth.backends.opencl.memory import DeviceArena, pinned
from gcnsynth.backends.opencl.program import Shape, build, explained, launcher
from gcnsynth.backends.opencl.relay import relay_for
from gcnsynth.backends.spares import SparePool
from gcnsynth.system.process import cores
from gcnsynth.tables import Audio, Tables

# On a CPU, one core finishes a job this short before a second one has woken for each round.
_SOLO_BLOCKS = 8
# Two cores take a job this long in a relay, since it is likely to be one of a stream.
_RELAY_BLOCKS = 256
# With so many events in a block, about 40 notes a second, the keys are most of the work, and both
# cores must share them.
_RELAY_EVENTS = 0.3
# Blocks in a segment and in a job. A core wants its buses in cache, and most of all if it runs its
# tasks alone. Many cores, which must all be woken for each round, want few launches, and so does
# a GPU.
_ONE_CORE, _TWO_CORES, _CPU, _LARGE_CPU = (32, 4096), (32, 2048), (64, 4096), (256, 16384)
_GPU = 128, 16384
_MANY_CORES = 8
_LIST_BYTES = 2 << 16  # behind the events: all task numbers by stage, and the rows of a relay
_MOST_SPARE_BYTES = 256 << 20  # on a CPU: one of the largest workspaces, or many small ones
_range = struct.Struct("<2I").pack  # of rounds, or for a lone worker of listed tasks
_SetRange = Callable[[bytes], None]


class _Workspace(DeviceArena):
    """An arena with a kernel, and buffers for its events and audio."""

    def __init__(self, program: cl.Program, size: int, max_blocks: int, gpu: bool) -> None:
        context, flags = program.context, cl.mem_flags
        super().__init__(context, size)
        self.size = size
        audio_bytes = max_blocks * layout.BLOCK * 8
        frames = layout.JOB_SLOTS * max_blocks * layout.BLOCK
        self.results = pinned(self.queue, frames).reshape(layout.JOB_SLOTS, -1, 2)
        self.events = cl.Buffer(context, flags.READ_ONLY, JOB_BYTES + _LIST_BYTES)
        self.audio = cl.Buffer(context, flags.WRITE_ONLY, audio_bytes)
        self.kernel = launcher(program)
        # For the first half of a relay. A GPU has none, and few queues to spare.
        self.ahead = self.queue if gpu else cl.CommandQueue(context)
        leak_in_children(self)


_spares: defaultdict[tuple[cl.Device, Shape], SparePool[_Workspace]] = defaultdict(SparePool)
# The open engines that are set for throughput, which share a CPU's cores.
_throughput_engines: defaultdict[cl.Device, set[int]] = defaultdict(set)


def _cpu_sizes(count: int, request: Request) -> tuple[int, int]:
    """The blocks in a segment and in a job, on so many cores."""
    if request.throughput or count == 1:
        return _ONE_CORE
    if count == 2:
        return _TWO_CORES
    return _LARGE_CPU if count >= _MANY_CORES and request.max_blocks >= _LARGE_CPU[1] else _CPU


class LaunchEngine(Engine):
    """The end of a launch is the barrier, so nothing spins and any device will do."""

    def __init__(self, device: cl.Device, shape: Shape, tables: Tables, request: Request) -> None:
        self.backend = "gpu" if shape.gpu else "cpu"
        self.device = device.name.strip()
        self._cores = 0 if shape.gpu else min(device.max_compute_units, cores())
        segment, blocks = _GPU if shape.gpu else _cpu_sizes(self._cores, request)
        self.max_blocks = min(blocks, request.max_blocks)
        self._arena = lay_out(tables, request.segment or segment)
        self._relay, self._relay_bytes = relay_for(tables), 0
        if self._cores == 2 and self.max_blocks >= _RELAY_BLOCKS:
            self._relay_bytes = self._relay.size(self.max_blocks, self._arena.segment)
        self._unrelayed: cl.Event | None = None  # the end of the last job, unless it was relayed
        self._threads = shape.width if shape.gpu else 1
        self._sharing_cores = _throughput_engines[device] if request.throughput else set()
        self._jobs = 0
        self._in_flight: deque[tuple[Audio, list[cl.Event]]] = deque()
        leak_in_children(self)
        # Variations of one preset differ a little in size, and are to share workspaces.
        size = self._arena.size + layout.JOB_SLOTS * self._relay_bytes
        size += -size % (1 << size.bit_length() - 4)
        kept = request.throughput or request.reuse
        self._spares = _spares[device, shape] if kept else SparePool()
        with explained(self.device):
            spare = self._spares.take((size, self.max_blocks))
            self._memory = spare or _Workspace(
                build(device, shape), size, self.max_blocks, shape.gpu
            )
            self._memory.load(self._arena)
            self._stages = self._list_tasks(tables)
        self._sharing_cores.add(id(self))

    def _list_tasks(self, tables: Tables) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        """Write what `listed` reads in kernels/piano.cl.

        Returns the size and offset of each stage's launch on a GPU.
        """
        listed = np.concatenate([self._relay.order, self._relay.rows, [0]]).astype(np.uint16)
        cl.enqueue_copy(self._memory.queue, self._memory.events, listed, dst_offset=JOB_BYTES)
        counts = np.bincount(tables.tasks["stage"]).tolist()
        firsts = accumulate(counts, initial=1)
        return [((self._threads, n), (0, at)) for n, at in zip(counts, firsts, strict=False) if n]

    def _workers(self, blocks: int) -> int:
        """A GPU has one for each task. A CPU's cores are shared out among the engines that are
        set for throughput, and one with a single core needs no barriers. The samples are the same
        with any number."""
        if not self._cores:
            return self._arena.tasks
        return 1 if blocks <= _SOLO_BLOCKS else -(-self._cores // max(len(self._sharing_cores), 1))

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        refuse_forked_child()
        memory, slot, workers = self._memory, self._jobs % layout.JOB_SLOTS, self._workers(blocks)
        result = memory.results[slot, : blocks * layout.BLOCK]
        self._jobs += 1
        count = len(events) // layout.EVENT.itemsize
        suits = blocks >= _RELAY_BLOCKS and count < blocks * _RELAY_EVENTS
        relayed = workers == 2 and suits and self._relay_bytes > 0
        relay_at = self._arena.size + slot * self._relay_bytes if relayed else 0
        job = struct.pack("<4I", first_block & 0xFFFFFFFF, blocks, count, relay_at)
        set_range = partial(memory.kernel.set_args, memory.buffer, memory.events, memory.audio, job)
        # pyopencl waits for a copy when its event is dropped, so the events are kept.
        copies = []
        with explained(self.device):
            queue = memory.ahead if relayed else memory.queue
            if relayed and self._unrelayed:  # which used the events and the keys' state
                cl.enqueue_barrier(queue, [self._unrelayed])
            if events:
                copies.append(cl.enqueue_copy(queue, memory.events, events, is_blocking=False))
            if relayed:
                self._launch_halves(set_range)
            else:
                self._launch(set_range, blocks, workers)
            copies.append(cl.enqueue_copy(memory.queue, result, memory.audio, is_blocking=False))
            memory.queue.flush()
        self._unrelayed = None if relayed else copies[-1]
        self._in_flight.append((result, copies))

    def _launch(self, set_range: _SetRange, blocks: int, workers: int) -> None:
        """A CPU's lone worker needs one launch, and a GPU's short job one for each stage."""
        queue, kernel, threads = self._memory.queue, self._memory.kernel, self._threads
        if self._cores and workers == 1:
            set_range(_range(0, self._arena.tasks))
            cl.enqueue_nd_range_kernel(queue, kernel, (1, 1), (1, 1))
        elif not self._cores and blocks <= self._arena.segment:
            set_range(_range(0, self._arena.stages))
            for size, offset in self._stages:
                cl.enqueue_nd_range_kernel(queue, kernel, size, (threads, 1), offset)
        else:
            for first in range(self._arena.rounds(blocks)):
                set_range(_range(first, first + 1))
                cl.enqueue_nd_range_kernel(queue, kernel, (threads, workers), (threads, 1))

    def _launch_halves(self, set_range: _SetRange) -> None:
        """The first half may run beside the second of the job before, which has another slot."""
        memory, cut = self._memory, self._relay.cut
        set_range(_range(0, cut))
        first = cl.enqueue_nd_range_kernel(memory.ahead, memory.kernel, (1, 1), (1, 1))
        memory.ahead.flush()
        set_range(_range(cut, self._arena.tasks))
        cl.enqueue_nd_range_kernel(memory.queue, memory.kernel, (1, 1), (1, 1), wait_for=[first])

    def collect(self) -> Audio:
        refuse_forked_child()
        result, copies = self._in_flight.popleft()
        with explained(self.device):
            copies[-1].wait()
        return result

    def capture(self) -> State:
        return self._memory.read_state()

    def restore(self, state: State) -> None:
        self._memory.write_state(state)

    def close(self) -> None:
        if forked() or not hasattr(self, "_memory"):
            return
        self._sharing_cores.discard(id(self))
        with explained(self.device):
            self._memory.ahead.finish()  # Ctrl-C may have come between a relay's halves.
            self._memory.queue.finish()
        self._in_flight.clear()
        size, most = self._memory.size, _MOST_SPARE_BYTES if self._cores else math.inf
        self._spares.keep((size, self.max_blocks), self._memory, size, most)
        del self._memory, self._arena, self._spares
