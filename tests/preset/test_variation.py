"""Varied pianos differ from each other, and each is still a piano."""

from itertools import combinations
from operator import attrgetter

import numpy as np
import pytest

from gcnsynth import OptionError, preset
from gcnsynth.analysis import note_table
from gcnsynth.analysis.score import compare
from gcnsynth.fit.render_notes import loudness_db, measured
from gcnsynth.model.microphones import pickup
from gcnsynth.model.soundboard import soundboard
from gcnsynth.preset.variation import vary

GRAND = preset.load()
VARIED = [vary(GRAND, seed, 0.5) for seed in range(3)]


def test_varied_pianos_score_apart_and_near_a_real_grand():
    close = preset.load(GRAND, {"mics.setup": "close"})  # as the reference was recorded
    strikes = [(key, 70) for key in range(24, 97, 9)]
    heard = [measured(vary(close, seed, 0.5), strikes, "cpu") for seed in range(3)]
    assert min(compare(*pair).score for pair in combinations(heard, 2)) >= 0.5
    # Real grands score up to 1.1, and the best synthesis that is not a model 1.48.
    assert (
        max(compare(each, note_table.load(note_table.REFERENCE).notes).score for each in heard)
        < 1.4
    )


def test_varied_pianos_are_about_as_loud():
    usual = loudness_db(GRAND, "cpu")
    assert max(abs(loudness_db(each, "cpu") - usual) for each in VARIED) < 3


def test_no_varied_board_booms():
    for seed in range(20):
        heard, hz = pickup(soundboard(vary(GRAND, seed, 0.5))), np.linspace(45, 85, 40)
        power = heard.power(np.full(40, 60), hz) * heard.mean_power(hz)
        assert 10 * np.log10(power.mean()) < 4


def spread(pianos, key, at=None):
    values = [attrgetter(key)(each) for each in pianos]
    values = values if at is None else [float(curve(at)) for curve in values]
    return min(values), max(values)


def test_full_strength_spans_pianos_tunings_touches_microphones_and_rooms():
    pianos = [vary(GRAND, seed) for seed in range(60)]
    assert pianos[0] == vary(GRAND, 0, 1) == vary(GRAND, 0, True)
    for key, at, low, high in [
        ("strings.length_m", 21, 1.2, 2),  # an upright, and a concert grand
        ("tuning.concert_pitch_hz", None, 436, 444),
        ("tuning.error_cents", None, 0.2, 3),
        ("hammer.velocity_curve", None, 0.85, 1.2),
        ("room.decay_s", None, 0.5, 2.3),
        ("room.size_m", None, 6, 30),
    ]:
        least, most = spread(pianos, key, at)
        assert least < low < high < most, key
    microphones = [each.mics.setup[0] for each in pianos]
    metres = [np.hypot(each.x - 0.7, each.y - 1) for each in microphones]
    patterns = [each.pattern for each in microphones]
    assert min(metres) < 0.5 < 6 < max(metres)
    assert min(patterns) < 0.1 < 0.9 < max(patterns)
    assert all(each.room.size_m > far for each, far in zip(pianos, metres, strict=True))
    slopes = [np.diff(each.board.radiation_db([250, 4000])) for each in pianos]
    assert np.ptp(slopes) > 15


def test_less_strength_strays_less_and_keeps_the_make():
    assert vary(GRAND, 5, 0) == vary(GRAND, 5, False) == GRAND
    widths = []
    for strength in 0.1, 0.5, 0.75:
        pianos = [vary(GRAND, seed, strength) for seed in range(12)]
        widths.append(np.ptp(spread(pianos, "tuning.concert_pitch_hz")))
        kept = all(each.strings.length_m == GRAND.strings.length_m for each in pianos)
        assert kept == (strength <= 0.5)
    assert widths == sorted(set(widths))


def test_at_full_strength_they_are_still_at_a_usable_level():
    usual = loudness_db(GRAND, "cpu")
    assert max(abs(loudness_db(vary(GRAND, seed), "cpu") - usual) for seed in range(4)) < 8


@pytest.mark.parametrize("strength", [-0.1, 1.5, float("nan"), "1", None])
def test_a_wrong_strength_is_refused(strength):
    with pytest.raises(OptionError, match="from 0 to 1"):
        vary(GRAND, 0, strength)
