"""Computes each buffer shortly before it is due, in a thread of its own.

The audio callback then only copies, and need not wait for ever if the engine is stuck. That
matters on JACK, which repeats the last buffer of a stuck callback as a loud buzz.
"""

import queue
import threading
import time
from collections.abc import Callable

from gcnsynth.errors import BackendError
from gcnsynth.live.status import Meters
from gcnsynth.tables import Audio

LEAD = 0.5  # of a period: it adds that much latency, and that much time to absorb a hiccup

_WAIT_PERIODS, _LEAST_WAIT_S = 2, 0.01
_LOAD_MEMORY_S = 0.5
_TIMEOUT_TICKS = 30  # counted in ticks, so that a pause of this very process is not a failure


class Worker:
    """Calls `compute(frames, moment)` for each buffer, at the moment that is `LEAD` before it.

    Once the buffer is handed on, `work_ahead` gets the time until the next.
    """

    def __init__(
        self,
        compute: Callable[[int, float], Audio],
        rate: int,
        meters: Meters,
        work_ahead: Callable[[], None] = lambda: None,
    ) -> None:
        self._compute, self._work_ahead = compute, work_ahead
        self._rate, self._meters = rate, meters
        self._jobs: queue.SimpleQueue[tuple[int, float]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Audio] = queue.SimpleQueue()
        self._needed = threading.Event()  # the callback has come early
        self._requested = self._overdue = False
        self._overdue_ticks = 0
        self._failure: Exception | None = None
        threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        meters = self._meters
        try:
            while True:
                frames, moment = self._jobs.get()
                self._needed.wait(moment - time.perf_counter())
                begun, period_s = time.perf_counter(), frames / self._rate
                self._results.put(self._compute(frames, moment))
                self._work_ahead()
                load = (time.perf_counter() - begun) / period_s
                meters.load += (load - meters.load) * min(1, period_s / _LOAD_MEMORY_S)
        except Exception as error:
            self._failure = error

    def fill(self, out: Audio, due: float) -> bool:
        """For the audio callback. It leaves `out` silent if the engine is late or has failed."""
        period_s = len(out) / self._rate
        if self._requested:
            self._needed.set()
            wait_s = 0 if self._overdue else max(_WAIT_PERIODS * period_s, _LEAST_WAIT_S)
            try:
                audio = self._results.get(timeout=wait_s)
            except queue.Empty:
                self._overdue = True
                return False
            self._overdue, self._overdue_ticks = False, 0
            if len(audio) == len(out):  # JACK's period can change
                out[:] = audio
        self._needed.clear()
        self._requested = True
        self._jobs.put((len(out), due + (1 - LEAD) * period_s))
        return True

    def check(self) -> None:
        """Call this at each tick. It raises the engine's failure."""
        if self._failure:
            raise self._failure
        self._overdue_ticks += self._overdue
        if self._overdue_ticks > _TIMEOUT_TICKS:
            raise BackendError("the engine has stopped answering")
