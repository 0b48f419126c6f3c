"""The pool of processes that a batch uses."""

import fcntl

from gcnsynth.system.workers import worker_processes


def test_results_come_back_through_a_wide_pipe():
    """The pipe is a private part of the pool. If Python moves it, batches only get slower."""
    with worker_processes(1, "os", "resume") as pool:
        assert fcntl.fcntl(pool._result_queue._reader, fcntl.F_GETPIPE_SZ) == 1 << 20
        assert pool.submit(bytes, 3 << 20).result() == bytes(3 << 20)
