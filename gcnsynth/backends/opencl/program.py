"""Finds OpenCL devices, and builds the kernel for one."""

import functools
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass

import numpy as np
import pyopencl as cl

from gcnsynth import layout
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.backends.opencl import intel, pocl
from gcnsynth.errors import BackendError
from gcnsynth.system import cache
from gcnsynth.system.announce import announce
from gcnsynth.system.resources import KERNELS

_OPTIONS = ["-cl-denorms-are-zero"]
_lock = threading.Lock()


@dataclass(frozen=True)
class Shape:
    """The build options that kernels/lanes.cl and kernels/resident.cl explain."""

    width: int
    pass_: int
    gpu: bool = False
    nvidia: bool = False
    resident: bool = False
    warps: int = 4


@contextmanager
def explained(device: str) -> Iterator[None]:
    """Turn the driver's errors into ours."""
    try:
        yield
    except cl.Error as error:
        raise BackendError(f"OpenCL failed on {device}: {' '.join(str(error).split())}") from error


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
    return sorted(found, key=lambda d: (d.host_unified_memory, -d.max_compute_units))


def shape_for(device: cl.Device) -> Shape:
    """The best build for plain launches on a device."""
    if device.type & cl.device_type.GPU:
        volta = "cl_nv_create_buffer" in device.extensions and (
            device.compute_capability_major_nv >= 7
        )
        return Shape(32, 8, gpu=True, nvidia=volta)
    # AVX-512 has 32 registers of 16 floats; AVX2 has 16 of 8.
    return Shape(16, 8) if device.native_vector_width_float >= 16 else Shape(8, 4)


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


def build_source(device: cl.Device, source: str) -> cl.Program:
    """A program from the binary that our cache holds of it, or else compiled and put there."""
    names = device.platform.version, device.name, device.version, device.driver_version
    key = repr((names, _OPTIONS, os.environ.get("PYOPENCL_BUILD_OPTIONS"), source)).encode()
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
        program.build(_OPTIONS)
        if pocl.drives(device):
            pocl.make_code(program, device)
    return program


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
