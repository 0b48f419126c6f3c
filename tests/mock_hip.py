"""AMD's HIP library, with the emulator in the place of a card."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.gcn import hip
from gcnsynth.backends.gcn.codeobject import read_code_object
from gcnsynth.backends.gcn.emulator import Machine

# The binding has none of these. The real ones wait for other pianos' kernels, or may.
FREEING = "hipFree", "hipHostFree", "hipModuleUnload"


class MockHip:
    """Calls reach it through C function pointers, so ctypes converts every argument."""

    def __init__(self):
        self.arch, self.cooperative, self.version = b"gfx906:sramecc+:xnack-", 1, 60342134
        self.occupancy, self.failing, self.spoiled, self.hung = 7, None, False, False
        self.units, self.clock_khz = 2, 100_000
        self.machine = Machine("gfx906", compute_units=2, clock_rate=300)
        self.calls, self.streams, self.device, self.host = [], set(), [], {}
        self.allocated = []  # the size of each buffer
        self.groups = []  # of each launch
        self.preempted = []  # how many waves were at the barrier each time
        self.on_preemption = self.on_poll = lambda: None
        self.library = SimpleNamespace(hipGetErrorName=lambda code: b"hipError%d" % code)
        for name, arguments in (
            dict.fromkeys(FREEING, (ctypes.c_void_p,)) | hip.SIGNATURES
        ).items():
            types = [ctypes.c_void_p if kind is ctypes.c_char_p else kind for kind in arguments]
            function = ctypes.CFUNCTYPE(ctypes.c_int, *types)(partial(self.answer, name))
            setattr(self.library, name, function)

    def answer(self, name, *arguments):
        self.calls.append(name)
        if name == self.failing:
            return 2
        if name in FREEING:
            return 0
        if hasattr(arguments[0], "contents"):
            arguments[0][0] = getattr(self, name)(*arguments[1:])
            return 0
        return getattr(self, name)(*arguments) or 0

    def perf_counter(self):
        """With `sleep`, a `time` module on the card's clock. A look at it takes 0.1 ms."""
        self.machine._clock.cycles += 1e5
        return self.machine._clock.cycles / 1e9

    def sleep(self, seconds):
        self.machine._clock.cycles += seconds * 1e9
        self.run(200)

    def run(self, instructions):
        self.on_poll()
        return self.hung or self.machine.run(instructions)

    def spoil(self):
        """Detune the piano that was opened last."""
        arena = self.machine.view(self.arena)
        header = np.frombuffer(arena, layout.HEADER, 1)[0]
        tiles = arena[header["tiles_at"] : header["task_states_at"]].view(layout.MODE_TILE)
        tiles["spring"] *= 1.01

    def locate(self, address):
        start = max(each for each in self.device if each <= address)
        return start, self.machine.view(start)[address - start :].ctypes.data

    def hipGetDeviceCount(self):
        return 1

    def hipRuntimeGetVersion(self):
        return self.version

    def hipSetDevice(self, index):
        assert index == 0

    def hipDeviceGetName(self, name, size, index):
        ctypes.memmove(name, b"Mock\0", 5)

    def hipGetDeviceProperties(self, properties, index):
        ctypes.memmove(properties, b"gfx1 in a name", 14)
        ctypes.memmove(properties + 396, self.arch, len(self.arch))

    def hipDeviceGetAttribute(self, attribute, index):
        return {10: self.cooperative, 63: self.units, 10017: self.clock_khz}[attribute]

    def hipStreamCreateWithFlags(self, flags):
        self.streams.add(len(self.calls))
        return len(self.calls)

    def hipExtStreamCreateWithCUMask(self, words, mask):
        assert any(mask[:words])
        self.run(2000)  # Opening a queue takes a while.
        self.preempted += [len(dispatch.waiting) for _, dispatch in self.machine._queue][:1]
        self.on_preemption()
        return self.hipStreamCreateWithFlags(0)

    def hipStreamDestroy(self, stream):
        self.streams.remove(stream)

    def hipModuleLoadData(self, image):
        header = ctypes.string_at(image, 64)  # The section table ends the file.
        size = int.from_bytes(header[40:48], "little") + 64 * header[60]
        self.code = ctypes.string_at(image, size)
        return len(self.calls)

    def hipModuleGetFunction(self, module, name):
        self.kernel = read_code_object(self.code).kernel(ctypes.string_at(name).decode())
        return 1

    def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(self, function, threads, lds):
        return self.occupancy

    def hipMalloc(self, size):
        self.allocated.append(size)
        self.device.append(self.machine.allocate(size))
        return self.device[-1]

    def hipHostMalloc(self, size, flags):
        assert flags == 0x40000002
        self.allocated.append(size)
        address = self.machine.allocate(size, host=True)
        self.host[self.machine.view(address).ctypes.data] = address
        return self.machine.view(address).ctypes.data

    def hipHostGetDevicePointer(self, pointer, flags):
        return self.host[pointer]

    def hipMemcpyHtoD(self, to, source, size):
        self.arena, pointer = self.locate(to)
        ctypes.memmove(pointer, source, size)
        if self.spoiled:
            self.spoil()

    def hipMemcpyDtoH(self, to, source, size):
        ctypes.memmove(to, self.locate(source)[1], size)

    def hipModuleLaunchCooperativeKernel(self, function, groups, *rest):
        *shape, stream, pointers = rest
        assert shape == [1, 1, 64, 1, 1, 0] and stream in self.streams
        self.groups.append(groups)
        if groups > self.units * self.occupancy:
            return 720
        kernarg = bytearray(self.kernel.kernarg_bytes)
        for n, arg in enumerate(self.kernel.args):
            kernarg[arg.offset : arg.offset + arg.size] = ctypes.string_at(pointers[n], arg.size)
        return self.machine.launch(self.code, self.kernel.name, groups, bytes(kernarg))

    def hipStreamQuery(self, stream):
        return 600 * self.run(4096)
