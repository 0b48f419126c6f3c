"""Computes each buffer in a thread for which the audio callback need not wait for ever.

While a callback is stuck, JACK repeats its last buffer, which is a loud buzz.
"""

import queue
import threading
import time
from collections.abc import Callable

from gcnsynth.errors import BackendError
from gcnsynth.live.audio import PATIENCE_TICKS
from gcnsynth.live.meters import Meters
from gcnsynth.live.realtime import Gaps
from gcnsynth.tables import Audio

_WAIT_PERIODS, _LEAST_WAIT_S = 2, 0.01
_LOAD_MEMORY_S = 0.5


class Worker:
    """`compute(frames, due)` runs once for each `fill`, unless the one before is still running."""

    def __init__(self, compute: Callable[[int, float], Audio], rate: int, meters: Meters) -> None:
        self._compute, self._rate, self._meters = compute, rate, meters
        self._jobs: queue.SimpleQueue[tuple[int, float]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Audio] = queue.SimpleQueue()
        self._overdue = False
        self._overdue_ticks = 0
        self._failure: Exception | None = None
        self.gaps = Gaps()
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        try:
            while True:
                self._results.put(self._compute(*self._jobs.get()))
        except Exception as error:
            self._failure = error

    def fill(self, out: Audio, due: float) -> bool:
        """For the audio callback. It leaves `out` silent if the engine is late or has failed."""
        begun, period_s = time.perf_counter(), len(out) / self._rate
        if not self._overdue:
            self._jobs.put((len(out), due))
        try:
            audio = self._results.get(
                not self._overdue, max(_WAIT_PERIODS * period_s, _LEAST_WAIT_S)
            )
        except queue.Empty:
            self._overdue = True
            return False
        self._overdue, self._overdue_ticks = False, 0
        if len(audio) == len(out):  # a late buffer may be from before the period changed
            out[:] = audio
        load = (time.perf_counter() - begun) / period_s
        self._meters.load += (load - self._meters.load) * min(1, period_s / _LOAD_MEMORY_S)
        self.gaps.open(period_s)
        return True

    def check(self) -> None:
        """Call this at each tick. It raises the engine's failure."""
        if self._failure:
            raise self._failure
        self._overdue_ticks += self._overdue
        if self._overdue_ticks > PATIENCE_TICKS:
            raise BackendError("the engine has stopped answering")
