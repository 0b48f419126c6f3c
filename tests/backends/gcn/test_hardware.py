"""`--backend gcn`, auto's rule and the self-test, over a mock HIP with the emulator behind it."""

import ctypes
import os
import subprocess
import sys
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from playing import error_db, events_of, on, run, small_tables

from gcnsynth import layout
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn import cards, hip, selftest_results
from gcnsynth.backends.gcn.codeobject import read_code_object
from gcnsynth.backends.gcn.emulator import Machine
from gcnsynth.backends.gcn.hardware import HipRuntime
from gcnsynth.backends.interface import Request
from gcnsynth.cli import doctor
from gcnsynth.diagnostics.selftest import self_test
from gcnsynth.errors import BackendError

KEYS = (96,)


class MockHip:
    """Calls reach it through C function pointers, so ctypes converts every argument."""

    def __init__(self):
        self.arch, self.cooperative, self.version = b"gfx906:sramecc+:xnack-", 1, 60342134
        self.occupancy, self.failing, self.spoiled, self.hung = 7, None, False, False
        self.machine = Machine("gfx906", compute_units=2, clock_rate=300)
        self.calls, self.live, self.host = [], set(), {}
        self.library = SimpleNamespace(hipGetErrorName=lambda code: b"hipError%d" % code)
        for name, arguments in hip.SIGNATURES.items():
            types = [ctypes.c_void_p if kind is ctypes.c_char_p else kind for kind in arguments]
            function = ctypes.CFUNCTYPE(ctypes.c_int, *types)(partial(self.answer, name))
            setattr(self.library, name, function)

    def answer(self, name, *arguments):
        self.calls.append(name)
        if name == self.failing:
            return 2
        if name in ("hipFree", "hipHostFree", "hipModuleUnload", "hipStreamDestroy"):
            if not self.machine.run(0):  # Under a running kernel, the real ones would hang.
                self.live.remove(arguments[0])
        elif hasattr(arguments[0], "contents"):
            arguments[0][0] = getattr(self, name)(*arguments[1:])
        else:
            return getattr(self, name)(*arguments) or 0
        return 0

    def own(self, handle):
        self.live.add(handle)
        return handle

    def hipGetDeviceCount(self):
        return 1

    def hipRuntimeGetVersion(self):
        return self.version

    def hipSetDevice(self, index):
        assert index == 0

    def hipDeviceGetName(self, name, size, index):
        ctypes.memmove(name, b"Mock\0", 5)

    def hipGetDeviceProperties(self, properties, index):
        ctypes.memmove(properties, b"gfx1 in a name", 14)
        ctypes.memmove(properties + 396, self.arch, len(self.arch))

    def hipDeviceGetAttribute(self, attribute, index):
        return {10: self.cooperative, 63: 2, 10017: 100_000}[attribute]

    def hipStreamCreateWithFlags(self, flags):
        return self.own(len(self.calls))

    def hipModuleLoadData(self, image):
        header = ctypes.string_at(image, 64)  # The section table ends the file.
        size = int.from_bytes(header[40:48], "little") + 64 * header[60]
        self.code = ctypes.string_at(image, size)
        return self.own(len(self.calls))

    def hipModuleGetFunction(self, module, name):
        self.kernel = read_code_object(self.code).kernel(ctypes.string_at(name).decode())
        return 1

    def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(self, function, threads, lds):
        return self.occupancy

    def hipMalloc(self, size):
        self.arena = self.own(self.machine.allocate(size))
        return self.arena

    def hipHostMalloc(self, size, flags):
        assert flags == 0x40000002
        address = self.machine.allocate(size, host=True)
        self.host[self.machine.view(address).ctypes.data] = address
        return self.own(self.machine.view(address).ctypes.data)

    def hipHostGetDevicePointer(self, pointer, flags):
        return self.host[pointer]

    def hipMemcpyHtoD(self, to, source, size):
        ctypes.memmove(self.machine.view(self.arena)[to - self.arena :].ctypes.data, source, size)
        if self.spoiled:
            header = np.frombuffer(self.machine.view(to), layout.HEADER, 1)[0]
            tiles = self.machine.view(to)[header["tiles_at"] : header["resamplers_at"]]
            tiles.view(layout.MODE_TILE)["spring"] *= 1.01

    def hipMemcpyDtoH(self, to, source, size):
        ctypes.memmove(to, self.machine.view(self.arena)[source - self.arena :].ctypes.data, size)

    def hipModuleLaunchCooperativeKernel(self, function, groups, *rest):
        *shape, stream, pointers = rest
        assert shape == [1, 1, 64, 1, 1, 0] and stream in self.live
        if groups > 2 * self.occupancy:
            return 720
        kernarg = bytearray(self.kernel.kernarg_bytes)
        for n, arg in enumerate(self.kernel.args):
            kernarg[arg.offset : arg.offset + arg.size] = ctypes.string_at(pointers[n], arg.size)
        return self.machine.launch(self.code, self.kernel.name, groups, bytes(kernarg))

    def hipStreamQuery(self, stream):
        return 600 * (self.hung or self.machine.run(4096))


@pytest.fixture
def mock(monkeypatch, tmp_path):
    mock = MockHip()
    monkeypatch.setattr(hip, "load", partial(hip.Hip, mock.library))
    monkeypatch.setattr(selftest_results, "cache_folder", lambda: tmp_path)
    return mock


def backend_of(name, **request):
    with closing(open_engine(name, small_tables(KEYS), Request(**request))) as engine:
        return engine.backend


def test_it_plays_captures_and_frees_everything(mock):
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
    assert mock.live == set(mock.host) and held.any()
    del held
    assert not mock.live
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
        (b"gfx803", 1, "no current driver"),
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
    with pytest.raises(BackendError, match="holds 0 waves"):
        backend_of("gcn")
    assert not mock.live


@pytest.mark.parametrize("name", ["hipModuleLoadData", "hipMalloc", "hipHostGetDevicePointer"])
def test_a_failed_call_is_named_and_leaks_nothing(mock, name):
    mock.failing = name
    with pytest.raises(BackendError, match=f"{name} failed with hipError2"):
        backend_of("gcn")
    assert not mock.live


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
    assert "hipFree" not in mock.calls


def test_auto_takes_only_a_card_and_driver_that_have_passed(mock):
    assert backend_of("auto") != "gcn"
    assert not mock.calls
    selftest_results.store(cards.find_cards()[0])
    assert backend_of("auto") == "gcn"
    assert backend_of("auto", throughput=True) != "gcn"
    mock.failing = "hipMalloc"
    assert backend_of("auto") != "gcn"
    mock.failing, mock.version = None, mock.version + 1
    assert backend_of("auto") != "gcn"


@pytest.mark.parametrize("damage", [b"", bytes(99), b"\xff" * 99])
def test_a_pass_is_its_name_so_damage_to_its_text_does_no_harm(mock, tmp_path, damage):
    selftest_results.store(cards.find_cards()[0])
    next(tmp_path.glob("*/*")).write_bytes(damage)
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
    monkeypatch.setattr(doctor, "self_test", partial(self_test, blocks=2))
    monkeypatch.setattr(HipRuntime, "timeout_s", 300)  # the emulator is far slower than a card
    return doctor.check_gcn


def test_the_self_test_stores_a_pass(mock, short_doctor):
    findings = list(short_doctor())
    assert {verdict for verdict, _ in findings} == {doctor.Verdict.OK}
    steps = [text.split(":")[0] for _, text in findings if "agrees with cpu" in text]
    assert steps[:5] == ["one wave", "14 waves", "live jobs", "after a stop", "after a time-out"]
    assert "HIP 60342134" in findings[0][1]
    assert backend_of("auto") == "gcn"
    assert not mock.live


def test_a_card_that_computes_wrongly_loses_its_pass(mock, short_doctor):
    selftest_results.store(cards.find_cards()[0])
    mock.spoiled = True
    with pytest.raises(BackendError, match="one wave: differs from cpu"):
        list(short_doctor())
    assert not selftest_results.any_stored()
