"""Worker processes, over a socket and over the pipes that Windows gets."""

import os
import platform
import time
from contextlib import closing

import numpy as np
import pytest

from gcnsynth.system import workers as module
from gcnsynth.system.workers import Line, WorkerLostError, in_turn, workers


@pytest.fixture(params=sorted({module._SOCKETS, False}), ids=lambda each: f"sockets={each}")
def two(request, monkeypatch):
    monkeypatch.setattr(module, "_SOCKETS", request.param)
    with workers(2, "os") as started:
        yield started


def test_calls_return_and_raise_in_order_and_printing_does_no_harm(two):
    large = np.arange(1 << 20, dtype=np.float32)
    answer = two[0].call(np.negative, large)
    assert np.array_equal(answer, -large) and answer.flags.writeable
    assert two[0].call(os.write, 1, b"noise\r\n") == 7
    assert two[0].call(bytes, b"\r\n\x1a\n") == b"\r\n\x1a\n"
    with pytest.raises(ValueError, match="literal"):
        two[0].call(int, "x")
    assert list(in_turn(abs, range(0, -9, -1), two)) == list(range(9))


def test_a_line_goes_round_a_busy_worker_and_a_lost_one_is_an_error(two):
    with closing(Line(two)) as line:
        stuck = line.submit(time.sleep, 600)
        assert len({line.submit(os.getpid).result() for _ in range(4)}) == 1
        with pytest.raises(WorkerLostError):
            line.submit(os._exit, 1).result()
        for each in two:
            each.close()
        for future in stuck, line.submit(int):
            with pytest.raises(WorkerLostError):
                future.result()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's malloc is told")
def test_a_worker_uses_the_pages_of_freed_arrays_again():
    faults = "__import__('resource').getrusage(0).ru_minflt"
    arrays = "len([bytearray(1 << 20) for _ in range(64)])"
    with workers(1, "os") as (worker,):
        first, second = (worker.call(eval, f"{arrays} and {faults}") for _ in range(2))
    assert second - first < 1000  # of 16,384 pages
