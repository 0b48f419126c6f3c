"""`gcnsynth doctor`. Its test of AMD cards is in backends/gcn/test_hardware.py."""

import os
import re
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from gcnsynth.cli import doctor
from gcnsynth.cli.doctor import Verdict
from gcnsynth.cli.main import main
from gcnsynth.errors import BackendError, DeviceError
from gcnsynth.live.audio import AudioDevice


def test_it_reports_on_every_back_end_and_on_sound_and_midi():
    done = subprocess.run(
        [sys.executable, "-m", "gcnsynth", "doctor"], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines()[1:])
    assert list(rows)[:7] == ["cpu", "gpu", "gcn", "gcn-emulator", "audio", "midi", "formats"]
    assert re.match(r"ok .*A4 at 440 Hz", rows["cpu"])
    assert re.match(r"ok .*A4, agrees with cpu", rows["gcn-emulator"])
    for text in rows.values():
        assert re.match(r"ok|missing .*(install|plug|start|needs|use --backend)", text)


@pytest.mark.parametrize(
    ("check", "timeout_s", "cause"),
    [
        (partial(time.sleep, 60), 0.2, "no answer in 0.2 s"),
        (partial(os._exit, 7), 60, r"died \(status 7\)"),
        (partial(int, "x"), 60, "ValueError"),
    ],
    ids=["hang", "crash", "bug"],
)
def test_a_check_that_goes_wrong_is_a_finding(check, timeout_s, cause):
    ((verdict, text),) = doctor.isolated("gpu", check, timeout_s)
    assert verdict == Verdict.FAILED and re.search(cause, text)


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        ({"cpu": Verdict.OK}, 0),
        ({"cpu": Verdict.OK, "gpu": Verdict.FAILED}, 1),
        ({"gcn-emulator": Verdict.OK, "audio": Verdict.OK}, 1),
        ({"gcn": Verdict.OK}, 0),
    ],
)
def test_the_status_says_whether_it_can_play(monkeypatch, capsys, verdicts, status):
    monkeypatch.setattr(
        doctor, "isolated", lambda name, _: [(verdicts.get(name, Verdict.MISSING), "")]
    )
    assert main(["doctor"]) == status
    assert ("please send" in capsys.readouterr().out) == ("gcn" in verdicts)


@pytest.mark.parametrize(
    ("hertz", "level", "cause"), [(440, 0, "silent"), (440, np.nan, "number"), (466, 0.1, "466 Hz")]
)
def test_a_wrong_note_fails(hertz, level, cause):
    tone = level * np.sin(2 * np.pi * hertz * np.arange(2560) / 48000)
    with pytest.raises(BackendError, match=cause):
        doctor.judge_note(np.column_stack([tone, tone]), 48000)


def raising(error):
    def function(*_):
        raise error

    return function


def test_what_is_missing_comes_with_its_fix(monkeypatch):
    monkeypatch.setattr(doctor, "audio_devices", raising(DeviceError("install libportaudio2")))
    monkeypatch.setattr(doctor, "midi_inputs", lambda: {"alsa": []})
    for name in [name for name in sys.modules if name.startswith("gcnsynth.backends.opencl")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    findings = [*doctor.check_audio(), *doctor.check_midi(), *doctor.check_note("cpu")]
    fixes = "libportaudio2", "plug a keyboard in", "pyopencl cannot be loaded"
    for (verdict, text), fix in zip(findings, fixes, strict=True):
        assert verdict == Verdict.MISSING and fix in text


def test_a_device_that_is_there_and_does_not_open_has_failed(monkeypatch):
    monkeypatch.setattr(doctor, "_open", raising(BackendError("the build failed")))
    assert list(doctor.check_note("cpu")) == [(Verdict.FAILED, "the build failed")]


def test_devices_that_are_there_are_named(monkeypatch):
    card = AudioDevice(0, "system (JACK)", "JACK", 2, 48000, True)
    monkeypatch.setattr(doctor, "audio_devices", lambda: [card])
    monkeypatch.setattr(doctor, "midi_inputs", lambda: {"alsa": ["P-125"], "jack": []})
    found = [*doctor.check_audio(), *doctor.check_midi()]
    assert found == [(Verdict.OK, "system (JACK)"), (Verdict.OK, "P-125 (alsa)")]
