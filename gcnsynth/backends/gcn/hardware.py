"""A real card, through HIP's cooperative launch: no other way gives a kernel GWS."""

import ctypes
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gcnsynth.backends.gcn import contract, hip
from gcnsynth.backends.gcn.cards import refusal
from gcnsynth.backends.gcn.runtime import Bytes, Card, Runtime
from gcnsynth.backends.spares import SparePool
from gcnsynth.errors import BackendError

_OFFSETS = [place[1] for place in (contract.ARGUMENTS.fields or {}).values()]


class _Resource(NamedTuple):
    """A stream, a module or a buffer."""

    call: tuple[object, ...]  # that made it; HIP may go on reading a module's code from here
    handle: int


# `hipFree` and `hipHostFree` wait for every stream on the card, which would stall any piano that is
# playing. So nothing is ever freed, and there are no more of a kind than were once in use together.
_spares: defaultdict[int, SparePool[_Resource]] = defaultdict(SparePool)


def _size_class(size: int) -> int:
    """The next power of two, so that a few kinds of buffer serve all pianos."""
    return 1 << (size - 1).bit_length()


class HipRuntime(Runtime):
    """HIP runs all cooperative launches on a card in one queue, so several of these take turns."""

    backend = "gcn"
    timeout_s = 10.0
    autonomous = True

    def __init__(self, card: Card) -> None:
        if why := refusal(card):
            raise BackendError(why)
        self.card, self._hip = card, hip.load()
        self._spares = _spares[card.index]
        self._held: list[_Resource] = []
        self._function, self._stream = 0, 0

    def _select(self) -> hip.Hip:
        """HIP keeps a current card for each thread."""
        self._hip.call("hipSetDevice", self.card.index)
        return self._hip

    def _obtain(self, function: str, *arguments: object) -> int:
        """What this call has made for a piano that is now closed, or else a new one."""
        library, call = self._select(), (function, *arguments)
        resource = self._spares.take(call) or _Resource(call, library.get(function, *arguments))
        self._held.append(resource)
        return resource.handle

    def load(self, code_object: bytes) -> int:
        flags = hip.CONSTANTS["hipStreamNonBlocking"]
        self._stream = self._obtain("hipStreamCreateWithFlags", flags)
        module = self._obtain("hipModuleLoadData", code_object)
        self._function = self._hip.get("hipModuleGetFunction", module, contract.KERNEL.encode())
        occupancy = "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor"
        return self._hip.get(occupancy, self._function, contract.LANES, 0)

    def allocate(self, size: int, start: Bytes) -> int:
        address = self._obtain("hipMalloc", _size_class(size))
        self.write(address, 0, start)
        return address

    def share(self, size: int) -> tuple[int, Bytes]:
        flags = hip.CONSTANTS["hipHostMallocMapped"] | hip.CONSTANTS["hipHostMallocCoherent"]
        pointer = self._obtain("hipHostMalloc", _size_class(size), flags)
        address = self._hip.get("hipHostGetDevicePointer", pointer, 0)
        return address, np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(pointer))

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

    def preempt(self) -> None:
        """Have the driver take all waves off the card and put them back.

        Linux does that whenever any program opens a compute queue. Plain streams share a few
        queues, but one with a mask of compute units always gets a new one.
        """
        mask = (ctypes.c_uint * 1)(1)
        stream = self._select().get("hipExtStreamCreateWithCUMask", len(mask), mask)
        self._hip.call("hipStreamDestroy", stream)

    def close(self) -> None:
        while self._held:
            resource = self._held.pop()
            self._spares.keep(resource.call, resource)
