"""The demo: its score adds up, and the committed MIDI file is what the script plays from it."""

import io
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gcnsynth.midi import load

DEMOS = Path(__file__).parents[1] / "demos"
script = SimpleNamespace(**runpy.run_path(str(DEMOS / "sequence_moonlight.py")))
NOTES = script.read_score(script.SCORE.read_text(encoding="utf-8"))
DEMO = load(DEMOS / "moonlight.mid")
STATUS, NUMBER, VALUE = DEMO.messages.T


def test_the_committed_file_is_the_scripts_output():
    stream = io.BytesIO()
    script.perform(NOTES).save(file=stream)
    assert stream.getvalue() == (DEMOS / "moonlight.mid").read_bytes()


def test_the_score_has_69_bars_and_triplets_on_every_beat_of_the_first_67():
    assert max(note.end for note in NOTES) == 69 * 4
    assert {int(note.start) for note in NOTES if note.voice == "triplets"} == set(range(67 * 4))


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("1 | C4:3 | | C2:4", "bar 1 does not add up in the melody"),
        ("1 | | C4-E4-G4*5 | C2:4", "bar 1 does not add up in the triplets"),
        ("1 | C4:4\n3 | C4:4", "bar 2 is numbered 3"),
    ],
)
def test_a_faulty_score_is_refused(score, cause):
    with pytest.raises(ValueError, match=cause):
        script.read_score(score)


def test_ties_chords_and_accidentals():
    notes = script.read_score("1 | r:3 B#3+F##4\n2 | ~:.5 r:3.5")
    assert [(note.key, note.start, note.end) for note in notes] == [(60, 3, 4.5), (67, 3, 4.5)]


def test_it_loads_cleanly_at_an_adagio_pace():
    assert (DEMO.warnings, DEMO.notices) == ((), ())
    assert "Moonlight" in DEMO.title
    assert 300 < DEMO.duration < 360


def test_every_note_is_struck_softly_and_released_before_its_key_is_struck_again():
    strikes = STATUS == 0x90
    assert strikes.sum() == len(NOTES)
    assert VALUE[strikes].min() >= 25
    assert VALUE[strikes].max() <= 66
    for key in set(NUMBER[strikes]):
        strokes = STATUS[(key == NUMBER) & (STATUS != 0xB0)].tolist()
        assert strokes == [0x90, 0x80] * (len(strokes) // 2)


def test_the_melody_sings_over_the_triplets():
    melody = {int(note.start): note for note in reversed(NOTES) if note.voice == "melody"}
    for note in NOTES:
        if note.voice == "triplets" and int(note.start) in melody:
            assert script.velocity(melody[int(note.start)]) >= script.velocity(note) + 7


def test_the_pedal_clears_each_new_bass_and_catches_it_while_it_is_held():
    times, positions = DEMO.times[STATUS == 0xB0], VALUE[STATUS == 0xB0]
    clock = script.Clock(69 * 4)
    bass = [clock(note.start) for note in NOTES if note.voice == "bass" and note.start]
    assert (np.interp(np.add(bass, 0.1), times, positions) < 10).all()
    assert (np.interp(np.add(bass, 0.3), times, positions) > 120).all()
    assert np.abs(np.diff(positions.astype(int))).max() < 32
    assert positions[-1] == 0
