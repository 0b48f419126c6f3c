"""The example programs, and the Python page's examples, run as they stand."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from offline.pieces import read

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["arpeggio", "sympathy", "specimens"])
def test_a_demo_writes_music(here, monkeypatch, name):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(ROOT / "demos" / f"{name}.py"), run_name="__main__")
    audio = read(f"{name}.wav")
    assert len(audio) > 48000 and 0.01 < np.abs(audio).max() < 1


def test_the_examples_on_the_python_page(here):
    Path("tune.mid").rename("song.mid")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert read("song.wav").any() and names["buffer"].shape == (512, 2)
