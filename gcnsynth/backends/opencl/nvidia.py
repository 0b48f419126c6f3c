"""The engine for NVIDIA GPUs: a resident kernel, fed through host memory."""

import ctypes
import time
from collections import defaultdict
from typing import cast

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.forks import forked, leak_in_children, refuse_forked_child
from gcnsynth.backends.interface import Request, State
from gcnsynth.backends.mailbox import LIFE_S, ResidentEngine, mailbox_size
from gcnsynth.backends.opencl.memory import DeviceArena, mapped
from gcnsynth.backends.opencl.program import Shape, build, explained, opencl_loader
from gcnsynth.backends.spares import SparePool
from gcnsynth.errors import BackendError
from gcnsynth.tables import Tables

_SEGMENT = 128
_BLOCKS_PER_UNIT = 192  # in a job, so that one takes some 50 ms on a small GPU as on a large one
_SHORT_JOB = 512  # blocks; there are only two sizes of mailbox, so that spare ones get used
_TIMED_BARRIERS = 200_000
_MEM_LOCATION_HOST_NV = 1


def _host_buffer(context: cl.Context, size: int) -> cl.Buffer:
    """Host memory that a running kernel sees. No standard OpenCL buffer is, on this driver."""
    pointer, u64 = ctypes.c_void_p, ctypes.c_uint64
    find = opencl_loader().clGetExtensionFunctionAddressForPlatform
    find.argtypes, find.restype = [pointer, ctypes.c_char_p], pointer
    signature = ctypes.CFUNCTYPE(pointer, pointer, u64, u64, ctypes.c_size_t, pointer, pointer)
    create = signature(find(context.devices[0].platform.int_ptr, b"clCreateBufferNV"))
    status = ctypes.c_int()
    flags = cl.mem_flags.READ_WRITE
    handle = create(context.int_ptr, flags, _MEM_LOCATION_HOST_NV, size, None, ctypes.byref(status))
    if status.value:
        raise BackendError(f"clCreateBufferNV failed with error {status.value}")
    return cast(cl.Buffer, cl.Buffer.from_int_ptr(handle, retain=False))


class _Workspace(DeviceArena):
    """An arena with a kernel and a mailbox."""

    def __init__(self, program: cl.Program, size: int, max_blocks: int) -> None:
        super().__init__(program.context, size)
        self.program = program
        self._host_buffer = _host_buffer(program.context, mailbox_size(max_blocks))
        self.mailbox = mapped(self.queue, self._host_buffer)
        self.kernel = cl.Kernel(program, "stay_resident")
        self.kernel.set_args(self.buffer, self._host_buffer, *np.array([0, 0, LIFE_S * 1e9], "u4"))
        leak_in_children(self)


# To free a buffer the driver waits for every kernel to leave, and pyopencl keeps the GIL meanwhile:
# any other piano would be silent for over a second. So workspaces are reused, and never freed.
_spares = SparePool[_Workspace]()
_card_sharing: defaultdict[cl.Device, CardSharing] = defaultdict(CardSharing)


class NvidiaEngine(ResidentEngine):
    """One group on each multiprocessor."""

    backend = "gpu"
    # A top-up holds up a live buffer, so they are rare. Idle, these are all gone in a second.
    queued_launches = 8

    def __init__(self, device: cl.Device, shape: Shape, tables: Tables, request: Request) -> None:
        self.device = f"{device.name.strip()}, resident kernel"
        short = request.max_blocks <= _SHORT_JOB
        self.max_blocks = _SHORT_JOB if short else _BLOCKS_PER_UNIT * device.max_compute_units
        self._groups, self._threads = device.max_compute_units, shape.warps * shape.width
        self._last: cl.Event | None = None
        arena = lay_out(tables, _SEGMENT)
        size = 1 << arena.size.bit_length()  # so that most presets share workspaces
        self._kind = device, shape, size, self.max_blocks
        leak_in_children(self)
        with explained(self.device):
            spare = _spares.take(self._kind)
            self._memory = spare or _Workspace(build(device, shape), size, self.max_blocks)
            self._memory.load(arena)
        super().__init__(self._memory.mailbox, _card_sharing[device])

    def _enqueue(self, kernel: cl.Kernel) -> cl.Event:
        queue, threads = self._memory.queue, self._threads
        event = cl.enqueue_nd_range_kernel(queue, kernel, (self._groups * threads,), (threads,))
        queue.flush()
        return event

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        refuse_forked_child()  # which shares the mailbox, and would play its parent's piano
        super().submit(first_block, blocks, events)

    def _launch(self, number: int, idle_s: float) -> None:
        refuse_forked_child()
        with explained(self.device):
            self._memory.kernel.set_arg(2, number.to_bytes(4, "little"))
            self._memory.kernel.set_arg(3, round(idle_s * 1e9).to_bytes(4, "little"))
            self._last = self._enqueue(self._memory.kernel)

    def _running(self) -> bool:
        refuse_forked_child()
        with explained(self.device):
            status = self._last.command_execution_status if self._last else 0
        if status < 0:
            raise BackendError(f"the kernel on {self.device} failed with error {status}")
        return status != cl.command_execution_status.COMPLETE

    def barrier_rate(self) -> float:
        self.stop()
        sync = np.zeros(1, layout.SYNC)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffer = cl.Buffer(self._memory.program.context, flags, hostbuf=sync)
        kernel = cl.Kernel(self._memory.program, "time_barrier")
        kernel.set_args(buffer, np.uint32(_TIMED_BARRIERS))
        start = time.perf_counter()
        self._enqueue(kernel).wait()
        seconds = time.perf_counter() - start
        cl.enqueue_copy(self._memory.queue, sync, buffer)
        return int(sync["arrivals"][0, 0]) / self._groups / seconds

    def capture(self) -> State:
        self.stop()
        return self._memory.read_state()

    def restore(self, state: State) -> None:
        self._clear_card()
        self._memory.write_state(state)

    def close(self) -> None:
        if not forked() and hasattr(self, "_memory"):
            self._retire()
            _spares.keep(self._kind, self._memory)
            del self._memory
