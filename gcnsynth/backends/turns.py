"""Notices when several pianos are playing on one card."""

_JOBS_UNTIL_ALONE = 100


class Turns:
    """One for each card. Threads may race in it, which only delays an answer by a job."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._shared_for = 0  # jobs

    def take(self, player: object) -> bool:
        """Count a job. Returns whether anyone else has had one lately."""
        if self._last != id(player):
            if self._last is not None:
                self._shared_for = _JOBS_UNTIL_ALONE
            self._last = id(player)
        elif self._shared_for:
            self._shared_for -= 1
        return self._shared_for > 0

    def leave(self, player: object) -> None:
        """If this player had the last job, the next to come is alone until shown otherwise."""
        if self._last == id(player):
            self._last, self._shared_for = None, 0
