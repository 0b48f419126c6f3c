"""Gets scores played: a single file, a batch's files and clips all come through here.

A graphics card needs many pianos to be busy, so there a score is cut into slices, and the slices
of all scores under way share launches. On any other device a pre-roll would be work for nothing,
so one piano plays the score through.
"""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from gcnsynth.backends.choice import open_engine, open_waves
from gcnsynth.backends.interface import Request, Slice, fit_job
from gcnsynth.engine.options import Sound
from gcnsynth.engine.score import Score
from gcnsynth.layout import BLOCK, JOB_SLOTS
from gcnsynth.system.process import cores
from gcnsynth.tables import Audio, Tables

if TYPE_CHECKING:
    from gcnsynth.backends.opencl.waves import Played, Waves
    from gcnsynth.engine.handover import Handover

_TAIL_STEP_S = 1.5  # computed at a time, while the end is not known
_BLOCKS_AHEAD = 700_000  # of one score, 360 MB on the card; it asks for more when half are left
_URGENT_SLICES = 3  # in a wave
_SLICES_OF_A_FILE = 4  # that are being played, on average, from its reading to its writing


class Stream(ABC):
    """A score's sound at the model's rate, from its `begin` on, and without an end.

    The caller may change each chunk, until it asks for the next.
    """

    backend: str
    device: str
    urgent = False  # somebody waits for it alone, and the host's cores have no other work

    @abstractmethod
    def __iter__(self) -> Iterator[Audio]: ...

    def wait(self) -> None:  # noqa: B027
        """Until any work that `start_together` began has its first result."""

    @abstractmethod
    def close(self) -> None:
        """Drop the work that is left."""


def open_stream(score: Score, *, throughput: bool = False, uncut: bool = False) -> Stream:
    """`throughput` is that of `Request`. `uncut` gives just the samples that a `Synth` would."""
    waves = (
        None if uncut or score.changes else open_waves(score.sound.backend, throughput=throughput)
    )
    return _Sliced(score, waves, throughput) if waves else _Whole(score, throughput)


def shares_launches(backend: str) -> bool:
    """Whether the scores of a batch are cut into slices on this back end."""
    return open_waves(backend, throughput=True) is not None


class Device(NamedTuple):
    """Where a batch is played."""

    backend: str  # never "auto"
    name: str
    sliced: bool
    scores_at_once: int  # whole pieces that keep it busy


def survey(sound: Sound) -> Device:
    """Open the device that many scores with this sound would get."""
    if waves := open_waves(sound.backend, throughput=True):
        enough = waves.capacity(sound.tables()) // _SLICES_OF_A_FILE
        at_once = max(min(enough, waves.most_blocks // _BLOCKS_AHEAD), 2)
        return Device(waves.backend, waves.device, True, at_once)
    request = Request(throughput=True, gcn_target=sound.gcn_target)
    engine = open_engine(sound.backend, sound.tables(), request)
    engine.close()
    # One piano fills any other GPU, and a second covers the pauses of the first.
    return Device(engine.backend, engine.device, False, cores() if engine.backend == "cpu" else 2)


def start_together(streams: Sequence[Stream]) -> None:
    """Put the first slices of these streams, which have one back end, into the same launches.

    Other streams start when they are read.
    """
    if sliced := [each for each in streams if isinstance(each, _Sliced)]:
        _Sliced.top_up(sliced)


class _Sliced(Stream):
    def __init__(self, score: Score, waves: "Waves", throughput: bool) -> None:
        self.backend, self.device = waves.backend, waves.device
        self._score, self._waves, self._goal = score, waves, score.likely_end
        self.urgent = not throughput
        self._under_way: deque[tuple[Future[Played], int]] = deque()  # and the blocks of each

    def _room(self) -> int:
        return _BLOCKS_AHEAD - sum(blocks for _, blocks in self._under_way)

    @staticmethod
    def top_up(streams: Sequence["_Sliced"]) -> None:
        """If somebody waits for them, the first slices start while the later ones are made."""
        waves, urgent = streams[0]._waves, streams[0].urgent
        wanted = ((stream, each) for stream in streams for each in stream._next_slices())
        while some := list(islice(wanted, _URGENT_SLICES if urgent else None)):
            futures = waves.submit(((s._score.tables, each) for s, each in some), urgent=urgent)
            for (stream, each), future in zip(some, futures, strict=True):
                stream._under_way.append((future, each.blocks))

    def _next_slices(self) -> Iterator[Slice]:
        room = self._room()
        while room > 0 and (each := self._score.next_slice(self._goal)):
            yield each
            room -= each.blocks

    def __iter__(self) -> Iterator[Audio]:
        while True:
            if self._room() >= _BLOCKS_AHEAD // 2:
                self.top_up([self])
            if self._under_way:
                yield from self._waves.read(self._under_way.popleft()[0].result())
            else:
                self._goal += round(_TAIL_STEP_S * self._score.tables.rate / BLOCK)

    def wait(self) -> None:
        if self._under_way:
            self._under_way[0][0].exception()

    def close(self) -> None:
        while self._under_way:
            self._under_way.pop()[0].cancel()


class _Whole(Stream):
    def __init__(self, score: Score, throughput: bool) -> None:
        request = Request(throughput=throughput, gcn_target=score.sound.gcn_target)
        self._open = partial(open_engine, score.sound.backend, request=request)
        self._score, self._tables, self._engine = score, score.tables, self._open(score.tables)
        self.backend, self.device = self._engine.backend, self._engine.device

    def __iter__(self) -> Iterator[Audio]:
        """The next job is always under way."""
        score, engine, changes = self._score, self._engine, deque(self._score.changes)
        first, goal, in_flight = score.begin, score.end, 0
        change = changes[0][0] if changes else sys.maxsize
        while True:
            if first >= change and not in_flight:
                engine = self._hand_over(changes.popleft()[1], first)
                change = max(changes[0][0], engine.end) if changes else sys.maxsize
            while in_flight < JOB_SLOTS and first < min(goal, change):
                end = min(goal, change, first + engine.max_blocks)
                blocks, events, _ = fit_job(first, end - first, score.events(first, end).tobytes())
                engine.submit(first, blocks, events)
                first, in_flight = first + blocks, in_flight + 1
            if in_flight:
                in_flight -= 1
                yield engine.collect()
            else:
                goal += round(_TAIL_STEP_S * score.tables.rate / BLOCK)

    def _hand_over(self, tables: Tables, block: int) -> "Handover":
        """A take's program change goes just as it went live."""
        from gcnsynth.engine.carry import Carry
        from gcnsynth.engine.handover import GradualHandover, Successor

        successor = Successor(tables, Carry(self._tables, tables), self._open(tables))
        self._tables, self._engine = tables, GradualHandover(self._engine, successor, block)
        return self._engine

    def close(self) -> None:
        self._engine.close()
