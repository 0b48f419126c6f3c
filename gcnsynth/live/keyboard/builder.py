"""The builder process of `live`: it makes the tables of each next piano for the audio process."""

import pickle
import socket
from dataclasses import dataclass
from multiprocessing.connection import Connection

from gcnsynth.engine.options import Sound
from gcnsynth.errors import GcnsynthError
from gcnsynth.realtime.scheduling import lower_priority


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


def run_builder(link: Connection, outlet: socket.socket) -> None:
    """The first choice is what plays. Of those that come during a build, only the last is built.

    Writing waits for the audio process to read, so no more than one piano is ever on its way.
    """
    if (last := link.recv()) is None:
        return
    lower_priority()
    from gcnsynth.engine.carry import Carry

    tables = last.sound.tables()
    last.sound.tables_after(last.sound, tables)  # the first knob should not wait for imports
    with outlet.makefile("wb") as file:
        while (choice := _latest(link)) is not None:
            try:
                new = choice.sound.tables_after(last.sound, tables)
            except GcnsynthError as error:
                link.send(Failure(choice.serial, str(error), last))
                continue
            # With this protocol the reader's arrays are filled in place, without the GIL.
            pickle.dump((choice, new, Carry(tables, new)), file, protocol=5)
            file.flush()
            last, tables = choice, new


def _latest(link: Connection) -> Choice | None:
    choice: Choice | None = link.recv()
    while choice and link.poll():
        choice = link.recv()
    return choice
