"""The keys and pedals that one page holds down."""

from collections.abc import Callable

from gcnsynth.live.keyboard.midi_process import WINDOW_CHANNEL
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState
from gcnsynth.midi.protocol import (
    CONTROL_CHANGE,
    DATA_MAX,
    HIGHEST_KEY,
    LOWEST_KEY,
    NOTE_ON,
    PEDALS,
)

PATIENCE_S = 3.0  # a page that is silent for longer may never let go by itself

_NUMBERS = {NOTE_ON: range(LOWEST_KEY, HIGHEST_KEY + 1), CONTROL_CHANGE: PEDALS}


class ScreenKeys:
    """Times are in seconds, by any one clock."""

    def __init__(self, send: Callable[[Bytes], None]) -> None:
        self._send, self._state = send, KeyboardState()
        self._alive: float | None = None

    def play(self, now: float, kind: int, number: int, value: int) -> None:
        """Move a key or a pedal. Anything else is dropped."""
        if number in _NUMBERS.get(kind, ()) and value in range(DATA_MAX + 1):
            self._alive = now
            self._post((int(kind) | WINDOW_CHANNEL, int(number), int(value)))

    def alive(self, now: float) -> None:
        """The page has been heard from."""
        self._alive = now

    def check(self, now: float) -> None:
        """Let go if the page has been silent for too long."""
        if self._alive is not None and now - self._alive > PATIENCE_S:
            self.let_go()

    def let_go(self) -> None:
        """Release all that this page holds."""
        self._alive = None
        for message in self._state.releases():
            self._post(message)

    def _post(self, message: Bytes) -> None:
        self._state.follow(*message)
        self._send(message)
