"""The default preset on the emulator, playing storm.mid: all 88 keys each second, pedal down."""

import runpy
from pathlib import Path

import pytest
import soundfile
from playing import error_db

from gcnsynth.cli.main import main
from gcnsynth.engine.options import Sound

LOAD = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "gcn_load.py"))
STORM = LOAD["STORM"]


def test_the_render_command_agrees_with_cpu(tmp_path):
    audio = []
    for backend in ("gcn-emulator", "cpu"):
        path = tmp_path / f"{backend}.wav"
        words = ["render", str(STORM), "-o", str(path), "--duration", "0.02", "--tail", "0"]
        assert main([*words, "--backend", backend, "--gcn-target", "gfx601"]) == 0
        audio.append(soundfile.read(path)[0])
    assert len(audio[0]) == 960
    assert error_db(*audio) < -70


@pytest.mark.parametrize("start_s", [0, 1.5], ids=["attack", "ringing from a state of cpu's"])
def test_every_kind_of_bank_sounds_and_most_instructions_are_arithmetic(start_s):
    window = LOAD["measure"](STORM, "gfx900", start_s)
    banks = (tasks := Sound().tables().tasks)[tasks["modes"] > 0]
    if start_s:  # The pedal's noise has died by now.
        assert {kind for _, kind in window.sounding} == set(banks["kind"])
    else:
        assert window.sounding == set(banks[["stage", "kind"]].tolist())
    assert window.error_db < -70
    assert window.share >= 0.7
