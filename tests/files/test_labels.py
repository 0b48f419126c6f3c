"""The notes as they sounded."""

import json
from pathlib import Path

import pytest
from pieces import note, pedal, piece, read
from playing import db, part

from gcnsynth import preset

DAMPERS = preset.load().dampers
FALL = float(DAMPERS.fall_s(64)) / 2


@pytest.fixture
def labels(command):
    def of(*parts, words=(), end=0):
        Path("l.mid").write_bytes(piece(*parts, end=end))
        command("l.mid", "-o", "l.wav", "--labels", "--dry", "--tail", 0.1, *words)
        return json.loads(Path("l.wav.json").read_text())

    return of


def rows(document):
    return [tuple(entry.values())[:5] for entry in document["notes"]]


def near(seconds, within=0.002):
    return pytest.approx(seconds, abs=within)


def test_the_format_after_speed_and_transpose(labels):
    parts = note(60, 0.5, 1, 70), pedal(2, 3, 67, 90), note(107, 0, 1), note(50, 0, 1, 1)
    assert labels(*parts, note(36, 0, 1, channel=9), words=["--speed", 2, "--transpose", 2]) == {
        "format": 1,
        "notes": [
            {
                "key": 62,
                "velocity": 70,
                "onset": 0.25,
                "release": 0.5,
                "damper": near(0.5 + FALL),
                "offset": 0.5,
            }
        ],
        "pedals": {
            "sustain": [],
            "sostenuto": [],
            "soft": [{"time": 1, "value": 90}, {"time": 1.5, "value": 0}],
        },
    }


@pytest.mark.parametrize(
    ("parts", "damper"),
    [
        ([pedal(0.1, 1)], near(1.01, 0.01)),
        ([pedal(0.1, 0.3)], near(0.5 + FALL)),
        ([pedal(0.1, 1, value=DAMPERS.pedal_bite + 3)], near(0.5 + FALL)),
        ([pedal(0.1, 1, value=DAMPERS.pedal_clear - 3)], near(1.01, 0.01)),
        ([pedal(0.1, 0.7, channel=1), pedal(0.6, 1, channel=2)], near(1.01, 0.01)),
        ([pedal(0.1, 0.6), pedal(0.6, 1)], near(0.61, 0.01)),
        ([pedal(0.7, 1)], near(0.5 + FALL)),
        ([pedal(0.1)], None),
        ([pedal(0.3, 1, 66)], near(1 + FALL)),
        ([pedal(0.1, 1, 66)], near(0.5 + FALL)),
        ([pedal(0.1, 0.8), note(60, 0.7, 1.2, velocity=1)], near(1.2 + FALL)),
    ],
    ids=range(11),
)
def test_what_holds_a_damper(labels, parts, damper):
    assert rows(labels(note(60, 0.2, 0.5), *parts)) == [(60, 80, 0.2, 0.5, damper)]


def test_the_sound_dies_at_the_damper_time_not_at_the_release(labels):
    ((*_, release, damper),) = rows(labels(note(60, 0, 0.3), pedal(0.1, 0.9), end=1.5))
    audio = read("l.wav")
    assert (
        db(part(audio, release + 0.2, release + 0.3)) > db(part(audio, release, release + 0.1)) - 12
    )
    assert db(part(audio, damper + 0.3, damper + 0.4)) < db(part(audio, damper - 0.1, damper)) - 15


def test_restrikes_doubles_and_notes_without_an_end(labels):
    doubled = note(48, 0, 0.2, 50), note(48, 0, 0.4, 90, channel=1), note(48, 0, 0.1, 20, channel=2)
    again = note(60, 0.5, 0.6), note(60, 0.7, 0.8), pedal(0.5, 1)
    assert rows(labels(*doubled, *again, note(108, 1, 1.1), note(70, 1.2))) == [
        (48, 90, 0, 0.4, near(0.4 + FALL)),
        (60, 80, 0.5, 0.6, near(1.01, 0.01)),
        (60, 80, 0.7, 0.8, near(1.01, 0.01)),
        (108, 80, 1, 1.1, None),
        (70, 80, 1.2, None, None),
    ]


def test_an_excerpt_has_the_notes_that_are_heard_in_it(labels):
    parts = (
        note(50, 0, 0.2),
        note(52, 0.5, 1.2),
        note(54, 1.5, 3),
        note(56, 2.5, 3),
        pedal(0, 3, 67),
    )
    document = labels(*parts, words=["--start", 1, "--duration", 1])
    assert rows(document) == [
        (52, 80, -0.5, 0.2, near(0.2 + FALL)),
        (54, 80, 0.5, 1, near(1 + FALL)),
    ]
    assert document["pedals"]["soft"] == [{"time": 0, "value": 127}, {"time": 1, "value": 0}]
