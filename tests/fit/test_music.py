"""`gcnsynth fit` on music, played by a piano whose settings are known."""

import re
import shutil
from pathlib import Path

import numpy as np
import pieces
import pytest
import soundfile
from folders import left_as_it_was
from scipy import signal

import gcnsynth
from gcnsynth import preset
from gcnsynth.analysis import music
from gcnsynth.cli.main import main
from gcnsynth.errors import FitError
from gcnsynth.fit.music import pairs, search, stereo, takes
from gcnsynth.fit.music.medley import Passage
from gcnsynth.fit.music.playing import completed
from gcnsynth.fit.music.tuning import tuned
from gcnsynth.model import corrections
from gcnsynth.model.piano import strung

KEYS = 43, 48, 52, 55, 60, 62, 64, 67, 69, 72, 76
HIDDEN = {
    "seed": 5,
    "tuning.concert_pitch_hz": 418,
    "hammer.hardness": 2,
    "board.width": 0.15,
    "room.decay_s": 0.8,
    "corrections.60": {"cents": 12, "partials_db": [0, -14]},
    "corrections.48": {"inharmonicity": 2},
}
PEDAL = (5.0, 7.0), (12.0, 14.0)


def tune(seed, seconds=18):
    """Rows of key, velocity, start and end."""
    generator = np.random.default_rng(seed)
    starts = 0.5 + np.cumsum(generator.uniform(0.08, 0.3, 10 * seconds))
    starts = starts[starts < seconds - 1].tolist()
    keys = np.concatenate([generator.permutation(KEYS) for _ in starts]).tolist()
    return [
        (key, int(generator.integers(40, 100)), start, start + generator.uniform(0.15, 0.35))
        for key, start in zip(keys, starts, strict=False)
    ]


def save_midi(path, notes, pedal=()):
    keys = (pieces.note(key, start, end, velocity) for key, velocity, start, end in notes)
    Path(path).write_bytes(pieces.piece(*keys, *(pieces.pedal(*press) for press in pedal)))
    return path


def transcribed(notes):
    """Late, slow and louder."""
    return [(k, round(0.8 * v + 25), 3 + 1.01 * a, 3 + 1.01 * b) for k, v, a, b in notes]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """One performance: clean with its own MIDI, and as a phone and a transcriber give it."""
    folder = tmp_path_factory.mktemp("studio")
    played = save_midi(folder / "clean.mid", tune(1), PEDAL)
    audio = gcnsynth.render(played, settings=HIDDEN, tail=1, backend="cpu")
    soundfile.write(folder / "clean.flac", audio, 48000)
    mono = signal.resample_poly(audio[:, 0], 1, 3)
    noise = np.random.default_rng(0).normal(0, 0.03 * mono.std(), len(mono))
    soundfile.write(folder / "phone.mp3", mono + noise, 16000)
    save_midi(folder / "phone.mid", transcribed(tune(1)))
    return folder


def read(studio, name):
    return takes.read(pairs.find(studio / f"{name}.mid", None)[0][0])[0]


def whole(take):
    return [Passage(take, 0, take.audio.shape[1] // 512)]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_poor_recording_and_a_transcription_become_a_preset(studio, tmp_path, capsys, backend):
    output, picture = tmp_path / "mine.toml", tmp_path / "mine.png"
    recording = shutil.copyfile(studio / "phone.mp3", tmp_path / "録音.mp3")
    words = ["fit", studio / "phone.mid", recording, "-o", output, "--plot", picture]
    words += ["--rounds", 1, "--backend", backend, "--set", "room.level_db=-19"]
    assert main(list(map(str, words))) == 0
    said = capsys.readouterr()
    before, after = re.search(r"(\S+) dB before, (\S+) dB after, on \d+ s", said.out).groups()
    assert float(after) < 0.7 * float(before)
    assert re.search(r"offset of -2\.9\d s and a drift of -(0\.9|1\.0)\d %", said.err)
    assert "has no sustain pedal" in said.err
    assert picture.read_bytes().startswith(b"\x89PNG")

    fitted = preset.load(output)
    assert fitted.description == "Fitted to 録音.mp3"
    assert fitted.room.level_db == -19
    assert {each.key for each in fitted.corrections} <= set(KEYS)
    assert corrections.of_partials(fitted, "partials_db", np.array([60]), np.array([2])) < -5

    def distance(notes):
        theirs = gcnsynth.render(notes, settings=HIDDEN, tail=0.3, backend=backend)
        louder = [(k, round(0.8 * v + 25), a, b) for k, v, a, b in notes]
        ours = gcnsynth.render(louder, preset=output, tail=0.3, backend=backend)
        return music.Recording(music.prepare(theirs, 48000)).distance(music.prepare(ours, 48000))

    assert distance(tune(2, 6)) < 5
    assert distance([(key + 1, *rest) for key, *rest in tune(2, 6)]) < 6  # keys never played


def test_the_midi_is_brought_into_step_and_given_its_pedal(studio):
    take = read(studio, "phone")
    take = completed(take, tuned(preset.load(), whole(take)), "cpu")
    truth = read(studio, "clean").notes
    assert np.abs(take.notes.start - [start for _, _, start, _ in tune(1)]).max() < 0.015
    pedalled = truth.damped > truth.end + 0.3
    heard = take.notes.damped > take.notes.end + 0.15
    assert heard[pedalled].mean() > 0.8
    assert heard[truth.damped == truth.end].mean() < 0.1


@pytest.mark.parametrize(("pace", "part"), [(1.045, "audio"), (0.955, "midi")])
def test_either_file_may_be_a_part_of_the_other_and_drift(studio, tmp_path, pace, part):
    audio, notes, lead_s = soundfile.read(studio / "phone.mp3")[0], tune(1), 0
    if part == "audio":
        notes = tune(4) + [(key, v, start + 18, end + 18) for key, v, start, end in notes]
    else:
        audio, lead_s = (
            np.concatenate([np.zeros(80000), audio[::-1], audio]),
            5 + len(audio) / 16000,
        )
    soundfile.write(tmp_path / "take.wav", audio, 16000)
    save_midi(tmp_path / "take.mid", [(key, v, pace * a, pace * b) for key, v, a, b in notes])
    take, starts = read(tmp_path, "take"), [lead_s + start for _, _, start, _ in tune(1)]
    assert np.abs(take.notes.start[-len(starts) :] - starts).max() < 0.05
    assert 15 < take.seconds < 19


def test_takes_at_different_pitches_are_refused(studio, tmp_path):
    higher = save_midi(tmp_path / "higher.mid", [(key + 1, *rest) for key, *rest in tune(1)])
    both = [pairs.Pair(studio / "phone.mp3", midi) for midi in (studio / "phone.mid", higher)]
    with pytest.raises(FitError, match="not one piano"):
        takes.read_all(both)


def test_each_key_gets_its_own_pitch_and_inharmonicity(studio):
    found = tuned(preset.load(), whole(read(studio, "clean")))
    ours, theirs = (strung(p, [*KEYS, 61])[1] for p in (found, preset.load(settings=HIDDEN)))
    for number in 1, 8:
        ratio = ours.hz[ours.number == number] / theirs.hz[theirs.number == number]
        assert np.abs(1200 * np.log2(ratio)).max() < 3.5


def test_the_width_follows_a_stereo_recording_and_not_a_mono_one(studio):
    start = preset.load(settings=HIDDEN | {"board.width": 0.8})
    narrow = stereo.with_width(start, whole(read(studio, "clean")), "cpu")
    assert narrow.board.width == pytest.approx(0.15, abs=0.03)
    assert stereo.with_width(start, whole(read(studio, "phone")), "cpu") == start


def test_the_microphones_are_recognised(studio):
    start = preset.load(settings=HIDDEN | {"mics.setup": "close"})
    found = stereo.with_microphones(start, whole(read(studio, "clean")), "cpu")
    assert found.mics == preset.load().mics


def test_a_folder_is_paired_by_name(tmp_path):
    for name in "A.WAV", "a.mid", "b.mp3", "b.mp3.midi", "c.flac", "._b.mp3", "notes.txt":
        (tmp_path / name).touch()
    found, alone = pairs.find(tmp_path, None)
    assert [[path.name for path in pair] for pair in found] == [
        ["A.WAV", "a.mid"],
        ["b.mp3", "b.mp3.midi"],
    ]
    assert alone == [tmp_path / "c.flac"]
    assert pairs.find(tmp_path / "a.mid", tmp_path / "A.WAV")[0] == found[:1]
    assert pairs.find(tmp_path / "c.flac", None)[0] == []


def test_a_folder_of_takes_is_fitted_together(studio, tmp_path, capsys):
    output = tmp_path / "both.toml"
    assert main(["fit", str(studio), "-o", str(output), "--rounds", "0", "--backend", "cpu"]) == 0
    assert capsys.readouterr().err.count("match the MIDI") == 2
    assert preset.load(output).tuning.concert_pitch_hz == pytest.approx(418, abs=0.5)


@pytest.fixture
def mistakes(studio, tmp_path, monkeypatch):
    """Files that do not go together, where any fit is interrupted. None of them may change."""

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(search, "fit", interrupt)
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(studio / "phone.mp3", "take.mp3")
    notes, audio = tune(1), soundfile.read("take.mp3")[0]
    save_midi("take.mid", notes)
    save_midi("other.mid", tune(3))
    save_midi("low.mid", [(key - 12, *rest) for key, *rest in notes])
    save_midi("astray.mid", [n for n in notes if n[2] < 5] + [n for n in tune(3) if n[2] > 5.5])
    save_midi("few.mid", notes[:5])
    soundfile.write("noise.wav", np.random.default_rng(0).uniform(-1, 1, len(audio)), 16000)
    soundfile.write("silent.wav", 0 * audio, 16000)
    soundfile.write("short.wav", audio[:80000], 16000)
    Path("old.toml").write_text("seed = 3")
    Path("voice.m4a").write_bytes(bytes(100))
    with left_as_it_was(tmp_path):
        yield


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("take.mp3 other.mid", "are not heard in it"),
        ("noise.wav take.mid", "are not heard in it"),
        ("take.mp3 low.mid", "11 semitones higher"),
        ("take.mp3 astray.mid", "are in step with it"),
        ("take.mp3 few.mid", "it has 5 notes"),
        ("silent.wav take.mid", "it is silent"),
        ("short.wav take.mid", "it lasts 5.0 s"),
        ("voice.m4a take.mid", "M4A files cannot be read"),
        ("take.mp3 nothing.mid", "No such file"),
        ("other.mid", "MIDI needs its recording"),
        ("take.mp3 noise.wav", "one recording and its MIDI"),
        ("take.mp3 take.mid --brightening 2", "is for a fit to notes"),
        ("take.mp3 take.mid -o take.mid", "this is the input"),
        (". -o take.mp3", "this is the input"),
        ("take.mp3 take.mid -o short.wav", "-o names the new preset"),
        ("take.mp3 take.mid -o other.mid", "-o names the new preset"),
        ("take.mp3 take.mid -o piano.sfz", "-o names the new preset"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(mistakes, capsys, words, message):
    assert main(["fit", "-o", "new.toml", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_an_interrupted_fit_leaves_the_earlier_file(mistakes):
    assert main(["fit", "take.mp3", "take.mid", "-o", "old.toml", "--overwrite"]) == 130
