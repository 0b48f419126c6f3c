"""What to do about something that is missing, in the terms of the system at hand."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gcnsynth.errors import GcnsynthError

_CONDA = "conda install -c conda-forge pyopencl pocl"
_SYSTEMS_POCL = "Debian and Ubuntu: pocl-opencl-icd; Fedora and Arch: pocl"


def cpu_driver() -> str:
    """For a machine that shows no OpenCL device for its processor."""
    if sys.platform == "win32":
        return "install Intel's, which serves AMD's processors too: pip install intel-opencl-rt"
    if sys.platform == "darwin":
        # pip's pyopencl links Apple's framework, which loads no driver but Apple's own.
        why = "Apple silicon has none, so use --backend gpu, or"
        why = why if platform.machine() == "arm64" else "Apple's does not answer, so"
        return f"{why} install gcnsynth in a conda environment, after {_CONDA}"
    if platform.libc_ver()[0] != "glibc":
        return "pip has none for musl: install PoCL from your distribution, or from its source"
    if platform.machine() == "x86_64":
        return f"pip install pocl-binary-distribution, or the system's PoCL ({_SYSTEMS_POCL})"
    return (
        f"pip has none for {platform.machine()}: install PoCL ({_SYSTEMS_POCL}). "
        "For conda-forge's, also set OCL_ICD_VENDORS=$CONDA_PREFIX/etc/OpenCL/vendors"
    )


def gpu_driver() -> str:
    """For a machine that shows none for its graphics."""
    if sys.platform == "win32":
        fix = "install the graphics driver from AMD, Intel or NVIDIA"
    elif sys.platform == "darwin":
        fix = "macOS has the driver, but not in a virtual machine. With conda's pyopencl, install "
        fix += "ocl_icd_wrapper_apple"
    elif "microsoft" in platform.release().lower():
        fix = "WSL has no OpenCL for NVIDIA's cards, so install gcnsynth on Windows itself"
    else:
        fix = "install your card's OpenCL driver. Mesa's, rusticl, shows a card only with "
        fix += "RUSTICL_ENABLE=radeonsi (AMD, from Mesa 23.1) or RUSTICL_ENABLE=iris (Intel)"
    return f"{fix}; or use --backend cpu"


def library(wheel: str, *, debian: str, others: str) -> str:
    """For a C library that is part of a wheel on Windows and macOS, and the system's on Linux."""
    if sys.platform in ("win32", "darwin"):
        return f"run pip install --force-reinstall {wheel}"
    return f"install it (Debian and Ubuntu: {debian}; Fedora, Arch and Alpine: {others})"


def jack() -> str:
    """For a JACK server that does not answer."""
    if sys.platform in ("win32", "darwin"):
        return "install JACK and start it, if you want it"
    return "start jackd, or use PipeWire's pw-jack"


def extra(name: str) -> str:
    """For an optional part. The Command Prompt of Windows knows only double quotes."""
    return f'in the clone, run pip install ".[{name}]"'


@contextmanager
def needing_libsndfile() -> Iterator[None]:
    """Import soundfile within this. Its wheel for musl comes without the library."""
    try:
        yield
    except OSError as error:
        fix = library("soundfile", debian="libsndfile1", others="libsndfile")
        raise GcnsynthError(
            f"libsndfile, which reads recordings and writes all but WAV, cannot be loaded: {fix}"
        ) from error
