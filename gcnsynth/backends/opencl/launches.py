"""The engine for CPUs, and for GPUs without a resident kernel: one launch for each round."""

import math
import struct
from collections import defaultdict, deque
from itertools import accumulate

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.forks import forked, leak_in_children, refuse_forked_child
from gcnsynth.backends.interface import JOB_BYTES, Engine, Request, State
from gcnsynth.backends.opencl.memory import DeviceArena, pinned
from gcnsynth.backends.opencl.program import Shape, build, explained, launcher
from gcnsynth.backends.spares import SparePool
from gcnsynth.system.process import cores
from gcnsynth.tables import Audio, Tables

# On a CPU, one core finishes a job this short before a second one has woken for each round.
_SOLO_BLOCKS = 8
# Blocks in a segment and in a job. A core wants its buses in cache, and most of all while every
# other core plays a piano too. Many cores, which must all be woken for each round, want few
# launches, and so does a GPU.
_CPU, _ONE_CORE, _LARGE_CPU, _GPU = (64, 4096), (32, 4096), (256, 16384), (128, 16384)
_MANY_CORES = 8
_BY_STAGE_BYTES = 2 << 16  # behind the events: all task numbers, by stage
_MOST_SPARE_BYTES = 256 << 20  # on a CPU: one of the largest workspaces, or many small ones


class _Workspace(DeviceArena):
    """An arena with a kernel, and buffers for its events and audio."""

    def __init__(self, program: cl.Program, size: int, max_blocks: int) -> None:
        context, flags = program.context, cl.mem_flags
        super().__init__(context, size)
        self.size = size
        audio_bytes = max_blocks * layout.BLOCK * 8
        frames = layout.JOB_SLOTS * max_blocks * layout.BLOCK
        self.results = pinned(self.queue, frames).reshape(layout.JOB_SLOTS, -1, 2)
        self.events = cl.Buffer(context, flags.READ_ONLY, JOB_BYTES + _BY_STAGE_BYTES)
        self.audio = cl.Buffer(context, flags.WRITE_ONLY, audio_bytes)
        self.kernel = launcher(program)
        leak_in_children(self)


_spares: defaultdict[tuple[cl.Device, Shape], SparePool[_Workspace]] = defaultdict(SparePool)
# The open engines that are set for throughput, which share a CPU's cores.
_throughput_engines: defaultdict[cl.Device, set[int]] = defaultdict(set)


class LaunchEngine(Engine):
    """The end of a launch is the barrier, so nothing spins and any device will do."""

    def __init__(self, device: cl.Device, shape: Shape, tables: Tables, request: Request) -> None:
        self.backend = "gpu" if shape.gpu else "cpu"
        self.device = device.name.strip()
        self._cores = 0 if shape.gpu else min(device.max_compute_units, cores())
        large = self._cores >= _MANY_CORES and request.max_blocks >= _LARGE_CPU[1]
        alone = request.throughput or self._cores == 1
        cpu_sizes = _ONE_CORE if alone else _LARGE_CPU if large else _CPU
        segment, blocks = _GPU if shape.gpu else cpu_sizes
        self.max_blocks = min(blocks, request.max_blocks)
        self._arena = lay_out(tables, request.segment or segment)
        self._threads = shape.width if shape.gpu else 1
        self._sharing_cores = _throughput_engines[device] if request.throughput else set()
        self._jobs = 0
        self._in_flight: deque[tuple[Audio, list[cl.Event]]] = deque()
        leak_in_children(self)
        # Variations of one preset differ a little in size, and are to share workspaces.
        grain = 1 << self._arena.size.bit_length() - 4
        size = -(-self._arena.size // grain) * grain
        kept = request.throughput or request.reuse
        self._spares = _spares[device, shape] if kept else SparePool()
        with explained(self.device):
            spare = self._spares.take((size, self.max_blocks))
            self._memory = spare or _Workspace(build(device, shape), size, self.max_blocks)
            self._memory.load(self._arena)
            self._stages = self._list_by_stage(tables)
        self._sharing_cores.add(id(self))

    def _list_by_stage(self, tables: Tables) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        """Returns the size and offset of each stage's launch on a GPU, as in kernels/piano.cl."""
        stages, memory = tables.tasks["stage"], self._memory
        order = np.argsort(stages, kind="stable").astype(np.uint16)
        cl.enqueue_copy(memory.queue, memory.events, order, dst_offset=JOB_BYTES)
        counts = np.bincount(stages).tolist()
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
        queue, kernel, threads = self._memory.queue, self._memory.kernel, self._threads
        result = self._memory.results[self._jobs % layout.JOB_SLOTS, : blocks * layout.BLOCK]
        self._jobs += 1
        rounds = self._arena.rounds(blocks)
        groups = self._workers(blocks)
        step = rounds if self._cores and groups == 1 else 1
        count = len(events) // layout.EVENT.itemsize
        # pyopencl waits for a copy when its event is dropped, so the events are kept.
        copies = []
        with explained(self.device):
            if events:
                copies.append(
                    cl.enqueue_copy(queue, self._memory.events, events, is_blocking=False)
                )
            job = struct.pack("<4I", first_block & 0xFFFFFFFF, blocks, count, 0)
            arguments = self._memory.buffer, self._memory.events, self._memory.audio, job
            if not self._cores and blocks <= self._arena.segment:
                kernel.set_args(*arguments, struct.pack("<2I", 0, rounds))
                for size, offset in self._stages:
                    cl.enqueue_nd_range_kernel(queue, kernel, size, (threads, 1), offset)
            else:
                for first in range(0, rounds, step):
                    kernel.set_args(*arguments, struct.pack("<2I", first, first + step))
                    cl.enqueue_nd_range_kernel(queue, kernel, (threads, groups), (threads, 1))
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

    def restore(self, state: State) -> None:
        self._memory.write_state(state)

    def close(self) -> None:
        if forked() or not hasattr(self, "_memory"):
            return
        self._sharing_cores.discard(id(self))
        with explained(self.device):
            self._memory.queue.finish()
        self._in_flight.clear()
        size, most = self._memory.size, _MOST_SPARE_BYTES if self._cores else math.inf
        self._spares.keep((size, self.max_blocks), self._memory, size, most)
        del self._memory, self._arena, self._spares
