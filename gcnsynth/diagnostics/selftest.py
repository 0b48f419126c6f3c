"""Plays the same music on the assembly kernel and on another engine, in steps of rising risk."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

import numpy as np

from gcnsynth.backends import trial
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.gcn.hardware import HipRuntime
from gcnsynth.backends.interface import Engine, Request
from gcnsynth.backends.mailbox import IDLE_S, LIFE_S, WATCHDOG_S
from gcnsynth.backends.trial import AGREEMENT_DB
from gcnsynth.engine import action
from gcnsynth.errors import BackendError
from gcnsynth.layout import BLOCK, KEYS, LOWEST_KEY
from gcnsynth.midi import protocol
from gcnsynth.system.threads import settle
from gcnsynth.tables import Audio, Tables

# Engines drop dead modes in groups of different size, which must not look like a faulty card.
_SKIP = action.SKIP / 100
_PREEMPTION_TRIES = 3  # a busy host may miss the life of one launch


def compare(audio: Audio, reference: Audio) -> str:
    """Say how well two recordings agree, or raise `BackendError` if they do not."""
    error_db = trial.error_db(audio, reference)
    if not error_db < AGREEMENT_DB:
        raise BackendError(f"differs from cpu by {error_db:.0f} dB; {AGREEMENT_DB:.0f} is allowed")
    return f"agrees with cpu to {error_db:.0f} dB"


def self_test(
    open_runtime: Callable[[], HipRuntime],
    open_reference: Callable[[], Engine],
    tables: Tables,
    blocks: int = 256,
) -> Iterator[str]:
    """Yield a line for each step that passes, and raise `BackendError` at the first that fails.

    A step plays about `blocks` blocks, and each wait ends with the runtime's time-out.
    """
    with _open_pair(open_runtime(), open_reference, tables, waves=1) as pair:
        yield pair.step("one wave", lambda: pair.play(1, 2))

    with _open_pair(open_runtime(), open_reference, tables) as pair:
        long = min(blocks, pair.engine.max_blocks)
        yield pair.step(f"{pair.engine.waves} waves", lambda: pair.play(1, long))
        yield pair.step("live jobs", lambda: pair.play(blocks, 1))
        for name, upset in {
            "after a stop": pair.engine.stop,
            "after a time-out": lambda: _fall_silent(pair.runtime),
            "after a hand-over": lambda: _outlive_a_launch(pair, blocks),
            "after a preemption": lambda: _preempt_at_the_barrier(pair),
        }.items():
            yield pair.step(name, upset, lambda: pair.play(1, long))


class _EnginePair:
    """Two engines that are given the same events."""

    def __init__(
        self, runtime: HipRuntime, engine: GcnEngine, reference: Engine, tables: Tables
    ) -> None:
        self.runtime, self.engine, self._reference = runtime, engine, reference
        self._action, self._rate = action.Action(tables, _SKIP), tables.rate
        self._block = self._steps = 0
        self._events, self._busy_s = b"", 0.0
        self._heard: list[Audio] = []

    def step(self, name: str, *parts: Callable[[], None]) -> str:
        """Strike the keys, do the parts, and compare all that they have played."""
        first, self._events, self._heard, self._busy_s = self._block, self._strike(), [], 0.0
        try:
            for part in parts:
                part()
            audio = np.concatenate(self._heard)
            self._reference.submit(first, self._block - first, self._events)
            verdict = compare(audio, self._reference.collect())
        except BackendError as error:
            raise BackendError(f"{name}: {error}") from error
        return f"{name}: {verdict}, at {len(audio) / self._rate / self._busy_s:.3g} times real time"

    def play(self, jobs: int, blocks: int) -> None:
        """Play on the card. A step's first job has its events."""
        start = time.perf_counter()
        for _ in range(jobs):
            self.engine.submit(self._block, blocks, b"" if self._heard else self._events)
            self._heard.append(self.engine.collect().copy())
            self._block += blocks
        self._busy_s += time.perf_counter() - start

    def _strike(self) -> bytes:
        """Strike every key, let every third go, and move the pedals."""
        self._steps += 1
        frame, depth = self._block * BLOCK, 127 if self._steps % 2 else 50
        keys = range(LOWEST_KEY, LOWEST_KEY + KEYS)
        self._action.play(
            [
                (frame, protocol.CONTROL_CHANGE, protocol.SUSTAIN, depth),
                (frame, protocol.CONTROL_CHANGE, protocol.SOFT, 127 - depth),
                *((frame + n // 2, protocol.NOTE_ON, key, 30 + n) for n, key in enumerate(keys)),
                *((frame + BLOCK - 1, protocol.NOTE_OFF, key, 0) for key in keys[::3]),
            ]
        )
        return self._action.take()


@contextmanager
def _open_pair(
    runtime: HipRuntime,
    open_reference: Callable[[], Engine],
    tables: Tables,
    waves: int | None = None,
) -> Iterator[_EnginePair]:
    engine = GcnEngine(runtime, tables, Request(), waves=waves)
    try:
        with closing(open_reference()) as reference:
            yield _EnginePair(runtime, engine, reference, tables)
    except BaseException:
        with suppress(BackendError):  # A hung kernel fails here again, which would hide the step.
            engine.close()
        raise
    engine.close()


def _fall_silent(runtime: HipRuntime) -> None:
    """Send nothing, until all launches have left by themselves."""
    deadline = time.perf_counter() + runtime.timeout_s
    while (in_time := time.perf_counter() < deadline) and runtime.running():
        time.sleep(IDLE_S / 100)
    if not in_time and runtime.running():
        raise BackendError("the kernel does not leave when the host falls silent")


def _start_a_patient_launch(pair: _EnginePair) -> Callable[[], bool]:
    """Start one that no pause of the host's can end. Returns a test of whether it is still on."""
    pair.engine.stop()
    pair.engine.patient, before = True, pair.engine.last_to_leave
    pair.play(1, 1)
    return lambda: pair.engine.last_to_leave == before


def _outlive_a_launch(pair: _EnginePair, jobs: int) -> None:
    """Spread so many jobs over a launch's life, and go on until its successor has taken over."""
    resident = _start_a_patient_launch(pair)
    deadline = time.perf_counter() + WATCHDOG_S
    while resident() and time.perf_counter() < deadline:
        time.sleep(LIFE_S / jobs)
        pair.play(1, 1)
    if resident():
        raise BackendError(
            f"the kernel has held the card for {WATCHDOG_S:g} s, and should leave after {LIFE_S:g}"
        )


def _preempt_at_the_barrier(pair: _EnginePair) -> None:
    """Between jobs, all waves but the one that polls are waiting at the barrier."""
    for _ in range(_PREEMPTION_TRIES):
        resident = _start_a_patient_launch(pair)
        _preempt(pair.runtime)
        if resident():
            return
    raise BackendError("the driver does not preempt the kernel, but waits for it to leave")


def _preempt(runtime: HipRuntime) -> None:
    """The call may never return, so it gets a thread that nothing has to wait for."""
    outcome: Future[None] = Future()
    threading.Thread(target=settle, args=(outcome, runtime.preempt), daemon=True).start()
    try:
        outcome.result(runtime.timeout_s)
    except TimeoutError:
        raise BackendError(f"the driver has not answered in {runtime.timeout_s:g} s") from None
