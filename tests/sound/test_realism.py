"""The default preset against measurements of a real grand."""

import functools

import numpy as np
import pytest

from gcnsynth import preset
from gcnsynth.analysis import note_table
from gcnsynth.analysis.score import compare
from gcnsynth.fit import contact
from gcnsynth.fit.render_notes import measured
from gcnsynth.model.piano import strung

REFERENCE = note_table.load(note_table.REFERENCE).notes
CLOSE = preset.load(settings={"mics.setup": "close"})  # as the reference was recorded


@functools.cache
def heard():
    return measured(CLOSE, REFERENCE, "cpu")


def test_it_is_nearer_to_the_reference_than_another_real_grand():
    comparison = compare(heard(), REFERENCE)
    assert comparison.notes == 120
    assert comparison.score <= 0.85
    assert comparison.features["envelope_db"].median <= 6.5
    assert max(errors.ratio for errors in comparison.features.values()) <= 1.5


def test_no_feature_is_missing_from_more_than_a_few_notes():
    assert max(errors.missing for errors in compare(heard(), REFERENCE).features.values()) <= 6


def test_loud_notes_are_louder_and_brighter():
    pairs = [(heard()[key, 45], heard()[key, 120]) for key in range(21, 73, 3)]
    assert 15 <= np.median([loud["level_db"] - soft["level_db"] for soft, loud in pairs]) <= 24
    assert np.median([loud["centroid_hz"] / soft["centroid_hz"] for soft, loud in pairs]) >= 1.5


def test_another_seed_is_as_near_as_a_real_grand():
    strikes = [strike for strike in REFERENCE if strike[1] == 70]
    assert compare(measured(preset.load(CLOSE, {"seed": 1}), strikes, "cpu"), REFERENCE).score < 1


def contact_ms(key, velocities):
    piano = preset.load()
    strings, strikes = strung(piano, [key])[1], [(key, v) for v in velocities]
    return contact.contact_ms(contact.forces(piano, strings, strikes, "cpu"))


@pytest.mark.parametrize(
    ("key", "ms"),
    list(zip(range(24, 109, 12), [3.7, 3, 2.8, 2.1, 1.4, 1.1, 0.63, 0.54], strict=True)),
)
def test_contact_lasts_as_long_as_in_a_real_grand(key, ms):
    assert contact_ms(key, [80])[0] == pytest.approx(ms, rel=0.25)


@pytest.mark.parametrize("key", [48, 60, 72, 84, 96])
def test_a_harder_blow_is_shorter(key):
    soft, medium, loud = contact_ms(key, [25, 70, 120])
    assert soft > medium > loud
