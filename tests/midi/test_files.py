"""Intact files, damaged files and refused files."""

import pytest
from midi.builders import (
    C4,
    E4,
    END,
    G4,
    PLAIN,
    PLAIN_ROWS,
    PLAIN_STRIKES,
    TUNE,
    chunk,
    header,
    meta,
    rmid,
    rows,
    smf,
    strikes,
    sysex,
    track,
)

from gcnsynth.errors import MidiError
from gcnsynth.midi import load, plain_text

FIRST, REST = track(C4 + END), track("8360" + E4[2:] + G4 + END)

INTACT = {
    "plain": PLAIN,
    "type 0 with two tracks": header(2, file_type=0) + FIRST + REST,
    "type 2": smf(C4, E4 + G4, file_type=2),
    "rmid": rmid((b"data", PLAIN)),
    "rmid among other chunks": rmid((b"DISP", b"MThd!"), (b"data", PLAIN), (b"LIST", b"MTrk" * 9)),
    "foreign chunks": header(2) + chunk(b"XFIH", FIRST) + FIRST + chunk(b"Junk", b"") + REST,
    "foreign chunk last": PLAIN + chunk(b"XFKM", b"abc"),
    "long header": header(extra=b"\0\1\2\3") + track(TUNE + END),
    "empty track": header(2) + track("") + track(TUNE + END),
    "no end of track": header(2) + track(C4) + REST,
    "smpte": smf(TUNE.replace("8360", "8374"), division=0xE728),
    "smpte ignores tempo": smf("00 ff5103 000000" + TUNE.replace("8360", "8374"), division=0xE728),
    "nine sharps": smf("00 ff5902 0900" + TUNE),
    "empty metas": smf("00 ff5800 00 ff5900 00 ff0000 00 ff5400" + TUNE),
    "unknown meta with a delta": smf("00 903c50 8360 ff6001aa 00 803c40" + E4 + G4),
    "text that looks like structure": smf(meta(1, b"MTrk\xff\x2f\x00MThd") + TUNE),
    "escape and divided sysex": smf("00 f701f8 00 f0024312 00 f70200f7" + TUNE),
    "padded delta": smf(TUNE.replace("8360", "80808360")),
    "ignored messages": smf("00 c005 00 d040 00 a03c40 00 b00a00 00 5b00 00 e00040" + TUNE),
    "a thousand tempos": smf(TUNE, "01 ff5103 07a120" * 1000),
}


@pytest.mark.parametrize("data", INTACT.values(), ids=INTACT)
def test_intact_files_give_exactly_the_plain_tune(data):
    performance = load(data)
    assert rows(performance) == PLAIN_ROWS
    notices = ("ignored 1 aftertouch message",) if data is INTACT["ignored messages"] else ()
    assert (performance.duration, performance.warnings, performance.notices) == (1.5, (), notices)


@pytest.mark.parametrize("between", [meta(1, b"A"), sysex("7e7f0901"), "00 f701f8"])
def test_running_status_survives_and_velocity_zero_is_a_note_off(between):
    performance = load(smf(f"00 903c50 8360 3c00 {between} 00 4050"))
    assert rows(performance) == [(0, 0x90, 60, 80), (0.5, 0x80, 60, 0), (0.5, 0x90, 64, 80)]


DAMAGED = {
    "cut in an event": (header() + track(TUNE + "00 90", 40), "byte 51: a track is cut short"),
    "cut between events": (header() + track(TUNE, 40), "byte 49: a track is cut short"),
    "cut in the last byte": (PLAIN[:-1], "cut short"),
    "cut in an earlier track": (header(2) + track(C4 + "00 90", 25) + REST, "cut short"),
    "overlong meta": (smf(TUNE + "00 ff01ffffff7f"), "cut short"),
    "extra byte": (PLAIN + b"*", "byte 53: skipped stray data"),
    "padding": (PLAIN + b"\x1a" * 99, "stray data"),
    "padding and no end of track": (header() + track(TUNE) + b"\x1a" * 99, "stray data"),
    "junk between tracks": (header(2) + FIRST + b"\0\0\0" + REST, "stray data"),
    "junk in front": (bytes(128) + PLAIN, "in front of the header"),
    "two files": (PLAIN + PLAIN, "second MIDI file"),
    "length zero": (header(2) + track(C4 + END, 0) + REST, "length"),
    "length zero and no end of track": (header() + track(TUNE, 0), "length"),
    "length short": (header(2) + track(C4 + END, 7) + REST, "length"),
    "length long": (header(2) + track(C4 + END, 20) + REST, "length"),
    "length takes in a track": (header(2) + track(C4 + END, 13 + len(REST)) + REST, "length"),
    "length huge": (header() + track(TUNE + END, 2**32 - 1), "length"),
    "tracks missing": (header(3) + FIRST + REST, "track count"),
    "tracks unannounced": (header(1) + FIRST + REST, "track count"),
    "unknown type": (smf(TUNE, file_type=7), "type 7"),
    "early end of track": (smf(C4 + END + E4 + G4), "early end"),
    "junk after end of track": (header() + track(TUNE + END + "00 904150"), "after the end"),
    "system messages": (smf("00f17f 00f27f7f 00f37f 00f4 00f6 00f8 00fe" + TUNE), "(7 times)"),
    "no status": (smf("00 3c50" + TUNE), "no status byte"),
    "short tempo": (smf("00 ff5102 07a1" + TUNE), "incomplete tempo"),
    "endless delta": (smf(TUNE + "ffffffffff7f 904150"), "impossible time"),
    "key above 127": (smf("00 90c850 00 b0c000" + TUNE), "first data byte"),
}


@pytest.mark.parametrize(("data", "warning"), DAMAGED.values(), ids=DAMAGED)
def test_damaged_files_give_the_music_and_a_warning(data, warning):
    performance = load(data)
    assert rows(performance) == PLAIN_ROWS
    assert performance.duration == 1.5
    assert any(warning in line for line in performance.warnings)


def test_one_cut_gives_one_warning():
    assert load(PLAIN[:-6]).warnings == ("byte 47: a track is cut short",)


def test_a_file_cut_anywhere_gives_what_came_before():
    first_note_ends = 26
    for size in range(first_note_ends):
        with pytest.raises(MidiError):
            load(PLAIN[:size])
    for size in range(first_note_ends, len(PLAIN)):
        performance = load(PLAIN[:size])
        assert rows(performance) == PLAIN_ROWS[: len(performance.times)]
        assert performance.warnings


def test_velocity_above_127_is_127():
    performance = load(smf(TUNE.replace("904050", "9040c8")))
    assert strikes(performance) == PLAIN_STRIKES
    assert rows(performance)[2] == (0.5, 0x90, 64, 127)
    assert performance.warnings == ("byte 34: a velocity or other value above 127 is read as 127",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Hello, this is text", "not a MIDI file"),
        (b"RIFF\4\0\0\0WAVE", "not a MIDI file"),
        (rmid((b"LIST", b"abc")), "not a MIDI file"),
        (PLAIN[:10], "inside its header"),
        (header(), "no tracks"),
        (header() + track("00 903c"), "no notes to play"),
        (smf(TUNE, division=0), "division is zero"),
        (smf(TUNE, division=0xE700), "division is zero"),
        (smf(TUNE, division=0x8128), "frame rate"),
        (smf(C4 + "00 ff5103 000000" + E4), "tempo is zero at tick 480"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, data, cause):
    path = tmp_path / "bad.mid"
    path.write_bytes(data)
    with pytest.raises(MidiError) as error:
        load(path)
    name, message = str(error.value).split(": ", 1)
    assert name == str(path)
    assert cause in message


def test_silence_is_a_performance():
    performance = load(smf("8740 ff0100"))
    assert (performance.messages.shape, performance.duration) == ((0, 3), 1.0)
    assert performance.notices == ("there are no notes to play",)


def test_tempo_applies_from_any_track_and_the_last_on_a_tick_holds():
    performance = load(smf(TUNE, "8360 ff5103 000001", "8360 ff5103 0f4240"))
    assert strikes(performance) == [(0, 60), (0.5, 64), (1.5, 67)]
    assert performance.duration == 2.5


def test_each_type_2_track_starts_at_the_default_tempo():
    performance = load(smf("00 ff5103 0f4240" + C4, E4 + G4, file_type=2))
    assert strikes(performance) == [(0, 60), (1, 64), (1.5, 67)]


def test_drop_frame_time():
    assert load(smf("1e ff0100", division=0xE301)).duration == 1.001


def test_simultaneous_messages_keep_file_order():
    performance = load(smf("00 903c50 00 803c40 00 b0407f", "00 b04000"))
    assert rows(performance) == [
        (0, 0x90, 60, 80),
        (0, 0x80, 60, 64),
        (0, 0xB0, 64, 127),
        (0, 0xB0, 64, 0),
    ]


@pytest.mark.parametrize(
    ("tracks", "title"),
    [
        ([meta(3, "Für Elise 月光  \0".encode()) + meta(3, b"Second")], "Für Elise 月光"),
        ([meta(3, b"F\xfcr Elise")], "Für Elise"),
        (["", meta(3, b"Left hand")], ""),
        ([meta(3, b"Soft Karaoke"), meta(1, b"@TSong") + meta(1, b"@TSinger")], "Song"),
        ([meta(3, b"\x1b[2Ja\xc2\x9b\x07\r\nb")], "[2Ja b"),
        (["00 ff03 8768" + "41" * 1000], "A" * 256),
    ],
)
def test_title(tracks, title):
    assert load(smf(*tracks)).title == title


def test_plain_text_keeps_letters_and_drops_what_steers_a_terminal():
    assert plain_text("\u202e月光\u2066 é\x7f\udcff\u2028x\n") == "月光 é x"
