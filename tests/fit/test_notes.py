"""Recorded notes as they come: folders, SFZ instruments and long recordings."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

import gcnsynth
from gcnsynth import preset
from gcnsynth.analysis.conditions import CONDITIONS
from gcnsynth.analysis.features import measure
from gcnsynth.analysis.score import compare
from gcnsynth.cli.main import main
from gcnsynth.errors import FitError
from gcnsynth.fit.notes import reading
from gcnsynth.fit.render_notes import RATE, NoteRenderer, measured
from gcnsynth.sampling import library

KEYS = {33: "A1", 60: "C4", 87: "D#6"}


@functools.cache
def piano(pitch):
    return NoteRenderer(preset.load(settings={"tuning.concert_pitch_hz": pitch}), KEYS, "cpu")


@functools.cache
def note(key, velocity=80, seconds=1.2, pitch=440):
    return piano(pitch).note((key, velocity), seconds)


def noise(seconds, seed=0):
    return np.random.default_rng(seed).standard_normal((round(seconds * RATE), 2))


def tap(seconds, peak):
    return peak / 3 * noise(seconds, 1) * np.exp(-np.arange(round(seconds * RATE)) / 200)[:, None]


def save(name, audio, rate=RATE, subtype="FLOAT"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, audio, rate, subtype if str(name).endswith(".wav") else None)


def load(path="notes", pitch=None):
    source = reading.load(Path(path), pitch)
    return source.notes, "\n".join(source.notices)


def distance(notes, key):
    """The score of a note against itself with silence before it."""
    clean = np.vstack([np.zeros((RATE // 10, 2)), note(key)])
    return compare(notes, {(key, 80): measure(clean, RATE, key)}).score


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_clean_notes_with_the_first_names_are_measured_as_they_are():
    save("notes/k060_v080.wav", note(60, 80, 4.5))
    save("notes/K087_V100.FLAC", note(87))
    save("notes/C2.wav", note(33))
    Path("notes/readme.txt").write_text("recorded at home")
    notes, said = load()
    assert list(notes) == [(60, 80), (87, 100)]
    conditions = notes[60, 80].pop(CONDITIONS)
    assert (conditions.seconds, conditions.rate, conditions.noise) == (None, None, None)
    assert notes[60, 80] == measure(note(60, 80, 4.5), RATE, 60)
    assert said == "measured 2 keys from 60 to 87, at velocity 80, 100"


def test_any_format_and_layout_is_read():
    save("notes/audio/FF A1.flac", note(33))
    save("notes/audio/pp/C4.ogg", note(60))
    save("notes/audio/Piano.mf.Eb6.aiff", note(87)[:, 0])
    save("notes/audio/C4 f.mp3", note(60))
    save("notes/audio/rel C4.wav", noise(1))
    Path("notes/audio/._C4.wav").write_text("a resource fork")
    Path("notes/audio/C5.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(99))
    notes, said = load()
    assert list(notes) == [(33, 112), (60, 33), (60, 96), (87, 80)]
    assert re.findall("left out .*", said) == [
        "left out C5.m4a: M4A files cannot be read; convert it to WAV or FLAC"
    ]


@pytest.mark.parametrize(
    ("names", "notice"),
    [
        (("A0", "C3", "Ds5"), "the notes sound 1 octave higher than they are named"),
        (("k057_v080", "k084_v080", "k111_v080"), "the notes sound 2 octaves lower"),
        (("A1", "D4", "D#6"), "D4.wav: the name does not match the sound"),
        (("A1", "C5", "D#6"), "C5.wav: the name does not match the sound"),
        (("D2", "F4", "G#6"), "the notes sound 5 semitones lower"),
        (("one", "two", "three"), "no names, so A4 is taken to be near 44"),
    ],
)
def test_the_key_comes_from_the_sound(names, notice):
    for key, name in zip(KEYS, names, strict=True):
        save(f"notes/{name}.wav", note(key))
    notes, said = load()
    assert list(notes) == [(key, 80) for key in KEYS]
    assert notice in said


def test_a_piano_at_415_hz_is_known_by_its_names_or_by_the_stated_pitch(capsys):
    for key, name in KEYS.items():
        save(f"named/{name}.wav", note(key, pitch=415))
        save(f"unnamed/{key}.wav", note(key, pitch=415))
    assert [key for key, _ in load("unnamed")[0]] == [key - 1 for key in KEYS]
    assert [key for key, _ in load("unnamed", 415)[0]] == list(KEYS)
    assert [key for key, _ in load("named", 440)[0]] == [key - 1 for key in KEYS]
    assert main(["fit", "named", "-o", "old.toml", "--rounds", "0", "--backend", "cpu"]) == 0
    said = capsys.readouterr()
    assert "by the names, A4 is near 41" in said.err
    assert float(re.search(r"\ncents +\S+ +(\S+)", said.out)[1]) < 0.3
    assert preset.load("old.toml").tuning.concert_pitch_hz == pytest.approx(415, abs=0.5)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(("gap_s", "size"), [(0.06, 0.3), (0.4, 1), (1.5, 4)])
def test_a_tap_before_the_note_changes_nothing(key, gap_s, size):
    sound = note(key)
    save(f"notes/{KEYS[key]}.wav", np.vstack([tap(gap_s, size * np.abs(sound).max()), sound]))
    notes, said = load()
    assert distance(notes, key) < 0.1
    assert "a sound before the note was cut off" in said


def test_the_model_is_heard_as_the_recording_was():
    """Short, noisy and at a low rate, a piano is still far nearer to itself than another is."""
    for key, name in KEYS.items():
        sound = np.vstack([np.zeros((RATE // 2, 2)), note(key, 80, 0.9)])
        sound += 0.03 * note(key, 80, 0.5).std() * noise(1.4)
        save(f"notes/{name}.wav", signal.resample_poly(sound, 1, 3), RATE // 3)
    notes, said = load()
    for words in "last about 0.9 s", "above 8 kHz is a guess", "the noise is only 3":
        assert words in said
    alike, plain = (measured(preset.load(), goal, "cpu") for goal in (notes, list(notes)))
    alike, plain = compare(alike, notes), compare(plain, notes)
    assert alike.score < plain.score / 2
    assert alike.features["envelope_db"].median < 0.6
    # Only the top note is long enough to show beats, and there the noise's own course counts.
    assert max(row.ratio for name, row in alike.features.items() if name != "beat_db") < 0.4


def test_clipped_notes_are_left_out_or_reported():
    for key, name in KEYS.items():
        save(f"all/{name}.wav", np.clip(40 * note(key), -1, 1), subtype="PCM_16")
        save(f"one/{name}.wav", np.clip((20 if key == 60 else 1) * note(key), -1, 1))
    assert "it is clipped, which will colour the preset" in load("all")[1]
    notes, said = load("one")
    assert list(notes) == [(33, 80), (87, 80)]
    assert "left out C4.wav: it is clipped" in said


@pytest.mark.parametrize("depth", [0, 127])
def test_the_pedal_is_reported(depth):
    with gcnsynth.Synth(backend="cpu") as synth:
        synth.send_bytes(0xB0, 64, depth)
        synth.process(2 * RATE)
        synth.send_bytes(0x90, 72, 80)
        save("notes/C5.wav", synth.process(round(2.2 * RATE)))
    assert ("as if the pedal was down" in load()[1]) == bool(depth)


def test_one_recording_from_a_phone_is_cut_into_its_notes(capfd):
    strikes = [(24, 80), (45, 80), (60, 48), (60, 80), (60, 112), (79, 80), (96, 80)]
    music = [(key, velocity, 1 + 2 * n, 2.2 + 2 * n) for n, (key, velocity) in enumerate(strikes)]
    music += [(key, 80, 15, 16.2) for key in (48, 53, 57, 62)]
    music += [(40, 80, 17, 19.4), (64, 90, 18, 19.4)]
    audio = gcnsynth.render(music, tail=1, backend="cpu")
    audio[RATE // 2 : RATE] += tap(0.5, 0.2)
    audio = audio.mean(axis=1) + 1e-4 * noise(len(audio) / RATE)[:, 0]
    thin = signal.sosfilt(signal.butter(2, 150, "highpass", fs=RATE, output="sos"), audio)
    save("memo.mp3", signal.resample_poly(thin, 1, 2), RATE // 2)
    notes, said = load("memo.mp3")
    assert list(notes) == sorted([*strikes, (40, 80)])
    assert re.search(r"left out memo.mp3 at 15.0 s: there is no piano note in it, or more", said)
    assert re.search(r"left out memo.mp3 at 18.0 s: ", said)
    assert not capfd.readouterr().err  # the MP3 decoder complains of any seek
    # Each ends where its damper falls.
    assert [notes[s][CONDITIONS].seconds for s in strikes[:6]] == pytest.approx([1.2] * 6, abs=0.1)


@pytest.mark.parametrize(
    ("name", "audio", "message"),
    [
        ("notes/k060_v080.wav", 0.1 * noise(2), "k060_v080.wav: there is no piano note in it"),
        (
            "notes/C4.wav",
            0.1 * noise(2) * np.geomspace(1, 0.01, 2 * RATE)[:, None],
            "no piano note",
        ),
        ("hiss.wav", 0.1 * noise(5), "hiss.wav: there is no piano note in it"),
        ("notes/C4.wav", 0 * noise(1), "C4.wav: it is silent"),
        ("empty.wav", noise(0), "empty.wav: it is silent"),
        ("notes/C4.wav", np.nan * noise(1), "not numbers"),
        ("notes/C4.wav", noise(0.2), "C4.wav: the sound lasts no more than 0.5 s"),
        ("notes/C4.wav", None, "C4.wav: this is not a sound file that can be read"),
        ("memo.m4a", None, "memo.m4a: M4A files cannot be read"),
        ("bank.sf2", None, "bank.sf2: SF2 files cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_note_gives_no_preset(capsys, name, audio, message):
    save(name, audio) if audio is not None else save("notes/x/y.wav", noise(0))
    if audio is None:
        Path(name).write_text("not audio")
    assert main(["fit", name.split("/")[0], "-o", "mine.toml"]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not Path("mine.toml").exists()


def test_noise_through_a_lossy_codec_is_no_note_either():
    for seed in range(12):
        hiss = signal.lfilter([1e-3], [1, -0.7], noise(1 / 3, seed)[:, 0])
        save(f"notes/{seed}.mp3", hiss * np.geomspace(1, 0.1, len(hiss)), RATE // 3)
    with pytest.raises(FitError, match="none of 12 sounds can be used"):
        load()


def test_music_without_its_midi_is_refused():
    scale = [(48 + n, 80, n / 4, n / 4 + 0.15) for n in range(16)]
    save("take.wav", gcnsynth.render(scale, tail=1, backend="cpu"))
    with pytest.raises(FitError, match="give its MIDI file"):
        load("take.wav")


def test_our_own_export_comes_back(monkeypatch):
    monkeypatch.setattr(library, "ALL_KEYS", [72, 87])
    assert (
        main(["export", "-o", "lib/piano.sfz", "--dry", "--layers", "2", "--backend", "cpu"]) == 0
    )
    notes, _ = load("lib")
    assert list(notes) == [(key, velocity) for key in (72, 87) for velocity in (47, 101)]
    model = measured(preset.load(), notes, "cpu")
    assert compare(model, notes).score < 0.15
    for strike, heard in notes.items():
        assert heard["level_db"] == pytest.approx(model[strike]["level_db"], abs=0.2)


@pytest.mark.parametrize("output", ["keys.inc", "s/C4.wav", "s/up.wav", "piano.sfz"])
def test_no_file_that_an_instrument_names_is_replaced(capsys, output):
    save("s/C4.wav", note(60))
    save("s/up.wav", noise(0.1))
    Path("piano.sfz").write_text('#include "keys.inc"')
    Path("keys.inc").write_text(
        r"<region> sample=s\c4.wav <region> trigger=release sample=s/up.wav"
    )
    assert main(["fit", "piano.sfz", "-o", output]) == 1
    assert "this is the input" in capsys.readouterr().err
