"""`--backend gcn`, auto's rule and the self-test, over a mock HIP with the emulator behind it."""

import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from mock_hip import FREEING, MockHip
from playing import error_db, events_of, on, run, small_tables

from gcnsynth import layout
from gcnsynth.backends import mailbox, passes
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn import cards, contract, hardware, hip
from gcnsynth.backends.gcn.codeobject import TARGETS, read_code_object
from gcnsynth.backends.gcn.emulated import EmulatedRuntime
from gcnsynth.backends.gcn.emulator import Machine
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.gcn.hardware import HipRuntime
from gcnsynth.backends.interface import Request
from gcnsynth.cli import doctor
from gcnsynth.diagnostics import selftest
from gcnsynth.errors import BackendError

KEYS = (96,)
STEPS = ["one wave", "8 waves", "live jobs", "after a stop", "after a time-out"]
STEPS += ["after a hand-over", "after a preemption"]


@pytest.fixture
def mock(monkeypatch, tmp_path):
    mock = MockHip()
    monkeypatch.setattr(hip, "load", partial(hip.Hip, mock.library))
    monkeypatch.setattr(passes, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(hardware, "_spares", defaultdict(hardware.SparePool))
    monkeypatch.setattr("gcnsynth.backends.gcn.engine._card_sharing", defaultdict(CardSharing))
    for module in mailbox, selftest:
        monkeypatch.setattr(module, "time", mock)
    return mock


def store_pass():
    passes.GCN.store(cards.identity(cards.find_cards()[0]), "")


def backend_of(name, **request):
    with closing(open_engine(name, small_tables(KEYS), Request(**request))) as engine:
        return engine.backend


def test_it_plays_and_captures(mock):
    tables = small_tables(KEYS)
    events = events_of(tables, [on(0, 96)])
    with closing(open_engine("gcn", tables)) as engine:
        assert (engine.backend, engine.device) == ("gcn", "Mock (gfx906)")
        start, state = run(engine, events, 4, job=2), engine.capture()
        engine.submit(4, 1, b"")
        engine.submit(5, 1, b"")
        held = engine.collect()
    engine.close()
    del engine
    assert held.any()
    with closing(open_engine("cpu", tables)) as cpu:
        cpu.restore(state)
        audio = np.concatenate([start, run(cpu, events, 2, first=4)])
    with closing(open_engine("cpu", tables)) as cpu:
        assert error_db(audio, run(cpu, events, 6)) < -70


def test_a_restored_state_plays_the_same_again(mock):
    tables = small_tables(KEYS)
    events = events_of(tables, [on(0, 96)])
    with closing(open_engine("gcn", tables)) as engine:
        run(engine, events, 2)
        state, first = engine.capture(), run(engine, events, 1, first=2)
        engine.restore(state)
        assert first.any() and np.array_equal(run(engine, events, 1, first=2), first)


def test_a_piano_holds_the_card_between_jobs_only_while_it_is_alone(mock):
    tables = small_tables(KEYS)
    events = events_of(tables, [on(0, 96)])
    with closing(open_engine("gcn", tables)) as alone:
        reference = run(alone, events, 3, job=1)
        assert mock.machine.run(5000)
    with closing(open_engine("gcn", tables)) as first:
        with closing(open_engine("gcn", tables)) as second:
            turns = [
                run(engine, events, 1, first=block)
                for block in range(3)
                for engine in (first, second)
            ]
            assert not mock.machine.run(5000)
        for played in turns[::2], turns[1::2]:
            assert np.array_equal(np.concatenate(played), reference)


@pytest.mark.parametrize(
    ("arch", "cooperative", "why"),
    [
        (b"gfx900:xnack-", 0, "no cooperative launch"),
        (b"gfx601", 1, "no current driver"),
        (b"gfx701", 1, "neither HIP nor OpenCL asks"),
        (b"gfx803", 1, "neither HIP nor OpenCL asks"),
        (b"gfx942:sramecc+", 1, "does not set GWS up"),
        (b"gfx950", 1, "does not set GWS up"),
        (b"gfx1030", 1, "RDNA"),
        (b"gfx1201", 1, "RDNA"),
        (b"gfx909", 1, "not built for it"),
        (b"", 1, "not built for it"),
    ],
)
def test_any_other_card_is_told_why_not_and_nothing_is_tried(mock, arch, cooperative, why):
    mock.arch, mock.cooperative = arch, cooperative
    with pytest.raises(BackendError, match=f"{why}.*use --backend gpu"):
        backend_of("gcn")
    assert not [name for name in mock.calls if "Module" in name or "Malloc" in name]


def test_a_card_with_no_room_for_a_wave_is_refused(mock):
    mock.occupancy = 0
    with pytest.raises(BackendError, match="room for 0 waves"):
        backend_of("gcn")
    assert not mock.allocated


# Each target's smallest card, on which the piano's tasks want most room: HD 7750, R9 290, RX 550,
# Vega 56, Vega 3, Pro Vega 16, Radeon VII, MI100, MI210 and Vega 5.
UNITS = {"gfx601": 8, "gfx701": 40, "gfx803": 8, "gfx900": 56, "gfx902": 3, "gfx904": 16}
UNITS |= {"gfx906": 60, "gfx908": 120, "gfx90a": 104, "gfx90c": 5}


@pytest.fixture(scope="module")
def whole_piano():
    return doctor.Sound().tables()


@pytest.mark.parametrize("target", TARGETS)
def test_every_card_keeps_room_for_the_desktop_on_each_compute_unit(mock, whole_piano, target):
    generation, mock.units, mock.arch = TARGETS[target].generation, UNITS[target], target.encode()
    if generation == 9:
        runtime, mock.machine = HipRuntime(cards.find_cards()[0]), Machine(target)
    else:
        runtime = EmulatedRuntime(target, compute_units=mock.units)
    engine = GcnEngine(runtime, whole_piano, Request(max_blocks=1))
    engine.submit(0, 1, b"")
    assert set(mock.groups) == ({engine.waves} if generation == 9 else set())

    def rounded(count, granule):
        return -(-count // granule) * granule

    kernel = read_code_object(contract.object_path(target).read_bytes()).kernel(contract.KERNEL)
    on_a_unit = -(-engine.waves // mock.units)
    on_a_simd = -(-on_a_unit // 4)
    assert on_a_unit == 4 and on_a_simd == 1  # of 8 or 10
    # The most that a wave of a pixel shader takes: 32 inputs of 16 triangles.
    assert 65536 - on_a_unit * rounded(kernel.lds_bytes, 512) >= 32 * 48 * 16
    assert on_a_simd * kernel.vgprs <= 256 / 2
    trap_handler, sgprs = 16, 800 if generation >= 8 else 512
    assert on_a_simd * (rounded(kernel.sgprs, 16) + trap_handler) <= sgprs / 2


@pytest.mark.parametrize(("occupancy", "waves"), [(1, 2), (4, 4), (7, 8), (32, 8)])
def test_it_takes_half_of_what_the_driver_offers_and_never_more_than_four(mock, occupancy, waves):
    mock.occupancy = occupancy
    with closing(open_engine("gcn", small_tables(KEYS))) as engine:
        assert engine.waves == waves


def test_closing_one_piano_frees_nothing_while_another_plays(mock):
    tables = small_tables(KEYS)
    events = events_of(tables, [on(0, 96)])
    with closing(open_engine("gcn", tables)) as alone:
        reference = run(alone, events, 3, job=1)
    with closing(open_engine("gcn", tables)) as playing:  # in the memory that `alone` has left
        audio = []
        for block in range(3):
            with closing(open_engine("gcn", small_tables((48,)))) as other:
                run(other, events, 1)
                audio.append(run(playing, events, 1, first=block))
    assert reference.any() and np.array_equal(np.concatenate(audio), reference)
    assert not {*FREEING, "hipStreamDestroy"} & set(mock.calls)


def test_memory_stays_bounded_over_many_changes(mock):
    """Each piano opens before the last one closes, and no two need the same sizes."""
    pianos = [small_tables(tuple(range(60, 60 + keys))) for keys in (1, 3, 8)]
    current = open_engine("gcn", pianos[-1])
    largest = sum(mock.allocated)
    for change in range(60):
        if change == 6:
            settled = len(mock.allocated)
        old, request = current, Request(max_blocks=130 + change)
        current = open_engine("gcn", pianos[change % len(pianos)], request)
        old.close()
    current.close()
    assert len(mock.allocated) == settled
    assert sum(mock.allocated) <= 2 * 2 * largest  # two at once, and their smaller sizes
    assert len(mock.streams) == mock.calls.count("hipModuleLoadData") == 2


@pytest.mark.parametrize("name", ["hipModuleLoadData", "hipMalloc", "hipHostGetDevicePointer"])
def test_a_failed_call_is_named_and_leaks_nothing(mock, name):
    mock.failing = name
    with pytest.raises(BackendError, match=f"{name} failed with hipError2"):
        backend_of("gcn")
    mock.failing = None
    assert backend_of("gcn") == "gcn"
    assert (len(mock.streams), len(mock.allocated)) == (1, 2)


def test_an_old_runtime_is_refused(mock):
    del mock.library.hipModuleLaunchCooperativeKernel
    with pytest.raises(BackendError, match=r"has no hipModuleLaunchCooperativeKernel.*5\.7"):
        backend_of("gcn")


def test_a_forked_child_is_refused(mock, monkeypatch):
    library, parent = hip.load(), os.getpid()
    monkeypatch.setattr(os, "getpid", lambda: parent + 1)
    with pytest.raises(BackendError, match="fork"):
        library.get("hipGetDeviceCount")


def test_a_hung_kernel_is_given_up_and_its_memory_is_left_alone(mock, monkeypatch):
    monkeypatch.setattr(HipRuntime, "timeout_s", 0.05)
    engine, mock.hung = open_engine("gcn", small_tables(KEYS)), True
    engine.submit(0, 1, b"")
    for call in engine.collect, engine.close:
        with pytest.raises(BackendError, match="stopped answering"):
            call()
    open_engine("gcn", small_tables(KEYS))
    assert len(mock.allocated) == 4


def test_auto_takes_only_a_card_and_driver_that_have_passed(mock):
    assert backend_of("auto") != "gcn"
    assert not mock.calls
    store_pass()
    assert backend_of("auto") == "gcn"
    assert backend_of("auto", throughput=True) != "gcn"
    mock.failing = "hipMemcpyHtoD"
    assert backend_of("auto") != "gcn"
    mock.failing, mock.version = None, mock.version + 1
    assert backend_of("auto") != "gcn"


@pytest.mark.parametrize("damage", [b"", bytes(99), b"\xff" * 99])
def test_a_pass_is_its_name_so_damage_to_its_text_does_no_harm(mock, tmp_path, damage):
    store_pass()
    next(tmp_path.glob("gcn-passes/*")).write_bytes(damage)
    assert backend_of("auto") == "gcn"


def test_choosing_a_back_end_loads_neither_hip_nor_the_emulator():
    script = "import sys, gcnsynth.backends.choice; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"gcnsynth.backends.gcn.hip", "gcnsynth.backends.gcn.emulator", "elftools"} & set(
        loaded
    )


@pytest.fixture
def short_doctor(monkeypatch):
    """The doctor's check of cards, with less to play."""
    monkeypatch.setattr(doctor.Sound, "tables", lambda _: small_tables(KEYS))
    monkeypatch.setattr(doctor, "self_test", partial(selftest.self_test, blocks=2))
    monkeypatch.setattr(doctor, "_LONG_BLOCKS", doctor._SHORT_BLOCKS)
    return doctor.check_gcn


def test_the_self_test_stores_a_pass(mock, short_doctor):
    findings = list(short_doctor())
    assert {verdict for verdict, _ in findings} == {doctor.Verdict.OK}
    steps = [text.split(":")[0] for _, text in findings if "agrees with cpu" in text]
    assert steps[:7] == STEPS
    assert mock.preempted == [7]  # All but the leader were at the barrier.
    assert "HIP 60342134" in findings[0][1]
    assert backend_of("auto") == "gcn"
    assert len(mock.streams) == 1


def test_a_card_that_computes_wrongly_loses_its_pass(mock, short_doctor):
    store_pass()
    mock.spoiled = True
    with pytest.raises(BackendError, match="one wave: differs from cpu"):
        list(short_doctor())
    assert not passes.GCN.any_stored()


@pytest.fixture
def fails(mock, short_doctor, monkeypatch):
    """Has the doctor skip all steps but one, which must fail soon and cost the card its pass."""
    monkeypatch.setattr(HipRuntime, "timeout_s", 1.5)
    step = selftest._EnginePair.step

    def check(only, cause):
        def one_step(pair, name, *parts):
            return step(pair, name, *parts) if name == only else name

        monkeypatch.setattr(selftest._EnginePair, "step", one_step)
        store_pass()
        with pytest.raises(BackendError, match=f"^{only}: .*{cause}"):
            list(short_doctor())
        assert mock.perf_counter() < 4
        assert not passes.GCN.any_stored()

    return check


def test_a_card_whose_clock_is_slower_than_its_driver_says_fails_the_hand_over(mock, fails):
    mock.clock_khz *= 4
    fails("after a hand-over", "has held the card for 2 s")


def hang(mock):
    mock.hung = True


FAULTS = [(hang, "stopped answering"), (MockHip.spoil, "differs from cpu")]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_card_that_goes_wrong_as_a_launch_takes_over_fails(mock, fails, fault, cause):
    def watch():
        if np.frombuffer(mock.machine.view(*mock.host.values()), layout.MAILBOX, 1)["left"]:
            mock.on_poll = lambda: None
            faults_at.append(mock.perf_counter())
            fault(mock)

    mock.on_poll, faults_at = watch, []
    fails("after a hand-over", cause)
    assert faults_at == [pytest.approx(mailbox.LIFE_S, abs=0.1)]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_card_that_goes_wrong_when_it_is_preempted_fails(mock, fails, fault, cause):
    mock.on_preemption = partial(fault, mock)
    fails("after a preemption", cause)


def test_a_driver_that_waits_for_the_kernel_to_leave_fails_the_preemption(mock, fails):
    def wait():
        mock.sleep(mailbox.LIFE_S)
        mock.run(2000)

    mock.on_preemption = wait
    fails("after a preemption", "does not preempt")
    assert len(mock.preempted) == 3


def test_a_driver_that_refuses_a_second_queue_fails_the_preemption(mock, fails):
    mock.failing = "hipExtStreamCreateWithCUMask"
    fails("after a preemption", "failed with hipError2")


def test_a_driver_that_hangs_in_the_preemption_is_given_up(mock, fails):
    released = threading.Event()
    mock.on_preemption = released.wait
    try:
        fails("after a preemption", "has not answered in 1.5 s")
    finally:
        released.set()
