"""The builder process of `live`: it makes the tables of each next piano for the audio process.

Where there are cores to spare, workers do its builds, so that a move need not wait for the last.
"""

import gc
import pickle
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from multiprocessing.connection import Connection

from gcnsynth.engine.options import Sound
from gcnsynth.errors import GcnsynthError
from gcnsynth.realtime.scheduling import avoid_audio_core, lower_priority
from gcnsynth.system.process import cores, keep_freed_memory
from gcnsynth.tables import Tables

_MOST_WORKERS = 3  # enough for every other move of a drag, with builds of up to 90 ms
_APART_S = 0.025  # between the starts of builds: about as long as the audio process needs for each
_FRESH_S = 0.01  # a build that has waited for its turn waits this much more for a drag's next move


@dataclass(frozen=True)
class Ticket:
    """The number of a choice, and the last program change that led to it."""

    serial: int  # counts up
    program: int = 0  # from 0
    program_serial: int = 0  # the serial of that change


@dataclass(frozen=True, kw_only=True)
class Choice(Ticket):
    """A sound that was asked for. The audio process gets only its ticket."""

    sound: Sound


@dataclass(frozen=True)
class Failure:
    """The answer to a choice that cannot be built."""

    serial: int
    reason: str
    kept: Choice


_Job = tuple[Choice, Tables | None]  # with its tables, if a worker has built them


class _Latest:
    """Holds one job, which a newer one replaces. An older one is dropped."""

    def __init__(self, first: Choice) -> None:
        self.newest = first
        self._held: _Job | None = None
        self._closed, self._changed = False, threading.Condition()

    def put(self, choice: Choice, tables: Tables | None = None) -> None:
        with self._changed:
            if choice.serial > self.newest.serial:
                self.newest, self._held = choice, (choice, tables)
                self._changed.notify()

    def take(self, wait_s: float | None = None) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._held or self._closed, wait_s)
            held, self._held = self._held, None
            return held

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


def worker_count() -> int:
    """One alone would be no quicker than the builder."""
    spare = cores() - 1
    return min(spare, _MOST_WORKERS) if spare > 1 else 0


def run_builder(link: Connection, outlet: socket.socket, workers: Sequence[socket.socket]) -> None:
    """The first choice is what plays. Of those that have to wait, only the last is built.

    This thread only listens, so the session never waits, even for an audio process that is stuck.
    """
    if not (first := link.recv()):
        return
    builder = _Builder(first)
    threading.Thread(target=builder.keep_sending, args=(link, outlet), daemon=True).start()
    for worker in workers:
        threading.Thread(target=builder.keep_asking, args=(worker,), daemon=True).start()
    while choice := link.recv():
        last, builder.newest = builder.newest, choice
        in_worker = workers and choice.sound.needs_build_after(last.sound)
        (builder.for_workers if in_worker else builder.for_audio).put(choice)
    builder.for_workers.close()
    builder.for_audio.close()


class _Builder:
    """A choice that needs a build waits in `for_workers`, if there are any. Then, or else at once,
    it waits in `for_audio` to be sent."""

    def __init__(self, first: Choice) -> None:
        self._first = self.newest = first
        self.for_workers, self.for_audio = _Latest(first), _Latest(first)
        self._turn, self._due = threading.Lock(), 0.0

    def keep_asking(self, worker: socket.socket) -> None:
        """A thread for each worker. A build that fails there is tried here, to learn why."""
        with worker.makefile("rwb") as file:
            # The first knob should find it warm. A pinned sound is built, not read from the cache.
            _send(self._first.sound.pinned("cpu"), file)
            pickle.load(file)
            while choice := self._next_build():
                _send(choice.sound, file)
                self.for_audio.put(choice, pickle.load(file))

    def _next_build(self) -> Choice | None:
        with self._turn:
            job = self.for_workers.take()
            if (early_s := self._due - time.perf_counter()) > 0:
                time.sleep(early_s)
                job = self.for_workers.take(_FRESH_S) or job
            self._due = time.perf_counter() + _APART_S
        return job[0] if job else None

    def keep_sending(self, link: Connection, outlet: socket.socket) -> None:
        """The audio process answers each piano with a byte, so only one is ever on its way."""
        from gcnsynth.engine.carry import Carry

        last = self._first
        sent = tables = last.sound.tables()
        # The first knob should not wait for imports.
        Carry(tables, last.sound.tables_after(last.sound, tables))
        _caught_up(last, tables, last)
        _settle_in()
        with outlet.makefile("wb") as file:
            while job := self.for_audio.take():
                choice, built = job
                try:
                    last, tables = choice, built or choice.sound.tables_after(last.sound, tables)
                except GcnsynthError as error:
                    link.send(Failure(choice.serial, str(error), last))
                    if sent is tables:  # or else a stand-in would play on
                        continue
                newer = self.newest
                new = _caught_up(last, tables, None if newer is choice else newer)
                needed = new.for_scores() if new.tiles is sent.tiles else new.for_playing()
                _send((Ticket(last.serial, last.program, last.program_serial), needed), file)
                _send(Carry(sent, new), file)  # which is made while the engine opens
                outlet.recv(1)
                sent = new


def run_worker(link: Connection, builder: socket.socket) -> None:
    """Answer each sound from the builder with its tables."""
    threading.Thread(target=_keep_building, args=(builder,), daemon=True).start()
    link.recv()


def _keep_building(builder: socket.socket) -> None:
    with builder.makefile("rwb") as file:
        _settle_in()
        while file.peek(1):
            tables = None
            with suppress(GcnsynthError):
                tables = pickle.load(file).tables_for_change()
            _send(tables, file)


def _settle_in() -> None:
    keep_freed_memory()
    lower_priority()  # the audio thread may have no real-time priority
    avoid_audio_core()
    gc.freeze()  # or a full collection would now and then take as long as a build


def _send(message: object, file: BufferedIOBase) -> None:
    """With this protocol the reader's arrays are filled in place, without the GIL."""
    pickle.dump(message, file, protocol=5)
    file.flush()


def _caught_up(built: Choice, tables: Tables, newer: Choice | None) -> Tables:
    """If the tuning has moved on during the build, follow it at once. Its own build comes next."""
    from gcnsynth.model.retuning import retuned

    if newer and (newer.program_serial, newer.sound.dry) == (built.program_serial, built.sound.dry):
        return retuned(tables, built.sound.instrument, newer.sound.instrument) or tables
    return tables
