"""The MIDI process of `live`: listens to keyboards, and follows them as they come and go."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from gcnsynth.errors import DeviceError
from gcnsynth.live import matching
from gcnsynth.live.calibration import Calibration, keyboard_name
from gcnsynth.live.ports import SYSTEMS, MidiSystem, midi_inputs
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState
from gcnsynth.midi.protocol import (
    ACTIVE_SENSING,
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CONTROL_CHANGE,
    DATA_MAX,
    FULL_LEVELS,
    KIND_MASK,
    NOTE_OFF,
    NOTE_ON,
    PROGRAM_CHANGE,
    SENSING_S,
    SUSTAIN,
    SYSTEM_EXCLUSIVE,
    SYSTEM_RESET,
    is_press,
)
from gcnsynth.midi.set_up import reset_controls
from gcnsynth.realtime.ring import Ring
from gcnsynth.realtime.scheduling import keep_responsive

VIRTUAL_PORT = "gcnsynth"
# A window's own keys have this channel, and the music that it plays has the next. Neither can then
# lift a keyboard's keys or pedals.
WINDOW_CHANNEL = CHANNEL_COUNT - 2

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
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)  # by `keyboard_name`
    window: bool = False  # it is told what is `Heard`, and plays too, so it needs no MIDI system
    ignored: frozenset[str] = frozenset()  # keyboards, by `keyboard_name`
    withheld: frozenset[int] = frozenset()  # controllers that only the window is to hear

    def choose(self, names: list[str]) -> list[str]:
        """Those of the ports that are meant."""
        if self.name is not None:
            return matching(self.name, names)
        real = [name for name in names if not any(w in name.lower() for w in _LOOP_BACKS)]
        return [] if self.virtual else real


@dataclass(frozen=True)
class Listening:
    """Sent at the start, and when the open ports change."""

    ports: tuple[str, ...] = ()
    keyboards: tuple[str, ...] = ()  # all that could be listened to, by `keyboard_name`


class Heard(NamedTuple):
    """Sent to a window: a press or a controller, before calibration."""

    keyboard: str
    message: Bytes


def run_midi_process(link: Connection, rings: list[Ring[np.int64]], request: MidiRequest) -> None:
    """Write rows of nanoseconds and three bytes into each ring, until told to stop.

    A window sends a changed `MidiRequest`, messages to play at once, and each `Cue`.
    """
    writer, told, keyboards = RingWriter(*rings), None, None
    tell: Callable[[object], None] = link.send
    if request.window:
        from gcnsynth.live.practice import Accompanist

        tell, accompanist = _teller(link), Accompanist(writer.post)
    with ExitStack() as stack:
        try:
            system = _pick_system(request)
            stack.enter_context(system.listening())
            keyboards = Keyboards(system, request, writer, tell)
            stack.callback(keyboards.close)
        except DeviceError as error:
            if not request.window or request.name is not None or request.virtual:
                raise
            tell(str(error))
        keep_responsive()
        while True:
            if (listening := keyboards.poll() if keyboards else Listening()) != told:
                tell(told := listening)
            writer.flush()
            next_poll = time.perf_counter() + _POLL_S
            while (wait_s := next_poll - time.perf_counter()) > 0 and link.poll(wait_s):
                if (command := link.recv()) is None:
                    return
                if isinstance(command, tuple):
                    writer.post(time.perf_counter(), command)
                elif not isinstance(command, MidiRequest):
                    accompanist.cue(command)
                elif keyboards:
                    keyboards.follow(command)


def _teller(link: Connection) -> Callable[[object], None]:
    """A `link.send` that any thread may call, and that never waits for a slow parent."""
    outbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def work() -> None:
        while True:
            link.send(outbox.get())

    threading.Thread(target=work, daemon=True).start()
    return outbox.put


def _pick_system(request: MidiRequest) -> MidiSystem:
    """The first system that has a port we want, or else the first that works."""
    found = midi_inputs(request.api)
    having = [api for api, names in found.items() if request.choose(names)]
    if request.name is not None and not having:
        there = ", ".join(name for names in found.values() for name in names) or "none"
        raise DeviceError(f"no MIDI port has {request.name!r} in its name; there are: {there}")
    return SYSTEMS[(having or list(found))[0]]


class RingWriter:
    """The rings' one writer, for any thread. What does not fit is kept, so nothing is lost."""

    def __init__(self, *rings: Ring[np.int64]) -> None:
        self._lock = threading.Lock()
        self._backlogs: dict[Ring[np.int64], list[tuple[int, ...]]] = {ring: [] for ring in rings}

    def post(self, seconds: float, message: Bytes) -> None:
        """Queue a message with its time by `time.perf_counter`."""
        for backlog in self._backlogs.values():
            backlog.append((round(seconds * 1e9), *message))
        self.flush()

    def flush(self) -> None:
        """Write as much as there is room for."""
        with self._lock:
            for ring, backlog in self._backlogs.items():
                if rows := backlog[: ring.capacity - len(ring)]:
                    del backlog[: ring.write(np.array(rows, np.int64))]


class _Keyboard:
    """An open port, and what is held down through it."""

    def __init__(
        self,
        system: MidiSystem,
        name: str,
        request: MidiRequest,
        writer: RingWriter,
        tell: Callable[[object], None],
        *,
        virtual: bool,
    ) -> None:
        self.name, self._writer, self._tell = keyboard_name(name), writer, tell
        self._state = KeyboardState()
        self._sustain: Bytes | None = None  # as it was last sent
        self._sensing = False
        self._silent_polls = 0
        self._lock = threading.Lock()
        self.follow(request)
        self.port = system.open(name, self._receive, virtual=virtual)

    def follow(self, request: MidiRequest) -> None:
        """Take its calibration, and the controllers to withhold."""
        calibration = request.calibrations.get(self.name, Calibration())
        self._velocities = calibration.velocity_table()
        self._pedal = calibration.pedal_table(invert=request.invert_sustain)
        self._request = request
        with self._lock:  # A pedal that turns out to be reversed must not go on sustaining.
            if sent := self._sustain:
                self._post(time.perf_counter(), (*sent[:2], self._pedal[sent[2]]))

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
            if self._request.window and (kind == CONTROL_CHANGE or is_press(status, value)):
                self._tell(Heard(self.name, (status, number, value)))
            if kind == NOTE_ON:
                value = self._velocities[value]
            elif kind == CONTROL_CHANGE and number == SUSTAIN:
                self._sustain, value = (status, number, value), self._pedal[value]
            with self._lock:
                self._post(seconds, (status, number, value))

    def _post(self, seconds: float, message: Bytes) -> None:
        if self._request.window and (status := message[0]) != SYSTEM_RESET:
            if status & KIND_MASK == CONTROL_CHANGE and message[1] in self._request.withheld:
                return
            channel = min(status & CHANNEL_MASK, WINDOW_CHANNEL - 1)
            message = status & KIND_MASK | channel, *message[1:]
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
            self._sustain = None
            for message in self._state.releases():
                self._post(time.perf_counter(), message)


class Keyboards:
    """The open ports. One that is unplugged raises nothing, so the list has to be watched."""

    def __init__(
        self,
        system: MidiSystem,
        request: MidiRequest,
        writer: RingWriter,
        say: Callable[[object], None],
    ) -> None:
        self._system, self._request, self._writer, self._say = system, request, writer, say
        self._open: dict[str, _Keyboard] = {}
        self._refused: set[str] = set()
        self._virtual = self._connect(VIRTUAL_PORT, virtual=True) if request.virtual else None

    def _connect(self, name: str, *, virtual: bool = False) -> _Keyboard:
        request, writer = self._request, self._writer
        return _Keyboard(self._system, name, request, writer, self._say, virtual=virtual)

    def follow(self, request: MidiRequest) -> None:
        """Go by another request from now on. Its ports are opened at the next poll."""
        newly_withheld, self._request = request.withheld - self._request.withheld, request
        for keyboard in filter(None, (self._virtual, *self._open.values())):
            keyboard.follow(request)
        # A volume slider that is given another job must not leave the piano turned down.
        for number in newly_withheld & FULL_LEVELS.keys():
            for channel in range(WINDOW_CHANNEL):
                full = CONTROL_CHANGE | channel, number, FULL_LEVELS[number]
                self._writer.post(time.perf_counter(), full)

    def poll(self) -> Listening:
        """Drop the ports that have gone and open the new ones."""
        found = self._request.choose(self._system.inputs())
        wanted = [name for name in found if keyboard_name(name) not in self._request.ignored]
        # A keyboard's port is renamed when another of its name is plugged in.
        joined = Counter(map(keyboard_name, wanted)) - Counter(map(keyboard_name, self._open))
        for name, keyboard in list(self._open.items()):
            if name not in wanted or not keyboard.port.connected:
                self._open.pop(name).port.close()
                keyboard.let_go()
                if keyboard.name not in self._request.ignored and keyboard.name not in joined:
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
        own = {f"the virtual port {VIRTUAL_PORT}": self._virtual} if self._virtual else {}
        calibrated = self._request.calibrations
        ports = (
            f"{name} ({self._system.name}{', calibrated' * (each.name in calibrated)})"
            for name, each in (own | self._open).items()
        )
        return Listening(tuple(ports), tuple(dict.fromkeys(map(keyboard_name, found))))

    def close(self) -> None:
        """Close every port."""
        for keyboard in filter(None, (self._virtual, *self._open.values())):
            keyboard.port.close()
