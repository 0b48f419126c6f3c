"""Runs a batch on this machine.

Worker processes prepare the files, the scheduler gets their scores played, and threads write
them, mostly outside the GIL.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

from gcnsynth.batch.job import BatchSpec, Job, Prepared, prepare, run_job
from gcnsynth.batch.manifest import Entry
from gcnsynth.engine.scheduler import start_together, survey
from gcnsynth.files.export import Watcher
from gcnsynth.system.process import cores
from gcnsynth.system.workers import Line, workers

_MOST_WORKERS = 8
_POLL_S = 0.2  # On Windows, Ctrl-C does not end a wait.
_STARTERS = 3  # threads
_FEW = 2  # cores or files, with which a process costs more than it saves


class _Stopper(Watcher):
    def __init__(self) -> None:
        self.stop = threading.Event()

    def rendered(self, frames: int) -> None:
        if self.stop.is_set():
            raise CancelledError

    def wrote(self, audio: object) -> None:
        self.rendered(0)


def run_locally(
    jobs: Sequence[Job], batch: BatchSpec, at_once: int | None, say: Callable[[str], None]
) -> Generator[tuple[Job, Entry], None, None]:
    """Yield each job with its outcome. Closing the generator abandons the files under way."""
    count, sound = min(_MOST_WORKERS, max(cores() // 2, 1), len(jobs)), batch.file.sound
    # A CPU plays so much slower than Python prepares that only new pianos are worth a process.
    if not (batch.vary or (sound.backend != "cpu" and min(cores(), len(jobs)) > _FEW)):
        count = 0
    with ExitStack() as stack:
        processes = stack.enter_context(workers(count, __name__))
        preparing = stack.enter_context(closing(Line(processes))) if count else None
        device, shared = survey(sound), sound.tables()
        batch = batch.pinned(device.backend)
        at_once = min(at_once or device.scores_at_once, len(jobs))
        say(f"rendering on {device.backend} ({device.name}), {at_once} at a time")

        starter, stopper = ThreadPoolExecutor(_STARTERS), _Stopper()
        writers = ThreadPoolExecutor(min(at_once, cores() + 1) if device.sliced else at_once)
        for pool in writers, starter:
            stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopper.stop.set)
        for process in processes:  # Threads that wait for a file are released first.
            stack.callback(process.close)

        def receive(sent: Future[Prepared]) -> Prepared:
            if not (prepared := sent.result()).own_piano:
                prepared.score.tables = shared
            return prepared

        def start(job: Job) -> Future[Entry]:
            prepared: Callable[[], Prepared] = partial(prepare, job, batch)
            if preparing:
                prepared = partial(receive, preparing.submit(_prepare, job, batch, device.sliced))
            if device.sliced:
                prepared = starter.submit(_launched, prepared).result
            return writers.submit(run_job, job, batch, prepared, stopper)

        # Only so many are started that they are ready in time, without piling up in memory.
        window = at_once if device.sliced else at_once + count + 1
        waiting = iter(_mixed(jobs) if device.sliced else jobs)
        started: dict[Future[Entry], Job] = {}
        while started := started | {start(j): j for j in islice(waiting, window - len(started))}:
            for future in wait(started, _POLL_S, FIRST_COMPLETED).done:
                yield started.pop(future), future.result()


def _launched(get: Callable[[], Prepared]) -> Prepared:
    """A file's slices go to the card at once, and need no thread until they are played."""
    start_together([(prepared := get()).rendering.stream])
    return prepared


def _mixed(jobs: Sequence[Job]) -> list[Job]:
    """Long files keep the card busy and short ones the host, so the two take turns."""
    return [jobs[~(n // 2) if n % 2 else n // 2] for n in range(len(jobs))]


def _prepare(job: Job, batch: BatchSpec, sliced: bool) -> Prepared:
    """In a worker. Tables that the parent has are not sent back."""
    prepared = prepare(job, batch)
    if sliced:
        prepared.score.work_ahead()
    if not prepared.own_piano:
        prepared.score.tables = prepared.score.tables.for_scores()
    return prepared
