"""Coarse tuning picks keys; fine tuning and MIDI Tuning messages retune the piano."""

import numpy as np
import pytest
from midi.builders import C4, E4, rows, rpn, smf, strikes, sysex

from gcnsynth.midi import load

GM_RESET = sysex("7e7f0901")
KEYS = np.arange(21, 109)
EVERY, ONLY_A4, EVERY_A = np.ones(88), KEYS == 69, KEYS % 12 == 9
NAME = "20" * 16
A4_UP = "45 454000"  # key 69 to key 69 and a half
DUMP = "7f7f7f" * 69 + "454000" + "7f7f7f" * 58 + "00"
OCTAVE, FINE_OCTAVE = "40" * 9 + "72" + "40" * 2, "4000" * 9 + "6000" + "4000" * 2
ON_2 = "00 914050 8360 814040 "


@pytest.mark.parametrize(
    "set_up",
    [
        rpn(1, 2, 66),
        rpn(1, 2, 65) + "00 b06000",  # data increment
        rpn(1, 2, 65) + sysex("7f7f04040041"),
        sysex("7f7f04040042"),
        sysex("411042124000054279"),
        sysex("411042124011164257"),
        sysex("43104c00000642"),
        sysex("43104c08000842"),
    ],
)
def test_coarse_tuning_moves_keys_and_adds_to_transpose(set_up):
    performance = load(smf(set_up + C4), transpose=1)
    assert rows(performance) == [(0, 0x90, 63, 80), (0.5, 0x80, 63, 64)]
    assert (performance.tuning, performance.notices) == ((), ())


@pytest.mark.parametrize(
    "set_up",
    [
        rpn(2, 2, 66),
        rpn(1, 0, 66),
        rpn(1, 2, 66) + GM_RESET,
        rpn(1, 2, 64) + "00 b06301 00 b06202 00 b00642",  # not a registered parameter
        rpn(1, 2, 64) + "00 b0657f 00 b0647f 00 b00642",
        rpn(1, 2, 64) + "00 b07900 00 b00642",
        rpn(1, 1, 64, 0),
        sysex("7f7f0802"),
        sysex("7e7f0808037f7f40"),
        sysex("7f7f0403"),
        sysex("7f7f0802 00 01 ff454000"),
    ],
)
def test_what_does_not_tune_this_channel(set_up):
    performance = load(smf(set_up + C4))
    assert (strikes(performance), performance.tuning, performance.notices) == ([(0, 60)], (), ())


def test_a_note_off_follows_its_note_on_through_a_change_of_coarse_tuning():
    data = smf("00 903c50" + rpn(1, 2, 66) + "00 903c50 10 803c40 10 803c40" + C4)
    played = [(status, key) for _, status, key, _ in rows(load(data))]
    assert played == [(0x90, 60), (0x90, 62), (0x80, 60), (0x80, 62), (0x90, 62), (0x80, 62)]


@pytest.mark.parametrize(
    ("set_up", "keys"),
    [
        (rpn(1, 1, 96, 0), EVERY),
        (sysex("7f7f04030060"), EVERY),
        (rpn(1, 1, 80) + sysex("7f7f04030050"), EVERY),
        (sysex("41104212400000 00050f04 28"), EVERY),
        (sysex("43104c000000 00050f04"), EVERY),
        (sysex("7f7f0802 00 01" + A4_UP), ONLY_A4),
        (sysex("7f7f0802 05 01" + A4_UP) + rpn(1, 3, 5), ONLY_A4),
        (sysex("7e7f0807 02 05 01" + A4_UP) + rpn(1, 4, 2) + rpn(1, 3, 5), ONLY_A4),
        (sysex("7e7f0801 00" + NAME + DUMP), ONLY_A4),
        (sysex("7e7f0804 00 00" + NAME + DUMP), ONLY_A4),
        (sysex("7e7f0805 00 00" + NAME + OCTAVE + "00"), EVERY_A),
        (sysex("7e7f0806 00 00" + NAME + FINE_OCTAVE + "00"), EVERY_A),
        (sysex("7e7f0808 000001" + OCTAVE), EVERY_A),
        (sysex("7f7f0809 037f7f" + FINE_OCTAVE), EVERY_A),
        (sysex("41104212401140" + OCTAVE + "3d"), EVERY_A),
        (sysex("43104c08004a72"), EVERY_A),
    ],
)
def test_each_way_to_ask_for_50_cents(set_up, keys):
    for data in smf(set_up + C4), smf(C4, set_up):
        performance = load(data)
        assert (performance.tuning, performance.notices) == (pytest.approx(50.0 * keys), ())


def test_a_notes_tuning_moves_with_it():
    data = smf(sysex("7f7f0802 00 01" + A4_UP) + rpn(1, 2, 66) + C4)
    assert load(data, transpose=1).tuning == pytest.approx(50.0 * (KEYS == 72))


def test_only_channels_that_sound_must_agree():
    data = smf(rpn(1, 1, 96) + C4 + ON_2)
    assert load(data).tuning == ()
    assert "channels disagree" in load(data).notices[0]
    assert set(load(data, channels=[1]).tuning) == {50}
    assert set(load(smf(rpn(1, 1, 96) + C4 + rpn(2, 1, 96) + ON_2)).tuning) == {50}


@pytest.mark.parametrize("mute", ["00 b10700 ", "00 b10b00 "])
def test_a_muted_channel_has_no_say_in_the_tuning(mute):
    performance = load(smf(rpn(1, 1, 96) + mute + C4 + ON_2))
    assert set(performance.tuning) == {50}
    assert performance.notices == ("a volume or expression of 0 mutes 1 note",)
    assert load(smf(rpn(1, 1, 96) + mute + C4 + "00 b10764 00 b10b7f " + ON_2)).tuning == ()


def test_a_chord_that_swells_from_nothing_is_tuned():
    swell = "00 b00b00 00 903c50 60 b00b7f 60 803c40"
    assert set(load(smf(rpn(1, 1, 96) + swell)).tuning) == {50}


@pytest.mark.parametrize(
    ("events", "cents", "notice"),
    [
        (C4 + rpn(1, 1, 96) + E4, set(), "after the first note"),
        (rpn(1, 1, 96) + C4 + GM_RESET + E4, {50}, "after the first note"),
        (sysex("7f7f0802 05 01" + A4_UP) + C4, set(), "no sounding channel selects"),
        (rpn(1, 1, 96) + C4 + GM_RESET + rpn(1, 1, 96) + E4, {50}, None),
        (rpn(1, 1, 96) + C4 + rpn(1, 1, 64), {50}, None),
    ],
)
def test_tuning_that_cannot_be_followed_gets_a_notice(events, cents, notice):
    performance = load(smf(events))
    assert set(performance.tuning) == cents
    assert [notice in line for line in performance.notices] == [True] * bool(notice)


def test_without_retune_there_is_a_notice_and_coarse_tuning_stays():
    performance = load(smf(rpn(1, 1, 96) + rpn(1, 2, 66) + C4), retune=False)
    assert (performance.tuning, strikes(performance)) == ((), [(0, 62)])
    assert performance.notices == ("ignored the file's tuning, because the settings name one",)
