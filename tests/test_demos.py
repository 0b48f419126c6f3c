"""The example programs run as they stand, and the demo is found by its name."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from pieces import read, render

from gcnsynth import MidiError

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["arpeggio", "sympathy", "varied"])
def test_a_demo_writes_music(here, monkeypatch, name):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "demos" / f"{name}.py"), run_name="__main__")
    audio = read(f"{name}.wav")
    assert len(audio) > 48000 and 0.01 < np.abs(audio).max() < 1


def test_the_call_and_the_command_find_the_same_demo(command, capfd):
    audio = render("moonlight.mid", duration=2, tail=0)
    assert audio.any() and capfd.readouterr() == ("", "")
    said = command("moonlight.mid", "--duration", 2, "--tail", 0, "--format", "float")
    assert "this is the demo" in said[0]
    assert np.array_equal(read("moonlight.wav"), audio)


def test_the_demo_stands_in_only_for_its_bare_name_and_never_for_a_file(here, tune):
    with pytest.raises(MidiError, match="No such file"):
        render("./moonlight.mid")
    Path("tune.mid").rename("moonlight.mid")
    assert np.array_equal(render("moonlight.mid"), tune)
