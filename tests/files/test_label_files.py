"""Offsets by MAESTRO's convention, and labels as MIDI files."""

import json
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
from folders import left_as_it_was
from pieces import make, note, pedal, piece

import gcnsynth
from gcnsynth import OptionError
from gcnsynth.cli.main import main

MUSIC = piece(note(60, 0, 0.5), note(64, 0.25, 2), note(60, 1, 1.25, 30), pedal(0.125, 1.5))
OF_0_1_0 = {
    "format": 1,
    "notes": [
        {"key": 60, "velocity": 70, "onset": -0.5, "release": 0.25, "damper": 1.0},
        {"key": 62, "velocity": 80, "onset": 0.0, "release": 0.5, "damper": 1.5075},
        {"key": 99, "velocity": 90, "onset": 1.0, "release": None, "damper": None},
    ],
    "pedals": {
        "sustain": [{"time": 0.0, "value": 127}, {"time": 1.5, "value": 0}],
        "sostenuto": [],
        "soft": [],
    },
}


def offsets(source, **options):
    return [each["offset"] for each in gcnsynth.labels(source, **options)["notes"]]


# The offsets that note-seq 0.0.5 gives with `apply_sustain_control_changes`.
NOTE_SEQ = [
    ([note(60, 0, 1)], [1]),
    ([note(60, 0, 1), pedal(0.5, 2)], [2]),
    ([note(60, 0, 3), pedal(0.5, 2)], [3]),
    ([note(60, 0, 1), pedal(1.5, 2)], [1]),
    ([note(60, 0, 1), pedal(1, 2)], [2]),
    ([note(60, 0, 1), pedal(0.5, 1), pedal(1.5, 2)], [1]),
    ([note(60, 0, 1), pedal(0.5, 2, value=63)], [1]),
    ([note(60, 0, 1), pedal(0.5, value=64), pedal(2, 3, value=63)], [2]),
    ([note(60, 0, 1), note(60, 1.5, 1.75), note(62, 1.75, 1.875), pedal(0.5, 2)], [1.5, 2, 2]),
    ([note(60, 0, 1), note(62, 2, 3), pedal(0.5)], [3, 3]),
    ([note(60, 0, 1), pedal(0.5, 2, 66), pedal(0.5, 2, 67)], [1]),
    ([note(108, 0, 1), pedal(0.5, 2)], [2]),
]


@pytest.mark.parametrize(("parts", "expected"), NOTE_SEQ, ids=range(len(NOTE_SEQ)))
def test_offsets_are_those_of_note_seq(parts, expected):
    assert offsets(piece(*parts, end=5)) == expected


def test_where_note_seq_would_part_from_the_sound_offsets_follow_the_sound():
    assert offsets(piece(note(60, 0, 1), note(62, 2, 2.5), pedal(0.5, 2), pedal(2, 3))) == [2, 3]
    assert offsets(piece(note(60, 0, 2), note(60, 1, 3, channel=1))) == [1, 3]


def test_an_offset_is_never_null_or_at_the_onset():
    assert 1 < offsets(piece(note(60, 1, 1)))[0] < 1.001
    assert offsets(piece(note(60, 0), end=2)) == [2]
    assert offsets(piece(note(60, 0, 1), pedal(0, 9)), start=0.5, duration=2) == [2]


def test_labels_as_midi_give_the_same_labels(here):
    labels = gcnsynth.labels(MUSIC)
    gcnsynth.save_labels(labels, "a.mid")
    gcnsynth.save_labels(labels, "a.json")
    assert gcnsynth.labels("a.mid") == json.loads(Path("a.json").read_text()) == labels
    (piano,) = pretty_midi.PrettyMIDI("a.mid").instruments
    rows = sorted((n.start, n.end, n.pitch, n.velocity) for n in piano.notes)
    assert np.allclose(rows, [(0, 0.5, 60, 80), (0.25, 2, 64, 80), (1, 1.25, 60, 30)])


def test_the_command_writes_either_kind_without_audio(here):
    make({"a.mid": MUSIC})
    assert main(["labels", "a.mid", "-o", "x.json", "--speed", "2"]) == 0
    assert main(["labels", "a.mid", "-o", "x.mid", "--speed", "2"]) == 0
    assert json.loads(Path("x.json").read_text()) == gcnsynth.labels(MUSIC, speed=2)
    assert offsets("x.mid") == [0.5, 1, 0.75]


def test_labels_of_0_1_0_open_and_get_offsets(here):
    make({"set/in/a.wav.json": json.dumps(OF_0_1_0).encode(), "set/other.json": b"{}"})
    assert main(["labels", "set"]) == 0
    assert main(["labels", "set/in/a.wav.json", "-o", "new.json"]) == 0
    new = json.loads(Path("new.json").read_text())
    assert [each.pop("offset") for each in new["notes"]] == [1.5, 1.5, 1.5075]
    assert new == OF_0_1_0
    assert offsets("set/in/a.wav.mid") == pytest.approx([1.5, 1.5075], abs=3e-4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.json", "a.mid exists"),
        ("a.mid", "-o FILE.json"),
        ("a.mid -o a.mid", "this is the input"),
        ("a.mid -o a.wav", "must end in"),
        ("a.json a.json -o b.mid", "one input"),
        ("a.json -o b.mid --speed 2", "--speed is for a MIDI file"),
        ("bad.json", "bad.json: Expecting"),
        ("gone.json", "No such file"),
    ],
)
def test_the_command_refuses_and_loses_nothing(here, capsys, words, cause):
    make({"a.mid": MUSIC, "a.json": json.dumps(OF_0_1_0).encode(), "bad.json": b"{"})
    with left_as_it_was(here):
        assert main(["labels", *words.split()]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format is 2"),
        ({"notes": [{"key": 60}]}, "'velocity' is missing"),
        ({"notes": [OF_0_1_0["notes"][1] | {"key": 300}]}, "each key"),
        ({"notes": [OF_0_1_0["notes"][1] | {"onset": None}]}, "each onset"),
    ],
)
def test_faulty_labels_are_refused(here, change, cause):
    with pytest.raises(OptionError, match=cause):
        gcnsynth.save_labels(OF_0_1_0 | change, "a.mid")
