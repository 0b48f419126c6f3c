"""A mido backend for ALSA, CoreMIDI and Windows inputs, over supriya-midi's wheels of RtMidi.

A message's `time` is that of its arrival, by `time.perf_counter`.
"""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import mido
from supriya_midi import MidiIn, RtMidiAPI, RtMidiError


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (RtMidiError, RuntimeError) as error:
        raise OSError(str(error)) from error


def _client(api: str) -> MidiIn:
    return MidiIn(RtMidiAPI[api], "gcnsynth")


_lister = functools.cache(_client)


def get_devices(api: str, **_: object) -> list[dict[str, object]]:
    """The ports that send MIDI. Raises `OSError` if the system is not there."""
    with _as_os_error():
        lister = _lister(api)
        return [{"name": name, "is_input": True, "is_output": False} for name in _names(lister)]


def _names(client: MidiIn) -> list[str]:
    names = []
    for number in range(client.get_port_count()):
        with suppress(RtMidiError):  # it has left since it was counted
            names.append(client.get_port_name(number))
    return names


def listen() -> None:
    """Nothing to prepare: listing these ports disturbs no audio."""


def hang_up() -> None:
    """Close the clients that list ports."""
    _lister.cache_clear()


class Input(mido.ports.BaseInput):  # type: ignore[misc]
    """Calls `callback` with each message, in RtMidi's thread."""

    connected = True  # RtMidi cannot tell

    def _open(
        self, *, api: str, virtual: bool, callback: Callable[[mido.Message], None], **_: object
    ) -> None:
        self.callback = callback
        with _as_os_error():
            self._client = client = _client(api)
            # A keyboard that sends a clock need not send active sensing too.
            client.ignore_types(timing=False, active_sense=False)
            client.set_callback(self._arrive)
            if virtual:
                client.open_virtual_port(self.name)
            elif self.name in (names := _names(client)):
                client.open_port(names.index(self.name), "in")
            else:
                raise OSError("it has gone")

    def _arrive(self, data: Iterable[int], _delta: float, _extra: object) -> None:
        now = time.perf_counter()
        with suppress(ValueError, LookupError):  # not a whole message
            self.callback(mido.Message.from_bytes(data, now))

    def _close(self) -> None:
        # Closing waits for RtMidi's thread while it holds the GIL, so that thread must first be
        # out of the callback.
        self._client.cancel_callback()
        time.sleep(0.02)
        with suppress(RtMidiError):
            self._client.close_port()
        self._client.delete()
