"""The `Synth` of the audio process, which other threads change while it plays."""

import pickle
import queue
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gcnsynth.backends.interface import Engine
from gcnsynth.engine.options import Sound
from gcnsynth.engine.synth import Synth
from gcnsynth.layout import BLOCK
from gcnsynth.live.keyboard.builder import Ticket

if TYPE_CHECKING:
    from gcnsynth.engine.handover import Successor


@dataclass(frozen=True)
class Knobs:
    """What needs no tables, and so goes ahead of them."""

    serial: int  # that of the last choice
    gain: float
    speeds: list[float] | None  # of the hammers, if they have changed


class LiveSynth(Synth):
    """Its player calls `take_changes` before each buffer, and `work_ahead` after it.

    A handover begins and goes on in those pauses, with one step in each.
    Others set `knobs`, and `offer`.
    """

    knobs: Knobs | None = None
    _turned: Knobs | None = None
    _offer: "tuple[Ticket, Successor] | None" = None
    _switched: tuple[int, int] | None = None
    _program_serial = 0
    _reuse = True

    @property
    def sound(self) -> Sound:
        """The one that it began with."""
        return self._sound

    def offer(self, ticket: Ticket, successor: "Successor") -> None:
        """Offer no other until this one has retired the last engine."""
        self._offer = ticket, successor

    def take_changes(self) -> tuple[int, int] | None:
        """Returns the number of a program change that begins here, after its offset."""
        pipeline, knobs = self._pipeline, self.knobs
        switched, self._switched = self._switched, None
        if knobs and knobs is not self._turned:
            self._turned = knobs
            pipeline.set_gain(knobs.gain)
            if knobs.speeds:
                pipeline.action.set_speeds(knobs.speeds)
        return switched

    def work_ahead(self) -> None:
        """Spare the next buffer its share of a handover."""
        pipeline = self._pipeline
        if self._offer:
            (ticket, successor), self._offer = self._offer, None
            pipeline.hand_over(successor, instant=False)
            if self.knobs and self.knobs.serial > ticket.serial:
                self._turned = None  # the tables' touch is older
            if ticket.program_serial != self._program_serial:
                self._program_serial = ticket.program_serial
                frame = (pipeline.next_block * BLOCK - self._now) // self._oversampling
                self._switched = frame, ticket.program
        pipeline.work_ahead()

    def keep_changing(self, inlet: socket.socket, tell: Callable[[Ticket], None]) -> None:
        """For a thread of its own: play each piano that the builder sends, and `tell` when."""
        from gcnsynth.engine.handover import Successor

        retired = queue.SimpleQueue[Engine]()

        def retire(ticket: Ticket) -> None:
            retired.get().close()
            tell(ticket)

        self._warm_up()
        closing = None  # waits for the handover, while the next tables are read
        with inlet.makefile("rb") as file:
            while file.peek(1):
                ticket, tables = pickle.load(file)
                if closing:
                    closing.join()
                if not len(tables.tiles):
                    tables = tables.with_modes_of(self._pipeline.tables)
                engine = self._pipeline.open_another(tables)
                closing = threading.Thread(target=retire, args=(ticket,), daemon=True)
                closing.start()
                self.offer(ticket, Successor(tables, pickle.load(file), engine, retired.put))
                inlet.sendall(b"\0")

    def _warm_up(self) -> None:
        """Allocate and page in now what the first change would have to wait for."""
        spare = self._pipeline.open_another(self._pipeline.tables)
        spare.submit(0, 1, b"")
        spare.collect()
        spare.close()
