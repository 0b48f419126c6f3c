"""Varied pianos differ from each other, and each is still a piano."""

from itertools import combinations

import numpy as np

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.analysis.score import compare
from gcnsynth.fit.render_notes import loudness_db, measured
from gcnsynth.model.microphones import pickup
from gcnsynth.model.soundboard import soundboard
from gcnsynth.preset.variation import vary

GRAND = preset.load()
SPECIMENS = [vary(GRAND, seed) for seed in range(3)]


def test_specimens_score_apart_and_near_a_real_grand():
    close = preset.load(GRAND, {"mics.setup": "close"})  # as the reference was recorded
    strikes = [(key, 70) for key in range(24, 97, 9)]
    heard = [measured(vary(close, seed), strikes, "cpu") for seed in range(3)]
    assert min(compare(*pair).score for pair in combinations(heard, 2)) >= 0.5
    # Real grands score up to 1.1, and the best synthesis that is not a model 1.48.
    assert (
        max(compare(each, note_table.load(note_table.REFERENCE).notes).score for each in heard)
        < 1.4
    )


def test_specimens_are_about_as_loud():
    usual = loudness_db(GRAND, "cpu")
    assert max(abs(loudness_db(each, "cpu") - usual) for each in SPECIMENS) < 3


def test_no_specimens_board_booms():
    for seed in range(20):
        heard, hz = pickup(soundboard(vary(GRAND, seed))), np.linspace(45, 85, 40)
        power = heard.power(np.full(40, 60), hz) * heard.mean_power(hz)
        assert 10 * np.log10(power.mean()) < 4
