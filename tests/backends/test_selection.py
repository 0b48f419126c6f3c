"""Which device is used, and what is said of one that is not."""

import functools
import shutil
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from playing import small_tables

from gcnsynth import layout
from gcnsynth.backends import passes, trial
from gcnsynth.backends.choice import open_engine, open_waves
from gcnsynth.backends.model64 import Model64
from gcnsynth.backends.opencl import launches, program, selection
from gcnsynth.backends.opencl.program import Shape
from gcnsynth.cli import doctor
from gcnsynth.cli.main import main
from gcnsynth.errors import BackendError
from gcnsynth.system.announce import announcing_to


class Device(SimpleNamespace):
    __hash__ = object.__hash__


def device(name, kind=cl.device_type.GPU, **changes):
    facts = {
        "name": name,
        "type": kind,
        "platform": SimpleNamespace(name="Some platform", version="1"),
        "version": "OpenCL 1.2",
        "driver_version": "1",
        "opencl_c_version": "OpenCL C 1.2 ",
        "extensions": "",
        "host_unified_memory": kind == cl.device_type.CPU,
        "max_work_group_size": 256,
        "native_vector_width_float": 8,
        "wave": 32,
        "in_waves": 1,
        "gain": lambda shape: 1,
    }
    return Device(**facts | changes)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Made-up devices, which compute the model's sound times their `gain`."""
    machine = SimpleNamespace(devices=[], trials=[])

    def engine(device, shape, tables, request):
        machine.trials += [device.name] * (tables is trial.tables())
        gain, sound = device.gain(shape), [trial._reference()]

        def submit(first, blocks, events):
            sound.append(gain * sound[0][first * layout.BLOCK :][: blocks * layout.BLOCK])

        return SimpleNamespace(
            device=device.name, shape=shape, submit=submit, collect=sound.pop, close=sound.clear
        )

    def find(kind):
        return [d for d in machine.devices if (d.type == cl.device_type.GPU) == (kind == "gpu")]

    def restart():
        for name in "_fault", "_open_waves", "_require_no_crash", "_announce_once":
            function = getattr(selection, name).__wrapped__
            monkeypatch.setattr(selection, name, functools.cache(function))

    monkeypatch.setattr(passes, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(program, "find_devices", find)
    monkeypatch.setattr(program, "_wave_width", lambda device: device.wave)
    monkeypatch.setattr(selection, "_engine", engine)
    monkeypatch.setattr(selection, "_last_in_a_wave", lambda d, *_: d.in_waves * trial._reference())
    machine.restart = restart
    restart()
    return machine


def opened(backend="auto"):
    return open_engine(backend, small_tables())


def refusing(error):
    def gain(shape):
        raise error

    return gain


CPU = device("Cores", cl.device_type.CPU)


@pytest.mark.parametrize(("gain", "cause"), [(1.001, "-60 dB off"), (np.nan, "not numbers")])
def test_a_card_that_computes_wrongly_is_not_used_and_the_user_is_told(machine, gain, cause):
    machine.devices = [device("Card", gain=lambda _: gain), CPU]
    with announcing_to((said := []).append):
        assert opened().device == "Cores"
    assert open_waves("auto") is None
    assert len(said) == 1 and cause in said[0]
    with pytest.raises(BackendError, match=f"Card is not used.*{cause}"):
        opened("gpu")


def test_each_later_run_says_once_that_it_passes_the_card_over(machine):
    machine.devices = [device("Card", gain=refusing(program.CompileError("disk full"))), CPU]
    opened()
    machine.restart()
    with announcing_to((said := []).append):
        assert opened().device == opened().device == "Cores"
    assert said == ["Card has failed an earlier trial (`gcnsynth doctor` tries it again)"]


def test_a_card_that_is_wrong_only_in_waves_is_not_used(machine):
    machine.devices = [device("Card", in_waves=0), CPU]
    assert open_waves("auto") is None


def test_the_trial_runs_once_for_each_driver_and_doctor_repeats_all(machine, monkeypatch):
    machine.devices = card, _ = device("Card", gain=lambda _: 2), CPU

    def trials_at_a_start():
        machine.restart()
        machine.trials.clear()
        opened()
        return machine.trials

    assert trials_at_a_start() == ["Card", "Cores"]
    assert trials_at_a_start() == []
    card.driver_version = "2"
    assert trials_at_a_start() == ["Card"]
    card.gain = lambda _: 1
    monkeypatch.setattr(doctor, "CHECKS", {})
    main(["doctor"])
    assert trials_at_a_start() == ["Card"]
    assert opened().device == "Card"
    card.gain = lambda _: 2
    main(["doctor"])
    assert trials_at_a_start() == ["Card", "Cores"]


def test_without_a_cache_the_trial_runs_once_in_a_process(machine, tmp_path):
    machine.devices = [CPU]
    shutil.rmtree(tmp_path)
    tmp_path.write_text("not a folder")
    assert opened().device == opened().device == "Cores"
    assert machine.trials == ["Cores"]


def test_an_error_that_may_go_away_is_not_remembered(machine):
    machine.devices = [card := device("Card", gain=refusing(BackendError("out of memory"))), CPU]
    assert opened().device == "Cores"
    card.gain = lambda _: 1
    assert opened().device == "Card"


def test_where_the_only_device_is_a_gpu_its_own_failure_is_the_message(machine):
    error = program.CompileError("error: no such thing")
    machine.devices = [device("Apple M2", host_unified_memory=True, gain=refusing(error))]
    for _ in range(2):
        with pytest.raises(BackendError, match=r"^Apple M2 is not used.*no such thing$"):
            opened()
        machine.restart()
    assert machine.trials == ["Apple M2"]


def test_without_any_device_the_advice_is_for_the_cpu(machine):
    with pytest.raises(BackendError, match=r"^no OpenCL CPU device"):
        opened()


def test_the_compilers_words_are_passed_on():
    with pytest.raises(program.CompileError, match="undeclared identifier 'nonsense'"):
        program.build_source(program.find_devices("cpu")[0], "kernel void k() { nonsense; }")


def test_clover_is_refused_with_the_way_out(machine):
    clover = SimpleNamespace(name="Clover", version="1")
    machine.devices = [device("Radeon", opencl_c_version="OpenCL C 1.1", platform=clover), CPU]
    with pytest.raises(BackendError, match=r"OpenCL C 1\.1.*RUSTICL_ENABLE=radeonsi"):
        opened("gpu")
    assert opened().device == "Cores"


@pytest.mark.parametrize(
    ("wave", "group", "width"), [(8, 256, 32), (32, 256, 32), (64, 256, 64), (64, 32, 32)]
)
def test_a_worker_is_as_wide_as_the_devices_wave(machine, wave, group, width):
    machine.devices = [device("Card", wave=wave, max_work_group_size=group)]
    assert opened().shape == Shape(width, 256 // width, gpu=True)


def test_nvidia_gets_the_portable_build_on_request_or_where_its_own_is_wrong(machine):
    nvidia = {"extensions": "cl_nv_create_buffer", "compute_capability_major_nv": 9}
    machine.devices = [device("Sound", **nvidia)]
    assert opened("gpu").shape.resident
    engine = opened("gpu-portable")
    assert (engine.backend, engine.shape) == ("gpu-portable", Shape(32, 8, gpu=True))
    machine.devices = [device("Faulty", gain=lambda shape: 1 + shape.nvidia, **nvidia)]
    assert opened("gpu").shape == Shape(32, 8, gpu=True)


def fault_with(**changes):
    return trial.fault(trial.play(Model64(replace(trial.tables(), **changes))))


@pytest.mark.parametrize("task", range(1, len(trial.tables().tasks) - 1))
def test_the_trial_hears_a_fault_of_one_percent_in_any_task(task):
    tables = trial.tables()
    tiles, terms, each = tables.tiles.copy(), tables.terms.copy(), tables.tasks[task]
    if each["modes"]:
        for name in "push_x", "push_y":
            tiles[name][each["first_tile"]] *= 1.01
    else:
        terms["weight"][tables.tasks["first_term"][task - each["part"]]] *= 1.01
    assert "wrong samples" in fault_with(tiles=tiles, terms=terms)


def test_the_trial_hears_the_room():
    room = trial.tables().room.copy()
    room["taps"] *= 1.01
    assert "wrong samples" in fault_with(room=room)


def test_a_real_kernel_that_is_wrong_fails_the_trial(monkeypatch, tmp_path):
    """The fault is put into the device's memory, which takes no compiling."""
    lay_out = launches.lay_out
    monkeypatch.setattr(launches, "lay_out", lambda t, n: lay_out(replace(t, noise=-t.noise), n))
    monkeypatch.setattr(passes, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(selection, "_fault", selection._fault.__wrapped__)
    with pytest.raises(BackendError, match="wrong samples"):
        opened("cpu")


def test_a_device_that_works_has_a_wide_margin(backend):
    """The closest is Intel's CPU runtime, at -95 dB."""
    with closing(open_engine(backend, trial.tables())) as engine:
        assert trial.error_db(trial.play(engine), trial._reference()) < trial.AGREEMENT_DB - 20


@pytest.mark.parametrize("cores", [1, 2])
def test_a_wave_plays_the_trial_as_an_engine_does(cores, monkeypatch):
    monkeypatch.setattr(cl.Device, "max_compute_units", cores)
    cpu, pianos = program.find_devices("cpu")[0], [(trial.tables(), trial.SLICE)] * 2
    assert trial.fault(selection._last_in_a_wave(cpu, program.shape_for(cpu), pianos)) is None
