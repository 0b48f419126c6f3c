"""The MIDI inputs of ALSA, CoreMIDI and Windows, over supriya-midi's wheels of RtMidi.

A message's time is that of its arrival.
"""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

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


def inputs(api: str) -> list[str]:
    """The ports that send MIDI. Raises `OSError` if the system is not there."""
    with _as_os_error():
        return _names(_lister(api))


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


class Input:
    """Calls `callback` with each message, in RtMidi's thread."""

    connected = True  # RtMidi cannot tell

    def __init__(
        self, api: str, name: str, callback: Callable[[float, bytes], None], *, virtual: bool
    ) -> None:
        self._callback = callback
        with _as_os_error():
            self._client = client = _client(api)
            # A keyboard that sends a clock need not send active sensing too.
            client.ignore_types(sysex=False, timing=False, active_sense=False)
            client.set_callback(self._arrive)
            if virtual:
                client.open_virtual_port(name)
            elif name in (names := _names(client)):
                client.open_port(names.index(name), "in")
            else:
                raise OSError("it has gone")

    def _arrive(self, data: Iterable[int], _delta: float, _extra: object) -> None:
        self._callback(time.perf_counter(), bytes(data))

    def close(self) -> None:
        """Close the port."""
        # Closing waits for RtMidi's thread while it holds the GIL, so that thread must first be
        # out of the callback.
        self._client.cancel_callback()
        time.sleep(0.02)
        with suppress(RtMidiError):
            self._client.close_port()
        self._client.delete()
