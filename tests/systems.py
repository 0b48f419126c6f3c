"""What tests do differently on Windows, and marks for what does not exist there."""

import ctypes
import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

WINDOWS = sys.platform == "win32"
CTRL_C = signal.SIGINT
TERMINATE = signal.SIGBREAK if WINDOWS else signal.SIGTERM  # Ctrl-Break, or a closed console
KILL = 9
CACHE_VARIABLE = "WIN_PD_OVERRIDE_LOCAL_APPDATA" if WINDOWS else "XDG_CACHE_HOME"

_ALL_ACCESS = 0x1FFFFF


def not_on_windows(what):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {what}")


def _can_link():
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        (link := Path(folder, "link")).symlink_to("nowhere")
        return link.is_symlink()
    return False


needs_any_name = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux lets a file's name hold any bytes"
)
LINKS = _can_link()
needs_links = pytest.mark.skipif(
    not LINKS, reason="Wine makes no symbolic links, and Windows only with a privilege"
)


def cache_in(home):
    """Our cache folder when `CACHE_VARIABLE` is `home`."""
    return home / ("gcnsynth/Cache" if WINDOWS else "gcnsynth")


def send(process, number, *, group=False):
    """Signal a process, or as a terminal does it, the whole group that it leads."""
    if not WINDOWS:
        return (os.killpg if group else os.kill)(process.pid, number)
    # A virtual environment's python.exe only starts the real one.
    family = [launcher := psutil.Process(process.pid), *launcher.children(recursive=True)]
    targets = family if group else family[:2]
    for each in reversed(targets):
        with suppress(psutil.NoSuchProcess):
            each.kill() if number == KILL else _press(each.pid, int(number == TERMINATE))
    if number == KILL:
        psutil.wait_procs(targets)


def _press(pid, event):
    """Do what a console does for Ctrl-C (0) or Ctrl-Break (1), but not to the tests themselves."""
    kernel, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    kernel.OpenProcess.restype = kernel.CreateRemoteThread.restype = pointer
    routine = ctypes.WinDLL("kernelbase").CtrlRoutine  # at the same address in every process
    target = pointer(kernel.OpenProcess(_ALL_ACCESS, False, pid))
    thread = kernel.CreateRemoteThread(target, None, None, routine, pointer(event), 0, None)
    kernel.CloseHandle(pointer(thread))
    kernel.CloseHandle(target)
