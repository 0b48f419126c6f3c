"""Action, engine and output stage in a row: messages and jobs in, finished audio out."""

from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.interface import JOB_BYTES, Engine, Request, fit_job
from gcnsynth.engine.action import SKIP, Action
from gcnsynth.engine.options import Sound
from gcnsynth.engine.output_stage import OutputStage
from gcnsynth.layout import BLOCK, JOB_SLOTS
from gcnsynth.midi.keyboard_state import LIVE, Foresight
from gcnsynth.tables import Audio, Tables

if TYPE_CHECKING:
    from gcnsynth.engine.handover import Handover, Successor


class Pipeline:
    """One thread at a time may use it. Frames and blocks that go in are at the model's rate.

    Give `action` all of a block's messages before the block is submitted.
    `tables` replaces those of `sound`; `skip` = 0 computes every mode that is not exactly zero.
    `throughput` and `reuse` are those of `Request`.
    """

    def __init__(
        self,
        sound: Sound,
        *,
        tables: Tables | None = None,
        throughput: bool = False,
        reuse: bool = False,
        max_blocks: int = Request.max_blocks,
        skip: float = SKIP,
        foresight: Foresight = LIVE,
    ) -> None:
        self.tables = tables = tables or sound.tables()
        self.action = Action(tables, skip, foresight)
        self._output = OutputStage(sound)
        self.limiter = self._output.limiter
        self.delay = sound.delay
        self.next_block = 0
        self.in_flight: deque[int] = deque()  # the first block of each job in flight
        self._unsent = b""
        request = Request(
            throughput=throughput, max_blocks=max_blocks, gcn_target=sound.gcn_target, reuse=reuse
        )
        self.engine = open_engine(sound.backend, tables, request)
        self._backend, self._request = sound.backend, request
        self.changing_until = 0  # the block at which the last handover is over

    def open_another(self, tables: Tables) -> Engine:
        """An engine that could take over from this one. Any thread may call this."""
        return open_engine(self._backend, tables, replace(self._request, reuse=True))

    def hand_over(self, successor: "Successor", *, instant: bool) -> None:
        """Change the piano at the next block, which must not be before `changing_until`."""
        from gcnsynth.engine.handover import GradualHandover, InstantHandover

        assert self.next_block >= self.changing_until
        owed = [self.engine.collect().copy() for _ in self.in_flight]
        kind = InstantHandover if instant else GradualHandover
        self.engine = handover = kind(self.engine, successor, self.next_block, owed)
        self.tables, self.changing_until = successor.tables, handover.end
        self.action.retouch(self.tables.touch, self.next_block)

    def work_ahead(self) -> None:
        """Use a pause between jobs for a handover's next step. The sound is the same without."""
        if self.next_block < self.changing_until:
            cast("Handover", self.engine).work_ahead(self.next_block)

    def set_gain(self, gain_db: float) -> None:
        """Glide to another gain, from the next audio that is collected."""
        block = self.in_flight[0] if self.in_flight else self.next_block
        self._output.fader.turn(gain_db, block * BLOCK)

    def submit(self, end_block: int) -> bool:
        """Start a job that goes towards `end_block`, if there is a free slot and work to do."""
        first = self.next_block
        blocks = min(end_block - first, self.engine.max_blocks)
        if blocks <= 0 or len(self.in_flight) == JOB_SLOTS:
            return False
        events, self._unsent = self._unsent + self.action.take(first + blocks), b""
        if events and (self.action.block >= first + blocks or len(events) > JOB_BYTES):
            blocks, events, self._unsent = fit_job(first, blocks, events)
        self.engine.submit(first, blocks, events)
        self.in_flight.append(first)
        self.next_block += blocks
        return True

    def collect(self) -> Audio:
        """The oldest job's audio at the output rate. It is valid until the next `submit`."""
        first = self.in_flight.popleft()
        audio = self.engine.collect()
        if self.action.gains:
            self._output.fader.add(self.action.gains)
            self.action.gains.clear()
        return self._output.process(audio, first * BLOCK)

    def close(self) -> None:
        """Free the device."""
        self.engine.close()
