"""What `gcnsynth render` puts in a file."""

import io
import os
import struct
import subprocess
import tracemalloc
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from pieces import ENDLESS, RATE, TUNE, names_in, note, pedal, piece, read, render, storm
from playing import db, error_db
from systems import not_on_windows

from gcnsynth.files import wav
from gcnsynth.files.encoding import Encoding, Quantizer
from gcnsynth.files.plot import Spectrogram

STEP_24, STEP_16 = 2.0**-23, 2.0**-15


def test_the_default_is_plain_24_bit_stereo_at_48_khz(command, tune):
    (line,) = command("tune.mid", "-o", "a.wav")
    assert "cpu (" in line
    with wave.open("a.wav") as file:
        assert file.getparams()[:4] == (2, 3, RATE, len(tune))
    assert np.abs(read("a.wav") - tune).max() <= STEP_24 / 2


@pytest.mark.parametrize(
    ("name", "words", "kind", "most_error"),
    [
        ("a.wav", ["--format", "float"], ("WAV", "FLOAT"), 0),
        ("a.WAV", ["--format", "pcm16"], ("WAV", "PCM_16"), 1.5 * STEP_16),
        ("a.flac", [], ("FLAC", "PCM_24"), STEP_24 / 2),
        ("a.flac", ["--format", "pcm16"], ("FLAC", "PCM_16"), 1.5 * STEP_16),
    ],
)
def test_lossless_formats_are_exact_and_repeat(command, tune, name, words, kind, most_error):
    command("tune.mid", "-o", name, *words)
    command(*words, "-o", f"again-{name}", "tune.mid")
    info = soundfile.info(name)
    assert (info.format, info.subtype) == kind
    assert np.abs(read(name) - tune).max() <= most_error
    assert Path(name).read_bytes() == Path(f"again-{name}").read_bytes()
    assert b"PEAK" not in Path(name).read_bytes()[:200]


@pytest.mark.parametrize("rate", [8000, RATE])
@pytest.mark.parametrize("kind", ["ogg", "mp3"])
def test_lossy_formats_keep_length_and_timing(command, kind, rate):
    command("tune.mid", "-o", f"a.{kind}", "--rate", rate)
    assert soundfile.info(f"a.{kind}").format == kind.upper()
    assert error_db(read(f"a.{kind}"), render(TUNE, rate=rate)) < -15


def test_ogg_takes_the_highest_rate(command):
    command("tune.mid", "-o", "a.ogg", "--rate", 192000)
    assert error_db(read("a.ogg"), render(TUNE, rate=192000)) < -15


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_no_audio_is_still_a_valid_file(command, kind):
    command("tune.mid", "-o", f"a.{kind}", "--duration", 0, "--normalize")
    info = soundfile.info(f"a.{kind}")
    assert (info.format, info.samplerate) == (kind.upper(), RATE)


def test_a_wav_that_could_pass_its_limit_is_rf64(command, tune, monkeypatch):
    monkeypatch.setattr(wav, "MOST_BYTES", 6 * RATE * 2)
    for tail, kind in (0.5, "WAV"), (0.6, "RF64"):
        command("tune.mid", "-o", "a.wav", "--tail", tail)
        assert soundfile.info("a.wav").format == kind
        assert np.abs(read("a.wav")[: 2 * RATE] - tune[: 2 * RATE]).max() <= STEP_24 / 2


@pytest.mark.parametrize("title", ["", "odd", "even", "月の光"])
@pytest.mark.parametrize("frames", [1, 2])
def test_a_wav_has_the_bytes_that_libsndfile_writes(title, frames):
    audio, ours, theirs = np.full((frames, 1), 0.25, np.float32), io.BytesIO(), io.BytesIO()
    writer = wav.WavWriter(ours, Encoding(mono=True), RATE, title, frames)
    writer.write(audio)
    writer.finish()
    with soundfile.SoundFile(theirs, "w", RATE, 1, "PCM_24", format="WAV") as file:
        if title:
            file.title = title
        file.write((audio * 2**31).astype(np.int32))
    assert ours.getvalue() == theirs.getvalue()


@pytest.mark.parametrize("sample_format", ["pcm16", "pcm24", "float"])
def test_rf64_holds_its_sizes_and_a_long_title(sample_format):
    data, audio = io.BytesIO(), np.full((3, 1), 0.25, np.float32)
    encoding = Encoding(format=sample_format, mono=True)
    writer = wav.WavWriter(data, encoding, RATE, "月" * 9999, most_frames=2**32)
    writer.write(audio)
    writer.finish()
    sizes = len(data.getvalue()) - 8, 3 * encoding.sample_bytes, 3
    assert struct.unpack_from("<QQQ", data.getvalue(), 20) == sizes
    with soundfile.SoundFile(io.BytesIO(data.getvalue())) as file:
        assert (file.format, file.title) == ("RF64", "月" * 666)
        assert file.read() == pytest.approx([0.25] * 3, abs=1.5 * STEP_16)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 1001])
def test_24_bit_samples_are_the_nearest(count):
    audio = np.random.default_rng(count).uniform(-0.99, 0.99, (count, 1)).astype(np.float32)
    expected = (round(float(x) * 2**23).to_bytes(3, "little", signed=True) for x in audio[:, 0])
    assert bytes(Quantizer(3).raw(audio)) == b"".join(expected)


def test_dither_is_triangular_whatever_the_chunks():
    audio = np.full((1_100_001, 1), 0.25 * STEP_16, np.float32)
    whole = Quantizer(2).integers(audio)
    assert abs(whole.mean() - 0.25) < 0.01 and abs(whole.std() - 0.5) < 0.01
    quantizer = Quantizer(2)
    chunks = [quantizer.integers(chunk).copy() for chunk in np.split(audio, [1, 8, 600_001])]
    assert np.array_equal(np.concatenate(chunks), whole)


@pytest.mark.parametrize("words", [["--format", "pcm16"], ["--normalize"]])
def test_digital_silence_stays_silent(command, words):
    Path("late.mid").write_bytes(piece(note(60, 0.5, 0.6)))
    Path("none.mid").write_bytes(piece(end=1))
    for name, silent in ("late", RATE // 2), ("none", RATE):
        command(f"{name}.mid", *words)
        assert np.array_equal(read(f"{name}.wav")[:silent], np.zeros((silent, 2)))


def test_mono_is_the_mean(command, tune):
    command("tune.mid", "-o", "a.wav", "--mono", "--tail", 1 / RATE)  # an odd number of bytes
    assert np.abs(read("a.wav") - tune[:72001].mean(1, keepdims=True)).max() <= STEP_24


def test_the_limiter_says_so_and_normalizing_does_without_it(command):
    Path("storm.mid").write_bytes(storm(2))
    words = "storm.mid", "-o", "a.wav", "--tail", 0, "--set", "gain_db=12"
    assert "limiter" in command(*words)[-1]
    assert 0.75 < np.abs(read("a.wav")).max() < 1
    linear = render("storm.mid", tail=0, gain=-50, settings={"gain_db": 12})
    for more, expected in ([], linear), (["--mono"], linear.mean(1, keepdims=True)):
        assert len(command(*words, "--normalize", *more)) == 1
        scaled = expected * 10 ** (-1 / 20) / np.abs(expected).max()
        assert error_db(read("a.wav"), scaled) < -110
    assert names_in(Path()) == ["a.wav", "storm.mid", "tune.mid"]


def test_options_mean_what_they_do_in_python(command):
    options = {
        "start": 0.1,
        "duration": 0.5,
        "tail": 0.2,
        "speed": 1.5,
        "transpose": -3,
        "gain": -6,
    }
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    command("tune.mid", "-o", "a.wav", "--format", "float", "--dry", *words)
    assert np.array_equal(read("a.wav"), render(TUNE, dry=True, **options))


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_the_title_is_a_tag_of_plain_text(command, kind):
    # mido writes each of these characters as one byte, which makes the name UTF-8.
    title = "F\xc3\xbcr Elise\x1b[2J\x00\n$x$ [b] 100%s, in a name over thirty letters"
    Path("t.mid").write_bytes(piece(note(72, 0, 0.1), title=title))
    command("t.mid", "-o", f"a.{kind}")
    with soundfile.SoundFile(f"a.{kind}") as file:
        assert file.title == "Für Elise[2J $x$ [b] 100%s, in a name over thirty letters"


def test_an_mp3_starts_with_its_title_in_utf_16(command):
    Path("t.mid").write_bytes(piece(note(72, 0, 0.1), title="F\xc3\xbcr Elise"))
    command("t.mid", "-o", "a.mp3")
    frame = b"TIT2\0\0\0\x15\0\0\1" + "Für Elise".encode("utf-16")
    assert Path("a.mp3").read_bytes().startswith(b"ID3\3\0\0\0\0\0\x1f" + frame + b"\xff")


def test_a_pipe_in_and_a_pipe_out(spawn, tune):
    process = spawn("-", "-o", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    data, _ = process.communicate(TUNE)
    assert process.returncode == 0
    assert np.abs(read(io.BytesIO(data)) - tune).max() <= STEP_24 / 2


@pytest.mark.parametrize("output", ["-", pytest.param("/dev/stdout", marks=not_on_windows("/dev"))])
def test_a_stream_into_a_file_gets_its_length(spawn, tune, output):
    with Path("a.wav").open("wb") as file:
        assert spawn("tune.mid", "-o", output, "--format", "pcm16", stdout=file).wait() == 0
    with wave.open("a.wav") as file:
        assert file.getparams()[:4] == (2, 2, RATE, len(tune))


def test_an_odd_sized_stream_gets_its_pad_byte(spawn):
    words, size = ("tune.mid", "-o", "-", "--mono", "--tail", 1 / RATE), 3 * 72001
    piped, _ = spawn(*words, stdout=subprocess.PIPE).communicate()
    with Path("a.wav").open("wb") as file:
        assert spawn(*words, stdout=file).wait() == 0
    stored = Path("a.wav").read_bytes()
    assert len(stored) == 44 + size + 1 and piped[44:] == stored[44:]
    assert struct.unpack_from("<4xI32xI", stored) == (len(stored) - 8, size)
    assert len(read(io.BytesIO(piped))) == len(read("a.wav")) == 72001


def test_a_closed_pipe_is_a_quiet_exit(spawn):
    Path("long.mid").write_bytes(ENDLESS)
    process = spawn("long.mid", "-o", "-", stdout=subprocess.PIPE)
    assert process.stdout.read(1000)[:4] == b"RIFF"
    process.stdout.close()
    assert process.wait() == 0
    assert len(process.stderr.readlines()) == 1


@not_on_windows("signal that ends a write")
def test_a_full_pipe_does_not_hold_up_termination(spawn):
    process = spawn("tune.mid", "-o", "-", stdout=subprocess.PIPE)
    process.stdout.read(1000)
    process.terminate()
    assert process.wait(120) == 143


def test_the_plot_shows_notes_pedal_and_sound_at_the_same_place(command):
    from matplotlib.image import imread

    data = piece(note(60, 6, 7, 127), pedal(6, 7), end=10, title=r"$\frac{$ <b>")
    Path("p.mid").write_bytes(data)
    command("p.mid", "-o", os.devnull, "--plot", "p.png", "--dry", "--tail", 0)
    picture = imread("p.png")[:, 100:1350, :3]
    roll, sound = picture[60:360], picture[530:830]
    coloured = np.flatnonzero((np.ptp(roll, axis=2) > 0.2).any(axis=0))
    bright = np.flatnonzero((sound[:, :, 0] > 0.9).any(axis=0))
    raised = np.flatnonzero((np.ptp(picture[395:430], axis=2) > 0.2).any(axis=0))
    assert coloured[0] > 600
    assert abs(coloured[0] - bright[0]) < 10 and abs(coloured[0] - raised[0]) < 4


def test_a_long_spectrogram_keeps_time_pitch_and_level():
    rate, spectrogram = 8000, Spectrogram(8000)
    sine = np.sin(2 * np.pi * 1000 * np.arange(rate) / rate, dtype=np.float32)[:, None] / 10
    for second in range(300):
        spectrogram.add(sine * (second == 40))
    edges, level = spectrogram.finish()
    row, column = np.unravel_index(level.argmax(), level.shape)
    assert level.shape[1] <= 2048 and edges[-1] == pytest.approx(300, abs=0.5)
    assert 39.8 < edges[column] < 41 and spectrogram.edges_hz[row] == pytest.approx(1000, rel=0.03)
    assert level.max() == pytest.approx(db(sine) + 3, abs=0.2)


@pytest.mark.parametrize("words", [[], ["--normalize", "--format", "pcm16", "--plot", "a.png"]])
def test_memory_does_not_grow_with_length(command, words):
    def peak(seconds):
        Path("m.mid").write_bytes(piece(note(80, 0, 1), note(80, seconds - 1, seconds)))
        tracemalloc.start()
        command("m.mid", "-o", os.devnull, *words)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    command("tune.mid", "-o", os.devnull, *words)
    assert peak(180) < 1.2 * peak(40)
