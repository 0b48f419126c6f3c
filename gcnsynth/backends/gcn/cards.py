"""Finds AMD cards, and says which of them can run the assembly kernel."""

import ctypes
import platform
import re
from dataclasses import replace
from pathlib import Path

from gcnsynth.backends.gcn import contract, hip
from gcnsynth.backends.gcn.codeobject import TARGETS
from gcnsynth.backends.gcn.runtime import Card
from gcnsynth.backends.interface import NoDeviceError
from gcnsynth.errors import BackendError

_OTHERS = "--backend gpu serves every other AMD card through OpenCL"
_NEEDS = "the gcn back end needs a card from Vega to MI250"
_UNKNOWN_CLOCK_KHZ = 25_000  # a guess that is too low only makes the kernel leave sooner
_MODULE_VERSION = Path("/sys/module/amdgpu/version")  # only AMD's own package has one


def refusal(card: Card) -> str | None:
    """Why a card cannot run the kernel, if so. Never try instead: GWS without an init may hang."""
    target = TARGETS.get(card.target)
    if target and target.generation == 9:
        if card.cooperative:
            return None
        why = "its driver offers no cooperative launch, and so no GWS (a newer kernel may)"
    elif re.fullmatch(r"gfx6..", card.target):
        why = "no current driver gives GWS to GCN 1.0"
    elif re.fullmatch(r"gfx[78]..", card.target):
        why = "Linux offers GWS on GCN 1.1 and 1.2, but neither HIP nor OpenCL asks for it"
    elif re.fullmatch(r"gfx9[45].", card.target):
        why = "HIP does not set GWS up on it, though it reports a cooperative launch"
    elif re.fullmatch(r"gfx1...", card.target):
        why = "it is RDNA or later, with another instruction set"
    else:
        why = "the kernel is not built for it"
    return f"{card.name} ({card.target}) cannot run the gcn back end: {why}; use --backend gpu"


def find_cards() -> list[Card]:
    """All cards that HIP knows, in its order. With none, a `BackendError` names the fix."""
    try:
        library = hip.load()
    except BackendError as error:
        others = "" if isinstance(error, NoDeviceError) else f"; {_OTHERS}"
        raise BackendError(f"{_NEEDS}, and {error}{others}") from error
    try:
        count = library.get("hipGetDeviceCount")
    except hip.HipError as error:
        if error.code != hip.CONSTANTS["hipErrorNoDevice"]:
            raise
        count = 0
    if not count:
        raise BackendError(
            f"{_NEEDS}, and HIP finds none: if there is one, you need access to /dev/kfd "
            f"(join the group 'render'); {_OTHERS}"
        )
    return [_describe(library, index) for index in range(count)]


def usable_cards() -> list[Card]:
    """Those that can run the kernel, the largest first. With none, a `BackendError` says why."""
    cards = find_cards()
    if usable := [card for card in cards if not refusal(card)]:
        return sorted(usable, key=lambda card: -card.compute_units)
    raise BackendError("; ".join(filter(None, map(refusal, cards))))


def _describe(library: hip.Hip, index: int) -> Card:
    def attribute(name: str) -> int:
        key = hip.CONSTANTS[f"hipDeviceAttribute{name}"]
        return library.get("hipDeviceGetAttribute", key, index)

    name = ctypes.create_string_buffer(hip.NAME_BYTES)
    library.call("hipDeviceGetName", name, len(name), index)
    # `gcnArchName` has moved between versions, but no other field after the name looks like it.
    properties = ctypes.create_string_buffer(hip.PROPERTY_BYTES)
    library.call("hipGetDeviceProperties", properties, index)
    target = re.search(rb"gfx[0-9a-f]+", properties.raw[hip.NAME_BYTES :])
    driver = f"HIP {library.get('hipRuntimeGetVersion')}, Linux {platform.release()}"
    if _MODULE_VERSION.exists():
        driver += f", amdgpu {_MODULE_VERSION.read_text().strip()}"
    return Card(
        name=name.value.decode(errors="replace").strip() or "an AMD card",
        target=target[0].decode() if target else "unknown",
        compute_units=attribute("MultiprocessorCount"),
        cooperative=bool(attribute("CooperativeLaunch")),
        clock_hz=1000 * (attribute("WallClockRate") or _UNKNOWN_CLOCK_KHZ),
        driver=driver,
        index=index,
    )


def identity(card: Card) -> bytes:
    """All that a pass of the self-test depends on: the card, its driver and the kernel."""
    return repr(replace(card, index=0)).encode() + contract.object_path(card.target).read_bytes()
