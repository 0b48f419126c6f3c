"""Keeps the interpreter, the allocator and the scheduler out of the audio's way."""

import ctypes
import gc
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

from gcnsynth.system.process import keep_freed_memory

_SWITCH_S = 1e-4
_PRIORITY = 5  # of JACK's clients, at that server's default settings
_HIGH_PRIORITY_CLASS = 0x80  # of winbase.h; the highest that needs no privilege
_THIS_PROCESS = ctypes.c_void_p(-1)  # Windows' constant handle
_SLICE_NS = 100_000  # the least that Linux takes
_FEW_CORES = 4  # builds can keep so many busy
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # few C libraries have a function for it
_SCHED_ATTR = struct.Struct("=2IQiI3Q")


def keep_responsive() -> None:
    """Spare this process long garbage collections, page faults, and waits for the GIL or a core."""
    gc.freeze()
    keep_freed_memory()
    sys.setswitchinterval(_SWITCH_S)
    _raise_thread_priorities()
    if sys.platform == "win32":  # or each timed wait, the GIL's too, ends on a tick of 16 ms
        ctypes.windll.winmm.timeBeginPeriod(1)


def _raise_thread_priorities() -> None:
    """Give real-time priority, where that is allowed, to every thread of this process.

    A callback waits for the OpenCL driver's threads, and for any thread that holds the GIL.
    """
    if sys.platform == "linux":
        for thread in _threads():
            with suppress(OSError):
                if os.sched_getscheduler(thread) == os.SCHED_OTHER:
                    _shorten_slice(thread)
                    os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(_PRIORITY))
    elif sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(_THIS_PROCESS, _HIGH_PRIORITY_CLASS)


def _threads() -> list[int]:
    return [int(task.name) for task in Path("/proc/self/task").iterdir()]


def _shorten_slice(thread: int) -> None:
    """Without real-time priority, a thread that wakes waits some milliseconds for a busy core.

    From Linux 6.12 on, it goes first if it has asked for shorter turns, which needs no privilege.
    """
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(os.uname().machine)):
        nice = os.getpriority(os.PRIO_PROCESS, thread)
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_OTHER, 0, nice, 0, _SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(ctypes.c_long(call), ctypes.c_long(thread), attributes, 0)


def take_audio_core() -> None:
    """With few cores and no real-time priority, keep this process to the one that builds avoid.

    Linux often wakes a thread on a busy core, even beside an idle one. If that thread has just
    run, it then waits for the scheduler's next tick, which can be 4 ms away.
    """
    if sys.platform == "linux" and (core := _audio_core()):
        for thread in _threads():
            with suppress(OSError):
                if os.sched_getscheduler(thread) == os.SCHED_OTHER:
                    os.sched_setaffinity(thread, core)


def avoid_audio_core() -> None:
    """For a thread that builds."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(0, os.sched_getaffinity(0) - _audio_core())


def _audio_core() -> set[int]:
    if sys.platform == "linux" and 1 < len(allowed := os.sched_getaffinity(0)) <= _FEW_CORES:
        return {max(allowed)}
    return set()


def lower_priority(steps: int = 5) -> None:
    """Let the audio and MIDI processes go first."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.nice(steps)
