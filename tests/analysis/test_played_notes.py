"""The measures of notes within music, on tones whose phases, levels and decays are known."""

import numpy as np
import pytest

from gcnsynth import midi
from gcnsynth.analysis.music import RATE
from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.played_notes import PlayedNotes

SCALE = [
    (key, 50 + 7 * n % 31, 0.6 * n, 0.6 * n + 0.25) for n, key in enumerate([*range(60, 80)] * 3)
]


def played(notes):
    return PlayedNotes(midi.load(notes))


def tones(notes, degrees=lambda key: 0, level_db=lambda key: 0, fall_db_s=200):
    audio, time = np.zeros((2, round((notes[-1][2] + 1) * RATE))), np.arange(RATE * 3 // 5) / RATE
    for key, velocity, start, end in notes:
        level = level_db(key) + velocity / 3 - fall_db_s * (time - (end - start)).clip(0)
        phase = 2 * np.pi * nominal_hz(key) * time
        sides = np.radians([[0], [degrees(key)]])
        tone = sum(np.sin(n * phase + sides) for n in (1, 2, 3)) * 10 ** (level / 20)
        audio[:, round(start * RATE) :][:, : len(time)] += tone
    return audio


def test_opposed_partials_are_counted():
    audio = tones(SCALE, degrees=lambda key: 80 if key % 4 else 100)
    assert played(SCALE).opposed_share(audio) == 0.25


@pytest.mark.parametrize("scatter", [0, 3])
def test_scatter_leaves_out_velocity_and_the_trend(scatter):
    audio = tones(SCALE, level_db=lambda key: key / 2 + scatter * (-1) ** key)
    assert played(SCALE).first_partial_scatter(audio) == pytest.approx(scatter, abs=0.2)


@pytest.mark.parametrize(("fall_db_s", "ms"), [(100, 100), (200, 50), (20, np.inf)])
def test_a_release_is_timed_in_late_audio(fall_db_s, ms):
    audio = np.pad(tones(SCALE[:5], fall_db_s=fall_db_s), ((0, 0), (RATE // 10, 0)))
    release = played(SCALE).release(audio, lag_s=0.1)
    assert release.fall_ms == pytest.approx(ms, abs=1)
    assert release.left_db == pytest.approx(-0.2 * fall_db_s, abs=0.2)


def test_partials_that_another_note_covers_are_left_out():
    notes = [(48, 60, 0, 0.6), (60, 60, 0, 0.25)]
    assert np.isnan(played(notes).release(tones(notes), keys=range(60, 61)).fall_ms)


def test_the_pedal_holds_the_dampers():
    messages = [(0x90, 60, 70), (0xB0, 64, 127), (0x80, 60, 0), (0xB0, 64, 0)]
    notes = PlayedNotes(midi.Performance(np.arange(4) / 4, np.array(messages, np.uint8), 2))
    assert (notes.start, notes.end, notes.damped) == (0, 0.5, 0.75)
    assert np.isnan(notes.release(np.ones((2, 2 * RATE))).left_db)


def test_a_transcription_is_matched_by_key_and_onset():
    notes = played([(60, 70, 0, 1), (64, 70, 0, 1), (60, 50, 2, 3)])
    heard = played([(60, 66, 5.02, 6), (65, 70, 5, 6), (60, 53, 7, 8)])
    assert notes.velocity_errors(heard, 5) == pytest.approx([-4, np.nan, 3], nan_ok=True)
