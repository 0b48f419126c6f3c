"""A driver that crashes in its trial, and the other ways in which a trial can be cut short."""

import os
import subprocess
import sys

import pytest
from systems import CACHE_VARIABLE, not_on_windows

# Every process loads this, workers too. The devices are made up, and the card does as it is told.
MACHINE = """
import os, signal, subprocess, sys
from types import SimpleNamespace
from gcnsynth.backends.opencl import program, selection

class Device(SimpleNamespace):
    __hash__ = object.__hash__

def device(name, kind, unified):
    return [Device(
        name=name, type=kind, host_unified_memory=unified, platform=SimpleNamespace(version="1"),
        version="1", driver_version="1", opencl_c_version="OpenCL C 1.2", extensions="",
        max_work_group_size=256, native_vector_width_float=8,
    )]

def step(name, device):
    if device.name == "Card":
        exec(os.environ.get(name, ""))

program.find_devices = {"gpu": device("Card", 4, False), "cpu": device("Cores", 2, True)}.get
program._context = lambda device: step("IN_PROBE", device)
program.cl.Program = lambda *_: SimpleNamespace(build=list)
program.cl.Kernel = lambda *_: SimpleNamespace(get_work_group_info=lambda *_: 32)
selection._try = lambda device, shape: step("IN_TRIAL", device)
selection._engine = lambda device, *_: SimpleNamespace(device=device.name)
"""
PROGRAM = """
from gcnsynth.backends.choice import open_engine, open_waves
from gcnsynth.system.announce import announcing_to
with announcing_to(print):
    if open_engine("auto", None).device == "Cores":
        assert not open_waves("auto")
    print(open_engine("auto", None).device)
"""
DOCTOR = "from gcnsynth.cli import doctor; doctor.CHECKS = {}; doctor.run(None)"
REPEATED = "a trial of Card has not ended, so it is repeated"
CRASH, KILL = "os.abort()", "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(MACHINE)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    env = os.environ | {"PYTHONPATH": path, CACHE_VARIABLE: str(tmp_path / "cache")}

    def lines(program=PROGRAM, **faults):
        """What it prints, or None if it dies."""
        argv = sys.executable, "-c", program
        done = subprocess.run(argv, env=env | faults, cwd=tmp_path, stdout=subprocess.PIPE)
        return None if done.returncode else done.stdout.decode().splitlines()

    return lines


@pytest.mark.parametrize("where", ["IN_PROBE", "IN_TRIAL"])
def test_after_a_crash_the_card_is_passed_over_until_doctor_is_run(run, where):
    assert run(**{where: CRASH}) is None
    first, notice, used = run(**{where: CRASH})
    assert (first, used) == (REPEATED, "Cores")
    assert notice.startswith("Card is not used (`gcnsynth doctor` tries it again): its driver cras")
    if where == "IN_TRIAL":
        assert run() == [notice, "Cores"]
        run(DOCTOR)
        assert run() == ["Card"]


@not_on_windows("status that tells a kill from a crash")
def test_neither_ctrl_c_nor_a_kill_counts_against_the_card(run):
    assert run(IN_TRIAL="signal.raise_signal(signal.SIGINT)") is None
    assert run(IN_TRIAL=KILL) is None
    assert run(IN_TRIAL=KILL)[-1] == "Cores"  # This time it hits the worker.
    assert run() == [REPEATED, "Card"]
    assert run() == ["Card"]


def test_a_process_that_starts_during_a_trial_uses_the_card(run):
    second = f"os.environ.pop('IN_TRIAL'); subprocess.run([sys.executable, '-c', {PROGRAM!r}])"
    assert run(IN_TRIAL=second) == [REPEATED, "Card", "Card"]
