"""The OpenCL kernel against the float64 model, in each of its builds."""

import functools
import time
import weakref
from contextlib import closing
from itertools import cycle

import numpy as np
import pytest
from playing import (
    blocks_in,
    control,
    error_db,
    events_of,
    everything,
    off,
    on,
    run,
    small_tables,
)

from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.interface import Request
from gcnsynth.backends.mailbox import ResidentEngine
from gcnsynth.backends.model64 import Model64
from gcnsynth.backends.opencl import launches
from gcnsynth.backends.opencl.launches import LaunchEngine
from gcnsynth.backends.opencl.program import Shape, find_devices
from gcnsynth.engine.options import Sound

AGREEMENT_DB = -70
BLOCKS = blocks_in(1.5)
each_width = pytest.mark.parametrize("shape", [Shape(8, 4), Shape(16, 8)], ids=["avx2", "avx512"])


@functools.cache
def scene():
    tables = small_tables()
    events = events_of(tables, everything(1.5))
    return tables, events, run(Model64(tables), events, BLOCKS)


@functools.cache
def whole_piano_scene():
    tables = Sound().tables()
    messages = [control(0, 64, 127), control(0.05, 67, 90), control(0.15, 64, 50)]
    for n, key in enumerate(range(21, 109, 2)):
        messages += [on(n * 0.003, key, 20 + 5 * n % 107), off(0.1 + n * 0.003, key)]
    events = events_of(tables, messages)
    return tables, events, run(Model64(tables), events, blocks_in(0.25))


def play(backend, tables, events, blocks, request=None, **options):
    with closing(open_engine(backend, tables, request)) as engine:
        return run(engine, events, blocks, **options)


def test_a_small_piano_agrees_with_the_model(backend):
    tables, events, reference = scene()
    assert error_db(play(backend, tables, events, BLOCKS), reference) < AGREEMENT_DB


def test_the_whole_piano_agrees_with_the_model(backend):
    tables, events, reference = whole_piano_scene()
    assert error_db(play(backend, tables, events, blocks_in(0.25)), reference) < AGREEMENT_DB


@pytest.mark.parametrize("rate", [44100, 192000])
def test_other_rates_agree_with_the_model(backend, rate):
    tables = small_tables((36, 84), rate)
    events = events_of(tables, [on(0, 36, 110), on(0.01, 84, 110), off(0.1, 36)])
    reference = run(Model64(tables), events, 400)
    assert error_db(play(backend, tables, events, 400), reference) < AGREEMENT_DB


@each_width
def test_each_vector_width_agrees_with_the_model(shape):
    if not (devices := find_devices("cpu")):
        pytest.skip("no OpenCL CPU")
    tables, events, reference = scene()
    with closing(LaunchEngine(devices[0], shape, tables, Request())) as engine:
        assert error_db(run(engine, events, BLOCKS), reference) < AGREEMENT_DB


def test_a_gpu_worker_of_64_lanes_agrees_with_the_model(gpu):
    tables, events, reference = scene()
    with closing(LaunchEngine(gpu, Shape(64, 4, gpu=True), tables, Request())) as engine:
        assert error_db(run(engine, events, BLOCKS), reference) < AGREEMENT_DB


@pytest.mark.parametrize("job", [1, 7, 65, 700])
def test_output_does_not_depend_on_the_length_of_jobs(backend, job):
    tables, events, _ = scene()
    whole = play(backend, tables, events, BLOCKS)
    assert np.array_equal(play(backend, tables, events, BLOCKS, job=job), whole)


def test_an_engine_set_for_throughput_sounds_the_same(backend):
    tables, events, _ = whole_piano_scene()
    alone = play(backend, tables, events, BLOCKS)
    assert np.array_equal(play(backend, tables, events, BLOCKS, Request(throughput=True)), alone)


def test_a_process_that_is_held_to_one_core_has_one_worker(monkeypatch):
    """PoCL counts the machine's cores, and workers that take turns on one wait at every round."""
    monkeypatch.setattr(launches, "cores", lambda: 1)
    with closing(open_engine("cpu", small_tables())) as engine:
        assert engine._workers(4096) == 1


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_any_number_of_cores_gives_the_same_samples(workers, monkeypatch):
    tables, events, _ = scene()
    usual = play("cpu", tables, events, BLOCKS)
    monkeypatch.setattr(launches, "_MANY_CORES", 1)
    monkeypatch.setattr(launches, "_LARGE_CPU", (8, 100))
    monkeypatch.setattr(LaunchEngine, "_workers", lambda *_: workers)
    assert np.array_equal(play("cpu", tables, events, BLOCKS), usual)


@each_width
@pytest.mark.parametrize("make", [scene, whole_piano_scene])
def test_two_cores_in_a_relay_give_the_same_samples_among_shorter_jobs(make, shape, monkeypatch):
    (tables, events, _), cpu = make(), find_devices("cpu")[0]
    monkeypatch.setattr(launches, "cores", lambda: 1)
    with closing(LaunchEngine(cpu, shape, tables, Request())) as engine:
        usual = run(engine, events, BLOCKS)
    monkeypatch.setattr(launches, "cores", lambda: 2)
    monkeypatch.setattr(launches, "_RELAY_BLOCKS", 40)
    monkeypatch.setattr(launches, "_RELAY_EVENTS", np.inf)
    chunks, first = [], 0
    with closing(LaunchEngine(cpu, shape, tables, Request())) as engine:
        if engine._cores < 2:
            pytest.skip("the machine has one core")
        for blocks in cycle([70, 40, 3, 129, 20, 64, 65]):
            blocks = min(blocks, BLOCKS - first)
            due = (events["block"] >= first) & (events["block"] < first + blocks)
            engine.submit(first, blocks, events[due].tobytes())
            assert (engine._unrelayed is None) == (blocks >= 40)
            if first:  # so two jobs are in flight
                chunks.append(engine.collect().copy())
            if (first := first + blocks) == BLOCKS:
                break
        chunks.append(engine.collect().copy())
    assert np.array_equal(np.concatenate(chunks), usual)


def test_two_cores_share_the_keys_of_a_storm_instead(monkeypatch):
    monkeypatch.setattr(launches, "cores", lambda: 2)
    tables = small_tables()
    for keys, relayed in (range(60, 64), True), (range(21, 109), False):
        with closing(open_engine("cpu", tables)) as engine:
            if engine._cores < 2:
                pytest.skip("the machine has one core")
            run(engine, events_of(tables, [on(0, key) for key in keys]), 750)
            assert (engine._unrelayed is None) == relayed


def test_a_cpu_frees_its_oldest_spare_workspaces_and_uses_the_newest_again(monkeypatch):
    def workspace(max_blocks):
        request = Request(max_blocks=max_blocks, reuse=True)
        with closing(open_engine("cpu", small_tables(), request)) as engine:
            return weakref.ref(engine._memory)

    monkeypatch.setattr(launches, "_MOST_SPARE_BYTES", 2 * workspace(10)().size)
    used = [workspace(max_blocks) for max_blocks in (11, 12, 13, 14)]
    assert [each() is not None for each in used] == [False, False, True, True]
    assert workspace(13)() is used[2]()


def test_a_captured_state_carries_on_exactly(backend):
    tables, events, _ = scene()
    with closing(open_engine(backend, tables)) as engine:
        run(engine, events, 452)
        state = engine.capture()
        rest = run(engine, events, 300, first=452)
    with closing(open_engine(backend, tables)) as engine:
        engine.restore(state)
        assert np.array_equal(run(engine, events, 300, first=452), rest)


def test_the_block_counter_may_wrap(backend):
    tables, events, _ = scene()
    late = events.copy()
    late["block"] -= np.uint32(1024)  # whole periods of the noise and the room's rings
    wrapped = play(backend, tables, late, BLOCKS, first=2**32 - 1024)
    assert np.array_equal(wrapped, play(backend, tables, events, BLOCKS))


def test_a_resident_kernel_leaves_when_the_host_falls_silent(gpu):
    tables, events, _ = scene()
    with closing(open_engine("gpu", tables)) as engine:
        if not isinstance(engine, ResidentEngine):
            pytest.skip("this GPU gets plain launches")
        run(engine, events, 10)
        deadline = time.monotonic() + 30
        while engine._running():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert run(engine, events, 10, first=10).any()
