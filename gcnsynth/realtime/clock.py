"""Relates the sound card's frames to `time.perf_counter`."""

import math

_WINDOW_S = 0.25  # long enough to hold a punctual callback, too short for crystals to drift


class Clock:
    """Says when each buffer was due.

    Callbacks come late or in bursts, but never early, so the earliest recent one sets the clock.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._frames = 0
        self._window_end = -math.inf
        self._older = self._newer = math.inf  # when frame 0 was due, by two windows of callbacks

    def tick(self, now: float, frames: int) -> float:
        """When the buffer was due that is asked for `now`."""
        played_s = self._frames / self._rate
        self._frames += frames
        if played_s >= self._window_end:
            self._window_end = played_s + _WINDOW_S
            self._older, self._newer = self._newer, math.inf
        self._newer = min(self._newer, now - played_s)
        return min(self._older, self._newer) + played_s

    def restart(self) -> None:
        """Forget the past, as the card has gone on without us."""
        self._older = self._newer = math.inf
