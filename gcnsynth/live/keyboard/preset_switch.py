"""The piano that is being played, and those that still ring after a program change."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gcnsynth.engine.limiter import Limiter
from gcnsynth.engine.rendering import DEAD
from gcnsynth.engine.synth import Synth
from gcnsynth.midi.keyboard_state import KeyboardState
from gcnsynth.midi.protocol import ALL_SOUND_OFF, CONTROL_CHANGE, is_press
from gcnsynth.tables import Audio

_MOST_RINGING = 2  # beyond these, the oldest is hushed
_DEAD_FOR_S = 0.3


@dataclass
class _Ringing:
    synth: Synth
    state: KeyboardState
    quiet_frames: int = 0


class PresetSwitch:
    """Used like a `Synth`, by one thread; any thread may `offer`.

    `retire` is given each piano that has fallen silent, to close it off the audio path.
    """

    def __init__(self, synth: Synth, retire: Callable[[Synth], None]) -> None:
        self._synth, self._retire = synth, retire
        self._state = KeyboardState()
        self._offers: deque[tuple[Synth, int]] = deque()
        self._ringing: list[_Ringing] = []
        self._limiter: Limiter | None = None  # each piano is limited, but their sum is not
        self._muted = False  # until its first strike, to hide the noise of a pedal carried over
        self._last_offset = 0
        self.program = 0  # the number of the piano that is being played
        self.limited_db = 0.0

    def offer(self, synth: Synth, program: int = 0) -> None:
        """Keys struck after the next buffer play this piano."""
        self._offers.append((synth, program))

    def send(self, status: int, number: int, value: int, offset: int) -> None:
        """Play a message, but never ahead of an earlier one."""
        offset = self._last_offset = max(offset, self._last_offset)
        if is_press(status, value):
            self._muted = False
        self._state.follow(status, number, value)
        self._synth.send_bytes(status, number, value, offset)
        for old in self._ringing:
            if old.state.rings_out(status, number, value):
                old.synth.send_bytes(status, number, value, offset)

    def process(self, frames: int) -> Audio:
        """The next frames of all the pianos."""
        audio = self._synth.process(frames)
        if self._muted:
            audio.fill(0)
        self._last_offset = max(0, self._last_offset - frames)
        for old in list(self._ringing):
            audio += (part := old.synth.process(frames))
            old.quiet_frames = old.quiet_frames + frames if np.abs(part).max() < DEAD else 0
            if old.quiet_frames > _DEAD_FOR_S * old.synth.rate:
                self._ringing.remove(old)
                self._retire(old.synth)
        if self._limiter:
            self._limiter.process(audio)
            self.limited_db = max(self.limited_db, self._limiter.reduction_db)
        self.limited_db = max(self.limited_db, self._synth.limited_db)
        if self._offers:
            synth, self.program = self._offers.popleft()
            self._switch(synth)
        return audio

    def _switch(self, synth: Synth) -> None:
        old = _Ringing(self._synth, KeyboardState())
        for message in self._state.controls():
            old.state.follow(*message)
            synth.send_bytes(*message)
        if self._muted:
            self._retire(old.synth)
        else:
            self._ringing.append(old)
        for surplus in self._ringing[:-_MOST_RINGING]:
            surplus.synth.send_bytes(CONTROL_CHANGE, ALL_SOUND_OFF, 0, self._last_offset)
        self._synth, self._muted = synth, True
        self._limiter = self._limiter or Limiter(synth.rate)
