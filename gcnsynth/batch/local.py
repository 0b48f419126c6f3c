"""Runs a batch on this machine: a thread for each file under way, all sharing one device."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager
from itertools import islice

from gcnsynth.batch.job import BatchSpec, Job, run_job
from gcnsynth.batch.manifest import Entry
from gcnsynth.batch.variation import varied_tables
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.errors import BackendError
from gcnsynth.files.export import Watcher
from gcnsynth.system.process import environment, exit_with_parent

# A GPU needs several files' kernels to fill it, and a core for each file's host work. A CPU is
# filled by one file, and a second covers the pauses of the first.
GPU_THREADS = 12
MOST_BUILDERS = 8

_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class _Stopper(Watcher):
    def __init__(self) -> None:
        self.stop = threading.Event()

    def rendered(self, frames: int) -> None:
        if self.stop.is_set():
            raise CancelledError

    def wrote(self, audio: object) -> None:
        self.rendered(0)


def run_locally(
    jobs: Sequence[Job], batch: BatchSpec, threads: int | None, say: Callable[[str], None]
) -> Generator[tuple[Job, Entry], None, None]:
    """Yield each job with its outcome. Closing the generator abandons the files under way."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    # NVIDIA's driver reads this as it starts. By default only 8 queues overlap on the card.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "16")
    with ExitStack() as stack:
        ahead = min(MOST_BUILDERS, max(cores // 2, 1), len(jobs))
        building = stack.enter_context(builders(ahead)) if batch.vary else None
        backend, device = _find_device(batch)
        batch = batch.pinned(backend)
        sound = batch.file.sound
        threads = threads or (cores if backend == "cpu" else min(GPU_THREADS, cores))
        threads = min(threads, len(jobs))
        say(f"rendering on {backend} ({device}), {threads} at a time")

        pool, stopper, shared = ThreadPoolExecutor(threads), _Stopper(), sound.tables()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopper.stop.set)
        if building:  # Threads that wait for a piano are released first.
            stack.callback(building.shutdown, wait=False, cancel_futures=True)

        def start(job: Job) -> Future[Entry]:
            built = (
                building.submit(varied_tables, sound, job.seed, batch.vary) if building else None
            )
            return pool.submit(
                run_job, job, batch, built.result if built else lambda: shared, stopper
            )

        # Only so many are started that pianos are ready in time, without piling up in memory.
        waiting, window = iter(jobs), threads + 2 * ahead
        started: dict[Future[Entry], Job] = {}
        while started := started | {start(j): j for j in islice(waiting, window - len(started))}:
            for future in wait(started, return_when=FIRST_COMPLETED).done:
                yield started.pop(future), future.result()


def _find_device(batch: BatchSpec) -> tuple[str, str]:
    """The back end and the device that an engine gets, so that "auto" is settled once."""
    pipeline = Pipeline(batch.file.sound, throughput=True)
    pipeline.close()
    return pipeline.engine.backend, pipeline.engine.device


@contextmanager
def builders(count: int) -> Iterator[Executor]:
    """Processes that build varied pianos, which in threads would fight over the GIL.

    They all start at once, and never outlive this one.
    """
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context, initializer=exit_with_parent)
    try:
        with _child_settings():
            for _ in range(count):  # a process is started for each task that finds none idle
                pool.submit(int)
        yield pool
    except BrokenExecutor as error:
        raise BackendError(
            "a process that builds pianos was killed; run again to resume"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _child_settings() -> Iterator[None]:
    """What a process needs from its first moment: BLAS in one thread, and Ctrl-C blocked."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with environment(**_ONE_THREAD):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
