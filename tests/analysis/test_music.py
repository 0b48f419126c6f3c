"""The measures of whole music, on noise and tones whose figures are known."""

import numpy as np
import pytest
import soundfile

from gcnsynth.analysis import music
from gcnsynth.errors import FitError

TIME = np.arange(6 * music.RATE) / music.RATE
NOISE = np.random.default_rng(0).standard_normal((2, len(TIME)))
BURSTS = NOISE * np.exp(-8 * (TIME**1.3 % 0.7))


def prepared(audio):
    return music.prepare(audio.T, music.RATE)


def test_a_file_at_any_rate_has_its_power_in_its_octave(tmp_path):
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(88200) / 44100)
    soundfile.write(tmp_path / "tone.wav", tone, 44100)
    audio = music.load(tmp_path / "tone.wav", 1)
    assert audio.shape == (1, music.RATE)
    levels = music.octave_levels(audio)
    assert levels[3] == pytest.approx(0, abs=0.05)
    assert np.delete(levels, 3).max() < -30


def test_the_crest_of_a_sine_and_of_noise():
    assert music.crest(np.sqrt(2) * np.sin(2000 * TIME)[None]) == pytest.approx(3.01, abs=0.01)
    assert music.crest(NOISE) == pytest.approx(20 * np.log10(3.89), abs=0.3)


@pytest.mark.parametrize("samples", [np.zeros(999), np.full(999, np.nan)])
def test_what_is_not_sound_is_refused(samples):
    with pytest.raises(ValueError, match="need"):
        music.prepare(samples, 48000)


def test_width_and_loss_in_mono():
    middle, side = NOISE[0], NOISE[1] / 2
    audio = prepared(np.array([middle + side, middle - side]))
    assert music.side_over_middle(audio) == pytest.approx(np.full(6, -6.0), abs=0.7)
    assert music.mono_loss(audio) == pytest.approx(10 * np.log10(1.25), abs=0.05)


@pytest.mark.parametrize(("hz", "band"), [(4, 0), (12, 1)])
def test_a_tremolo_is_found_at_its_rate(hz, band):
    chord = sum(np.sin(2 * np.pi * pitch * TIME) for pitch in (500, 1000, 2000))
    depths = music.modulation(prepared(chord * (1 + 0.5 * np.sin(2 * np.pi * hz * TIME))))
    assert depths[band] == pytest.approx(10 * np.log10(0.5**2 / 2), abs=0.5)
    assert depths[1 - band] < -25


@pytest.mark.parametrize("lag_s", [-0.1, 0.05])
def test_a_shifted_copy_is_aligned_and_has_no_distance(lag_s):
    real = music.Recording(prepared(BURSTS))
    other = prepared(3 * np.roll(BURSTS, -round(lag_s * music.RATE), axis=1))
    assert real.lag_s(other) == pytest.approx(lag_s)
    assert real.distance(real.align(other)) < 0.7 < real.distance(other)


def test_a_gain_is_its_own_distance():
    real = music.Recording(prepared(NOISE))
    assert real.distance(2 * real.audio) == pytest.approx(6.02, abs=0.01)


def test_the_equaliser_takes_out_a_tilt():
    real = music.Recording(prepared(BURSTS))
    dull = prepared(BURSTS + 0.7 * np.roll(BURSTS, 1, axis=1))
    errors = real.octave_errors(dull)
    assert errors[0] - errors[5] == pytest.approx(3.3, abs=0.3)
    assert np.ptp(real.octave_errors(real.equalise(dull))) < 0.2
    figures = real.compare(dull)
    assert figures["mel, after EQ"] < figures["mel distance"] / 2


def test_a_whole_mp3_is_read_and_a_file_that_is_no_sound_is_named(tmp_path):
    soundfile.write(tmp_path / "a.mp3", 0.1 * BURSTS.T, music.RATE)
    assert music.load(tmp_path / "a.mp3").shape == BURSTS.shape
    (tmp_path / "a.m4a").write_bytes(bytes(100))
    with pytest.raises(FitError, match=r"a\.m4a: M4A files cannot be read"):
        music.load(tmp_path / "a.m4a")
