"""What `play` and `live` show: a panel in a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gcnsynth.live.status import Status

_LINE_EVERY_S = 10.0


@contextmanager
def showing(status: Status, hint: str, say: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Yields the function to call every `status.FRAME_S`. `hint` names the keys that work."""
    try:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from gcnsynth.terminal.panel import panel

            with panel(status, hint) as draw:
                yield draw
        else:
            yield _Lines(status, say).draw
    finally:
        if status.backend:
            say(f"stopped; dropouts {status.meters.dropouts}")


class _Lines:
    """A line now and then for a file's progress, and for new dropouts."""

    def __init__(self, status: Status, say: Callable[[str], None]) -> None:
        self._status, self._say = status, say
        self._said, self._next = (status.progress(), 0), 0.0

    def draw(self) -> None:
        status = self._status
        state = status.progress(), status.meters.dropouts
        if status.backend and state != self._said and time.monotonic() >= self._next:
            self._said, self._next = state, time.monotonic() + _LINE_EVERY_S
            self._say(f"{status.title} {status.progress()}".strip() + f": {status.figures()}")
