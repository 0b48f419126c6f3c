"""Finds OpenCL devices, and builds the kernel for one."""

import ctypes
import functools
import inspect
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import cast

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends import passes
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.backends.opencl import intel, pocl
from gcnsynth.errors import BackendError
from gcnsynth.system import cache
from gcnsynth.system.announce import announce
from gcnsynth.system.resources import KERNELS
from gcnsynth.version import VERSION

_OPTIONS = ["-cl-denorms-are-zero"]
_SUB_GROUP_SIZES_INTEL = 0x4108
_PROBE = "__kernel void probe(__global float *out) { out[get_global_id(0)] = 0; }"
_lock = threading.Lock()


class CompileError(BackendError):
    """The driver's compiler has refused the kernel."""


@dataclass(frozen=True)
class Shape:
    """The build options that kernels/lanes.cl and kernels/resident.cl explain."""

    width: int
    pass_: int
    gpu: bool = False
    nvidia: bool = False
    resident: bool = False
    warps: int = 4
    sub_group: int = 0


@contextmanager
def explained(device: str) -> Iterator[None]:
    """Turn the driver's errors into ours."""
    try:
        yield
    except cl.Error as error:
        raise BackendError(f"OpenCL failed on {device}: {' '.join(str(error).split())}") from error


def opencl_loader() -> ctypes.CDLL:
    """The OpenCL library that pyopencl uses. On Linux its compiled module leads to it."""
    return ctypes.CDLL("OpenCL" if sys.platform == "win32" else inspect.getfile(cl.Context))


def find_devices(kind: str) -> list[cl.Device]:
    """The devices of a kind, "cpu" or "gpu", the likely fastest first."""
    refuse_forked_child()
    wanted = cl.device_type.GPU if kind == "gpu" else cl.device_type.CPU
    found = []
    with _lock, ExitStack() as stack:
        try:
            stack.enter_context(pocl.private_folder())
        except BackendError:
            if kind == "cpu":  # a graphics card needs no folder
                raise
        try:
            platforms = (kind == "cpu" and intel.platforms()) or cl.get_platforms()
        except cl.Error:  # the loader's way to say that there are none
            return []
        for platform in platforms:
            try:
                found += platform.get_devices(wanted)
            except cl.Error:  # a driver without such a device, or without its hardware
                continue
    # Mesa's llvmpipe is a stand-in for a GPU, and far slower than any driver made for CPUs.
    return sorted(
        found, key=lambda d: ("llvmpipe" in d.name, d.host_unified_memory, -d.max_compute_units)
    )


def shape_for(device: cl.Device, *, portable: bool = False) -> Shape:
    """The best build for plain launches on a device. `portable` does without NVIDIA's own."""
    if (language := device.opencl_c_version.split()[2]) < "1.2":
        fix = "a newer driver"
        if device.platform.name == "Clover":
            fix = "Mesa's rusticl in place of Clover (set RUSTICL_ENABLE=radeonsi), or ROCm"
        raise BackendError(
            f"the driver of {device.name.strip()} has OpenCL C {language}, "
            f"and the kernel needs 1.2: use {fix}"
        )
    if not device.type & cl.device_type.GPU:
        # AVX-512 has 32 registers of 16 floats; AVX2 has 16 of 8.
        return Shape(16, 8) if device.native_vector_width_float >= 16 else Shape(8, 4)
    nvidia = not portable and "cl_nv_create_buffer" in device.extensions
    if nvidia and device.compute_capability_major_nv >= 7:
        return Shape(32, 8, gpu=True, nvidia=True)
    return portable_shape(device)


def portable_shape(device: cl.Device) -> Shape:
    """The GPU build in standard OpenCL. A worker is one wave, or several that are under 32 wide."""
    width = 64 if min(_wave_width(device), device.max_work_group_size) >= 64 else 32
    # The lanes of a wave on Intel share its registers, so only the narrowest has enough for each.
    intel = "cl_intel_required_subgroup_size" in device.extensions
    sub_group = _narrowest_wave(device) if intel else 0
    return Shape(width, layout.BANK_MODES // width, gpu=True, sub_group=sub_group)


def _narrowest_wave(device: cl.Device) -> int:
    """pyopencl does not know this query. It gives 0 if it fails."""
    sizes, ask = (ctypes.c_size_t * 16)(), opencl_loader().clGetDeviceInfo
    room = ctypes.c_size_t(ctypes.sizeof(sizes))
    ask(ctypes.c_void_p(device.int_ptr), _SUB_GROUP_SIZES_INTEL, room, sizes, None)
    return min(filter(None, sizes), default=0)


@functools.cache
def _wave_width(device: cl.Device) -> int:
    """OpenCL 1.2 tells this only of a compiled kernel."""
    key = identity(device, _PROBE)
    if stored := cache.read("wave-widths", key):
        return int(stored)
    with (
        _lock,
        passes.OPENCL.marked(identity(device)),  # It is the first use of the driver's compiler.
        explained(device.name.strip()),
        warnings.catch_warnings(action="ignore"),
    ):
        kernel = cl.Kernel(cl.Program(_context(device), _PROBE).build(), "probe")
        multiple = cl.kernel_work_group_info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        width = cast(int, kernel.get_work_group_info(multiple, device))
    cache.write("wave-widths", key, b"%d" % width)
    return width


def launcher(program: cl.Program) -> cl.Kernel:
    """The kernel of plain launches. Without the types, each `set_args` would take 20 us longer."""
    kernel = cl.Kernel(program, "run_rounds")
    kernel.set_scalar_arg_dtypes([None, None, None, np.dtype("V16"), np.dtype("V8")])
    return kernel


def build(device: cl.Device, shape: Shape) -> cl.Program:
    """The program for a device, built once in a process. Any thread may call this."""
    with _lock:
        return _build_once(device, shape)


@functools.cache
def _context(device: cl.Device) -> cl.Context:
    pocl.name_processor(device)
    return cl.Context([device])


@functools.cache
def _build_once(device: cl.Device, shape: Shape) -> cl.Program:
    return build_source(device, source_for(shape))


def identity(device: cl.Device, source: str = VERSION) -> bytes:
    """All that the compiled code depends on. Without a source: device, driver and release."""
    names = device.platform.version, device.name, device.version, device.driver_version
    return repr((names, _OPTIONS, os.environ.get("PYOPENCL_BUILD_OPTIONS"), source)).encode()


def build_source(device: cl.Device, source: str) -> cl.Program:
    """A program from the binary that our cache holds of it, or else compiled and put there."""
    key = identity(device, source)
    if pocl.drives(device):
        pocl.restore_folder()
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        if binary := cache.read("kernels", key):
            with suppress(cl.Error):  # a driver that has changed under the same name
                program = cl.Program(_context(device), [device], [binary])
                program.build(_OPTIONS)
                if pocl.drives(device):
                    pocl.load_code(program, device)
                return program
        program = _compile(device, source)
    with suppress(cl.Error):
        cache.write("kernels", key, program.binaries[0])
    return program


def _compile(device: cl.Device, source: str) -> cl.Program:
    with pocl.linker(device):
        announce(f"compiling the kernel for {device.name.strip()}, which takes some seconds")
        program = cl.Program(_context(device), source)
        try:
            program.build(_OPTIONS)
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            said = " ".join(str(error).split())
            raise CompileError(f"the driver cannot compile the kernel: {said}") from error
        if pocl.drives(device):
            pocl.make_code(program, device)
    return program


@functools.cache
def source_for(shape: Shape) -> str:
    """The whole text that the driver compiles."""
    options = {name.strip("_").upper(): int(value) for name, value in asdict(shape).items()}
    defines = [f"#define {name} {value}" for name, value in (layout.CONSTANTS | options).items()]
    structs = [_declaration(name, record) for name, record in layout.RECORDS.items()]
    return "\n".join([*defines, *structs, _paste("piano.cl")])


def _paste(name: str) -> str:
    """A source file with its includes in place, so that the cache sees every change."""
    text = (KERNELS / name).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda include: _paste(include[1]), text)


def _type_name(name: str) -> str:
    return name.title().replace("_", "")


def _declaration(name: str, record: np.dtype[np.void]) -> str:
    types = {np.dtype(layout.U32): "uint", np.dtype(layout.F32): "float"}
    types |= {known: _type_name(key) for key, known in layout.RECORDS.items()}
    members = "".join(
        f"{types[record[field].base]} {field}{''.join(f'[{n}]' for n in record[field].shape)}; "
        for field in record.names or ()
    )
    return f"typedef struct {{ {members}}} {_type_name(name)};"
