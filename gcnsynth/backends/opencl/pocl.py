"""Makes PoCL usable where it would otherwise refuse every program, or abort the process."""

import ctypes
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from gcnsynth.errors import BackendError
from gcnsynth.resources import scratch_folder

_DEVICE_WORDS = 128  # PoCL's device record is longer, and has its CPU name within these
_MODELS = {  # newest first: a name that every LLVM knows, and what the processor needs for it
    b"skylake-avx512": {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"},
    b"haswell": {"avx2", "fma", "bmi2"},
    b"x86-64": {"sse2"},
}


def prepare(device: cl.Device) -> None:
    """Call this before the first build on a device."""
    if device.platform.name != "Portable Computing Language":
        return
    if "PoCL 3.0" in device.platform.version:
        _need_linker()
    if "x86_64" in device.version and device.version.endswith("linux-gnu-generic"):
        _name_processor(device)


def _need_linker() -> None:
    if not shutil.which("ld"):
        raise BackendError("PoCL needs the linker `ld` on the PATH: install the package binutils")
    # It also asks for three of a C compiler's libraries, and a kernel uses nothing from them.
    if not (shutil.which("gcc") and Path("/usr/include/stdio.h").exists()):
        for name in "libc.a", "libgcc.a", "libgcc_s.a":
            (scratch_folder() / name).write_bytes(b"!<arch>\n")
        folders = [os.environ.get("LIBRARY_PATH"), str(scratch_folder())]
        os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))


def _name_processor(device: cl.Device) -> None:
    """Replace the CPU name "generic" in PoCL's record of the device.

    An LLVM older than the processor (pip's PoCL on Zen 5, for one) calls it "generic", a name
    that its own compiler then rejects (pocl/pocl#1049). PoCL 3 has no setting for the name.
    """
    features = set(Path("/proc/cpuinfo").read_text().split())
    model = next(name for name, needs in _MODELS.items() if needs <= features)
    strdup = ctypes.CDLL(None).strdup  # PoCL owns the string, and may free it
    strdup.restype = ctypes.c_size_t
    words = (ctypes.c_size_t * _DEVICE_WORDS).from_address(device.int_ptr)
    # Reading through this file fails cleanly on a word that is not a pointer.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        for index, word in enumerate(words):
            with suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), 8, word) == b"generic\0":
                    words[index] = strdup(model)
