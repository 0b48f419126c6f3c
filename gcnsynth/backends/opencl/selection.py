"""Picks the OpenCL device for a back end, and a build that is known to compute rightly on it."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyopencl as cl

from gcnsynth.backends import passes
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.backends.interface import Engine, NoDeviceError, Request, Slice
from gcnsynth.backends.opencl import crashes, program
from gcnsynth.backends.opencl.launches import LaunchEngine
from gcnsynth.backends.opencl.program import Shape
from gcnsynth.errors import BackendError
from gcnsynth.system import advice
from gcnsynth.system.announce import announce
from gcnsynth.tables import Audio, Tables

if TYPE_CHECKING:
    from gcnsynth.backends.opencl.waves import Waves

_Player = TypeVar("_Player", Engine, "Waves")
_lock = threading.RLock()
_announce_once = functools.cache(announce)
_AGAIN = "`gcnsynth doctor` tries it again"


def open_engine(
    backend: str, tables: Tables, request: Request, *, cards_only: bool = False
) -> Engine:
    """An engine on the best device that works. `Engine.device` says which build it has."""
    return _first_that_works(
        backend,
        lambda device, shape: _engine(device, shape, tables, request),
        cards_only=cards_only,
        resident=not request.throughput,
    )


def open_waves(backend: str) -> "Waves":
    """The same for every caller. Raises `BackendError` if no graphics card works."""
    refuse_forked_child()
    with _lock:
        return _open_waves(backend)


@functools.cache
def _open_waves(backend: str) -> "Waves":
    # One piano fills a GPU that is inside the processor.
    return _first_that_works(backend, _waves, cards_only=True, resident=False)


def _waves(device: cl.Device, shape: Shape) -> "Waves":
    from gcnsynth.backends.opencl.waves import Waves

    return Waves(device, shape)


def _first_that_works(
    backend: str, start: Callable[[cl.Device, Shape], _Player], *, cards_only: bool, resident: bool
) -> _Player:
    kind, causes = "cpu" if backend == "cpu" else "gpu", []
    portable = backend == "gpu-portable"
    for index, device in enumerate(program.find_devices(kind)):
        if cards_only and device.host_unified_memory:
            continue
        try:
            _require_no_crash(device, kind, index, portable, resident)
            for shape in _shapes(device, portable=portable, resident=resident):
                try:
                    _require_pass(device, shape)
                    player = start(device, shape)
                except BackendError as error:
                    causes.append(str(error))
                else:
                    player.backend = backend
                    return player
        except BackendError as error:
            causes.append(str(error))
    if causes:
        raise BackendError("; ".join(dict.fromkeys(causes)))
    fix = advice.cpu_driver() if kind == "cpu" else advice.gpu_driver()
    raise NoDeviceError(f"no OpenCL {kind.upper()} device was found: {fix}")


def _shapes(device: cl.Device, *, portable: bool, resident: bool) -> Iterator[Shape]:
    """The builds that may run on a device, the fastest first."""
    best = program.shape_for(device, portable=portable)
    if best.nvidia and resident:
        yield replace(best, resident=True)
    yield best
    if best.nvidia:
        yield program.shape_for(device, portable=True)


def _engine(device: cl.Device, shape: Shape, tables: Tables, request: Request) -> Engine:
    if shape.resident:
        from gcnsynth.backends.opencl.nvidia import NvidiaEngine

        return NvidiaEngine(device, shape, tables, request)
    return LaunchEngine(device, shape, tables, request)


@functools.cache
def _require_no_crash(
    device: cl.Device, kind: str, index: int, portable: bool, resident: bool
) -> None:
    """A device cannot be sent to a worker, which finds it again by its `kind` and `index`."""
    trial = functools.partial(_try_shapes, kind, index, portable, resident)
    with _lock:
        crash = crashes.crash_of(device, trial)
    if crash is not None:
        _announce_once(refusal := f"{device.name.strip()} is not used ({_AGAIN}): {crash}")
        raise BackendError(refusal)


def _try_shapes(kind: str, index: int, portable: bool, resident: bool) -> None:
    """In a worker. The verdicts and the compiled code reach its parent through the cache."""
    device = program.find_devices(kind)[index]
    for shape in _shapes(device, portable=portable, resident=resident):
        with suppress(BackendError):
            return _require_pass(device, shape)


def _require_pass(device: cl.Device, shape: Shape) -> None:
    with _lock:
        fault = _fault(device, shape)
    if fault is not None:
        name = device.name.strip()
        raise BackendError(f"{name} is not used ({_AGAIN}): {fault}")


@functools.cache
def _fault(device: cl.Device, shape: Shape) -> str | None:
    """The trial runs once for each driver and kernel. An error that may go away is raised."""
    name, tested = device.name.strip(), program.identity(device, program.source_for(shape))
    if (fault := passes.OPENCL.failure(tested)) is not None:
        # The cause may have gone away, and the first notice may have had no listener.
        announce(f"{name} has failed an earlier trial ({_AGAIN})")
        return fault
    if passes.OPENCL.holds(tested):
        return None
    try:
        with passes.OPENCL.marked(program.identity(device)):
            fault = _try(device, shape)
    except program.CompileError as error:
        if not shape.gpu:  # PoCL's compiler also fails for want of room or of a linker
            raise
        fault = str(error)
    if fault:
        announce(f"{name} has failed its trial: {fault}")
    with suppress(OSError):
        passes.OPENCL.store(tested, fault or name, failed=bool(fault))
    return fault


def _try(device: cl.Device, shape: Shape) -> str | None:
    """Play the trial in short and long jobs, and on a card also in a wave."""
    from gcnsynth.backends import trial

    # A GPU's driver stalls other pianos as it frees memory.
    request = Request(max_blocks=max(trial.JOBS), segment=trial.SEGMENT, reuse=shape.gpu)
    with closing(_engine(device, shape, trial.tables(), request)) as engine:
        fault = trial.fault(trial.play(engine))
    if fault or shape.resident or not shape.gpu or device.host_unified_memory:
        return fault
    return trial.fault(_last_in_a_wave(device, shape, [(trial.tables(), trial.SLICE)] * 2))


def _last_in_a_wave(device: cl.Device, shape: Shape, pianos: list[tuple[Tables, Slice]]) -> Audio:
    waves = _waves(device, shape)
    played = [each.result() for each in waves.submit(pianos)]
    return np.concatenate([chunk.copy() for chunk in waves.read(played[-1])])
