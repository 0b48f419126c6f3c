"""What is played and what is left out: drums, keys, controllers and overlapping notes."""

import pytest
from midi.builders import C4, PLAIN, meta, rows, rpn, smf, strikes, sysex

from gcnsynth.errors import MidiError, OptionError
from gcnsynth.midi import load

GM_RESET, XG_RESET = sysex("7e7f0901"), sysex("43104c00007e00")
GS_RESET = sysex("4110421240007f0041")
BOTH = "00 903c50 00 993e50"  # C4 on channel 1, D4 on channel 10


def bank(channel, number):
    return f"00 b{channel - 1:x}00{number:02x} 00 c{channel - 1:x}00 "


def gs_part(part, mode):
    return sysex(f"41104212401{part:x}15{mode:02x}00")


@pytest.mark.parametrize(
    ("set_up", "keys"),
    [
        ("", [60]),
        (bank(10, 0), [60]),
        (bank(1, 120), []),
        ("00 b00078", [60]),  # a bank waits for its program change
        (bank(1, 120) + bank(1, 0), [60]),
        (bank(10, 121), [60, 62]),
        (XG_RESET + bank(1, 127), []),
        (bank(1, 126), []),
        (GS_RESET + bank(1, 127), [60]),
        (gs_part(1, 2), []),
        (gs_part(1, 1) + bank(1, 0), []),
        (gs_part(0, 0), [60, 62]),
        (sysex("43104c08000701"), []),
        (sysex("43104c08090700"), [60, 62]),
        (bank(1, 120) + gs_part(0, 0) + GM_RESET, [60]),
        (GM_RESET + bank(1, 120), [60]),  # General MIDI 1 has no banks
        (GM_RESET + bank(1, 127), [60]),
        (sysex("7e7f0903") + bank(1, 127), [60]),
        (sysex("7e7f0903") + bank(1, 120), []),
        (GM_RESET + XG_RESET + bank(1, 127), []),
        (XG_RESET + bank(10, 0), [60, 62]),
        (XG_RESET + "00 c900", [60]),
        (rpn(1, 6, 15), [60, 62]),  # MPE zones
        (rpn(1, 6, 9), [60, 62]),
        (rpn(1, 6, 8), [60]),
        (rpn(16, 6, 6), [60, 62]),
        (rpn(16, 6, 5), [60]),
        (rpn(1, 6, 15) + rpn(1, 6, 0), [60]),
    ],
)
def test_drum_rule(set_up, keys):
    assert [key for _, key in strikes(load(smf(set_up + BOTH)))] == keys


def test_drums_give_a_notice_and_channels_override_them():
    data = smf(BOTH + "00 b9407f 00 893e40")
    assert rows(load(data)) == [(0, 0x90, 60, 80)]
    assert load(data).notices[0] == "skipped 1 drum note on channel 10"
    chosen = load(data, channels={10})
    assert rows(chosen) == [(0, 0x99, 62, 80), (0, 0xB9, 64, 127), (0, 0x89, 62, 64)]
    assert chosen.notices == ()


def test_set_up_on_another_track_acts_from_its_own_time():
    data = smf("8360" + gs_part(1, 1)[2:], C4 + C4)
    assert strikes(load(data)) == [(0, 60)]


def test_a_channel_that_turns_into_drums_lets_go():
    data = smf("00 903c50 00 b0407f" + bank(1, 120) + "00 803c40 00 b04000 00 b0407f 00 903e50")
    assert [row[1:] for row in rows(load(data))] == [
        (0x90, 60, 80),
        (0xB0, 64, 127),
        (0x80, 60, 64),
        (0xB0, 64, 0),
    ]


def test_only_a_pianos_controllers_pass_and_they_are_not_transposed():
    data = smf("".join(f"00 b3{number:02x}01" for number in range(128)))
    kept = load(data, transpose=5).messages[:, 1].tolist()
    assert kept == [7, 11, 64, 66, 67, 88, 120, 121, 123, 124, 125, 126, 127]


def test_keys_outside_the_88_are_dropped_after_transposing():
    notes = [(key, 80, 0, 1) for key in (0, 20, 21, 108, 109, 127)]
    assert strikes(load(notes)) == [(0, 21), (0, 108)]
    raised = load(notes, transpose=1)
    assert raised.messages[:, 1].tolist() == [21, 22, 21, 22]
    assert raised.notices == ("dropped 4 notes outside the piano's 88 keys",)


def test_bends_give_a_notice():
    assert load(smf("00 e00050 00 0040 00 e90050" + C4)).notices == ("ignored 1 pitch bend",)


def test_speed_scales_times_and_duration():
    performance = load(PLAIN, speed=2)
    assert strikes(performance) == [(0, 60), (0.25, 64), (0.5, 67)]
    assert performance.duration == 0.75


@pytest.mark.parametrize(
    ("written", "played"),
    [
        ("vvv^", "vvv^"),
        ("vv^^", "vv.^"),
        ("vv^v^^", "vv.v.^"),
        ("vv^v^", "vv^v^"),
        ("^vv^^^", "^vv.^^"),
        ("vv^^vv^", "vv.^vv^"),
    ],
)
def test_a_key_is_held_to_the_last_note_off_only_where_every_note_has_one(written, played):
    """v is a note-on and ^ a note-off, a second apart, between strokes that never end."""
    events = {"v": "8740 913c50", "^": "8740 813c40"}
    data = smf("00 903c50 00 913b50 00 913d50" + "".join(events[sign] for sign in written))
    signs = {time: "v" if status == 0x91 else "^" for time, status, _, _ in rows(load(data))}
    assert "".join(signs.get(second + 1, ".") for second in range(len(written))) == played


def port(number):
    return meta(0x21, bytes([number]))


@pytest.mark.parametrize(
    "tracks",
    [
        [port(1) + bank(1, 120) + "00 902650", port(0) + C4],
        [bank(1, 120) + port(1) + "00 902650", C4],
        [meta(9, b"Kit") + gs_part(1, 1) + "00 902650", meta(9, b"Piano") + C4],
        [port(1) + bank(1, 120) + "00 902650" + port(0) + C4],
        [port(0) + bank(1, 120), port(1) + GM_RESET + C4, port(0) + "00 902650"],
        [bank(1, 120), port(0) + "00 902650", port(1) + C4],
    ],
)
def test_each_port_has_its_own_drums(tracks):
    assert strikes(load(smf(*tracks))) == [(0, 60)]


def test_one_channel_number_on_two_ports_is_two_channels():
    data = smf(port(0) + "00 b0407f" + C4, port(1) + "00 b04000" + C4)
    assert [row[1] for row in rows(load(data))] == [0xB0, 0x90, 0xB1, 0x91, 0x80, 0x81]
    assert len(strikes(load(data, channels=[1]))) == 2


BAND = smf(
    "00 ff5103 0f4240" + rpn(1, 2, 66) + "00 b0407f 00 b2437f",
    C4,
    "00 903050 8740 803040",
    "00 c128 00 b1407f 00 915050 8360 815040",
)


def test_tracks_pick_notes_and_keep_tempo_set_up_and_their_pedals():
    performance = load(BAND, tracks=[2])
    pedals = [(0, 0xB0, 64, 127), (0, 0xB2, 67, 127)]
    assert rows(performance) == [*pedals, (0, 0x90, 62, 80), (1, 0x80, 62, 64)]
    assert (performance.duration, performance.notices) == (2, ())
    assert [row[1] for row in rows(load(BAND, tracks=[4]))] == [0xB2, 0xB1, 0x91, 0x81]
    assert strikes(load(BAND, tracks=[3, 4], channels=[1])) == [(0, 50)]


def test_tracks_that_are_missing_or_empty():
    assert load(BAND, tracks=[2, 9]).notices == ("there is no track 9: the file has 4 tracks",)
    assert "notes on tracks 2, 3, 4" in load(BAND, tracks=[1]).notices[0]
    with pytest.raises(MidiError, match="there is no track 5"):
        load(BAND, tracks=[5])
    for wrong in [], [0], [1.5], 2, "2":
        with pytest.raises(OptionError, match="tracks must be"):
            load(BAND, tracks=wrong)
