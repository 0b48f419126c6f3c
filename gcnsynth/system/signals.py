"""Lets a command tidy up when it is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise `SystemExit`, unless they are ignored, as under nohup."""
    main = threading.current_thread() is threading.main_thread()
    fatal = [number for number in _SIGNALS if main and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _exit(number: int, _: object) -> None:
    raise SystemExit(128 + number)
