"""The built-in presets: as loud as each other, even, and each with a sound of its own."""

import functools
from itertools import combinations

import numpy as np
import pytest
from listening import level, string_of, take
from playing import RATE, control, db, off, on, part

from gcnsynth import preset, render
from gcnsynth.analysis.features import measure
from gcnsynth.analysis.score import compare
from gcnsynth.fit.render_notes import NoteRenderer
from gcnsynth.midi.protocol import SUSTAIN
from gcnsynth.model.piano import ALL_KEYS
from gcnsynth.system.resources import DEMO

GRAND, *OTHERS = preset.names()
KEYS = 28, 40, 48, 55, 64, 72


@functools.cache
def piano(name):
    return NoteRenderer(preset.load(name), ALL_KEYS, "cpu")


@functools.cache
def notes(name):
    return {(key, 80): measure(piano(name).note((key, 80)), RATE, key) for key in KEYS}


def against_grand(name, feature, keys=KEYS):
    return np.median([notes(name)[k, 80][feature] / notes(GRAND)[k, 80][feature] for k in keys])


@functools.cache
def loudness(name):
    """Of quiet music, and of loud pedalled chords all over the keyboard."""
    rng, chords = np.random.default_rng(0), []
    for at in np.arange(0, 8, 0.25):
        chords += [control(at, SUSTAIN, 0), control(at + 0.08, SUSTAIN, 127)]
        for key in np.clip(rng.normal(64, 14, 4).astype(int), 21, 108).tolist():
            chords += [on(at, key, int(rng.integers(50, 110))), off(at + 0.2, key)]
    quiet = render(DEMO, preset=name, duration=20, tail=0, backend="cpu")
    return np.array([db(quiet), db(take(chords, 8, ALL_KEYS, preset.load(name), dry=False))])


def test_there_are_six():
    assert OTHERS == ["bright-grand", "felt", "fortepiano", "honky-tonk", "upright"]


@pytest.mark.parametrize("name", OTHERS)
def test_music_is_as_loud_as_on_the_default(name):
    assert np.abs(loudness(name) - loudness(GRAND)).max() <= 1.2


@pytest.mark.parametrize("name", OTHERS)
def test_no_key_sticks_out_and_level_rises_with_velocity(name):
    velocities = 20, 45, 80, 127
    levels = np.array([[db(piano(name).note((k, v), 0.3)) for k in ALL_KEYS] for v in velocities])
    neighbours = np.pad(levels, [(0, 0), (1, 1)], "reflect")
    assert np.abs(levels - (neighbours[:, :-2] + neighbours[:, 2:]) / 2).max() <= 4
    assert np.diff(levels, axis=0).min() > 0
    assert (levels[-1] - levels[0]).min() >= 30


@pytest.mark.parametrize("name", OTHERS)
def test_level_never_falls_between_near_velocities(name):
    for key in 21, 60, 84, 96, 108:
        levels = [db(piano(name).note((key, v), 0.2)) for v in range(2, 128, 5)]
        assert np.diff(levels).min() > 0


def test_any_two_differ_as_much_as_two_real_pianos():
    assert min(compare(notes(a), notes(b)).score for a, b in combinations(preset.names(), 2)) > 1


def test_hard_hammers_are_bright_and_felt_is_dark():
    assert against_grand("bright-grand", "centroid_hz") > 1.3
    assert against_grand("honky-tonk", "centroid_hz") > 1.3
    assert against_grand("felt", "centroid_hz") < 0.7


def test_the_uprights_short_bass_strings_are_stiff():
    assert 2 <= against_grand("upright", "B", KEYS[:3]) <= 3.3


def test_the_honky_tonk_beats_several_times_a_second():
    def swing(name, key):
        note = part(piano(name).note((key, 80), 1.5), 0.2, 1.5)
        levels = np.array([db(frame) for frame in note.reshape(-1, RATE // 50, 2)])
        return np.abs(np.diff(levels, 2)).mean()

    sour, tuned = (
        [swing(name, key) for key in range(60, 69)] for name in ("honky-tonk", "upright")
    )
    assert np.median(sour) > 3 * np.median(tuned)


def test_the_fortepiano_is_low_thin_strung_and_dies_soon():
    def lost(name, key):
        note = piano(name).note((key, 80), 2)
        return level(note, 0, 0.3) - level(note, 1.5, 2)

    assert string_of(piano("fortepiano").note((69, 80), 1.5), 69)[0] == pytest.approx(430, abs=0.4)
    assert against_grand("fortepiano", "B") < 0.7
    assert np.median([lost("fortepiano", key) - lost(GRAND, key) for key in KEYS]) > 6
