import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playing import RATE, db

from gcnsynth import BackendError
from gcnsynth.engine.decimator import DELAY, Decimator
from gcnsynth.engine.limiter import CEILING, THRESHOLD, Limiter


def sine(hz, peak, frames=RATE):
    wave = peak * np.sin(2 * np.pi * hz * np.arange(frames) / RATE)
    return np.column_stack([wave, -wave / 2]).astype(np.float32)


def limited(audio, size=None):
    limiter, audio = Limiter(RATE), audio.copy()
    for first in range(0, len(audio), size or len(audio)):
        limiter.process(audio[first:][: size or len(audio)])
    return audio, limiter.reduction_db


def test_ordinary_levels_pass_untouched():
    audio = sine(440, THRESHOLD)
    result, reduction = limited(audio)
    assert np.array_equal(result, audio)
    assert reduction == 0


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.floats(0.3, 300), st.integers(1, 3000), st.integers(0, 99))
def test_nothing_passes_the_ceiling_however_it_is_cut(level, size, seed):
    chance = np.random.default_rng(seed)
    bursts = np.repeat(chance.random(30) ** 4, 200)[:, None]
    audio = (level * bursts * chance.normal(size=(6000, 2))).astype(np.float32)
    whole, reduction = limited(audio)
    assert np.abs(whole).max() <= CEILING
    assert np.array_equal(limited(audio, size)[0], whole)
    assert limited(audio, size)[1] == reduction


def test_a_loud_tone_is_turned_down_not_distorted_and_the_level_comes_back():
    audio = np.concatenate([sine(200, 2), sine(200, 0.1, 3 * RATE)])
    result, reduction = limited(audio)
    steady, source = result[4800:RATE], audio[4800:RATE]
    gain = np.sum(steady * source) / np.sum(source**2)
    assert reduction == pytest.approx(-20 * np.log10(gain), abs=0.1)
    assert db(steady - gain * source) < db(steady) - 60
    assert np.array_equal(result[-RATE // 2 :], audio[-RATE // 2 :])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_output_that_is_not_finite_is_never_passed_on(bad):
    audio = sine(440, 0.1)
    audio[100, 1] = bad
    with pytest.raises(BackendError, match="not finite"):
        limited(audio)


@pytest.mark.parametrize("factor", [2, 3, 6])
def test_the_decimator_keeps_what_fits_and_removes_the_rest(factor):
    low = sine(0.4 * RATE / factor, 0.5)
    kept = Decimator(factor).process(low)[DELAY:]
    assert db(kept[100:] - low[::factor][100 : len(kept)]) < db(low) - 60
    high = sine(0.503 * RATE / factor, 0.5)
    assert db(Decimator(factor).process(high)[100:]) < db(high) - 78


@pytest.mark.parametrize(("factor", "channels"), [(2, 2), (3, 1), (6, 2)])
def test_the_decimator_gives_the_same_bits_however_it_is_cut(factor, channels):
    chance = np.random.default_rng(factor)
    audio = chance.normal(size=(160_000, 2)).astype(np.float32)
    whole, decimator = Decimator(factor, channels).process(audio), Decimator(factor, channels)
    cuts = np.cumsum([0, 1, 1, 64, *chance.integers(1, 9000, 30)])
    pieces = [decimator.process(piece) for piece in np.split(audio, cuts)]
    assert np.array_equal(np.concatenate(pieces), whole)
    stereo = Decimator(factor).process(audio)
    assert np.allclose(whole.mean(axis=1), stereo.mean(axis=1), atol=1e-5)


def test_one_channel_is_limited_as_two_would_be():
    audio = sine(200, 2, 5000)
    assert np.array_equal(limited(audio[:, :1])[0], limited(audio)[0][:, :1])
