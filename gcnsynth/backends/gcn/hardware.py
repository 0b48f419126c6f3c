"""A real card, through HIP's cooperative launch: no other way gives a kernel GWS."""

import ctypes
import weakref
from contextlib import suppress

import numpy as np

from gcnsynth.backends.gcn import contract, hip
from gcnsynth.backends.gcn.cards import refusal
from gcnsynth.backends.gcn.runtime import Bytes, Card, Runtime
from gcnsynth.errors import BackendError

_OFFSETS = [place[1] for place in (contract.ARGUMENTS.fields or {}).values()]


class HipRuntime(Runtime):
    """HIP runs all cooperative launches on a card in one queue, so several of these take turns."""

    backend = "gcn"
    timeout_s = 10.0
    autonomous = True

    def __init__(self, card: Card) -> None:
        if why := refusal(card):
            raise BackendError(why)
        self.card, self._hip = card, hip.load()
        self._owned: list[tuple[str, int]] = []  # each with the function that frees it
        self._shared: list[ctypes.Array[ctypes.c_uint8]] = []
        self._code, self._function, self._stream = b"", 0, 0

    def _select(self) -> hip.Hip:
        """HIP keeps a current card for each thread."""
        self._hip.call("hipSetDevice", self.card.index)
        return self._hip

    def _create(self, function: str, destroyer: str, *arguments: object) -> int:
        handle = self._select().get(function, *arguments)
        self._owned.append((destroyer, handle))
        return handle

    def load(self, code_object: bytes) -> int:
        self._code = code_object  # HIP may keep the pointer
        flags = hip.CONSTANTS["hipStreamNonBlocking"]
        self._stream = self._create("hipStreamCreateWithFlags", "hipStreamDestroy", flags)
        module = self._create("hipModuleLoadData", "hipModuleUnload", code_object)
        self._function = self._hip.get("hipModuleGetFunction", module, contract.KERNEL.encode())
        occupancy = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"
        return self._hip.get(occupancy, self._function, contract.LANES, 0)

    def allocate(self, size: int, start: Bytes) -> int:
        address = self._create("hipMalloc", "hipFree", size)
        self.write(address, 0, start)
        return address

    def share(self, size: int) -> tuple[int, Bytes]:
        flags = hip.CONSTANTS["hipHostMallocMapped"] | hip.CONSTANTS["hipHostMallocCoherent"]
        pointer = self._select().get("hipHostMalloc", size, flags)
        self._shared.append((ctypes.c_uint8 * size).from_address(pointer))
        address = self._hip.get("hipHostGetDevicePointer", pointer, 0)
        return address, np.ctypeslib.as_array(self._shared[-1])

    def read(self, address: int, span: slice) -> Bytes:
        copy = np.empty(span.stop - span.start, np.uint8)
        self._select().call("hipMemcpyDtoH", copy.ctypes.data, address + span.start, copy.nbytes)
        return copy

    def write(self, address: int, offset: int, data: Bytes) -> None:
        self._select().call("hipMemcpyHtoD", address + offset, data.ctypes.data, data.nbytes)

    def launch(self, waves: int, arguments: bytes) -> None:
        values = ctypes.create_string_buffer(arguments)
        pointers = (ctypes.c_void_p * len(_OFFSETS))(
            *(ctypes.addressof(values) + offset for offset in _OFFSETS)
        )
        shape = waves, 1, 1, contract.LANES, 1, 1
        self._select().call(
            "hipModuleLaunchCooperativeKernel", self._function, *shape, 0, self._stream, pointers
        )

    def running(self) -> bool:
        try:
            self._select().call("hipStreamQuery", self._stream)
        except hip.HipError as error:
            if error.code == hip.CONSTANTS["hipErrorNotReady"]:
                return True
            raise
        return False

    def close(self) -> None:
        while self._owned:
            self._destroy(*self._owned.pop())
        # Audio that the caller still holds lies in host memory, so that goes with its last view.
        while self._shared:
            memory = self._shared.pop()
            free = weakref.finalize(memory, self._destroy, "hipHostFree", ctypes.addressof(memory))
            free.atexit = False

    def _destroy(self, destroyer: str, handle: int) -> None:
        with suppress(BackendError):  # A card that has failed must not hide the first error.
            self._select().call(destroyer, handle)
