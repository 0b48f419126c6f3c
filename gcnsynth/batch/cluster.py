"""Runs a batch on a Dask cluster, whose workers see the same files under the same paths."""

import logging
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from gcnsynth.batch.job import BatchSpec, Job, failure, prepare, run_job
from gcnsynth.batch.manifest import Entry
from gcnsynth.errors import BackendError, OptionError
from gcnsynth.files.export import Watcher
from gcnsynth.system import advice
from gcnsynth.version import VERSION

try:
    import distributed
except ImportError as error:
    raise OptionError(f"--cluster needs Dask: {advice.extra('cluster')}") from error

CONNECT_S = 10.0

_dask: Any = distributed  # its interface is only partly typed


def run_on_cluster(
    jobs: Sequence[Job], batch: BatchSpec, address: str, say: Callable[[str], None]
) -> Generator[tuple[Job, Entry], None, None]:
    """Yield each job with its outcome. The scheduler gives a dead worker's jobs to the others."""
    batch = batch.pinned(batch.file.sound.backend)  # "auto" is for each worker to settle
    with _connected(address) as client:
        workers = len(client.nthreads())
        say(f"rendering on the cluster at {address}, which has {workers or 'as yet no'} workers")
        run, release = uuid.uuid4().hex, VERSION
        started = {
            client.submit(
                partial(_work, _with_whole_paths(job), batch, release),
                key=f"gcnsynth-{run}-{index}",
                priority=-index,
            ): job
            for index, job in enumerate(jobs)
        }
        done = _dask.as_completed(started, client.loop, with_results=True, raise_errors=False)
        for future, result in done:
            job = started.pop(future)
            if isinstance(result, CancelledError):
                raise BackendError(f"{address}: the cluster has gone, or has cancelled the batch")
            future.release()  # or the death of the worker that holds it would run the job again
            yield job, result if isinstance(result, dict) else failure(job, result[1])


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with ExitStack() as stack:
        logging.disable()  # Dask logs a traceback for each failure that it also reports to us.
        stack.callback(logging.disable, logging.NOTSET)
        try:
            client = _dask.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise BackendError(f"{address}: cannot reach a Dask scheduler: {error}") from error
        yield stack.enter_context(client)


def _with_whole_paths(job: Job) -> Job:
    return replace(job, source=job.source.absolute(), folder=job.folder.absolute())


def _work(job: Job, batch: BatchSpec, release: str) -> Entry:
    if release != VERSION:
        raise BackendError(f"a worker has gcnsynth {VERSION}, not {release}")
    return run_job(job, batch, partial(prepare, job, batch), _UntilCancelled())


class _UntilCancelled(Watcher):
    """Dask cannot stop a running task, which would go on for nothing and leave its parts."""

    def __init__(self) -> None:
        worker = _dask.get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def rendered(self, frames: int) -> None:
        if self._task.state == "cancelled":
            raise CancelledError
