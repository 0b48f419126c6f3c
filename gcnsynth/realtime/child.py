"""A job in a process of its own.

There it has its own GIL, and a driver that hangs, aborts or prints cannot do so to the command.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn, Self

from gcnsynth.errors import DeviceError, GcnsynthError
from gcnsynth.system.announce import Announcement, announce, announcing_to
from gcnsynth.system.process import (
    TERMINATION_SIGNALS,
    children_ignoring_ctrl_c,
    exit_with_parent,
    quiet,
)

_GRACE_S = 2.0


class Child:
    """Runs `job(link, *args)`. The job should return when it receives None.

    An error in any of its threads ends the process, and `receive` raises it.
    """

    def __init__(self, role: str, job: Callable[..., None], *args: object) -> None:
        self._role = role
        # A fork saves importing everything again, but neither threads nor OpenCL survive one.
        alone = threading.active_count() == 1 and "pyopencl" not in sys.modules
        fork = alone and sys.platform == "linux"
        context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self.link, theirs = context.Pipe()
        self._process = context.Process(target=_run, args=(job, theirs, *args), daemon=True)
        with nullcontext() if fork else children_ignoring_ctrl_c():
            self._process.start()
        theirs.close()

    def send(self, command: object) -> None:
        """If the process has gone, `receive` says why."""
        with suppress(OSError):
            self.link.send(command)

    def receive(self) -> Iterator[object]:
        """What the job has sent since the last call."""
        while True:
            try:
                if not self.link.poll():
                    return
                item = self.link.recv()
            except InterruptedError:
                return
            except (EOFError, OSError):
                self._process.join(_GRACE_S)
                code = self._process.exitcode or 0
                cause = signal.strsignal(-code) if code < 0 else f"status {code}"
                raise DeviceError(f"the {self._role} process has died ({cause})") from None
            if isinstance(item, Exception):
                raise item
            if isinstance(item, Announcement):
                announce(item)
            else:
                yield item

    def close(self) -> None:
        """End the process, by force if it is stuck."""
        try:
            self.send(None)
            self._process.join(_GRACE_S)
        finally:
            self._process.kill()
            self._process.join(_GRACE_S)
            self.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def wait_for_messages(children: list[Child], seconds: float) -> None:
    """Sleep until one of the children has sent something, or for so long."""
    with suppress(InterruptedError):  # On Windows, Ctrl-C raises this besides calling its handler.
        wait([child.link for child in children], seconds)


def _run(job: Callable[..., None], link: Connection, *args: object) -> NoReturn:
    def fail(error: BaseException | None) -> NoReturn:
        if not isinstance(error, GcnsynthError):
            error = RuntimeError("".join(traceback.format_exception(error)))
        with suppress(OSError):
            link.send(error)
        os._exit(1)

    # The parent decides which process ends first.
    for number in signal.SIGINT, *TERMINATION_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.excepthook = lambda hook: fail(hook.exc_value)
    exit_with_parent()
    with quiet(), announcing_to(link.send):
        try:
            job(link, *args)
        except Exception as error:
            fail(error)
        os._exit(0)  # PortAudio's exit handler aborts if its server has died
