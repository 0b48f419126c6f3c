"""The MIDI inputs of ALSA, CoreMIDI and Windows, over supriya-midi's wheels of RtMidi.

A message's time is that of its arrival.
"""

import functools
import time
from collections import Counter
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
        return list(_ports(_lister(api)))


def _ports(client: MidiIn) -> dict[str, int]:
    """RtMidi's number for each port, by a name that no other has.

    CoreMIDI gives two keyboards of one model the same name. They become "Piano [1/2]" and
    "Piano [2/2]". Nothing tells which of them has come or gone, so all get new names then, and are
    opened anew.
    """
    found, numbered = {}, client.get_current_api() == RtMidiAPI.WINDOWS_MM
    for number in range(client.get_port_count()):
        with suppress(RtMidiError):  # it has left since it was counted
            name = client.get_port_name(number)
            # On Windows RtMidi appends the number, which changes as other devices come and go.
            found[number] = name.removesuffix(f" {number}") if numbered else name
    ports, totals, seen = {}, Counter(found.values()), Counter[str]()
    for number, name in found.items():
        seen[name] += 1
        ports[f"{name} [{seen[name]}/{totals[name]}]" if totals[name] > 1 else name] = number
    return ports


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
            try:
                self._open(name, virtual=virtual)
            except Exception:
                self.close()  # a port that another program holds is tried again and again
                raise

    def _open(self, name: str, *, virtual: bool) -> None:
        if not virtual:
            if (number := _ports(self._client).get(name)) is None:
                raise OSError("it has gone")
            self._client.open_port(number, "in")
        elif self._client.get_current_api() == RtMidiAPI.WINDOWS_MM:
            raise OSError(
                "Windows lets no program make one. Make a port with a loop-back driver, such as "
                "loopMIDI, and name it with --midi, or use --midi-api jack"
            )
        else:
            self._client.open_virtual_port(name)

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
