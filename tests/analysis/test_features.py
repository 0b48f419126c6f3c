"""The measures, on notes whose features are known by construction."""

import numpy as np
import pytest

from gcnsynth.analysis import note_table
from gcnsynth.analysis.features import measure
from gcnsynth.analysis.score import compare
from gcnsynth.errors import FitError

RATE = 48000
TIME = np.arange(round(4.5 * RATE)) / RATE


def stiff_string(first_hz, b, decay_db_s, fall_db=3):
    n = np.arange(1, 13)[:, None]
    hz = n * first_hz * np.sqrt((1 + b * n**2) / (1 + b))
    levels = -fall_db * (n - 1) - decay_db_s * TIME
    return 0.1 * np.sum(10 ** (levels / 20) * np.sin(2 * np.pi * hz * TIME), axis=0)


def test_a_known_string_is_measured():
    note = measure(stiff_string(220 * 2 ** (7 / 1200), 4e-4, 9), RATE, 57)
    assert note["cents"] == pytest.approx(7, abs=0.2)
    assert note["B"] == pytest.approx(4e-4, rel=0.01)
    assert note["partials_db"][:12] == pytest.approx(-3 * np.arange(12), abs=0.2)
    assert [note["early_db_s"], note["late_db_s"]] == pytest.approx([9, 9], abs=0.1)
    assert note["beat_db"] < 0.2
    assert note["noise_db"] < -30


def test_mistuned_strings_beat():
    pair = stiff_string(220, 4e-4, 6) + 0.5 * stiff_string(221, 4e-4, 6)
    assert measure(pair, RATE, 57)["beat_db"] == pytest.approx(20 * np.log10(3), abs=1.5)


def test_opposed_channels_and_leading_silence_change_nothing():
    sound = np.append(np.zeros(100), stiff_string(220, 4e-4, 9))
    late = np.append(np.zeros(RATE // 3), sound)
    both = {(57, 80): measure(np.transpose([late, -late]), RATE, 57)}
    assert compare(both, {(57, 80): measure(sound, RATE, 57)}).score < 0.01


@pytest.mark.parametrize(
    ("samples", "rate"),
    [(np.zeros(RATE), RATE), (np.ones(100), RATE), (np.full(RATE, np.nan), RATE), (TIME, 4000)],
)
def test_what_is_not_a_note_is_refused(samples, rate):
    with pytest.raises(ValueError, match="need"):
        measure(samples, rate, 60)


def test_the_score_of_the_reference_against_itself_an_octave_off():
    reference = note_table.load(note_table.REFERENCE).notes
    assert compare(reference, reference).score == 0
    shifted = {
        (key + 12, velocity): note for (key, velocity), note in reference.items() if key < 37
    }
    comparison = compare(shifted, reference)
    assert comparison.notes == 24
    assert comparison.score == pytest.approx(1.625226728691461, abs=1e-9)


def test_a_missing_feature_counts_against_the_note():
    reference = {(60, 70): note_table.load(note_table.REFERENCE).notes[60, 70]}
    lacking = {(60, 70): reference[60, 70] | {"beat_db": None}}
    assert compare(lacking, reference).features["beat_db"][2:] == (5, 1)
    assert "beat_db" not in compare(reference, lacking).features


def test_sets_with_nothing_in_common_have_no_score():
    with pytest.raises(FitError, match="in common"):
        compare({(60, 70): {}}, {(61, 70): {}})
