"""The fit's estimators, and the whole of it on a few keys."""

import numpy as np
import pytest

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.analysis.score import FEATURES, compare
from gcnsynth.fit import residuals
from gcnsynth.fit.optimizer import averaged, on_grid, with_narrow_unisons
from gcnsynth.fit.render_notes import loudness_db, measured
from gcnsynth.fit.search import fit
from gcnsynth.fit.surrogate import Surrogate
from gcnsynth.fit.tuning import tuned

REFERENCE = note_table.load(note_table.REFERENCE).notes


def test_tuning_passes_over_a_string_that_is_a_semitone_sharp():
    piano = tuned(preset.load(settings={"tuning.stretch_cents": 0}), REFERENCE)
    assert piano.tuning.concert_pitch_hz == pytest.approx(440.2, abs=0.3)
    assert piano.tuning.stretch_cents([21, 96, 108]) == pytest.approx([-20, 18, 36], abs=7)
    assert piano.strings.inharmonicity([21, 60]) == pytest.approx([2.46e-4, 2.9e-4], rel=0.1)


def test_one_note_moves_the_pitch_and_keeps_the_stretch():
    start = preset.load()
    note = {"cents": float(start.tuning.stretch_cents(60)) - 40, "B": None}
    piano, keys = tuned(start, {(60, 70): note}), [21, 60, 108]
    assert piano.tuning.concert_pitch_hz == pytest.approx(440 * 2 ** (-40 / 1200), abs=0.1)
    assert piano.tuning.stretch_cents(keys) == pytest.approx(
        start.tuning.stretch_cents(keys), abs=0.1
    )
    assert piano.strings.inharmonicity(keys) == pytest.approx(start.strings.inharmonicity(keys))


def test_the_surrogate_agrees_with_renders():
    piano, strikes = preset.load(), [(key, 90) for key in range(30, 91, 12)]
    surrogate, heard = (
        residuals.predicted(Surrogate.of(piano, strikes, "cpu")),
        measured(piano, strikes, "cpu"),
    )
    for name in "early_db_s", "late_db_s", "centroid_hz", "centroid_1s_hz", "beat_db":
        gaps = surrogate[name][:, 0] - FEATURES[name].scaled(
            [note[name] for note in heard.values()]
        )
        assert np.median(np.abs(gaps)) < FEATURES[name].real / 2, name


def test_another_piano_is_recovered_from_one_velocity_of_a_few_keys():
    other = preset.load(
        settings={
            "seed": 5,
            "gain_db": -10,
            "tuning.concert_pitch_hz": 432,
            "strings.friction_db_s": 9,
            "hammer.hardness": 0.3,
            "noises.amount": 2.5,
        }
    )
    goal = measured(other, [(key, 85) for key in range(28, 101, 9)], "cpu")
    before, after = fit(goal, preset.load(), rounds=1, backend="cpu")
    assert before.comparison.score > 1.5
    assert after.comparison.score < 0.9
    assert after.preset.tuning.concert_pitch_hz == pytest.approx(432, abs=0.3)
    assert loudness_db(after.preset, "cpu") == pytest.approx(
        loudness_db(preset.load(), "cpu"), abs=0.1
    )

    unseen = [(key, 85) for key in range(32, 101, 9)]
    assert (
        compare(measured(after.preset, unseen, "cpu"), measured(other, unseen, "cpu")).score < 0.9
    )


def test_narrowing_slows_fast_beats_and_leaves_slow_ones():
    fast = on_grid(preset.load(settings={"tuning.unison_cents": {21: 2.4, 108: 1.2}}))
    bass, treble = with_narrow_unisons(fast).tuning.unison_cents([21, 108])
    assert bass < 0.6
    assert bass / treble == pytest.approx(2, rel=0.01)
    slow = on_grid(preset.load(settings={"tuning.unison_cents": 0.2}))
    assert with_narrow_unisons(slow).tuning == slow.tuning


def test_presets_are_averaged_on_each_parameters_own_scale():
    low, high = (
        preset.load(settings={"strings.loss_db_s": loss, "noises.knock_db": knock})
        for loss, knock in ((1, -30), (4, -10))
    )
    mean = averaged([low, high])
    assert mean.strings.loss_db_s(60) == pytest.approx(2)
    assert mean.noises.knock_db(60) == pytest.approx(-20)
