"""Makes PoCL usable where it would otherwise refuse every program, or abort the process.

PoCL passes code from step to step as files in its cache folder, and crashes on one that is
damaged. So each process gives it an empty folder of its own, which goes when it ends.
"""

import ctypes
import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import pyopencl as cl

from gcnsynth.errors import BackendError
from gcnsynth.system.cache import scratch_folder
from gcnsynth.system.process import environment

_PIPS_VERSION = "3.0-rc2"  # pocl-binary-distribution 3.0
_DEVICE_WORDS = 128  # that version's device record is longer, and has its CPU name within these
_WIDEST = 64  # groups, which covers a wave's pianos
_MODELS = {  # newest first: a name that every LLVM knows, and what the processor needs for it
    b"skylake-avx512": {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"},
    b"haswell": {"avx2", "fma", "bmi2"},
    b"x86-64": {"sse2"},
}


def drives(device: cl.Device) -> bool:
    """Whether a device is PoCL's."""
    return device.platform.name == "Portable Computing Language"


def private_folder() -> AbstractContextManager[None]:
    """List devices within this: PoCL reads the name of its folder once, as it starts."""
    if sys.platform == "win32":  # where the driver is Intel's, which needs none
        return nullcontext()
    return environment(POCL_CACHE_DIR=str(scratch_folder()))


def restore_folder() -> None:
    """Call this before a build: the user may have cleared the cache since PoCL started."""
    with suppress(OSError):
        scratch_folder().mkdir(mode=0o700, parents=True, exist_ok=True)


def linker(device: cl.Device) -> AbstractContextManager[None]:
    """Compile within this."""
    if "PoCL 3.0" not in device.platform.version:
        return nullcontext()
    if not shutil.which("ld"):
        raise BackendError("PoCL needs the linker `ld` on the PATH: install the package binutils")
    if shutil.which("gcc") and Path("/usr/include/stdio.h").exists():
        return nullcontext()
    # It also asks for three of a C compiler's libraries, and a kernel uses nothing from them.
    for name in "libc.a", "libgcc.a", "libgcc_s.a":
        (scratch_folder() / name).write_bytes(b"!<arch>\n")
    folders = [os.environ.get("LIBRARY_PATH"), str(scratch_folder())]
    return environment(LIBRARY_PATH=os.pathsep.join(filter(None, folders)))


def load_code(program: cl.Program, device: cl.Device) -> None:
    """Launch the kernel for no rounds, on more groups than any later launch has.

    PoCL loads the code again for each launch that is wider than all before it. If another is
    running then, it counts the users of the wrong copy, and a build with assertions aborts.
    """
    kernel = cl.Kernel(program, "run_rounds")
    kernel.set_args(None, None, None, bytes(16), bytes(8))
    size = kernel.get_work_group_info(cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device)
    grid = size[0], max(device.max_compute_units, _WIDEST)
    cl.enqueue_nd_range_kernel(cl.CommandQueue(program.context), kernel, grid, (size[0], 1)).wait()


def make_code(program: cl.Program, device: cl.Device) -> None:
    """Only at a launch is the kernel's machine code made, and in the binary."""
    load_code(program, device)
    # For a binary PoCL would compile the kernel again, for groups of any size, which takes two
    # thirds as long again. Ours requires one size, so the code for that size stands in.
    for code in scratch_folder().glob("??/*/*/*-goffs0-smallgrid"):
        with suppress(OSError):
            shutil.copytree(code, code.with_name("0-0-0"))


def name_processor(device: cl.Device) -> None:
    """Replace the CPU name "generic" in the record that pip's PoCL keeps of the device.

    An LLVM older than the processor (pip's PoCL on Zen 5, for one) calls it "generic", a name
    that its own compiler then rejects (pocl/pocl#1049). PoCL 3 has no setting for the name.
    Other versions lay the record out in other ways, and are left alone.
    """
    unnamed = "x86_64" in device.version and device.version.endswith("linux-gnu-generic")
    if not (drives(device) and device.driver_version == _PIPS_VERSION and unnamed):
        return
    features = set(Path("/proc/cpuinfo").read_text().split())
    model = next(name for name, needs in _MODELS.items() if needs <= features)
    _replace_name(device.int_ptr, b"generic", model)


def _replace_name(record: int, old: bytes, new: bytes) -> None:
    strdup = ctypes.CDLL(None).strdup  # PoCL owns the string, and may free it
    strdup.restype = ctypes.c_size_t
    words = (ctypes.c_size_t * _DEVICE_WORDS).from_address(record)
    # Reading through this file fails cleanly on a word that is not a pointer.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        for index, word in enumerate(words):
            with suppress(OSError, OverflowError):
                memory.seek(word)
                if memory.read(len(old) + 1) == old + b"\0":
                    words[index] = strdup(new)
