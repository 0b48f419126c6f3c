"""Runs a batch on this machine: a thread for each file under way, all sharing one device."""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import islice

from gcnsynth.batch.builders import builders
from gcnsynth.batch.job import Job, Order, perform
from gcnsynth.batch.manifest import Entry
from gcnsynth.batch.variation import specimen_tables
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.files.export import Watcher

# A GPU needs several files' kernels to fill it, and a core for each file's host work. A CPU is
# filled by one file, and a second covers the pauses of the first.
GPU_THREADS, CPU_THREADS = 12, 2
MOST_BUILDERS = 8


class _Stopper(Watcher):
    def __init__(self) -> None:
        self.stop = threading.Event()

    def rendered(self, frames: int) -> None:
        if self.stop.is_set():
            raise CancelledError

    def wrote(self, audio: object) -> None:
        self.rendered(0)


def run_locally(
    jobs: Sequence[Job], order: Order, threads: int | None, say: Callable[[str], None]
) -> Generator[tuple[Job, Entry], None, None]:
    """Yield each job with its outcome. Closing the generator abandons the files under way."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    # NVIDIA's driver reads this as it starts. By default only 8 queues overlap on the card.
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "16")
    with ExitStack() as stack:
        ahead = min(MOST_BUILDERS, max(cores // 2, 1), len(jobs))
        building = stack.enter_context(builders(ahead)) if order.vary else None
        backend, device = _find_device(order)
        order = order.pinned(backend)
        sound = order.recipe.sound
        threads = threads or (CPU_THREADS if backend == "cpu" else min(GPU_THREADS, cores))
        threads = min(threads, len(jobs))
        say(f"rendering on {backend} ({device}), {threads} at a time")

        pool, stopper, shared = ThreadPoolExecutor(threads), _Stopper(), sound.tables()
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopper.stop.set)
        if building:  # Threads that wait for a piano are released first.
            stack.callback(building.shutdown, wait=False, cancel_futures=True)

        def start(job: Job) -> Future[Entry]:
            built = building.submit(specimen_tables, sound, job.seed) if building else None
            return pool.submit(
                perform, job, order, built.result if built else lambda: shared, stopper
            )

        # Only so many are started that pianos are ready in time, without piling up in memory.
        waiting, window = iter(jobs), threads + 2 * ahead
        started: dict[Future[Entry], Job] = {}
        while started := started | {start(j): j for j in islice(waiting, window - len(started))}:
            for future in wait(started, return_when=FIRST_COMPLETED).done:
                yield started.pop(future), future.result()


def _find_device(order: Order) -> tuple[str, str]:
    """The back end and the device that an engine gets, so that "auto" is settled once."""
    pipeline = Pipeline(order.recipe.sound, crowd=True)
    pipeline.close()
    return pipeline.engine.backend, pipeline.engine.device
