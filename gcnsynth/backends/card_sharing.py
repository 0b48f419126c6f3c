"""Notices when several pianos are playing on one card."""

from time import perf_counter
from typing import Protocol

SHARED_FOR_S = 0.5  # after each change of player


class Player(Protocol):
    """An engine whose kernel may be holding the card."""

    def make_way(self) -> None:
        """Have it leave after its jobs, without waiting for that. Any thread may call this."""


class Turns:
    """One for each card. Threads may race in it, which only delays an answer by a job."""

    def __init__(self) -> None:
        self._last: Player | None = None
        self._shared_until = 0.0

    def take(self, player: Player) -> bool:
        """Clear the card for a job. Returns whether anyone else has had one lately."""
        if (last := self._last) is not player:
            self._last = player
            if last:
                self._shared_until = perf_counter() + SHARED_FOR_S
                last.make_way()
        return perf_counter() < self._shared_until

    def leave(self, player: Player) -> None:
        """Forget a player."""
        if self._last is player:
            self._last = None
