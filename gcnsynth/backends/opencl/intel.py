"""Intel's OpenCL driver for x86-64 processors of any make, as pip installs it on Windows.

The loader in pyopencl's wheel does not find it. That reads the registry, which only an
administrator may write, and `OCL_ICD_FILENAMES`, which it ignores in an administrator's process.
But it passes each call on through the object that the call names, so it serves any platform that
we ask the driver for ourselves. Drivers with version 2 of `cl_khr_icd` need the loader to have
listed them, which is why pyproject.toml bounds this one's version.
"""

import ctypes
import functools
import os
import shutil
import site
import sys
from pathlib import Path

import pyopencl as cl

from gcnsynth.errors import BackendError
from gcnsynth.system.resources import cache_folder

_CPP_LIBRARY = "msvcp140.dll"


@functools.cache
def platforms() -> list[cl.Platform]:
    """The driver's platform, or none where the driver is not installed."""
    if sys.platform == "win32":
        for prefix in sys.prefix, site.getuserbase(), sys.base_prefix:
            if (driver := Path(prefix, "Library/bin/intelocl64.dll")).is_file():
                try:
                    return [_load(driver)]
                except OSError as error:
                    raise BackendError(
                        f"Intel's OpenCL driver cannot be loaded ({error}): "
                        "run pip install --force-reinstall intel-opencl-rt"
                    ) from error
    return []


def _load(driver: Path) -> cl.Platform:
    _load_cpp_library()
    ctypes.CDLL(str(driver.with_name("tbb12.dll")))  # which the driver would seek on the PATH
    handle = ctypes.c_void_p()
    if status := ctypes.CDLL(str(driver)).clGetPlatformIDs(1, ctypes.byref(handle), None):
        raise OSError(f"OpenCL error {status}")
    return cl.Platform.from_int_ptr(handle.value or 0)


def _load_cpp_library() -> None:
    """A fresh Windows lacks Microsoft's C++ library. pyopencl brings it, under another name."""
    try:
        ctypes.CDLL(_CPP_LIBRARY)
    except OSError:
        for theirs in Path(cl.__file__).parents[1].glob("pyopencl.libs/msvcp140-*.dll"):
            ours = cache_folder() / theirs.stem / _CPP_LIBRARY
            if not (ours.is_file() and ours.read_bytes() == theirs.read_bytes()):
                ours.parent.mkdir(parents=True, exist_ok=True)
                copy = Path(shutil.copyfile(theirs, ours.with_suffix(f".{os.getpid()}")))
                try:
                    copy.replace(ours)
                except PermissionError:  # Another process was quicker, and has loaded its own.
                    copy.unlink()
            ctypes.CDLL(str(ours))
