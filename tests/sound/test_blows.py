"""The soft pedal, and a hammer that meets a ringing string."""

import numpy as np
import pytest
from listening import level, lines, peak, string_of, take
from playing import RATE, control, db, on

from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.spectra import centroid
from gcnsynth.midi.protocol import SOFT


def shifted(key, depth, velocity=80):
    return take([control(0, SOFT, depth), on(0.1, key, velocity)], 1.6)


@pytest.mark.parametrize("key", [28, 36, 48, 60, 67, 72])
def test_una_corda_is_softer_and_darker_by_degrees(key):
    takes = [shifted(key, depth) for depth in (0, 64, 127)]
    plain, half, full = (centroid(each.T, RATE, nominal_hz(key), 0.1) for each in takes)
    assert plain > half > full
    assert full - nominal_hz(key) < 0.8 * (plain - nominal_hz(key))
    assert 1 < db(takes[0]) - db(takes[2]) < 8


@pytest.mark.parametrize("key", [48, 60, 72, 84])
def test_una_corda_takes_more_from_high_partials_than_from_the_first(key):
    plain, soft = shifted(key, 0), shifted(key, 127)
    partials = string_of(plain, key)[2][:10]
    before, after = (
        np.array([peak(*lines(each, 0.1, 0.4), hz, 10) for hz in partials])
        for each in (plain, soft)
    )
    lost = before - after
    assert np.median(lost[len(lost) // 2 :]) > lost[0] + 3


@pytest.mark.parametrize("key", [36, 60, 84])
def test_a_restrike_meets_the_string_as_it_rings(key):
    first, period = take([on(0, key, 110)], 0.7), 1 / nominal_hz(key)
    strays, levels = [], []
    for at in 0.15 + period * np.arange(4) / 4:
        again = take([on(0, key, 110), on(at, key, 80)], 0.7)
        added = first + take([on(at, key, 80)], 0.7)
        strays.append(level(again - added, 0.2, 0.7) - level(added, 0.2, 0.7))
        levels.append(level(again, 0.2, 0.7))
    # Two voices would simply add; a voice that starts afresh would not care when.
    assert min(strays) > -30
    assert np.ptp(levels) > 0.5


@pytest.mark.parametrize("key", [24, 60, 96])
def test_fast_restrikes_do_not_pile_up(key):
    one = take([on(0, key, 127)], 0.2)
    many = take([on(n / 15, key, 127) for n in range(30)], 2)
    assert level(many, 1, 2) < db(one) + 9
