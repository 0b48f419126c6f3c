"""Opens a back end by name. Each one's libraries load only when it is asked for."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from gcnsynth.backends.gcn import selftest_results
from gcnsynth.backends.interface import Engine, Request
from gcnsynth.errors import BackendError, OptionError
from gcnsynth.tables import Tables

if TYPE_CHECKING:
    from gcnsynth.backends.opencl.waves import Waves

_FIXES = {
    "gpu": "install the OpenCL driver of your graphics card, or use --backend cpu",
    "cpu": "install PoCL (Debian and Ubuntu: pocl-opencl-icd; conda-forge and Homebrew: pocl)",
}


def _opencl(kind: str, tables: Tables, request: Request, *, cards_only: bool = False) -> Engine:
    from gcnsynth.backends.opencl import launches, nvidia, program

    failure = f"no OpenCL {kind.upper()} device was found: {_FIXES[kind]}"
    for device in program.find_devices(kind):
        if cards_only and device.host_unified_memory:
            continue
        shape = program.shape_for(device)
        # Plain launches serve a card that refuses the resident kernel. `Engine.device` says which.
        resident = [nvidia.NvidiaEngine] if shape.nvidia and not request.throughput else []
        for engine in *resident, launches.LaunchEngine:
            try:
                return engine(device, shape, tables, request)
            except BackendError as error:
                failure = str(error)
    raise BackendError(failure)


def _gcn(tables: Tables, request: Request, *, tested_only: bool = False) -> Engine:
    from gcnsynth.backends.gcn import cards, engine, hardware

    for card in cards.usable_cards():
        if not tested_only or selftest_results.is_stored(card):
            return engine.GcnEngine(hardware.HipRuntime(card), tables, request)
    raise BackendError("no card has passed `gcnsynth doctor` with its present driver")


def _gcn_emulator(tables: Tables, request: Request) -> Engine:
    from gcnsynth.backends.gcn import emulated, engine

    return engine.GcnEngine(emulated.EmulatedRuntime(request.gcn_target), tables, request)


def _auto(tables: Tables, request: Request) -> Engine:
    # Cooperative kernels take turns on a card, so many at once would be slow.
    if not request.throughput and selftest_results.any_stored():
        with suppress(BackendError):
            return _gcn(tables, request, tested_only=True)
    with suppress(BackendError):
        return _opencl("gpu", tables, request, cards_only=True)
    # A GPU inside the processor has too few workers to be expected to beat its cores.
    try:
        return _opencl("cpu", tables, request)
    except BackendError:
        with suppress(BackendError):
            return _opencl("gpu", tables, request)
        raise


_OPENERS: dict[str, Callable[[Tables, Request], Engine]] = {
    "auto": _auto,
    "gpu": lambda tables, request: _opencl("gpu", tables, request),
    "cpu": lambda tables, request: _opencl("cpu", tables, request),
    "gcn": _gcn,
    "gcn-emulator": _gcn_emulator,
}
BACKENDS = tuple(_OPENERS)


def open_waves(backend: str, *, throughput: bool = False) -> "Waves | None":
    """The graphics card that this name stands for, if it plays many pianos in one launch."""
    if backend not in ("auto", "gpu"):
        return None
    if backend == "auto" and not throughput and selftest_results.any_stored():
        return None
    with suppress(BackendError):  # `open_engine` tries the other devices, and says what is wrong
        from gcnsynth.backends.opencl import waves

        return waves.on_best_card()
    return None


def open_engine(backend: str, tables: Tables, request: Request | None = None) -> Engine:
    """Start an instrument. Only "auto" ever falls back to another back end."""
    if backend not in _OPENERS:
        raise OptionError(f"there is no back end {backend!r}: choose from {', '.join(BACKENDS)}")
    return _OPENERS[backend](tables, request or Request())
