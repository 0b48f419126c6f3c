"""Plays the same music on the assembly kernel and on another engine, in steps of rising risk."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.gcn.runtime import Runtime
from gcnsynth.backends.interface import Engine, Request
from gcnsynth.backends.mailbox import IDLE_S
from gcnsynth.engine import action
from gcnsynth.errors import BackendError
from gcnsynth.layout import BLOCK, KEYS, LOWEST_KEY
from gcnsynth.midi import protocol
from gcnsynth.tables import Audio, Tables

AGREEMENT_DB = -70.0

# Engines drop dead modes in groups of different size, which must not look like a faulty card.
_SKIP = action.SKIP / 100


def compare(audio: Audio, reference: Audio) -> str:
    """Say how well two recordings agree, or raise `BackendError` if they do not."""
    error, level = (np.sum(np.square(x, dtype=float)) for x in (audio - reference, reference))
    with np.errstate(all="ignore"):
        error_db = max(10 * np.log10(error / level), -200.0)
    if not error_db < AGREEMENT_DB:
        raise BackendError(f"differs from cpu by {error_db:.0f} dB; {AGREEMENT_DB:.0f} is allowed")
    return f"agrees with cpu to {error_db:.0f} dB"


def self_test(
    open_runtime: Callable[[], Runtime],
    open_reference: Callable[[], Engine],
    tables: Tables,
    blocks: int = 256,
) -> Iterator[str]:
    """Yield a line for each step that passes, and raise `BackendError` at the first that fails.

    Each step plays at most `blocks` blocks, and each wait ends with the runtime's time-out.
    """
    with (
        closing(open_reference()) as reference,
        closing(GcnEngine(open_runtime(), tables, Request(), waves=1)) as engine,
    ):
        yield _EnginePair(engine, reference, tables).play("one wave", jobs=1, blocks=2)

    runtime = open_runtime()
    with (
        closing(GcnEngine(runtime, tables, Request())) as engine,
        closing(open_reference()) as reference,
    ):
        pair, long = _EnginePair(engine, reference, tables), min(blocks, engine.max_blocks)
        yield pair.play(f"{engine.waves} waves", jobs=1, blocks=long)
        yield pair.play("live jobs", jobs=blocks, blocks=1)
        engine.stop()
        yield pair.play("after a stop", jobs=1, blocks=long)
        deadline = time.perf_counter() + runtime.timeout_s
        while runtime.running():
            if time.perf_counter() > deadline:
                raise BackendError("the kernel does not leave when the host falls silent")
            time.sleep(IDLE_S / 100)
        yield pair.play("after a time-out", jobs=1, blocks=long)


class _EnginePair:
    """Two engines that are given the same events."""

    def __init__(self, engine: Engine, reference: Engine, tables: Tables) -> None:
        self._engine, self._reference = engine, reference
        self._action, self._rate = action.Action(tables, _SKIP), tables.rate
        self._block = self._steps = 0

    def play(self, step: str, jobs: int, blocks: int) -> str:
        """Strike every key, let every third go, move the pedals, and compare what follows."""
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
        events = self._action.take()
        try:
            start = time.perf_counter()
            audio = self._run(self._engine, events, jobs, blocks)
            speed = len(audio) / self._rate / (time.perf_counter() - start)
            verdict = compare(audio, self._run(self._reference, events, 1, jobs * blocks))
        except BackendError as error:
            raise BackendError(f"{step}: {error}") from error
        self._block += jobs * blocks
        return f"{step}: {verdict}, at {speed:.3g} times real time"

    def _run(self, engine: Engine, events: bytes, jobs: int, blocks: int) -> Audio:
        chunks = []
        for job in range(jobs):
            engine.submit(self._block + job * blocks, blocks, b"" if job else events)
            chunks.append(engine.collect().copy())
        return np.concatenate(chunks)
