"""The MIDI systems of this machine, and their inputs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gcnsynth.errors import DeviceError
from gcnsynth.system.quiet import quiet

_RTMIDI = "gcnsynth.live.ports.rtmidi"


@dataclass(frozen=True)
class MidiSystem:
    """One MIDI API. Its libraries load at first use, and every failure is a `DeviceError`."""

    name: str
    backend: str  # for mido
    fix: str

    @contextmanager
    def _mido(self) -> Iterator[Any]:
        import mido

        try:
            with quiet():
                yield mido.Backend(self.backend, use_environ=False)
        except (ImportError, OSError) as error:
            cause = str(error).rstrip(".")
            raise DeviceError(f"{self.name} MIDI is not available ({cause}): {self.fix}") from error

    def inputs(self) -> list[str]:
        """The names of the ports that send."""
        with self._mido() as backend:
            return list(backend.get_input_names())

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Within this, ports may be opened and `inputs` called often. It is for one use."""
        with self._mido() as backend:
            backend.module.listen()
        try:
            yield
        finally:
            backend.module.hang_up()

    def open(self, name: str, callback: Callable[[Any], None], *, virtual: bool) -> Any:
        """A mido input that also says whether it is `connected`."""
        with self._mido() as backend:
            try:
                return backend.open_input(name, virtual=virtual, callback=callback)
            except OSError as error:
                raise DeviceError(f"the MIDI port {name} cannot be opened: {error}") from error


if sys.platform == "darwin":
    _NATIVE = MidiSystem("coremidi", f"{_RTMIDI}/MACOSX_CORE", "see Audio MIDI Setup")
elif sys.platform == "win32":
    _NATIVE = MidiSystem("winmm", f"{_RTMIDI}/WINDOWS_MM", "install the keyboard's driver")
else:
    _NATIVE = MidiSystem(
        "alsa",
        f"{_RTMIDI}/LINUX_ALSA",
        "it needs libasound2 and /dev/snd/seq (modprobe snd-seq; in a container, pass /dev/snd)",
    )
_JACK = MidiSystem("jack", "gcnsynth.live.ports.jack", "start jackd, or use PipeWire's pw-jack")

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
