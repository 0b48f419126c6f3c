"""Processes for Python work that in threads would fight over the GIL."""

import multiprocessing
import signal
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from gcnsynth.errors import BackendError
from gcnsynth.system.process import environment, exit_with_parent

_PIPE_BYTES = 1 << 20
ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@contextmanager
def worker_processes(count: int, module: str, advice: str) -> Iterator[Executor]:
    """They all start at once, by importing `module`, and never outlive this process.

    `advice` ends the message for one that is killed.
    """
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, initializer=_start, initargs=(module,))
    _widen_pipe(pool)
    try:
        with _child_settings():
            for _ in range(count):  # a process is started for each task that finds none idle
                pool.submit(int)
        yield pool
    except BrokenExecutor as error:
        raise BackendError(f"a worker process was killed; {advice}") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _widen_pipe(pool: Any) -> None:
    """A piano's tables come back in two reads and not thirty, each of which waits for the GIL.

    The pool has no public way to its pipe.
    """
    with suppress(ImportError, AttributeError, OSError):  # only Linux can, and within a quota
        import fcntl

        fcntl.fcntl(pool._result_queue._reader, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _start(module: str) -> None:
    exit_with_parent()
    __import__(module)


@contextmanager
def _child_settings() -> Iterator[None]:
    """What a process needs from its first moment: BLAS in one thread, and Ctrl-C blocked."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with environment(**ONE_THREAD):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
