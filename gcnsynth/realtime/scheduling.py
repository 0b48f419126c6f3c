"""Keeps the interpreter and the scheduler out of the audio's way."""

import ctypes
import gc
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

_SWITCH_S = 1e-4
_PRIORITY = 5  # of JACK's clients, at that server's default settings
_WINDOW = 0.25  # of a period
_POLL_S = 5e-4
_M_MMAP_THRESHOLD, _LARGE_BYTES = -3, 1 << 17  # of glibc's mallopt


def keep_responsive() -> None:
    """Spare this process long garbage collections, and long waits for the GIL or a core."""
    gc.freeze()
    sys.setswitchinterval(_SWITCH_S)
    _raise_thread_priorities()


def _raise_thread_priorities() -> None:
    """Give real-time priority, where that is allowed, to every thread of this process.

    A callback waits for the OpenCL driver's threads, and for any thread that holds the GIL.
    """
    if sys.platform == "linux":
        for task in Path("/proc/self/task").iterdir():
            with suppress(OSError):
                thread = int(task.name)
                if os.sched_getscheduler(thread) == os.SCHED_OTHER:
                    os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(_PRIORITY))


def return_freed_memory() -> None:
    """Keep glibc from raising its limit for heap blocks, after which it hoards retired pianos."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # musl
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)


def lower_priority(steps: int = 5) -> None:
    """Let the processes that this one has started go first."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.nice(steps)


class Throttle:
    """Lets a thread run Python only just after a buffer was delivered, when the GIL is free.

    Python has no priorities for the GIL. A thread that opens a piano would hold it while a buffer
    is due, mostly inside NumPy and pyopencl, where we cannot put pauses of our own. The profiler's
    hook is the only way to pause a thread at every call.
    """

    def __init__(self) -> None:
        self._until = 0.0

    def open(self, period_s: float) -> None:
        """The audio callback calls this when it is done."""
        self._until = time.perf_counter() + _WINDOW * period_s

    def apply_to_this_thread(self) -> None:
        """From now on the thread waits for its next window at each function call and return."""

        def wait(*_: object) -> None:
            while time.perf_counter() > self._until:
                time.sleep(_POLL_S)

        sys.setprofile(wait)
