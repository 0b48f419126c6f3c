"""The builder process of `live`: it makes the tables of each next piano for the audio process."""

import gc
import pickle
import socket
import threading
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection

from gcnsynth.engine.options import Sound
from gcnsynth.errors import GcnsynthError
from gcnsynth.realtime.scheduling import lower_priority
from gcnsynth.system.process import keep_freed_memory
from gcnsynth.tables import Tables


@dataclass(frozen=True)
class Choice:
    """A sound that was asked for, and the last program change that led to it."""

    serial: int  # counts up
    sound: Sound
    program: int = 0  # from 0
    program_serial: int = 0  # the serial of that change


@dataclass(frozen=True)
class Failure:
    """The answer to a choice that cannot be built."""

    serial: int
    reason: str
    kept: Choice


class _Latest:
    """Holds one choice, which the next replaces."""

    def __init__(self) -> None:
        self._held: list[Choice | None] = []
        self._changed = threading.Condition()

    def put(self, choice: Choice | None) -> None:
        with self._changed:
            self._held = [choice]
            self._changed.notify()

    def take(self) -> Choice | None:
        with self._changed:
            self._changed.wait_for(lambda: self._held)
            return self._held.pop()

    def peek(self) -> Choice | None:
        with self._changed:
            return self._held[0] if self._held else None


def run_builder(link: Connection, outlet: socket.socket) -> None:
    """The first choice is what plays. Of those that come during a build, only the last is built.

    This thread only listens, so the session never waits, even for an audio process that is stuck.
    """
    latest, choice = _Latest(), link.recv()
    if choice:
        threading.Thread(target=_build, args=(choice, latest, link, outlet), daemon=True).start()
    while choice:
        latest.put(choice := link.recv())


def _build(last: Choice, latest: _Latest, link: Connection, outlet: socket.socket) -> None:
    """The audio process answers each piano with a byte, so only one is ever on its way."""
    from gcnsynth.engine.carry import Carry

    keep_freed_memory()
    lower_priority()  # the audio thread may have no real-time priority, and no other core
    sent = tables = last.sound.tables()
    # The first knob should not wait for imports.
    Carry(tables, last.sound.tables_after(last.sound, tables))
    _caught_up(last, tables, last)
    gc.freeze()  # or a full collection would now and then take as long as a build
    with outlet.makefile("wb") as file:
        while choice := latest.take():
            try:
                last, tables = choice, choice.sound.tables_after(last.sound, tables)
            except GcnsynthError as error:
                link.send(Failure(choice.serial, str(error), last))
                if sent is tables:  # or else a stand-in would play on
                    continue
            choice, new = _caught_up(last, tables, latest.peek())
            lacking = new.for_scores() if new.tiles is sent.tiles else new
            # With this protocol the reader's arrays are filled in place, without the GIL.
            pickle.dump((choice, lacking, Carry(sent, new)), file, protocol=5)
            file.flush()
            outlet.recv(1)
            sent = new


def _caught_up(built: Choice, tables: Tables, newer: Choice | None) -> tuple[Choice, Tables]:
    """If the tuning has moved on during the build, follow it at once. Its own build comes next."""
    from gcnsynth.model.retuning import retuned

    if not newer or (newer.program_serial, newer.sound.dry) != (
        built.program_serial,
        built.sound.dry,
    ):
        return built, tables
    moved = retuned(tables, built.sound.instrument, newer.sound.instrument)
    return (replace(built, sound=newer.sound), moved) if moved else (built, tables)
