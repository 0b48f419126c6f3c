"""Partials at sums of the string's own, which only loud notes have."""

import numpy as np
import pytest
from listening import changed, lines, peak, string_of, take
from playing import db, on

SPAN = 0.05, 1.05


def sums(partials):
    """Pairs of neighbouring partials, or of one with itself, whose sum lies clear of any other."""
    pairs = [(m, n) for m in range(len(partials) // 2) for n in (m, m + 1)]
    return [(m, n) for m, n in pairs if np.abs(partials - partials[m] - partials[n]).min() > 8]


@pytest.mark.parametrize("key", [40, 48, 55, 60, 67])
def test_phantom_partials_grow_with_the_square_of_amplitude(key):
    takes = [take([on(0, key, velocity)], 1.1) for velocity in (85, 127)]
    partials = string_of(takes[1], key)[2]
    medium, loud = (lines(each, *SPAN) for each in takes)
    pairs = sorted(sums(partials), key=lambda p: -peak(*loud, partials[list(p)].sum(), 1.5))[:4]

    def growth(hz):
        return peak(*loud, hz, 1.5) - peak(*medium, hz, 1.5)

    powers, heights = [], []
    for pair in pairs:
        parents = partials[list(pair)]
        powers.append(growth(parents.sum()) / np.mean([growth(hz) for hz in parents]))
        around = np.median(loud[1][np.abs(loud[0] - parents.sum()) < partials[0] / 2])
        heights.append(peak(*loud, parents.sum(), 1.5) - around)
    assert np.median(powers) == pytest.approx(2, abs=0.3)
    assert np.median(heights) > 10


@pytest.mark.parametrize("key", [24, 36, 48, 60])
def test_they_are_faint_at_fortissimo_and_gone_at_piano(key):
    def share(velocity):
        whole = take([on(0, key, velocity)], 0.5)
        plain = take([on(0, key, velocity)], 0.5, piano=changed(strings={"phantom_db": -80}))
        return db(whole - plain) - db(whole)

    assert -36 < share(127) < -20
    assert share(40) < share(127) - 20
