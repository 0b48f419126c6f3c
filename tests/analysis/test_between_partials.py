"""What lies between the partials of a stiff string to which known lines are added."""

import numpy as np
import pytest

from gcnsynth.analysis.between_partials import extra_lines, treble_power
from gcnsynth.analysis.partials import nominal_hz, series
from gcnsynth.analysis.spectra import unevenness

RATE = 32000
TIME = np.arange(round(2.4 * RATE)) / RATE
FLOOR = 1e-3 * np.random.default_rng(0).standard_normal(len(TIME))


def sines(hz, level_db=0):
    return 10 ** (level_db / 20) * np.sin(2 * np.pi * np.outer(hz, TIME)).sum(axis=0)


def test_only_strong_lines_apart_from_the_partials_count():
    partials = series(nominal_hz(39), 1.5e-4, np.arange(1, 50))
    string = sines(partials) + FLOOR
    assert not len(extra_lines(string, RATE, 39))
    strong = partials[[15, 25, 36]] - 11
    others = sines([partials[20] + 2.5, partials[5] + 20], -20) + sines([partials[30] + 20], -35)
    found = extra_lines(string + sines(strong, -20) + others, RATE, 39)
    assert found == pytest.approx(strong, abs=0.3)


def test_treble_power_follows_its_band_and_its_time():
    string = sines(series(nominal_hz(84), 2e-3, np.arange(1, 7))) * 10 ** (-TIME / 2)

    def power(high_db, low_db):
        return np.array(
            treble_power(string + sines([4800], high_db) + sines([1570], low_db), RATE, 84)
        )

    plain = power(-50, -50)
    assert power(-40, -56) - plain == pytest.approx([10, -6, 10, -6], abs=0.1)
    # The string's mean power over its first half second is 6 * 0.594 times a full sine's, and the
    # gaps are about half of the band.
    assert plain[0] == pytest.approx(-50 - 10 * np.log10(6 * 0.594) + 3, abs=0.7)
    assert plain[3] - plain[1] == pytest.approx(15 + 10 * np.log10(0.594), abs=0.5)


@pytest.mark.parametrize("measure", [extra_lines, treble_power])
@pytest.mark.parametrize("samples", [FLOOR[:RATE], 0 * FLOOR])
def test_a_short_or_silent_note_is_refused(measure, samples):
    with pytest.raises(ValueError, match="need"):
        measure(samples, RATE, 60)


def test_unevenness_passes_over_a_slope():
    assert unevenness([0, 1, 2, 7, 4, 5]) == pytest.approx([0, -2, 4, -2])
