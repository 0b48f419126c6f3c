"""A mido backend for JACK inputs, over JACK-Client.

The RtMidi wheels carry a libjack of their own, which neither PipeWire nor Debian's jackd answers,
and RtMidi drops each event's frame. Here a message's `time` is that of its frame, by
`time.perf_counter`.
"""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import jack
import mido

from gcnsynth.midi.protocol import ALL_NOTES_OFF

_DEAF_S = 0.05  # missing cycles for this long, we assume that a note-off was in them


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except jack.JackOpenError as error:
        raise OSError("no JACK server is running") from error
    except jack.JackError as error:
        raise OSError(str(error)) from error


def _open_client() -> jack.Client:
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
        deaf = self._expected is not None and (first - self._expected) % 2**32 >= _DEAF_S * rate
        self._expected = first + frames
        with self.lock:
            for each in self.inputs:
                each.deliver(begun, rate, deaf=deaf)


_listener = functools.cache(_Listener)


def get_devices(**_: object) -> list[dict[str, object]]:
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


def _senders(client: jack.Client) -> list[dict[str, object]]:
    while True:
        with suppress(jack.JackError):  # a port has left between the listing and its look-up
            ports = client.get_ports(is_midi=True, is_output=True)
            return [{"name": port.name, "is_input": True, "is_output": False} for port in ports]


def listen() -> None:
    """Stay connected to the server, so that listing ports no longer disturbs its graph."""
    with _as_os_error():
        _listener()


def hang_up() -> None:
    """Leave the server. A client that just vanishes costs the others a cycle."""
    if not _listener().dead:
        _listener().client.close()


class Input(mido.ports.BaseInput):  # type: ignore[misc]
    """Calls `callback` with each message, in JACK's thread."""

    def _open(
        self, *, virtual: bool, callback: Callable[[mido.Message], None], **_: object
    ) -> None:
        self.callback = callback
        with _as_os_error():
            listener = _listener()
            name = self.name if virtual else f"in_{next(listener.numbers)}"
            self._port = listener.client.midi_inports.register(name)
            with listener.lock:
                listener.inputs.append(self)
            try:
                if not virtual:
                    listener.client.connect(self.name, self._port)
            except jack.JackError:
                self._close()
                raise

    @property
    def connected(self) -> bool:
        """Whether anything sends to this port."""
        return bool(self._port.number_of_connections)

    def deliver(self, begun: float, rate: int, *, deaf: bool) -> None:
        """Pass on the events of the cycle that has `begun`."""
        if deaf and self.connected:  # JACK keeps no events for a client that was late
            for channel in range(16):
                self.callback(
                    mido.Message(
                        "control_change", channel=channel, control=ALL_NOTES_OFF, time=begun
                    )
                )
        for frame, data in self._port.incoming_midi_events():
            with suppress(ValueError, LookupError):  # not a whole message
                self.callback(mido.Message.from_bytes(bytes(data), begun + frame / rate))

    def _close(self) -> None:
        listener = _listener()
        with listener.lock:
            listener.inputs.remove(self)
        if not listener.dead:
            with suppress(jack.JackError):
                self._port.unregister()
