"""Notices when several pianos are playing on one card."""

from time import perf_counter
from typing import Protocol

SHARED_FOR_S = 0.5  # after each change of user


class CardUser(Protocol):
    """An engine whose kernel may be holding the card."""

    def release_card(self) -> None:
        """Have it leave after its jobs, without waiting for that. Any thread may call this."""


class CardSharing:
    """One for each card. Threads may race in it, which only delays an answer by a job."""

    def __init__(self) -> None:
        self._last: CardUser | None = None
        self._shared_until = 0.0

    def take(self, user: CardUser) -> bool:
        """Clear the card for a job. Returns whether anyone else has had one lately."""
        if (last := self._last) is not user:
            self._last = user
            if last:
                self._shared_until = perf_counter() + SHARED_FOR_S
                last.release_card()
        return perf_counter() < self._shared_until

    def leave(self, user: CardUser) -> None:
        """Forget a user."""
        if self._last is user:
            self._last = None
