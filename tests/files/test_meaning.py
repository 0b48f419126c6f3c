"""A file's tuning, tracks, title and end, on their way to audio, labels, tags and `info`."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from midi.builders import C4, meta, rpn, smf, sysex
from pieces import RATE, manifest, read, render

from gcnsynth.cli.main import main
from gcnsynth.engine.options import names_a_tuning

A4 = "00 904550 8740 804540"
PLAIN_A4, SHARP_A4 = smf(A4), smf(sysex("7f7f0802 00 01 45 454000") + A4)
BAND = smf(
    meta(3, "月光ソナタ".encode("cp932")) + "00 b0407f",
    meta(3, b"Fl\xfcgel") + C4,
    "00 c128 00 915050 8360 815040 00 c12a 00 913050 10 813040 00 992450 10 892440",
)


def cents(audio):
    """The first partial of an A4, above 440 Hz: the mean of its strings, by their power."""
    power = np.abs(np.fft.rfft(audio[:RATE].T * np.hanning(RATE), 16 * RATE)).sum(axis=0) ** 2
    hz = np.arange(400 * 16, 520 * 16) / 16
    return 1200 * np.log2(np.average(hz, weights=power[400 * 16 : 520 * 16]) / 440)


def test_render_retunes_from_the_preset_unless_the_settings_name_a_tuning():
    plain = render(PLAIN_A4, tail=0)
    assert cents(render(SHARP_A4, tail=0)) - cents(plain) == pytest.approx(50, abs=2)
    named = render(SHARP_A4, tail=0, settings={"tuning.temperament": "equal"})
    assert np.array_equal(named, plain)


def test_which_settings_name_a_tuning():
    for key in "concert_pitch_hz", "temperament", "scala", "root_key":
        assert names_a_tuning({f"tuning.{key}": 0})
        assert names_a_tuning({"tuning": {key: 0}})
    assert not names_a_tuning({"tuning.stretch": 0, "room.decay_s": 1, "tuning.unison_width": 2})


@pytest.mark.parametrize("vary", [[], ["--vary"]])
def test_single_renders_and_batches_retune(command, vary):
    words = "--tail", 0, *vary
    Path("a.mid").write_bytes(PLAIN_A4)
    command("a.mid", "-o", "plain.wav", *words)
    Path("a.mid").write_bytes(SHARP_A4)
    command("a.mid", "-o", "sharp.wav", *words)
    assert cents(read("sharp.wav")) - cents(read("plain.wav")) == pytest.approx(50, abs=2)
    command("a.mid", "-o", "out/", *words)
    assert np.allclose(read("out/a.wav"), read("sharp.wav"), atol=1e-4)
    said = command("a.mid", "-o", "out/", *words, "--set", "tuning.temperament=equal")
    assert any("ignored the file's tuning" in line for line in said)
    assert np.allclose(read("out/a.wav"), read("plain.wav"), atol=1e-4)


def labelled_keys(path):
    return [note["key"] for note in json.loads(Path(path).read_text())["notes"]]


def test_labels_follow_coarse_tuning(command):
    Path("a.mid").write_bytes(smf(rpn(1, 2, 66) + A4))
    command("a.mid", "--labels", "--tail", 0)
    assert labelled_keys("a.wav.json") == [71]
    assert cents(read("a.wav")) == pytest.approx(200, abs=5)


def test_labels_leave_out_keys_that_a_keyboard_map_silences(command):
    Path("a.mid").write_bytes(smf(C4 + A4))
    no_c = 'tuning.kbm=[12, 0, 127, 60, 69, 440.0, 12, "x", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]'
    command("a.mid", "--labels", "--tail", 0, "--set", no_c)
    assert not read("a.wav")[: RATE // 4].any()
    assert labelled_keys("a.wav.json") == [69]


def test_tracks_in_a_render_a_batch_and_python(command):
    Path("band.mid").write_bytes(BAND)
    words = "band.mid", "--labels", "--tail", 0, "--format", "float"
    assert any("(violin, cello)" in s and "--tracks" in s for s in command(*words, "-o", "out/"))
    assert not any("violin" in line for line in command(*words, "-o", "out/", "--tracks", 2))
    assert manifest(Path("out"))["band.wav"]["options"]["tracks"] == [2]
    command(*words, "--tracks", 2)
    assert labelled_keys("band.wav.json") == labelled_keys("out/band.wav.json") == [60]
    assert np.array_equal(read("band.wav"), render(BAND, tracks=[2], tail=0))


@pytest.mark.parametrize("delta", ["a39400", "ffffff7f"])
def test_a_late_end_of_track_gives_only_the_music(delta):
    for music in C4, "00 902464":
        assert np.array_equal(render(smf(music + delta + "ff0100")), render(smf(music)))


def test_a_duration_that_ends_before_the_first_note_gets_a_notice(command):
    Path("a.mid").write_bytes(smf("8740" + C4[2:]))
    assert "before the first note, at 1.00 s" in command("a.mid", "--duration", 0.5)[0]


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_tags_hold_any_title(command, kind):
    Path("band.mid").write_bytes(BAND)
    command("band.mid", "--type", kind, "--duration", 0.5, "--tail", 0)
    with soundfile.SoundFile(f"band.{kind}") as file:
        assert (file.title, len(file.read())) == ("月光ソナタ", RATE // 2)


def test_a_plot_finds_a_font_for_its_title(command):
    from PIL import Image

    from gcnsynth.files.plot import _families

    title = "Für \u2322"  # matplotlib brings this sign in its STIX fonts, but not in its usual one
    assert (len(_families("Für")), len(_families(title))) == (1, 2)
    Path("a.mid").write_bytes(smf(meta(3, title.encode()) + C4))
    command("a.mid", "--plot", "a.png", "--tail", 0)
    with Image.open("a.png") as image:
        assert image.text["Title"] == title


def test_info(here, capfd):
    Path("band.mid").write_bytes(BAND)
    assert main(["info", "missing.mid", "band.mid"]) == 1
    said = capfd.readouterr()
    assert "missing.mid" in said.err
    head, table = said.out.split("\n\n")
    assert "title:   月光ソナタ\nlength:  0:00.5\nnotes:   4\nnotice:  skipped 1 drum note" in head
    assert table.splitlines() == [
        "track  name        channel  instruments    notes  keys       pedals (messages)",
        "1      月光ソナタ  1                       0                 sustain (1)",
        "2      Flügel      1        grand piano    1      C4 to C4",
        "3                  2        violin, cello  2      C3 to Ab5",
        "3                  10       drums          1      C2 to C2",
    ]
