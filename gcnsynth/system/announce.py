"""Lines from deep in the library, like why it waits. Commands print them; Python calls do not."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[["Announcement"], None]] = []


class Announcement(str):
    """One line, which can be told from the other things that a child process sends."""


def announce(text: str) -> None:
    """Any thread may call this."""
    if _listeners:
        _listeners[-1](Announcement(text))


@contextmanager
def announcing_to(listener: Callable[[Announcement], None]) -> Iterator[None]:
    """Meanwhile this listener alone hears the announcements."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
