"""`render` and `labels` in Python give what the command gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from pieces import BLIP, TUNE, make, manifest, note, pedal, piece, read, render

import gcnsynth
from gcnsynth import OptionError, midi
from gcnsynth.preset.variation import vary

MUSIC = piece(note(60, 0, 0.1), note(64, 0.1, 0.2), pedal(0.05, 0.3))


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--mono --rate 16000 --tracks 1", {"mono": True, "rate": 16000, "tracks": [1]}),
        ("--mono --normalize --mics close", {"mono": True, "normalize": True, "mics": "close"}),
        ("--vary --seed 3", {"vary": True, "seed": 3}),
        ("--vary 0.3 --start 0.15", {"vary": 0.3, "start": 0.15}),
    ],
)
def test_the_same_samples_and_labels_as_the_command(command, words, options):
    make({"in/a.mid": MUSIC})
    command("in/a.mid", "--format", "float", "--tail", 0.1, "--labels", *words.split())
    written = read("a.wav")[:, 0] if "mono" in options else read("a.wav")
    for source in "in/a.mid", midi.load("in/a.mid"):
        assert np.array_equal(render(source, tail=0.1, **options), written)
        assert gcnsynth.labels(source, tail=0.1, **options) == json.loads(
            Path("a.wav.json").read_text()
        )
        options = {name: value for name, value in options.items() if name != "tracks"}


def test_the_seed_picks_the_varied_piano_of_music_without_a_file():
    one = render(BLIP, vary=True, tail=0)
    assert np.array_equal(one, render([(72, 80, 0, 0.1)], vary=1, tail=0))
    assert not np.allclose(one, render(BLIP, vary=True, seed=1, tail=0), atol=1e-3)
    assert np.array_equal(render(BLIP, vary=0, tail=0), render(BLIP, tail=0))


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        *[("normalise", "normalize"), ("sample_rate", "rate"), ("sr", "rate"), ("track", "tracks")],
        *[("variation", "vary"), ("stereo", "mono"), ("reverb", "dry"), ("microphones", "mics")],
    ],
)
def test_a_wrong_keyword_names_the_nearest(wrong, right):
    for call in gcnsynth.render, gcnsynth.labels:
        with pytest.raises(TypeError, match=rf"{call.__name__}\(\).*'{wrong}'.* mean {right}\?"):
            call(TUNE, **{wrong: 1})


def test_other_wrong_options():
    with pytest.raises(TypeError, match="it takes preset, "):
        gcnsynth.render(TUNE, xyz=1)
    with pytest.raises(TypeError, match="did you mean preset"):
        gcnsynth.Synth(presets="felt")
    with pytest.raises(TypeError, match="'vary'; it takes "):
        gcnsynth.Synth(vary=True)
    with pytest.raises(OptionError, match=r"tracks must be a list of .*, not 2$"):
        gcnsynth.render(TUNE, tracks=2)
    with pytest.raises(OptionError, match="from 0 to 1"):
        gcnsynth.render(TUNE, vary=2)
    with pytest.raises(OptionError, match="gain"):
        gcnsynth.render(TUNE, normalize=True, gain=3)


@pytest.mark.parametrize(
    ("words", "inputs", "strength"),
    [
        ("a.mid", ["a.mid"], 0),
        ("--vary a.mid", ["a.mid"], 1),
        ("a.mid --vary", ["a.mid"], 1),
        ("--var a.mid b.mid", ["a.mid", "b.mid"], 1),
        ("--vary - -o -", ["-"], 1),
        ("--vary 2018", ["2018"], 1),
        ("--vary .5 2018", ["2018"], 0.5),
        ("a.mid --vary=0.25", ["a.mid"], 0.25),
    ],
)
def test_only_a_number_after_vary_is_its_strength(command, monkeypatch, words, inputs, strength):
    Path("2018").mkdir()
    seen = []
    monkeypatch.setattr("gcnsynth.cli.render.run", lambda args: seen.append(args) or 0)
    command(*words.split())
    assert (seen[0].inputs, seen[0].vary) == (inputs, strength)


@pytest.mark.parametrize("text", ["2", "0,5", "50%"])
def test_a_wrong_strength_is_refused(command, capfd, text):
    with pytest.raises(SystemExit):
        command("tune.mid", "--vary", text)
    assert "not a strength from 0 to 1" in capfd.readouterr().err


def test_the_manifest_has_the_strength_and_another_renders_anew(batch):
    words = "tune.mid", "--format", "float", "--tail", 0, "--duration", 0.1
    assert batch(*words, "--vary", 0.3) == (1, 0, 0)
    assert batch(*words, "--vary", 0.3) == (0, 1, 0)
    assert batch(*words, "--vary", 0.8) == (1, 0, 0)
    row = manifest(Path("out"))["tune.wav"]
    assert row["options"]["vary"] == 0.8
    piano = vary(gcnsynth.preset.load(), row["seed"], row["options"]["vary"])
    again = render(TUNE, preset=piano, tail=0, duration=0.1)
    assert np.allclose(read("out/tune.wav"), again, atol=1e-6)
