"""This process's environment, standard error, signals and memory, and its end."""

import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

# On Windows, Ctrl-Break and the closing of the console send SIGBREAK.
TERMINATION_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]

_STDOUT, _STDERR = 1, 2
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of malloc.h
_LARGEST_KEPT_BYTES = 32 << 20


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Set a library's variables for a while, so that the user's programs do not inherit them."""
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(earlier)


@contextmanager
def quiet() -> Iterator[None]:
    """Discard whatever this process writes to standard error meanwhile.

    ALSA, JACK and RtMidi print their own complaints, also about what is merely absent.
    """
    with Path(os.devnull).open("wb") as null:
        saved = os.dup(_STDERR)
        os.dup2(null.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write has failed because its reader has gone, for which Windows has no errno."""
    if sys.platform == "win32" and (error.errno, error.filename) == (errno.EINVAL, None):
        return stat.S_ISFIFO(os.fstat(_STDOUT).st_mode)
    return isinstance(error, BrokenPipeError)


@contextmanager
def on_termination(handler: Callable[[int], None], *, ctrl_c: bool = False) -> Iterator[None]:
    """Meanwhile SIGTERM and SIGHUP call `handler`, unless they are ignored, as under nohup.

    With `ctrl_c` so does SIGINT. Off the main thread this does nothing.
    """
    numbers = [each for each in TERMINATION_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    with _handling([*numbers, signal.SIGINT] if ctrl_c else numbers, handler):
        yield


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Ctrl-C and termination wait until the block is over."""
    received: list[int] = []
    with _handling([signal.SIGINT, *TERMINATION_SIGNALS], received.append):
        yield
    for number in received:
        signal.raise_signal(number)


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                earlier = signal.signal(number, lambda received, _: handler(received))
                stack.callback(signal.signal, number, earlier)
        yield


def unwinding_on_termination() -> AbstractContextManager[None]:
    """Meanwhile SIGTERM and SIGHUP raise `SystemExit`, so that a command can tidy up."""
    return on_termination(lambda number: sys.exit(128 + number))


@contextmanager
def children_ignoring_ctrl_c() -> Iterator[None]:
    """A process started meanwhile ignores it even while it imports. So does this one, meanwhile."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            import ctypes

            ignore = ctypes.windll.kernel32.SetConsoleCtrlHandler
            ignore(None, True)
            stack.callback(ignore, None, False)
        elif threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, earlier)
        yield


def exit_with_parent() -> None:
    """Call this in a child of `multiprocessing`, so that it ends even if its parent is killed."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def keep_freed_memory(most_bytes: int = 64 << 20) -> None:
    """Have glibc use large arrays' memory again. Fresh memory costs a fault for each page."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, most_bytes)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)


def cores() -> int:
    """How many this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1
