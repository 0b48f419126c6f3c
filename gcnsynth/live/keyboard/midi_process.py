"""The MIDI process of `live`: listens to keyboards, and follows them as they come and go."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.errors import DeviceError
from gcnsynth.live import matching
from gcnsynth.live.ports import SYSTEMS, MidiSystem, midi_inputs
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState
from gcnsynth.midi.protocol import (
    ACTIVE_SENSING,
    CONTROL_CHANGE,
    DATA_MAX,
    KIND_MASK,
    NOTE_OFF,
    NOTE_ON,
    PROGRAM_CHANGE,
    SENSING_S,
    SUSTAIN,
    SYSTEM_EXCLUSIVE,
    SYSTEM_RESET,
)
from gcnsynth.midi.set_up import reset_controls
from gcnsynth.realtime.ring import Ring
from gcnsynth.realtime.scheduling import keep_responsive

VIRTUAL_PORT = "gcnsynth"

_POLL_S = 0.1
_LOOP_BACKS = "midi through", "midi-through"
# The kinds of message that a piano follows. Any other, or a malformed one, is dropped.
_DATA_BYTES = {NOTE_OFF: 2, NOTE_ON: 2, CONTROL_CHANGE: 2, PROGRAM_CHANGE: 1, SYSTEM_RESET: 0}


@dataclass(frozen=True)
class MidiRequest:
    """Which ports to listen to. With neither a `name` nor `virtual`, every keyboard."""

    name: str | None = None
    api: str | None = None
    virtual: bool = False
    invert_sustain: bool = False

    def choose(self, names: list[str]) -> list[str]:
        """Those of the ports that are meant."""
        if self.name is not None:
            return matching(self.name, names)
        real = [name for name in names if not any(w in name.lower() for w in _LOOP_BACKS)]
        return [] if self.virtual else real


@dataclass(frozen=True)
class Listening:
    """Sent at the start, and when the open ports change."""

    ports: tuple[str, ...]


def run_midi_process(link: Connection, ring: Ring[np.int64], request: MidiRequest) -> None:
    """Write rows of nanoseconds and three bytes into the ring, until told to stop."""
    system, told = _pick_system(request), None
    with system.listening():
        keyboards = Keyboards(system, request, RingWriter(ring), link.send)
        keep_responsive()
        while True:
            if (ports := keyboards.poll()) != told:
                link.send(Listening(told := ports))
            if link.poll(_POLL_S):
                return keyboards.close()


def _pick_system(request: MidiRequest) -> MidiSystem:
    """The first system that has a port we want, or else the first that works."""
    found = midi_inputs(request.api)
    having = [api for api, names in found.items() if request.choose(names)]
    if request.name is not None and not having:
        there = ", ".join(name for names in found.values() for name in names) or "none"
        raise DeviceError(f"no MIDI port has {request.name!r} in its name; there are: {there}")
    return SYSTEMS[(having or list(found))[0]]


class RingWriter:
    """The ring's one writer, for any thread. What does not fit is kept, so nothing is lost."""

    def __init__(self, ring: Ring[np.int64]) -> None:
        self._ring = ring
        self._lock = threading.Lock()
        self._backlog: list[tuple[int, int, int, int]] = []

    def post(self, seconds: float, message: Bytes) -> None:
        """Queue a message with its time by `time.perf_counter`."""
        self._backlog.append((round(seconds * 1e9), *message))
        self.flush()

    def flush(self) -> None:
        """Write as much as there is room for."""
        with self._lock:
            if rows := self._backlog[: self._ring.capacity - len(self._ring)]:
                del self._backlog[: self._ring.write(np.array(rows, np.int64))]


class _Keyboard:
    """An open port, and what is held down through it."""

    def __init__(
        self, system: MidiSystem, name: str, writer: RingWriter, *, virtual: bool, invert: bool
    ) -> None:
        self._writer, self._invert = writer, invert
        self._state = KeyboardState()
        self._sensing = False
        self._silent_polls = 0
        self._lock = threading.Lock()
        self.port = system.open(name, self._receive, virtual=virtual)

    def _receive(self, seconds: float, message: bytes) -> None:
        self._silent_polls = 0
        if not message:
            return
        status, *data = message
        kind = status if status == SYSTEM_RESET else status & KIND_MASK
        if status == ACTIVE_SENSING:
            self._sensing = True
        elif status == SYSTEM_EXCLUSIVE:
            with self._lock:
                for control in reset_controls(message):
                    self._post(seconds, control)
        elif len(data) == _DATA_BYTES.get(kind) and max(data, default=0) <= DATA_MAX:
            number, value = (*data, 0, 0)[:2]
            if self._invert and kind == CONTROL_CHANGE and number == SUSTAIN:
                value = DATA_MAX - value
            with self._lock:
                self._post(seconds, (status, number, value))

    def _post(self, seconds: float, message: Bytes) -> None:
        self._state.follow(*message)
        self._writer.post(seconds, message)

    def fell_silent(self) -> bool:
        """Call this at each poll. It tells, once, that active sensing has stopped.

        Polls are counted, not seconds, so that a stall of this process is not blamed on the sender.
        """
        self._silent_polls += 1
        stopped = self._sensing and self._silent_polls > round(SENSING_S / _POLL_S)
        if stopped:
            self._sensing = False
        return stopped

    def let_go(self) -> None:
        """Release its keys and pedals."""
        with self._lock:
            for message in self._state.releases():
                self._post(time.perf_counter(), message)


class Keyboards:
    """The open ports. One that is unplugged raises nothing, so the list has to be watched."""

    def __init__(
        self,
        system: MidiSystem,
        request: MidiRequest,
        writer: RingWriter,
        say: Callable[[str], None],
    ) -> None:
        self._system, self._request, self._writer, self._say = system, request, writer, say
        self._open: dict[str, _Keyboard] = {}
        self._refused: set[str] = set()
        self._virtual = self._connect(VIRTUAL_PORT, virtual=True) if request.virtual else None

    def _connect(self, name: str, *, virtual: bool = False) -> _Keyboard:
        invert = self._request.invert_sustain
        return _Keyboard(self._system, name, self._writer, virtual=virtual, invert=invert)

    def poll(self) -> tuple[str, ...]:
        """Drop the ports that have gone and open the new ones. Returns the names of all."""
        wanted = self._request.choose(self._system.inputs())
        for name, keyboard in list(self._open.items()):
            if name not in wanted or not keyboard.port.connected:
                self._open.pop(name).port.close()
                keyboard.let_go()
                self._say(f"{name} is unplugged; its keys and pedals are released")
        self._refused &= set(wanted)
        for name in wanted:
            try:
                if name not in self._open:
                    self._open[name] = self._connect(name)
            except DeviceError as error:
                if name not in self._refused:
                    self._refused.add(name)
                    self._say(f"{error}; trying again")
        if self._virtual and not self._virtual.port.connected:
            self._virtual.let_go()
        for name, each in (VIRTUAL_PORT, self._virtual), *self._open.items():
            if each and each.fell_silent():
                each.let_go()
                self._say(f"{name} has fallen silent; its keys and pedals are released")
        self._writer.flush()
        own = [f"the virtual port {VIRTUAL_PORT}"] if self._virtual else []
        return tuple(f"{name} ({self._system.name})" for name in (*own, *self._open))

    def close(self) -> None:
        """Close every port."""
        for keyboard in filter(None, (self._virtual, *self._open.values())):
            keyboard.port.close()
