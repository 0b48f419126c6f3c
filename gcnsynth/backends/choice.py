"""Opens a back end by name. Each one's libraries load only when it is asked for."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from gcnsynth.backends import passes
from gcnsynth.backends.interface import Engine, NoDeviceError, Request
from gcnsynth.errors import BackendError, OptionError
from gcnsynth.tables import Tables

if TYPE_CHECKING:
    from gcnsynth.backends.opencl.waves import Waves


def _opencl(backend: str, tables: Tables, request: Request, *, cards_only: bool = False) -> Engine:
    from gcnsynth.backends.opencl import selection

    return selection.open_engine(backend, tables, request, cards_only=cards_only)


def _gcn(tables: Tables, request: Request, *, tested_only: bool = False) -> Engine:
    from gcnsynth.backends.gcn import cards, engine, hardware

    for card in cards.usable_cards():
        if not tested_only or passes.GCN.holds(cards.identity(card)):
            return engine.GcnEngine(hardware.HipRuntime(card), tables, request)
    raise BackendError("no card has passed `gcnsynth doctor` with its present driver")


def _gcn_emulator(tables: Tables, request: Request) -> Engine:
    from gcnsynth.backends.gcn import emulated, engine

    return engine.GcnEngine(emulated.EmulatedRuntime(request.gcn_target), tables, request)


def _auto(tables: Tables, request: Request) -> Engine:
    # Cooperative kernels take turns on a card, so many at once would be slow.
    if not request.throughput and passes.GCN.any_stored():
        with suppress(BackendError):
            return _gcn(tables, request, tested_only=True)
    with suppress(BackendError):
        return _opencl("gpu", tables, request, cards_only=True)
    # A GPU inside the processor has too few workers to be expected to beat its cores.
    errors = []
    for backend in "cpu", "gpu":
        try:
            return _opencl(backend, tables, request)
        except BackendError as error:
            errors.append(error)
    failures = [str(error) for error in errors if not isinstance(error, NoDeviceError)]
    raise BackendError("; ".join(dict.fromkeys(failures))) if failures else errors[0]


_OPENERS: dict[str, Callable[[Tables, Request], Engine]] = {
    "auto": _auto,
    "gpu": partial(_opencl, "gpu"),
    "gpu-portable": partial(_opencl, "gpu-portable"),
    "cpu": partial(_opencl, "cpu"),
    "gcn": _gcn,
    "gcn-emulator": _gcn_emulator,
}
BACKENDS = tuple(_OPENERS)


def open_waves(backend: str, *, throughput: bool = False) -> "Waves | None":
    """The graphics card that this name stands for, if it plays many pianos in one launch."""
    if backend not in ("auto", "gpu", "gpu-portable"):
        return None
    if backend == "auto" and not throughput and passes.GCN.any_stored():
        return None
    with suppress(BackendError):  # `open_engine` tries the other devices, and says what is wrong
        from gcnsynth.backends.opencl import selection

        return selection.open_waves("gpu" if backend == "auto" else backend)
    return None


def open_engine(backend: str, tables: Tables, request: Request | None = None) -> Engine:
    """Start an instrument. Only "auto" ever falls back to another back end."""
    if backend not in _OPENERS:
        raise OptionError(f"there is no back end {backend!r}: choose from {', '.join(BACKENDS)}")
    return _OPENERS[backend](tables, request or Request())
