"""The few functions of AMD's HIP runtime that gcnsynth calls, through ctypes."""

import ctypes
import functools
import os
import sys
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.backends.interface import NoDeviceError
from gcnsynth.errors import BackendError

_INT_OUT, _POINTER_OUT = POINTER(c_int), POINTER(c_void_p)

# Each returns a hipError_t. test_hip_library.py checks both tables against the headers.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "hipGetDeviceCount": (_INT_OUT,),
    "hipSetDevice": (c_int,),
    "hipDeviceGetName": (c_char_p, c_int, c_int),
    "hipDeviceGetAttribute": (_INT_OUT, c_int, c_int),
    "hipGetDeviceProperties": (c_void_p, c_int),
    "hipRuntimeGetVersion": (_INT_OUT,),
    "hipModuleLoadData": (_POINTER_OUT, c_void_p),
    "hipModuleGetFunction": (_POINTER_OUT, c_void_p, c_char_p),
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": (_INT_OUT, c_void_p, c_int, c_size_t),
    "hipModuleLaunchCooperativeKernel": (c_void_p, *[c_uint] * 7, c_void_p, _POINTER_OUT),
    "hipStreamCreateWithFlags": (_POINTER_OUT, c_uint),
    "hipExtStreamCreateWithCUMask": (_POINTER_OUT, c_uint, POINTER(c_uint)),
    "hipStreamQuery": (c_void_p,),
    "hipStreamDestroy": (c_void_p,),
    "hipMalloc": (_POINTER_OUT, c_size_t),
    "hipHostMalloc": (_POINTER_OUT, c_size_t, c_uint),
    "hipHostGetDevicePointer": (_POINTER_OUT, c_void_p, c_uint),
    "hipMemcpyHtoD": (c_void_p, c_void_p, c_size_t),
    "hipMemcpyDtoH": (c_void_p, c_void_p, c_size_t),
}
CONSTANTS = {
    "hipErrorNoDevice": 100,
    "hipErrorNotReady": 600,
    "hipDeviceAttributeCooperativeLaunch": 10,
    "hipDeviceAttributeMultiprocessorCount": 63,
    "hipDeviceAttributeWallClockRate": 10017,
    "hipStreamNonBlocking": 1,
    "hipHostMallocMapped": 2,
    "hipHostMallocCoherent": 0x40000000,
}
NAME_BYTES = 256  # of the card's name, which hipDeviceProp_t starts with
PROPERTY_BYTES = 8192  # far more than any version's hipDeviceProp_t

_FILES = "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"
_FIX = "install ROCm's HIP runtime, 5.7 or later, or set ROCM_PATH to where it is"
_DRIVER, _PCI_DEVICES = Path("/dev/kfd"), Path("/sys/bus/pci/devices")
_AMD_GRAPHICS, _CARD_CLASSES = "0x1002", ("0x03", "0x12")  # displays, and accelerators


class HipError(BackendError):
    """A HIP function has failed with `code`."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Hip:
    """A loaded library. Any thread of the process that loaded it may call it."""

    def __init__(self, library: Any) -> None:
        refuse_forked_child()
        self._library = library
        self._functions = {}
        for name, arguments in SIGNATURES.items():
            # From HIP 6 on, the headers add this suffix where a structure has changed.
            function = getattr(library, f"{name}R0600", getattr(library, name, None))
            if function is None:
                raise BackendError(f"this HIP runtime has no {name}: {_FIX}")
            function.argtypes, function.restype = arguments, c_int
            self._functions[name] = function
        library.hipGetErrorName.argtypes, library.hipGetErrorName.restype = (c_int,), c_char_p

    def call(self, name: str, *arguments: object) -> None:
        """Call a function, and raise `HipError` unless it succeeds."""
        refuse_forked_child()
        if code := self._functions[name](*arguments):
            cause = self._library.hipGetErrorName(code).decode()
            raise HipError(f"{name} failed with {cause}", code)

    def get(self, name: str, *arguments: object) -> int:
        """Call a function whose first parameter receives a number, a handle or an address."""
        result = SIGNATURES[name][0]._type_()
        self.call(name, ctypes.byref(result), *arguments)
        return int(result.value or 0)


def rocm_roots() -> list[Path]:
    """The folders under which ROCm may be, apart from the system's own."""
    chosen = os.environ.get("ROCM_PATH")
    return [*([Path(chosen)] if chosen else []), Path("/opt/rocm"), Path(sys.prefix)]


def open_library(*files: str) -> ctypes.CDLL:
    """The first of ROCm's libraries by these names that loads. Raises `OSError` if none does."""
    paths = [root / "lib" / file for root in rocm_roots() for file in files]
    cause = "it was not found"
    for path in [*map(str, filter(Path.exists, paths)), *files]:
        try:
            return ctypes.CDLL(path)
        except OSError as error:
            if not str(error).startswith(f"{path}: cannot open"):
                cause = str(error)
    raise OSError(cause)


@functools.cache
def load() -> Hip:
    """This machine's HIP runtime."""
    if sys.platform != "linux":
        raise BackendError("it runs only on Linux")
    try:
        return Hip(open_library(*_FILES))
    except OSError as error:
        if not _amd_card_shows():
            raise NoDeviceError("this machine shows no AMD card") from error
        raise BackendError(f"libamdhip64 cannot be loaded ({error}): {_FIX}") from error


def _amd_card_shows() -> bool:
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text("ascii") for name in ("vendor", "class"))
            if vendor.startswith(_AMD_GRAPHICS) and kind.startswith(_CARD_CLASSES):
                return True
    return _DRIVER.exists()
