"""Calls that run in fresh interpreters, for Python work that in threads would fight over the GIL.

`multiprocessing` will not do inside somebody else's program: it forbids a daemon, such as a data
loader's worker, to have children, and it runs the program's main script again in each of them.
"""

import gc
import os
import pickle
import socket
import struct
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from io import FileIO
from itertools import cycle, islice
from queue import SimpleQueue
from typing import IO, Any, TypeVar

import numpy as np

from gcnsynth.errors import BackendError
from gcnsynth.system.process import keep_freed_memory
from gcnsynth.system.threads import settle

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_KEPT_BYTES = 128 << 20  # of freed memory
_SOCKETS = os.name == "posix"  # Windows cannot make a socket a child's standard input
_AHEAD = 2  # calls for each worker, so that it has the next while its last result waits
_LARGE = 1 << 16  # bytes, from which an array travels beside its pickle and is not copied
_LENGTH = struct.Struct("<Q")
_GC_AFTER = 200_000  # new objects; more than all the imports make


class WorkerLostError(BackendError):
    """The call has no answer."""


class Worker:
    """It serves one call at a time, and ends when it is closed or its parent has gone.

    It starts by importing `module`, while this process goes on.
    """

    def __init__(self, module: str = __name__) -> None:
        program = f"import {__name__} as workers; workers.serve({module!r}, {_SOCKETS})"
        path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        start: Any = partial(
            subprocess.Popen,
            [sys.executable, "-P", "-c", program],
            env=os.environ | _ONE_THREAD | path,
            process_group=0,  # In a group of its own, Ctrl-C does not reach it.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        if _SOCKETS:
            ours, theirs = socket.socketpair()
            with theirs:
                process = start(stdin=theirs)
            self._channel = _over_socket(ours)
        else:
            process = start(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
            self._channel = _over_pipes(process.stdout, process.stdin)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] = process
        self.close = weakref.finalize(self, _end, process, self._channel, os.getpid())

    @property
    def exit_status(self) -> int | None:
        """Once it is lost or closed. A negative one is the number of a signal."""
        return self._process.returncode

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Return or raise what the function does there."""
        with self._lock:
            try:
                self._channel.send((function, arguments))
                result, error = self._channel.receive()
            except BaseException as cause:  # The next call must not get this one's answer.
                lost = isinstance(cause, OSError | EOFError) or not self.close.alive
                self.close()
                if lost:
                    raise WorkerLostError("a worker process was killed, or has crashed") from cause
                raise
        if error:
            raise error
        return result  # type: ignore[no-any-return]


@contextmanager
def workers(count: int, module: str) -> Iterator[list[Worker]]:
    """They start at once, and are killed at the end."""
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Worker(module))) for _ in range(count)]


class Line:
    """Calls that wait in order, each for the first of these workers to come free."""

    def __init__(self, served_by: Sequence[Worker]) -> None:
        self._calls = SimpleQueue[tuple[Future[Any], tuple[Any, ...]] | None]()
        self._threads = len(served_by)
        for worker in served_by:
            # An executor's threads would keep the program from ending until they had finished.
            threading.Thread(target=self._work, args=(worker,), daemon=True).start()

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        """Its future ends even if the workers are closed first."""
        self._calls.put((future := Future[T](), (function, *arguments)))
        return future

    def close(self) -> None:
        """No more calls will come."""
        for _ in range(self._threads):
            self._calls.put(None)

    def _work(self, worker: Worker) -> None:
        for future, call in iter(self._calls.get, None):
            settle(future, partial(worker.call, *call))
            del future, call  # or a large result would live until the next call


def in_turn(
    function: Callable[[Any], T], tasks: Iterable[Any], workers: Sequence[Worker]
) -> Generator[T, None, None]:
    """Like `map`, but ahead of the caller. The workers get the tasks in turn, and in order."""
    with ExitStack() as stack:
        lines = [stack.enter_context(closing(Line([each]))) for each in workers]
        futures = map(lambda line, task: line.submit(function, task), cycle(lines), tasks)
        started = list(islice(futures, _AHEAD * len(lines)))
        while started:
            started += islice(futures, 1)
            yield started.pop(0).result()


def serve(module: str, sockets: bool) -> None:
    """A worker's whole life."""
    gc.set_threshold(_GC_AFTER)
    keep_freed_memory(_KEPT_BYTES)
    if sockets:
        parent = _over_socket(socket.socket(fileno=0))
    else:
        parent = _over_pipes(FileIO(0), FileIO(os.dup(1), "w"))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a driver prints is no answer.
    __import__(module)
    with closing(parent), suppress(EOFError, OSError):
        while True:
            function, arguments = parent.receive()
            try:
                answer: object = function(*arguments), None
            except Exception as error:
                answer = None, error
            parent.send(answer)


class _Channel:
    """Pickles, over two functions that each move some bytes and tell how many."""

    def __init__(
        self, read: Callable[[memoryview], Any], write: Callable[[memoryview], Any], *ends: Any
    ) -> None:
        self._read, self._write, self._ends = read, write, ends

    def send(self, message: object) -> None:
        large: list[memoryview] = []

        def within(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < _LARGE):
                large.append(buffer.raw())
            return small

        pickled = pickle.dumps(message, 5, buffer_callback=within)
        head = pickle.dumps((pickled, [len(part) for part in large]))
        for part in memoryview(_LENGTH.pack(len(head)) + head), *large:
            _move(self._write, part)

    def receive(self) -> Any:
        def read(size: int) -> memoryview:
            _move(self._read, data := np.empty(size, np.uint8).data)
            return data

        pickled, sizes = pickle.loads(read(*_LENGTH.unpack(read(_LENGTH.size))))
        return pickle.loads(pickled, buffers=list(map(read, sizes)))

    def close(self) -> None:
        for end in self._ends:
            end.close()


def _over_socket(end: socket.socket) -> _Channel:
    """It moves a whole array in one call. A pipe takes many, and each waits for the GIL."""
    end.settimeout(None)
    return _Channel(partial(end.recv_into, flags=socket.MSG_WAITALL), end.send, end)


def _over_pipes(incoming: FileIO, outgoing: IO[bytes]) -> _Channel:
    return _Channel(incoming.readinto, outgoing.write, incoming, outgoing)


def _move(some: Callable[[memoryview], int], data: memoryview) -> None:
    while data:
        if not (count := some(data)):
            raise EOFError
        data = data[count:]


def _end(process: "subprocess.Popen[bytes]", channel: _Channel, parent: int) -> None:
    if os.getpid() == parent:  # and not a fork of it
        process.kill()
        process.wait()
    channel.close()
