"""Keeps a driver that has crashed one process from crashing the next.

A trial leaves a mark until it is over. A mark that is found may be from a crash, but also from a
kill, or from a trial that is still going on. So the trial is repeated in a worker process, where
the manner of its end can be seen, and only a crash of that one counts against the device.
"""

import signal
from collections.abc import Callable
from contextlib import closing, suppress

import pyopencl as cl

from gcnsynth.backends import passes
from gcnsynth.backends.opencl import program
from gcnsynth.errors import BackendError
from gcnsynth.system.announce import announce

_SENT_BY_OTHERS = "SIGKILL", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"


def crash_of(device: cl.Device, trial: Callable[[], None]) -> str | None:
    """How its driver has crashed, if it has. `trial` must be fit to be sent to a worker."""
    tested = program.identity(device)
    crash = passes.OPENCL.failure(tested)
    if crash is None and passes.OPENCL.unfinished(tested):
        announce(f"a trial of {device.name.strip()} has not ended, so it is repeated")
        crash = _repeat(trial)
        with suppress(OSError):
            if crash:
                passes.OPENCL.store(tested, crash, failed=True)
            passes.OPENCL.finish(tested)
    return crash


def _repeat(trial: Callable[[], None]) -> str | None:
    from gcnsynth.system.workers import Worker, WorkerLostError

    with closing(Worker(__name__)) as worker:
        worker.call(int)  # One that cannot start says nothing of the driver.
        try:
            worker.call(trial)
        except WorkerLostError as error:
            status = worker.exit_status or 0
            if any(-status == getattr(signal, name, None) for name in _SENT_BY_OTHERS):
                raise BackendError("the trial's process was killed") from error
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            return f"its driver crashed the trial ({cause})"
    return None
