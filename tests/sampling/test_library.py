"""What `gcnsynth export` writes, and what it leaves alone."""

import os
import shutil
import signal
from pathlib import Path

import pysfizz
import pytest
import soundfile
from systems import LINKS, WINDOWS

from gcnsynth.cli.main import main
from gcnsynth.sampling import library, samples


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(library, "ALL_KEYS", [88, 100])
    for name in "_NOTE_S", "_RESONANCE_S", "_RING_S":
        monkeypatch.setattr(samples, name, 1.0)


def export(*words):
    return main(["export", "--backend", "cpu", "--layers", "1", *words])


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_only_overwrite_replaces_and_other_files_stay(capsys):
    assert export("-o", "a/b/piano.sfz") == 0
    Path("a/b/piano-samples/mine.txt").write_text("mine")
    before = everything()
    assert export("-o", "a/b/piano.sfz", "--seed", "2") == 1
    assert "piano.sfz exists: add --overwrite" in capsys.readouterr().err
    assert everything() == before
    assert export("-o", "a/b/piano.sfz", "--seed", "2", "--overwrite") == 0
    after = everything()
    assert after.keys() == before.keys()
    assert [path.name for path, data in after.items() if data and data == before[path]] == [
        "mine.txt"
    ]


def test_samples_without_their_sfz_file_are_kept_too(capsys):
    Path("piano-samples").mkdir()
    Path("piano-samples/pedal-up.flac").write_text("mine")
    assert export("-o", "piano.sfz") == 1
    assert "pedal-up.flac exists" in capsys.readouterr().err


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(
    ("trouble", "status"), [(KeyboardInterrupt, 130), (OSError(28, "full"), 1)]
)
def test_a_failure_leaves_all_as_it_was(monkeypatch, earlier, trouble, status):
    if earlier:
        assert export("-o", "new/piano.sfz") == 0
    before = everything()

    def fail(_):
        raise trouble

    monkeypatch.setattr(samples.SampleRenderer, "pedal", fail)
    assert export("-o", "new/piano.sfz", "--seed", "2", "--overwrite") == status
    assert everything() == before


def test_ctrl_c_waits_until_all_files_are_in_place(monkeypatch):
    assert export("-o", "piano.sfz") == 0
    whole, rename = everything(), Path.replace

    def interrupted(part, target):
        signal.raise_signal(signal.SIGINT)
        return rename(part, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert export("-o", "piano.sfz", "--overwrite") == 130
    assert everything() == whole


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o piano.wav", "must end in .sfz"),
        ("-o piano.sfz --layers 0", "--layers must be"),
        ("-o piano.sfz --format float", "FLAC holds"),
        ("-o new/piano.sfz --preset nothing", "nothing"),
        ("-o mine.toml/piano.sfz", "mine.toml" if WINDOWS else "Not a directory"),
        ("-o link.sfz --preset mine.toml --overwrite", "this is the input"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(capsys, words, message):
    Path("mine.toml").write_text("seed = 3")
    (os.symlink if LINKS else os.link)("mine.toml", "link.sfz")
    before = everything()
    assert export(*words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert everything() == before


def test_any_name_and_description_make_a_library_that_plays():
    Path("mine.toml").write_text('description = "Flügel\\n<region> sample=*sine"', encoding="utf-8")
    names = "Flügel key=3 $x.sfz", "Flögel key=3 $x.sfz"
    for name in names:
        assert export("-o", name, "--preset", "mine.toml", "--rate", "22050") == 0
    assert "Flügel" in Path(names[0]).read_text(encoding="utf-8")
    synth = pysfizz.Synth()  # which on Windows opens only plain names
    assert synth.load_sfz_file(shutil.copy(names[0], "plain.sfz") if WINDOWS else names[0])
    assert not synth.render_note(60, 90, 0.2, 0.2).any()
    assert synth.render_note(88, 90, 0.2, 0.2).any()
    assert {soundfile.info(file).samplerate for file in Path().glob("*/*.flac")} == {22050}
