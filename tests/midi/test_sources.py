"""Each kind of source, the options, and the limits."""

import io
import math
import subprocess
import sys
import tracemalloc
from pathlib import Path

import mido
import numpy as np
import pytest
from midi.builders import (
    PLAIN,
    PLAIN_ROWS,
    PLAIN_STRIKES,
    TUNE,
    chunk,
    header,
    rows,
    smf,
    strikes,
    sysex,
)

from gcnsynth.errors import MidiError, OptionError
from gcnsynth.midi import MAX_BYTES, MAX_CHUNKS, MAX_EVENTS, MAX_SET_UP_MESSAGES, Note, load


def test_every_kind_of_source_plays_alike_and_prints_nothing(tmp_path, capsys):
    path = tmp_path / "Für Elise.mid"
    path.write_bytes(PLAIN)
    with path.open("rb") as stream:
        for source in (path, str(path), stream, mido.MidiFile(path)):
            performance = load(source)
            assert (rows(performance), performance.name) == (PLAIN_ROWS, str(path))
    for source in (PLAIN, bytearray(PLAIN), memoryview(PLAIN), io.BytesIO(PLAIN)):
        assert rows(load(source)) == PLAIN_ROWS
    assert capsys.readouterr() == ("", "")


def test_mido_is_not_imported_for_other_sources():
    program = f"import sys, gcnsynth.midi as m; m.load({PLAIN!r}); sys.exit('mido' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_mido_objects_that_mido_cannot_save():
    source = mido.MidiFile(file=io.BytesIO(smf("00 f8" + TUNE, "", file_type=0)))
    source.tracks[0].name = "月光"
    performance = load(source)
    assert (rows(performance), performance.title) == (PLAIN_ROWS, "月光")


@pytest.mark.parametrize("delta", [0.5, -1])
def test_mido_objects_with_impossible_times(delta):
    with pytest.raises(MidiError, match="time"):
        load(mido.MidiFile(tracks=[[mido.Message("note_on", time=delta)]]))


def test_notes_in_any_order():
    performance = load([(67, 80, 1, 1.5), Note(60, 80, 0, 0.5), Note(np.int64(64), 80, 0.5, 1)])
    assert strikes(performance) == PLAIN_STRIKES
    assert performance.duration == 1.5
    assert load([]).messages.shape == (0, 3)


def test_notes_on_one_key_that_touch_overlap_or_have_no_length():
    notes = [(60, 3, 1, 3), (60, 2, 0, 1), (60, 4, 2, 4), (60, 5, 5, 5)]
    assert [(time, velocity) for time, _, _, velocity in rows(load(notes))] == [
        *((0, 2), (1, 0)),
        *((1, 3), (2, 4), (4, 0)),
        *((5, 5), (5, 0)),
    ]


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ((60, 80, 0), "four numbers"),
        (("C4", 80, 0, 1), "four numbers"),
        ((60.5, 80, 0, 1), "index 1: the key"),
        ((128, 80, 0, 1), "the key"),
        ((60, 0, 0, 1), "the velocity"),
        ((60, 0.8, 0, 1), "the velocity"),
        ((60, 80, -1, 1), "the start"),
        ((60, 80, math.nan, 1), "the start"),
        ((60, 80, 2, 1), "the end"),
        ((60, 80, 0, math.inf), "the end"),
        ((60, 80, 0, 1e6), "hours"),
    ],
)
def test_faulty_notes(note, cause):
    with pytest.raises(MidiError, match=cause):
        load([(60, 80, 0, 1), note])


@pytest.mark.parametrize(
    ("option", "value"),
    [("channels", value) for value in ([0], [17], [], "1", 1, [1.5])]
    + [("speed", value) for value in (0, -1, math.nan, math.inf, "2")]
    + [("transpose", value) for value in (0.5, 128, None)],
)
def test_faulty_options(option, value):
    with pytest.raises(OptionError, match=option):
        load(PLAIN, **{option: value})


@pytest.mark.parametrize("source", [None, 3, io.StringIO("text")])
def test_other_objects_are_refused(source):
    with pytest.raises(OptionError, match="MIDI input must be"):
        load(source)


@pytest.mark.parametrize("name", ["missing.mid", "", "new\nline\x1b.mid", "null\0.mid"])
def test_unreadable_paths_give_one_plain_line(tmp_path, name):
    with pytest.raises(MidiError, match=tmp_path.name) as error:
        load(tmp_path / name)
    assert str(error.value).isprintable()


def test_a_tiny_file_that_lasts_for_days_is_refused():
    with pytest.raises(MidiError, match=r"77\.67 hours"):
        load(smf(TUNE + "ffffff7f 903c50"))
    with pytest.raises(MidiError, match="hours"):
        load(PLAIN, speed=1e-5)


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs an endless file")
def test_endless_input_is_refused():
    with pytest.raises(MidiError, match="32 MiB"):
        load("/dev/zero")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: PLAIN + bytes(MAX_BYTES), "MiB"),
        (lambda: PLAIN + chunk(b"Junk", b"") * MAX_CHUNKS, "chunks"),
        (lambda: header() + chunk(b"MTrk", b"\0\xd0\0" + bytes(2 * MAX_EVENTS)), "events"),
        (lambda: [(60, 80, 0, 1)] * (MAX_EVENTS // 2 + 1), "events"),
        (lambda: smf(sysex("7e7f0901") * (MAX_SET_UP_MESSAGES + 1)), "set-up messages"),
    ],
)
def test_limits(build, cause):
    with pytest.raises(MidiError, match=f"limit of .*{cause}"):
        load(build())


def long_file(minutes):
    """Forty events a second, as dense as a competition performance."""
    return smf("18 903c50 18 b04040 18 803c40 18 b04000" * 600 * minutes)


def test_five_hours_do_not_drift():
    performance = load(long_file(300))
    assert performance.duration == 5 * 3600
    assert np.array_equal(performance.times, np.arange(1, 720_001) / 40)


def test_memory_is_a_few_machine_words_an_event():
    data = long_file(30)
    tracemalloc.start()
    try:
        events = len(load(data).times)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * events
