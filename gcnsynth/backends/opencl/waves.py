"""Many pianos in one launch. One keeps only a small part of a graphics card busy.

Slices from any thread wait in one line. A wave takes as many as fit, and runs them from their
first block to their last, with one launch for each round. Their audio stays on the card until it
is read. A slice's samples depend on nothing else in its wave.
"""

import struct
import threading
import time
import weakref
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyopencl as cl

from gcnsynth.backends.arena import lay_out_many, piano_bytes
from gcnsynth.backends.forks import leak_in_children, refuse_forked_child
from gcnsynth.backends.interface import Slice
from gcnsynth.backends.opencl.memory import BufferPool, pinned
from gcnsynth.backends.opencl.program import Shape, build, explained, launcher
from gcnsynth.layout import BLOCK
from gcnsynth.system.threads import Pool
from gcnsynth.tables import Audio, Tables

_SEGMENT = 64
_WAVES = 4  # at once: each fills the card while another's round waits for its longest task
_MOST_WAVES = 6  # with those that are urgent or have thinned out; a card has about eight queues
_THIN = 1 / 6  # of a wave's slices; once no more are left, it makes way for the next
_MOST_PIANOS = 64  # in a wave
_WORTH_A_WAVE = 12  # slices in line for each wave that runs; fewer wait, as launches cost time
_MOST_BYTES = 3 << 30  # in its arena, whose offsets have 32 bits, and in its audio
_MEMORY_SHARE = 1 / 4 / _MOST_WAVES  # of the card's, for each of those
_AUDIO_SHARE = 1 / 3  # for all audio that waits to be read
_BURST = 16  # rounds queued at a time; a driver whose queue is full would block with the GIL held
_POLL_S, _POLL_SHARE = 3e-4, 0.1  # at least, and of the wait so far: each poll takes the GIL
_READ_FRAMES = 1 << 20
_FRAME_BYTES = 8
_BLOCK_BYTES = BLOCK * _FRAME_BYTES


class _Output:
    """A wave's audio. Its buffer is free again when no slice refers to it."""

    def __init__(self, spares: BufferPool, blocks: int) -> None:
        self.buffer = spares.take(blocks * _BLOCK_BYTES)
        weakref.finalize(self, spares.give, self.buffer)


@dataclass(frozen=True)
class Played:
    """A slice's audio on the card, without its pre-roll."""

    output: _Output
    frames: range


@dataclass(frozen=True)
class _Waiting:
    tables: Tables
    slice: Slice
    urgent: bool
    future: Future[Played]


class Waves:
    """Any thread may use it."""

    def __init__(self, device: cl.Device, shape: Shape) -> None:
        self.backend = "gpu" if shape.gpu else "cpu"
        self.device = device.name.strip()
        with explained(self.device):
            self._program = build(device, shape)
        self._threads = shape.width if shape.gpu else 1
        # A CPU's lone worker would take a launch for a whole job, and not for a round.
        self._cores = 0 if shape.gpu else max(device.max_compute_units, 2)
        share = int(device.global_mem_size * _MEMORY_SHARE)
        self._most_bytes = min(share, device.max_mem_alloc_size, _MOST_BYTES)
        self.most_blocks = int(device.global_mem_size * _AUDIO_SHARE) // _BLOCK_BYTES  # unread
        context = self._program.context
        self._arenas, self._outputs = BufferPool(context), BufferPool(context)
        # A card has few queues of its own, and a read must not stand behind a wave's launches.
        self._reading, self._rooms = cl.CommandQueue(context), list[Audio]()
        self._launchers: list[tuple[cl.CommandQueue, cl.Kernel]] = []
        self._line, self._lock = deque[_Waiting](), threading.Lock()
        self._running = set[int]()  # the threads whose waves still fill the card
        self._pool = Pool(_MOST_WAVES, "gcnsynth-wave")
        leak_in_children(self)

    def capacity(self, tables: Tables) -> int:
        """How many slices of such a piano can be played at once."""
        return _WAVES * min(_MOST_PIANOS, max(self._most_bytes // piano_bytes(tables, _SEGMENT), 1))

    def submit(
        self, pianos: Iterable[tuple[Tables, Slice]], *, urgent: bool = False
    ) -> list[Future[Played]]:
        """Put slices in line. Cancel the futures of those that are no longer wanted.

        `urgent` ones do not wait for company.
        """
        refuse_forked_child()
        new = [_Waiting(tables, each, urgent, Future()) for tables, each in pianos]
        with self._lock:
            self._line += new
        for _ in range(min(len(new), _WAVES)):
            self._pool.submit(self._work)
        return [each.future for each in new]

    def read(self, played: Played) -> Iterator[Audio]:
        """The audio in chunks. The caller may change each, until it asks for the next."""
        refuse_forked_child()
        with explained(self.device):
            try:
                room = self._rooms.pop()
            except IndexError:
                room = pinned(self._reading, _READ_FRAMES)
            try:
                for first in played.frames[::_READ_FRAMES]:
                    chunk, place = room[: played.frames.stop - first], first * _FRAME_BYTES
                    cl.enqueue_copy(self._reading, chunk, played.output.buffer, src_offset=place)
                    yield chunk
            finally:
                self._rooms.append(room)

    def _work(self) -> None:
        while wave := self._next_wave():
            try:
                with explained(self.device):
                    self._run(wave)
            except Exception as error:  # it is raised in the threads that wait
                for each in wave:
                    if not each.future.done():
                        each.future.set_exception(error)
            self._running.discard(threading.get_ident())

    def _next_wave(self) -> list[_Waiting]:
        """The longest first, so that the launches can shrink as slices end."""
        wave, size, audio = list[_Waiting](), 0, 0
        with self._lock:
            waiting, running = len(self._line), len(self._running)
            urgent = waiting < _WORTH_A_WAVE and any(each.urgent for each in self._line)
            if not urgent and (running >= _WAVES or waiting < _WORTH_A_WAVE * running):
                return []
            while self._line and len(wave) < _MOST_PIANOS:
                first = self._line[0]
                size += piano_bytes(first.tables, _SEGMENT) + first.slice.events.nbytes
                audio += first.slice.blocks * _BLOCK_BYTES
                if wave and max(size, audio) > self._most_bytes:
                    break
                if self._line.popleft().future.set_running_or_notify_cancel():
                    wave.append(first)
            if wave:
                self._running.add(threading.get_ident())
        return sorted(wave, key=lambda each: -each.slice.blocks)

    def _run(self, wave: list[_Waiting]) -> None:
        # A small wave has room for longer segments, and so for fewer launches.
        small = sum(piano_bytes(each.tables, 2 * _SEGMENT) for each in wave) < self._most_bytes / 2
        pianos = [(each.tables, each.slice) for each in wave]
        arena = lay_out_many(pianos, _SEGMENT * (2 if small else 1))
        try:
            queue, kernel = self._launchers.pop()
        except IndexError:
            queue = cl.CommandQueue(self._program.context)
            kernel = launcher(self._program)
        buffer, output = self._arenas.take(arena.size), _Output(self._outputs, arena.slots[-1])
        zeros = arena.zeros
        cl.enqueue_fill_buffer(queue, buffer, bytes(4), zeros.start, zeros.stop - zeros.start)
        # pyopencl waits for a copy when its event is dropped, so the events are kept.
        copies = [
            cl.enqueue_copy(queue, buffer, piece, dst_offset=place, is_blocking=False)
            for place, piece in arena.pieces
        ]
        set_rounds = partial(kernel.set_args, buffer, None, output.buffer, bytes(16))
        ends = np.maximum.accumulate(arena.rounds[::-1]).tolist()  # of the last piano first
        workers, released = self._cores or arena.tasks, 0
        for event, rounds in _one_behind(self._bursts(queue, kernel, set_rounds, ends, workers)):
            _wait(event)
            while released < len(wave) and ends[released] <= rounds:
                released += 1
                index = len(wave) - released
                first, end = arena.slots[index] + wave[index].slice.pre_roll, arena.slots[index + 1]
                wave[index].future.set_result(Played(output, range(first * BLOCK, end * BLOCK)))
            if len(wave) - released <= _THIN * len(wave) and threading.get_ident() in self._running:
                self._running.discard(threading.get_ident())
                with suppress(RuntimeError):  # the program is ending
                    self._pool.submit(self._work)
        del copies
        self._arenas.give(buffer)
        self._launchers.append((queue, kernel))

    def _bursts(
        self,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        set_rounds: Callable[[bytes], None],
        ends: list[int],
        workers: int,
    ) -> Iterator[tuple[cl.Event, int]]:
        """Queue some rounds at each step. Yields the last launch, and the rounds so far."""
        for rounds in range(1, ends[-1] + 1):
            pianos = len(ends) - bisect_right(ends, rounds - 1)
            set_rounds(struct.pack("<2I", rounds - 1, rounds))
            size = pianos * self._threads, workers
            event = cl.enqueue_nd_range_kernel(queue, kernel, size, (self._threads, 1))
            if rounds % _BURST == 0 or rounds == ends[-1]:
                queue.flush()
                yield event, rounds


def _wait(event: cl.Event) -> None:
    """NVIDIA's driver would spin on a core, which the writers of files need."""
    start = time.perf_counter()
    while event.command_execution_status > cl.command_execution_status.COMPLETE:
        time.sleep(max(_POLL_S, _POLL_SHARE * (time.perf_counter() - start)))
    event.wait()  # which raises if the launch failed


def _one_behind(bursts: Iterator[tuple[cl.Event, int]]) -> Iterator[tuple[cl.Event, int]]:
    """Each burst once the next is queued, so that the card has work while the host waits."""
    last = next(bursts)
    for burst in bursts:
        yield last
        last = burst
    yield last
