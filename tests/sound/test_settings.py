"""What the main settings do to the sound. Other files here try resonance, noises and room."""

import numpy as np
import pytest
from listening import GRAND, changed, lines, string_of, take
from playing import RATE, db, error_db, on

from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.spectra import centroid

EXACT = {"stretch": 0, "error_cents": 0}


def note(key, velocity=80, seconds=1.5, **sections):
    return take([on(0, key, velocity)], seconds, piano=changed(**sections))


def pitch(key, **tuning):
    """The strongest line within a major third of the key's usual pitch, in cents from that."""
    hz, levels = lines(note(key, seconds=0.7, tuning=tuning), 0, 0.7)
    cents = 1200 * np.log2(hz[1:] / nominal_hz(key))
    near = np.abs(cents) < 400
    return np.average(cents[near], weights=10 ** (levels[1:][near] / 5))


def test_a4_is_at_440_hz_unless_set():
    assert GRAND.tuning.concert_pitch_hz == 440
    assert string_of(note(69), 69)[0] == pytest.approx(440, abs=0.2)


@pytest.mark.parametrize("hz", [392, 415, 442, 466])
def test_concert_pitch(hz):
    assert pitch(69, concert_pitch_hz=hz) == pytest.approx(1200 * np.log2(hz / 440), abs=1)


def test_stretch():
    none, usual, double = (pitch(96, stretch=n) - pitch(48, stretch=n) for n in (0, 1, 2))
    assert none == pytest.approx(0, abs=2)
    assert usual > 10
    assert double == pytest.approx(2 * usual, abs=2)


@pytest.mark.parametrize(
    ("name", "third"),
    [("equal", 400), ("meantone", 386), ("pythagorean", 408), ("werckmeister3", 390)],
)
def test_temperament(name, third):
    low, high = (pitch(key, temperament=name, **EXACT) for key in (72, 76))
    assert 400 + high - low == pytest.approx(third, abs=1.5)


def test_a_scala_file(tmp_path):
    (path := tmp_path / "quarter.scl").write_text("Quarter tones\n1\n50.0\n")
    assert pitch(73, scala=str(path), **EXACT) == pytest.approx(-200, abs=1.5)


def test_a_pentatonic_scale_plays_and_its_top_keys_break_back():
    scale = {"scala": [240, 480, 720, 960, 1200], **EXACT}
    for key, octaves in (64, -1), (74, 1), (89, 4), (104, 4):
        hz, levels = lines(note(key, seconds=0.5, tuning=scale), 0, 0.5)
        near = np.abs(np.log2(hz[1:] / 440) - octaves) < 0.5
        assert hz[1:][near][levels[1:][near].argmax()] == pytest.approx(440 * 2**octaves, rel=2e-3)


def test_unison_width_spreads_each_partial():
    def spread(width):
        hz, levels = lines(note(72, seconds=3, tuning={"unison_width": width}), 0, 3)
        near = np.abs(hz - nominal_hz(72)) < 20
        return np.sqrt(np.cov(hz[near], aweights=10 ** (levels[near] / 10)))

    narrow, wide, sour = (spread(width) for width in (0, 10, 30))
    assert sour > 2 * wide > 3 * narrow


@pytest.mark.parametrize("key", [36, 60])
def test_harder_hammers_are_brighter(key):
    notes = [note(key, seconds=0.2, hammer={"hardness": n}) for n in (0.3, 1, 3)]
    soft, usual, hard = (centroid(each.T, RATE, nominal_hz(key), 0) for each in notes)
    assert hard > 1.1 * usual > 1.1**2 * soft


def test_the_velocity_curve_moves_the_middle_and_keeps_the_top():
    light, usual, heavy = (
        [db(note(60, velocity, 0.3, hammer={"velocity_curve": n})) for velocity in (64, 127)]
        for n in (0.6, 1, 1.6)
    )
    assert light[0] - 3 > usual[0] > heavy[0] + 3
    assert np.ptp([light[1], usual[1], heavy[1]]) < 0.01


def test_a_seed_gives_another_piano_at_the_same_pitch():
    one, other = note(69, seed=1), note(69, seed=2)
    assert error_db(one, other) > -6
    assert abs(db(one) - db(other)) < 3
    assert string_of(one, 69)[0] == pytest.approx(string_of(other, 69)[0], abs=0.3)


def test_no_width_is_mono():
    left, right = note(30, seconds=0.3, board={"width": 0}).T
    assert error_db(left, right) < -100
