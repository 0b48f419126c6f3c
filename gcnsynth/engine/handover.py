"""One piano takes over from another while it sounds. docs/dev/changes.md has the method."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gcnsynth.backends.interface import Engine, State
from gcnsynth.engine.carry import Carry
from gcnsynth.engine.rings import rise
from gcnsynth.layout import BLOCK, EVENT, JOB_SLOTS
from gcnsynth.tables import Audio, Tables

# In blocks at 48 kHz:
_STEP = 2  # between two pieces of work, so that buffers of 128 frames have only one between them
_SETTLE = 8  # for the board to get over the seam
_FADE = 4

_Job = tuple[int, int, bytes]


@dataclass(frozen=True)
class Successor:
    """A piano that is open, and ready to take over.

    `retire` is given the old engine when it has played its last, to close it.
    """

    tables: Tables
    carry: Carry
    engine: Engine
    retire: Callable[[Engine], None] = lambda engine: engine.close()


class Handover(Engine):
    """Stands in for the old engine from `block` on, and after `end` is just the new one.

    `owed` is the audio of jobs that have yet to be collected. Each step of the work has its block,
    so the sound does not depend on how jobs are cut.
    """

    _new: Engine

    def __init__(self, old: Engine, new: Successor, block: int, owed: Iterable[Audio] = ()) -> None:
        self._old: Engine | None = old._new if isinstance(old, Handover) else old
        self._successor, self._new, self._carry = new, new.engine, new.carry
        self.backend, self.device = new.engine.backend, new.engine.device
        self.max_blocks = min(old.max_blocks, new.engine.max_blocks)
        self._done = deque(owed)
        unit = round(new.carry.rate / 48000)
        self._step, self._fade = _STEP * unit, _FADE * unit
        self._settle = 0 if new.carry.same_source else _SETTLE * unit
        self._start, self.end = block, block + self._settle + self._step + self._fade
        self._work, self._due = self._steps(), block

    @abstractmethod
    def _steps(self) -> Iterator[int]:
        """Does what comes between jobs, and yields the block at which there is more to do."""

    @abstractmethod
    def _play(self, job: _Job) -> Audio:
        """The audio of a job that lies between two steps."""

    def work_ahead(self, block: int) -> None:
        """Do now what the next job, which starts at this block, would begin with."""
        if block == self._due:
            self._due = next(self._work)

    def submit(self, first_block: int, blocks: int, events: bytes) -> None:
        if first_block >= self.end:
            self._new.submit(first_block, blocks, events)
            return
        pieces, stop = [], first_block + blocks
        while first_block < stop:
            self.work_ahead(first_block)
            count = min(stop, self._due) - first_block
            own = events if count == blocks else _within(events, first_block, count)
            job = first_block, count, own
            pieces.append(self._play(job) if first_block < self.end else _run(self._new, job))
            first_block += count
            if first_block == self.end:
                self._due = next(self._work, stop)
        self._done.append(np.concatenate(pieces))

    def collect(self) -> Audio:
        return self._done.popleft() if self._done else self._new.collect()

    def capture(self) -> State:
        return self._new.capture()

    def close(self) -> None:
        self._work = iter(())  # which refers to this object
        try:
            if self._old:
                self._old.close()
        finally:
            self._new.close()


class GradualHandover(Handover):
    """Both pianos get the same events. The new one catches up unheard, and then fades in.

    No buffer has much more to do than usual, so this is the one for live playing and its takes.
    """

    def _steps(self) -> Iterator[int]:
        assert self._old
        old, new, block = self._old, self._new, self._start
        self._missed: deque[_Job] = deque()
        self._following, self._in_flight = False, 0
        before = old.capture()
        yield block + self._step
        state = self._carry.begin(before)
        if self._settle:
            yield block + 2 * self._step
        state = self._carry.finish(state, before, block)
        if self._settle:
            self._follow_from(state)
            yield (block := block + self._settle)
            self._following = False
            self._wait()
            before, state = old.capture(), new.capture()
            yield block + self._step
        self._carry.mend(state, before, block, self._settle)
        self._follow_from(state)
        yield self.end
        self._old = None
        self._successor.retire(old)

    def _follow_from(self, state: State) -> None:
        self._new.restore(state)
        self._following = True
        self._catch_up()

    def _catch_up(self) -> None:
        while self._following and self._missed:
            first, blocks, events = self._missed.popleft()
            # Each launch costs as much as a few blocks.
            while self._missed and blocks + self._missed[0][1] <= self.max_blocks:
                _, more, later = self._missed.popleft()
                blocks, events = blocks + more, events + later
            self._wait(JOB_SLOTS - 1)
            self._new.submit(first, blocks, events)
            self._in_flight += 1

    def _play(self, job: _Job) -> Audio:
        assert self._old
        self._old.submit(*job)
        self._missed.append(job)
        self._catch_up()
        audio = self._old.collect().copy()
        first, blocks, _ = job
        if (fading := first + blocks - (self.end - self._fade)) > 0:
            self._wait(1)
            self._in_flight = 0
            frames = min(fading, blocks) * BLOCK
            share = rise(self._fade * BLOCK)[: fading * BLOCK][-frames:, None]
            audio[-frames:] += share * (self._new.collect()[-frames:] - audio[-frames:])
        return audio

    def _wait(self, left: int = 0) -> None:
        """Drop the new piano's audio until so many of its jobs are left."""
        while self._in_flight > left:
            self._new.collect()
            self._in_flight -= 1


class InstantHandover(Handover):
    """The new piano plays from the first block, and so every note from there on is wholly its own.

    What was ringing must still fade over. So a gradual handover is rehearsed without events, and
    what it has over the new piano alone is added to the sound, and in the end to the state.
    """

    def _steps(self) -> Iterator[int]:
        assert self._old
        old, new, carry = self._old, self._new, self._carry
        state = carry.state(old.capture(), self._start)
        rehearsal = GradualHandover(old, self._successor, self._start)
        smooth, mended = self._ring(rehearsal), new.capture()
        self._old = None
        new.restore(state)
        self._correction, seamed = smooth - self._ring(new), new.capture()
        new.restore(state)
        yield self.end
        carry.add_past(state := new.capture(), mended, seamed)
        new.restore(state)

    def _ring(self, engine: Engine) -> Audio:
        firsts = range(self._start, self.end, self.max_blocks)
        jobs = ((first, min(self.max_blocks, self.end - first), b"") for first in firsts)
        return np.concatenate([_run(engine, job) for job in jobs])

    def _play(self, job: _Job) -> Audio:
        audio = _run(self._new, job)
        audio += self._correction[(job[0] - self._start) * BLOCK :][: len(audio)]
        return audio


def _run(engine: Engine, job: _Job) -> Audio:
    engine.submit(*job)
    return engine.collect().copy()


def _within(events: bytes, first: int, blocks: int) -> bytes:
    records = np.frombuffer(events, EVENT)
    due = records["block"] - np.uint32(first & 0xFFFFFFFF) < blocks
    return records.compress(due).tobytes()
