"""`gcnsynth fit`, as a user meets it."""

import re
import shutil
import sys

import pytest
import soundfile
from folders import left_as_it_was

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.cli.main import main
from gcnsynth.fit import search
from gcnsynth.fit.render_notes import RATE, NoteRenderer


def test_a_folder_becomes_a_preset_and_a_plot(tmp_path, capsys):
    settings = {"tuning.concert_pitch_hz": 446, "hammer.hardness": 0.4, "mics.setup": "close"}
    piano = NoteRenderer(preset.load(settings=settings), [60, 76], "cpu")
    for key in 60, 76:
        soundfile.write(tmp_path / f"k{key:03}_v090.wav", piano.note((key, 90), 2), RATE, "FLOAT")
    output, picture = tmp_path / "mine.toml", tmp_path / "mine.png"
    words = ["fit", tmp_path, "-o", output, "--plot", picture, "--rounds", 1, "--backend", "cpu"]
    output.write_text("seed = 3")
    assert main([*map(str, words), "--overwrite"]) == 0
    said = capsys.readouterr()
    before, after = re.search(r"score (\S+) before, (\S+) after, over 2 notes", said.out).groups()
    assert float(after) < float(before) / 2
    assert "round 1 of 1" in said.err
    assert preset.load(output).tuning.concert_pitch_hz == pytest.approx(446, abs=0.3)
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A table and an earlier preset, where any fit is interrupted."""

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(search, "fit", interrupt)
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(note_table.REFERENCE, "table.json")
    (tmp_path / "old.toml").write_text("seed = 3")
    (tmp_path / "child.toml").write_text('extends = "old.toml"\ntuning.scala = "my.scl"')
    (tmp_path / "grandchild.toml").write_text('extends = "child.toml"')
    (tmp_path / "my.scl").write_text("semitones\n1\n100.0\n")
    with left_as_it_was(tmp_path):
        yield


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing -o old.toml --overwrite", "nothing: No such file"),
        (". -o old.toml --overwrite", "no recordings of notes"),
        ("table.json -o old.toml", "old.toml exists: choose another name, or add --overwrite"),
        ("table.json -o old.toml --preset old.toml --overwrite", "this is the input"),
        ("table.json -o new.toml --pitch 300", "--pitch must be"),
        ("table.json -o nowhere/new.toml", "does not exist"),
        ("table.json -o new.toml --plot nowhere/new.png", "does not exist"),
        ("table.json -o .", "Is a directory"),
        ("table.json -o ./table.json", "this is the input"),
        ("table.json -o old.toml --preset old.toml", "this is the input"),
        ("table.json -o old.toml --preset child.toml", "this is the input"),
        ("table.json -o old.toml --preset grandchild.toml", "this is the input"),
        ("table.json -o my.scl --preset grandchild.toml", "this is the input"),
        ("table.json -o my.scl --set tuning.scala=my.scl", "this is the input"),
        ("table.json -o new.png --plot new.png", "a file each"),
        ("table.json -o new.toml --plot new.doc", "must end in .png"),
        ("table.json -o new.toml --rounds -1", "--rounds must be"),
        ("table.json -o new.toml --brightening nan", "--brightening must be"),
    ],
)
def test_a_mistake_gets_one_line_before_the_work(folder, capsys, words, message):
    assert main(["fit", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_missing_matplotlib_is_reported_before_the_work(folder, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["fit", "table.json", "-o", "new.toml", "--plot", "new.png"]) == 1
    assert 'pip install ".[plot]"' in capsys.readouterr().err


def test_an_interrupted_fit_leaves_the_earlier_file(folder):
    assert main(["fit", "table.json", "-o", "old.toml", "--overwrite"]) == 130
