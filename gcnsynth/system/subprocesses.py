"""Calls that run in a fresh interpreter, from inside somebody else's program.

`multiprocessing` will not do there: it forbids a daemon, such as a data loader's worker, to have
children, and it runs the program's main script again in each of them.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle, islice
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from gcnsynth.errors import BackendError
from gcnsynth.system.workers import ONE_THREAD

T = TypeVar("T")
_Line = SimpleQueue[tuple[object, Future[Any]] | None]

_AHEAD = 2  # calls for each process, so that it has the next while its last result waits
_LARGE = 1 << 20  # bytes, from which an array travels beside its pickle and is not copied
_LENGTH_BYTES = 8


class Subprocess:
    """It serves one call at a time, and ends when it is closed or its parent has gone."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        env = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with theirs:  # In a group of its own, Ctrl-C does not reach it.
            process = subprocess.Popen(command, stdin=theirs.fileno(), env=env, process_group=0)
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, _end, process, self._socket, os.getpid())

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Return or raise what the function does there."""
        with self._lock:
            try:
                _send(self._socket, (function, arguments))
                result, error = _receive(self._socket)
            except BaseException as cause:  # The next call must not get this one's answer.
                self.close()
                if isinstance(cause, OSError | EOFError):
                    raise BackendError("a worker process was killed, or has crashed") from cause
                raise
        if error:
            raise error
        return result  # type: ignore[no-any-return]


@contextmanager
def subprocesses(count: int) -> Iterator[list[Subprocess]]:
    """They start at once, and are killed at the end."""
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Subprocess())) for _ in range(count)]


def in_turn(
    function: Callable[[Any], T], tasks: Iterable[Any], processes: Sequence[Subprocess]
) -> Generator[T, None, None]:
    """Like `map`, but ahead of the caller. The processes get the tasks in turn, and in order."""

    def work(process: Subprocess, line: _Line) -> None:
        for task, future in iter(line.get, None):
            try:
                future.set_result(process.call(function, task))
            except Exception as error:
                future.set_exception(error)

    def start(line: _Line, task: object) -> Future[T]:
        line.put((task, future := Future[T]()))
        return future

    lines = [_Line() for _ in processes]
    try:
        for pair in zip(processes, lines, strict=True):
            # An executor's threads would keep the program from ending until they had finished.
            threading.Thread(target=work, args=pair, daemon=True).start()
        futures = map(start, cycle(lines), tasks)
        started = list(islice(futures, _AHEAD * len(lines)))
        while started:
            started += islice(futures, 1)
            yield started.pop(0).result()
    finally:
        for line in lines:
            line.put(None)


def serve() -> None:
    """The other process's whole life."""
    with socket.socket(fileno=0) as parent, suppress(EOFError, ConnectionError):
        while True:
            function, arguments = _receive(parent)
            try:
                answer: object = function(*arguments), None
            except Exception as error:
                answer = None, error
            _send(parent, answer)


def _end(process: "subprocess.Popen[bytes]", connection: socket.socket, parent: int) -> None:
    if os.getpid() == parent:  # and not a fork of it
        process.kill()
        process.wait()
    connection.close()


def _send(connection: socket.socket, message: object) -> None:
    large: list[memoryview] = []

    def within(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < _LARGE):
            large.append(buffer.raw())
        return small

    parts = [memoryview(pickle.dumps(message, 5, buffer_callback=within)), *large]
    connection.sendall(np.array([len(parts), *map(len, parts)], np.int64).data)
    for part in parts:
        connection.sendall(part)


def _receive(connection: socket.socket) -> Any:
    def read(size: int) -> np.ndarray:
        rest = (data := np.empty(size, np.uint8)).data
        while rest:  # With many small reads, each would wait for the GIL.
            if not (count := connection.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return data

    (count,) = read(_LENGTH_BYTES).view(np.int64)
    pickled, *large = map(read, read(count * _LENGTH_BYTES).view(np.int64))
    return pickle.loads(pickled.data, buffers=large)
