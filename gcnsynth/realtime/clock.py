"""Relates the sound card's frames to `time.perf_counter`, and tells if it keeps time."""

import math

_WINDOW_S = 0.25  # long enough to hold a punctual callback, too short for crystals to drift

_SPELL_S = 0.3  # at least, between two judgements of the pace
_TOLERANCE = 0.25  # far beyond a crystal's error, or a dropout now and then
# Spells are counted, not seconds, so that a pause of this very process is not the card's fault.
_WRONG_SPELLS, _STOPPED_S = 3, 3.0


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


class Pace:
    """Compares the frames that a card takes with the time. One thread counts, and one checks.

    A card may take up to `queue_s` of audio at once.
    """

    def __init__(self, rate: int, queue_s: float, now: float) -> None:
        self._rate, self._spell_s = rate, max(_SPELL_S, queue_s / _TOLERANCE)
        self._frames, self._busy_s = 0, 0.0
        self._begun = now, self._frames, self._busy_s
        self._wrong = self._silent = 0  # spells in a row

    def count(self, frames: int, busy_s: float) -> None:
        """For each callback, with the time that it took."""
        self._frames += frames
        self._busy_s += busy_s

    def check(self, now: float) -> None:
        """Call this several times a second."""
        begun, frames, busy_s = self._begun
        if (spell_s := now - begun) < self._spell_s:
            return
        self._begun = now, self._frames, self._busy_s
        pace = (self._frames - frames) / self._rate / spell_s
        held_up = self._busy_s - busy_s > 2 * _TOLERANCE * spell_s  # by a slow engine
        wrong = pace > 1 + _TOLERANCE or (pace < 1 - _TOLERANCE and not held_up)
        self._wrong = self._wrong + 1 if wrong else 0
        self._silent = 0 if pace else self._silent + 1

    @property
    def wrong(self) -> bool:
        """Whether the card has been racing, crawling or standing for about a second."""
        return self._wrong >= _WRONG_SPELLS

    @property
    def stopped(self) -> bool:
        """Whether it has taken nothing for about three seconds."""
        return self._silent * self._spell_s >= _STOPPED_S
