"""Threads for work that releases the GIL, such as NumPy's pass over a large array."""

import atexit
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Queue
from typing import Any, TypeVar

from numpy.typing import NDArray

from gcnsynth.system.process import cores

T = TypeVar("T")

_PART_BYTES = 2 << 20  # take longer to copy than a thread takes to wake
_MOST_PARTS = 4


class Pool:
    """Up to `most` threads, which start as needed. The process waits for their work as it ends.

    A `ThreadPoolExecutor` will not do inside somebody else's program: once the main thread has
    ended, it can be neither imported nor given work, though other threads may still want to render.
    """

    def __init__(self, most: int, name: str) -> None:
        self._most, self._name, self._threads = most, name, 0
        self._calls, self._lock = Queue[tuple[Future[Any], Callable[[], Any]]](), threading.Lock()
        owner = os.getpid()  # A fork has none of the threads.
        atexit.register(lambda: self._calls.join() if os.getpid() == owner else None)

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        """Any thread may call it. Calls begin in order."""
        with self._lock:
            if self._threads < min(self._calls.unfinished_tasks + 1, self._most):
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._threads += 1
            self._calls.put((future := Future[T](), functools.partial(function, *arguments)))
        return future

    def _work(self) -> None:
        while True:
            settle(*self._calls.get())
            self._calls.task_done()


def settle(future: Future[T], call: Callable[[], T]) -> None:
    """Give a future what the call returns or raises, unless it has been cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
            del future, call  # or the traceback would hold them in a circle


@functools.cache
def helpers() -> Pool:
    """For short passes over arrays, which wait for nothing else."""
    return Pool(_MOST_PARTS - 1, "gcnsynth-part")


def in_parts(function: Callable[..., T], *arrays: NDArray[Any]) -> list[T]:
    """Call it on parts of equally long arrays at once. One core cannot keep the memory busy."""
    count = max(min(-(-arrays[0].nbytes // _PART_BYTES), _MOST_PARTS, cores()), 1)
    step = -(-len(arrays[0]) // count)
    own, *others = ([each[n * step :][:step] for each in arrays] for n in range(count))
    futures = [helpers().submit(function, *parts) for parts in others]
    return [function(*own), *(each.result() for each in futures)]
