"""The `Synth` of the audio process, which other threads change while it plays."""

import pickle
import queue
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gcnsynth.backends.interface import Engine
from gcnsynth.engine.options import Sound
from gcnsynth.engine.synth import Synth
from gcnsynth.layout import BLOCK
from gcnsynth.live.keyboard.builder import Choice
from gcnsynth.tables import Tables

if TYPE_CHECKING:
    from gcnsynth.engine.carry import Carry
    from gcnsynth.engine.handover import Successor


@dataclass(frozen=True)
class Knobs:
    """What needs no tables, and so goes ahead of them."""

    serial: int  # that of the last `Choice`
    gain: float
    speeds: list[float] | None  # of the hammers, if they have changed


class LiveSynth(Synth):
    """Its player calls `take_changes` before each buffer, and `work_ahead` after it.

    A handover begins and goes on in those pauses, with one step in each.
    Others set `knobs`, and `offer`.
    """

    knobs: Knobs | None = None
    _turned: Knobs | None = None
    _offer: "tuple[Choice, Successor] | None" = None
    _switched: tuple[int, int] | None = None
    _program_serial = 0
    _reuse = True

    @property
    def sound(self) -> Sound:
        """The one that it began with."""
        return self._sound

    def offer(
        self, choice: Choice, tables: Tables, carry: "Carry", retire: Callable[[Engine], None]
    ) -> None:
        """Open the next piano. Offer no other until this one has given `retire` the last engine."""
        from gcnsynth.engine.handover import Successor

        self._offer = choice, Successor(tables, carry, self._pipeline.open_another(tables), retire)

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
            (choice, successor), self._offer = self._offer, None
            pipeline.hand_over(successor, instant=False)
            if self.knobs and self.knobs.serial > choice.serial:
                self._turned = None  # the tables' touch is older
            if choice.program_serial != self._program_serial:
                self._program_serial = choice.program_serial
                frame = (pipeline.next_block * BLOCK - self._now) // self._oversampling
                self._switched = frame, choice.program
        pipeline.work_ahead()

    def keep_changing(self, inlet: socket.socket, tell: Callable[[Choice], None]) -> None:
        """For a thread of its own: play each piano that the builder sends, and `tell` when."""
        retired = queue.SimpleQueue[Engine]()
        self._warm_up()
        with inlet.makefile("rb") as file:
            while file.peek(1):
                choice, tables, carry = pickle.load(file)
                inlet.sendall(b"\0")
                if not len(tables.tiles):
                    tables = tables.with_modes_of(self._pipeline.tables)
                self.offer(choice, tables, carry, retired.put)
                retired.get().close()
                tell(choice)

    def _warm_up(self) -> None:
        """Import, allocate and page in now what the first change would have to wait for."""
        import gcnsynth.engine.handover  # noqa: F401

        spare = self._pipeline.open_another(self._pipeline.tables)
        spare.submit(0, 1, b"")
        spare.collect()
        spare.close()
