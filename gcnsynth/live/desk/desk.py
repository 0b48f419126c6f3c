"""Joins the edited sound, the session, the keyboards' touch and the piece that is practised."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakSet

from gcnsynth.engine.options import Sound, SoundOptions
from gcnsynth.errors import GcnsynthError
from gcnsynth.live import calibration
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.calibration import Calibration, Calibrator
from gcnsynth.live.desk.connection import Connection
from gcnsynth.live.desk.music_stand import MusicStand
from gcnsynth.live.desk.screen_keys import ScreenKeys
from gcnsynth.live.desk.state import VOLUME, Devices, State, dial_of
from gcnsynth.live.keyboard.midi_process import Heard, MidiRequest
from gcnsynth.live.practice import Cue
from gcnsynth.live.status import FRAME_S
from gcnsynth.midi.keyboard_state import Bytes
from gcnsynth.midi.protocol import (
    ALL_SOUND_OFF,
    BANK_SELECT,
    DATA_MAX,
    PEDALS,
    VELOCITY_PREFIX,
    is_press,
)
from gcnsynth.preset.editing import Editor, Sheet, value_of

# The piano needs the others, and a keyboard sends both halves of a bank with each program change.
LEARNABLE = frozenset(range(ALL_SOUND_OFF)) - {*PEDALS, VELOCITY_PREFIX, BANK_SELECT, 32}

_SAVE_S = 1.0
_STRIKES = 16


class Strike(NamedTuple):
    """A key press, with its velocity before and after calibration."""

    key: int
    sent: int
    played: int


class Desk:
    """One piano for any number of pages. Call `step` often, and everything from one thread.

    Change `editor` and `state` freely: the next step makes them heard, and keeps them.
    `sheet` is the sound to begin with, from which `undo` leads back to that of `state`.
    """

    def __init__(
        self,
        state: State,
        requests: tuple[AudioRequest, MidiRequest],
        say: Callable[[str], None],
        *,
        sheet: Sheet | None = None,
        backend: str = "auto",
        journal: bool = True,
    ) -> None:
        self.state, self.editor = state, Editor(state.sheet)
        self.editor.go_to(sheet or state.sheet)
        self._backend, self._say = backend, say
        self.said = ""  # the latest line
        self.strikes: deque[Strike] = deque(maxlen=_STRIKES)
        self.keyboard: str | None = None  # the one that was played last
        self.calibrator: Calibrator | None = None
        self.learning: str | None = None  # the knob that waits for a controller
        self.connection = Connection(self.options, requests, self.say, self._hear, journal=journal)
        self.stand = MusicStand(state, self._send)
        self._pages: WeakSet[ScreenKeys] = WeakSet()
        self._turned: dict[str, float] = {}  # by controllers, since the last step
        self._told: tuple[object, SoundOptions] | None = None  # a session's sound, and its cause
        self._saved: State | None = None
        self._save_at = self._level_at = 0.0
        self.connection.start(state.devices)

    def say(self, line: str) -> None:
        """Tell the terminal and the pages."""
        self.said = line
        self._say(line)

    def options(self) -> SoundOptions:
        """The present sound."""
        preset, gain = self.editor.heard, self.state.volume_db
        return SoundOptions(preset=preset, gain=gain, backend=self._backend)

    def sound(self) -> Sound:
        """The same, to render with."""
        return Sound(**self.options())

    def step(self) -> None:
        """Do what is due, without waiting."""
        now = time.perf_counter()
        self._withhold()
        self._tell_sound()
        self.connection.step()
        while self._turned:
            self.turn(*self._turned.popitem())
        for page in self._pages:
            page.check(now)
        if not self.connection.ready:
            self.stand.pause()
        if (session := self.connection.session) and now >= self._level_at:
            session.status.read_level()
            self._level_at = now + FRAME_S
        if now >= self._save_at:
            self._save()
            self._save_at = now + _SAVE_S

    def value(self, knob: str, *, saved: bool = False) -> float | None:
        """What a knob is at, or was saved at. It is None for a microphone that is not there."""
        if knob == VOLUME:
            return 0.0 if saved else self.state.volume_db
        value: float | None = value_of(
            self.editor.sheet.saved if saved else self.editor.heard, knob
        )
        return value

    def turn(self, knob: str, travel: float) -> None:
        """Set a knob, from 0 to 1."""
        self.set({knob: dial_of(knob).value(travel)})

    def set(self, settings: dict[str, object]) -> None:
        """Change settings, microphones' fields or the volume, and make that heard at once."""
        settings = dict(settings)
        if isinstance(volume := settings.pop(VOLUME, None), int | float):
            self.state.volume_db = volume
        if settings:
            self.editor.change(settings, time.perf_counter())
        self._tell_sound()

    def _tell_sound(self) -> None:
        if not (session := self.connection.session):
            self._told = None
            return
        if self._told and self._told[1] == self.options():
            if session.sound is self._told[0]:
                return
            # A keyboard has changed the program, or the session could not build what was asked.
            if isinstance(name := session.sound.preset, str) and name in session.presets:
                self.editor.open(name, session.sound.instrument)
            elif session.sound.instrument != self.editor.heard:
                self.editor.settle(session.sound.instrument)
        session.set(preset=self.editor.heard, gain=self.state.volume_db)
        self._told = session.sound, self.options()

    def learn(self, knob: str | None) -> None:
        """Free a knob of its controller, and give it the next that moves. None gives up."""
        self.state.controllers = {n: k for n, k in self.state.controllers.items() if k != knob}
        self.learning = knob
        self._withhold()

    def _withhold(self) -> None:
        withheld = LEARNABLE if self.learning else frozenset(self.state.controllers)
        self.connection.steer(replace(self.connection.midi, withheld=withheld))

    def _hear(self, heard: Heard) -> None:
        status, number, value = heard.message
        if self.calibrator:
            self.calibrator.hear(heard.keyboard, status, number, value)
        if is_press(status, value):
            self.keyboard = heard.keyboard
            self.strikes.append(Strike(number, value, self.calibration.velocity_table()[value]))
            return
        if self.learning and number in LEARNABLE:
            self.state.controllers, self.learning = (
                self.state.controllers | {number: self.learning},
                None,
            )
        if knob := self.state.controllers.get(number):
            self._turned[knob] = value / DATA_MAX

    @property
    def calibration(self) -> Calibration:
        """That of `keyboard`."""
        return self.connection.midi.calibrations.get(self.keyboard or "", Calibration())

    def advance_calibration(self) -> None:
        """Go on to the next step. After the last, the result is kept and used."""
        if self.calibrator and (result := self.calibrator.advance()):
            self.keyboard, self.calibrator = self.calibrator.keyboard, None
            self.calibrate(result)

    def calibrate(self, result: Calibration | None) -> None:
        """Give `keyboard` a calibration, or take its own away."""
        if self.keyboard is not None:
            every = calibration.keep(self.keyboard, result)
            self.connection.steer(replace(self.connection.midi, calibrations=every))
            self.strikes.clear()

    def choose(self, devices: Devices) -> None:
        """Go over to other devices. Only a choice among the keyboards leaves the sound running."""
        before, self.state.devices = self.state.devices, devices
        if devices != before and replace(before, ignored=devices.ignored) == devices:
            self.connection.steer(replace(self.connection.midi, ignored=frozenset(devices.ignored)))
        else:
            self.connection.start(devices)

    def screen_keys(self) -> ScreenKeys:
        """The keys of one more page, which must keep them for as long as it is open."""
        self._pages.add(keys := ScreenKeys(self._press))
        return keys

    def _press(self, message: Bytes) -> None:
        if self._send(message) and is_press(message[0], message[2]):
            self.strikes.append(Strike(message[1], message[2], message[2]))

    def _send(self, command: Bytes | Cue) -> bool:
        if (session := self.connection.session) and session.ready:
            session.tell_keyboards(command)
        return self.connection.ready

    def delete_take(self, path: Path) -> None:
        """Delete a take, and the stand's copy if it is open."""
        if (session := self.connection.session) and session.journal:
            session.journal.let_go(path)
        path.unlink(missing_ok=True)
        if self.state.piece == path.name:
            self.stand.open(None)

    def _save(self) -> None:
        self.state.sheet = self.editor.sheet
        state = replace(self.state, transport=replace(self.stand.transport, since=None))
        if state != self._saved:
            self._saved = state
            try:
                state.save()
            except GcnsynthError as error:
                if (line := f"the window's state is not being kept: {error}") != self.said:
                    self.say(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._save()
        finally:
            self.connection.close()
