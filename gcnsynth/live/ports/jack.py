"""JACK's MIDI inputs, over JACK-Client.

The RtMidi wheels carry a libjack of their own, which neither PipeWire nor Debian's jackd answers,
and RtMidi drops each event's frame. Here a message's time is that of its frame.
"""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import jack

from gcnsynth.live.servers import leaving_quantum_free
from gcnsynth.midi.protocol import ALL_NOTES_OFF, CHANNEL_COUNT, CONTROL_CHANGE

_MISSED_S = 0.05  # missing cycles for this long, we assume that a note-off was in them


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except jack.JackOpenError as error:
        raise OSError("no JACK server is running") from error
    except jack.JackError as error:
        raise OSError(str(error)) from error


def _open_client() -> jack.Client:
    with leaving_quantum_free():
        return jack.Client("gcnsynth", no_start_server=True)


class _Listener:
    """The one active client, on which all inputs are ports."""

    def __init__(self) -> None:
        self.client = _open_client()
        self.inputs: list[Input] = []
        self.lock = threading.Lock()  # never held across a request to the server
        self.numbers = itertools.count(1)
        self.dead = False
        self._expected: int | None = None
        self.client.set_process_callback(self._process)
        self.client.set_shutdown_callback(lambda *_: setattr(self, "dead", True))
        self.client.activate()

    def _process(self, frames: int) -> None:
        client, rate = self.client, self.client.samplerate
        begun = time.perf_counter() - client.frames_since_cycle_start / rate
        first = client.last_frame_time
        missed = self._expected is not None and (first - self._expected) % 2**32 >= _MISSED_S * rate
        self._expected = first + frames
        with self.lock:
            for each in self.inputs:
                each.deliver(begun, rate, missed=missed)


_listener = functools.cache(_Listener)


def inputs(_api: str) -> list[str]:
    """The ports that send MIDI. Raises `OSError` without a server."""
    with _as_os_error():
        if not _listener.cache_info().currsize:
            client = _open_client()
            try:
                return _senders(client)
            finally:
                client.close()
        if _listener().dead:
            raise OSError("the JACK server has died")
        return _senders(_listener().client)


def _senders(client: jack.Client) -> list[str]:
    while True:
        with suppress(jack.JackError):  # a port has left between the listing and its look-up
            ports = client.get_ports(is_midi=True, is_output=True)
            return [port.name for port in ports]


def listen() -> None:
    """Stay connected to the server, so that listing ports no longer disturbs its graph."""
    with _as_os_error():
        _listener()


def hang_up() -> None:
    """Leave the server. A client that just vanishes costs the others a cycle."""
    if not _listener().dead:
        _listener().client.close()


class Input:
    """Calls `callback` with each message, in JACK's thread."""

    def __init__(
        self, _api: str, name: str, callback: Callable[[float, bytes], None], *, virtual: bool
    ) -> None:
        self._callback = callback
        with _as_os_error():
            listener = _listener()
            own = name if virtual else f"in_{next(listener.numbers)}"
            self._port = listener.client.midi_inports.register(own)
            with listener.lock:
                listener.inputs.append(self)
            try:
                if not virtual:
                    listener.client.connect(name, self._port)
            except jack.JackError:
                self.close()
                raise

    @property
    def connected(self) -> bool:
        """Whether anything sends to this port."""
        return bool(self._port.number_of_connections)

    def deliver(self, begun: float, rate: int, *, missed: bool) -> None:
        """Pass on the events of the cycle that has `begun`."""
        if missed and self.connected:  # JACK keeps no events for a client that was late
            for channel in range(CHANNEL_COUNT):
                self._callback(begun, bytes((CONTROL_CHANGE | channel, ALL_NOTES_OFF, 0)))
        for frame, data in self._port.incoming_midi_events():
            self._callback(begun + frame / rate, bytes(data))

    def close(self) -> None:
        """Remove the port."""
        listener = _listener()
        with listener.lock:
            listener.inputs.remove(self)
        if not listener.dead:
            with suppress(jack.JackError):
                self._port.unregister()
