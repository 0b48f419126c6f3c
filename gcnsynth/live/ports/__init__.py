"""The MIDI systems of this machine, and their inputs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Protocol

from gcnsynth.errors import DeviceError
from gcnsynth.system import advice
from gcnsynth.system.process import quiet


class Port(Protocol):
    """An open input."""

    @property
    def connected(self) -> bool:
        """Whether anything sends to it, as far as its system can tell."""

    def close(self) -> None:
        """Stop the callbacks."""


@dataclass(frozen=True)
class MidiSystem:
    """One MIDI API. Its libraries load at first use, and every failure is a `DeviceError`."""

    name: str
    driver: str  # a module in this folder, with `inputs`, `listen`, `hang_up` and `Input`
    api: str  # RtMidi's name for the system
    fix: str

    @contextmanager
    def _driver(self) -> Iterator[ModuleType]:
        try:
            with quiet():
                yield import_module(f"{__name__}.{self.driver}")
        except (ImportError, OSError) as error:
            cause = str(error).rstrip(".")
            raise DeviceError(f"{self.name} MIDI is not available ({cause}): {self.fix}") from error

    def inputs(self) -> list[str]:
        """The names of the ports that send."""
        with self._driver() as driver:
            return list(driver.inputs(self.api))

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Within this, ports may be opened and `inputs` called often. It is for one use."""
        with self._driver() as driver:
            driver.listen()
        try:
            yield
        finally:
            driver.hang_up()

    def open(self, name: str, callback: Callable[[float, bytes], None], *, virtual: bool) -> Port:
        """The driver's thread calls back with each message's `time.perf_counter` and its bytes.

        They are passed on unchecked, and need not be a whole message.
        """
        with self._driver() as driver:
            try:
                port: Port = driver.Input(self.api, name, callback, virtual=virtual)
            except OSError as error:
                raise DeviceError(f"the MIDI port {name} cannot be opened: {error}") from error
        return port


if sys.platform == "darwin":
    _NATIVE = MidiSystem("coremidi", "rtmidi", "MACOSX_CORE", "see Audio MIDI Setup")
elif sys.platform == "win32":
    _NATIVE = MidiSystem("winmm", "rtmidi", "WINDOWS_MM", "install the keyboard's driver")
else:
    _NATIVE = MidiSystem(
        "alsa",
        "rtmidi",
        "LINUX_ALSA",
        "it needs libasound2 and /dev/snd/seq (modprobe snd-seq; in a container, pass /dev/snd)",
    )
_JACK = MidiSystem("jack", "jack", "", advice.jack())

SYSTEMS = {system.name: system for system in (_NATIVE, _JACK)}


def midi_inputs(api: str | None = None) -> dict[str, list[str]]:
    """The input ports of each system that works. If none does, a `DeviceError` names the fixes."""
    found, failures = {}, []
    for name in [api] if api else SYSTEMS:
        try:
            found[name] = SYSTEMS[name].inputs()
        except DeviceError as error:
            failures.append(str(error))
    if not found:
        raise DeviceError("; ".join(failures))
    return found
