"""A keyboard's touch is measured, kept and used."""

import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from live.music import PEDAL_DOWN, messages_in, off, on

from gcnsynth import OptionError
from gcnsynth.live import calibration
from gcnsynth.live.calibration import TARGETS, Calibration, Calibrator, keyboard_name
from gcnsynth.live.keyboard.midi_process import Heard, Keyboards, MidiRequest, RingWriter
from gcnsynth.live.stored import StoredError
from gcnsynth.realtime.ring import Ring


def measure(calibrator, *strengths):
    for velocity in strengths:
        for each in velocity - 2, velocity, 127, velocity, velocity - 1, velocity + 1, velocity:
            calibrator.hear("mine", *on(60, each))
            calibrator.hear("mine", *on(60, 0))
            calibrator.hear("another", *on(60, 5))
        assert calibrator.advance() is None


def test_three_strengths_and_a_short_reversed_pedal_are_fitted():
    measure(calibrator := Calibrator(), 45, 60, 85)
    for value in 80, 30, 20, 60, 100:
        calibrator.hear("mine", 0xB0, 64, value)
    result = calibrator.advance()
    assert (calibrator.keyboard, result) == ("mine", Calibration((45, 60, 85), (100, 20)))
    table, pedal = result.velocity_table(), result.pedal_table(invert=True)
    assert [table[sent] for sent in (0, 1, 45, 60, 85, 127)] == [0, 1, *TARGETS.values(), 127]
    assert table == sorted(table)
    assert table[2] > 1
    assert [pedal[sent] for sent in (127, 99, 60, 21, 0)] == [0, 0, 64, 127, 127]


def test_no_calibration_changes_nothing():
    assert Calibration().velocity_table() == Calibration().pedal_table() == list(range(128))


def test_too_few_notes_a_fixed_touch_and_an_unmoved_pedal_are_refused():
    calibrator = Calibrator()
    with pytest.raises(OptionError, match="at least 5 notes"):
        calibrator.advance()
    with pytest.raises(OptionError, match="fixed touch"):
        measure(calibrator, 64, 64, 64)
    measure(calibrator, 30, 60, 90)
    calibrator.hear("mine", *PEDAL_DOWN)
    with pytest.raises(OptionError, match="pedal moved only"):
        calibrator.advance()
    assert calibrator.advance() == Calibration((30, 60, 90))


def test_a_keyboard_keeps_its_name_when_it_is_plugged_in_elsewhere():
    assert keyboard_name("P-125:P-125 MIDI 1 20:0") == keyboard_name("P-125:P-125 MIDI 1 28:0")
    assert keyboard_name("a2j:P-125 [20] (capture): A") == keyboard_name(
        "a2j:P-125 [28] (capture): A"
    )
    assert keyboard_name("P-125:MIDI 1 20:0") != keyboard_name("P-125:MIDI 2 20:1")


def test_they_are_stored_by_keyboard_with_a_format(data_folder):
    mine = Calibration((20, 50, 90), (127, 0))
    calibration.keep("mine", mine)
    calibration.keep("another", Calibration())
    calibration.keep("another", None)
    assert calibration.load() == {"mine": mine}
    assert json.loads((data_folder / "touch.json").read_text())["format"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 2}', "its format is 2"), ("{", "Expecting"), ("[]", "cannot be read")],
)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(data_folder, text, cause):
    data_folder.mkdir(parents=True)
    (path := data_folder / "touch.json").write_text(text)
    with pytest.raises(StoredError, match=cause) as caught:
        calibration.keep("mine", Calibration())
    assert str(path) in str(caught.value)
    assert path.read_text() == text


def test_a_window_hears_what_was_sent_and_withholds_its_controllers():
    ring, system, told = Ring(64, 4, np.int64), Mock(), []
    mine = {"gcnsynth": Calibration((45, 60, 85))}
    request = MidiRequest(virtual=True, calibrations=mine, window=True)
    keyboards = Keyboards(system, request, RingWriter(ring), told.append)
    _, receive = system.open.call_args.args
    keyboards.follow(replace(request, withheld=frozenset([7])))
    assert {tuple(row) for row in ring.read()[:, 2:].tolist()} == {(7, 100)}
    sent = on(60, 45, channel=15), (0xB0, 7, 3), (0xB0, 11, 3)
    for message in sent:
        receive(0, bytes(message))
    assert told == [Heard("gcnsynth", message) for message in sent]
    assert ring.read()[:, 1:].tolist() == [[*on(60, 32, channel=13)], [0xB0, 11, 3]]


def test_a_pedal_that_is_found_to_be_reversed_is_lifted_at_once():
    ring, system, request = Ring(4, 4, np.int64), Mock(), MidiRequest(virtual=True)
    keyboards = Keyboards(system, request, RingWriter(ring), print)
    system.open.call_args.args[1](0, bytes(PEDAL_DOWN))
    keyboards.follow(replace(request, calibrations={"gcnsynth": Calibration(pedal=(127, 0))}))
    assert ring.read()[:, 3].tolist() == [127, 0]


def test_live_uses_it(live, recorder, keyboard, tmp_path):
    calibration.keep("Test Keys:out", Calibration((45, 60, 85), (100, 20)))
    command = live("--record-midi", "take.mid")
    assert "Test Keys:out (jack, calibrated)" in command.said
    keyboard.send((0xB0, 64, 20), on(60, 85), off(60))
    recorder.wait_for_sound()
    assert command.interrupt() == 130
    assert messages_in(tmp_path / "take.mid")[:3] == [PEDAL_DOWN, on(60, 108), off(60)]
