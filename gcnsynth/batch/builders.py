"""Processes that build varied pianos, which in threads would fight over the GIL."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager

from gcnsynth.errors import BackendError
from gcnsynth.system.environment import environment

_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@contextmanager
def builders(count: int) -> Iterator[Executor]:
    """A pool whose processes all start at once, and never outlive this one."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, initializer=_prepare)
    try:
        with _inheritance():
            for _ in range(count):  # a process is started for each task that finds none idle
                pool.submit(int)
        yield pool
    except BrokenExecutor as error:
        raise BackendError(
            "a process that builds pianos was killed; run again to resume"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _inheritance() -> Iterator[None]:
    """What a process needs from its first moment: BLAS in one thread, and deafness to Ctrl-C."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with environment(**_ONE_THREAD):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _prepare() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
