"""Agreement with mido on what it reads, and seeded fuzzing of what it does not."""

import io
from collections import defaultdict
from pathlib import Path
from unittest import mock

import mido
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from midi.builders import PLAIN, TUNE, chunk, header, meta, rmid, smf, sysex

from gcnsynth.errors import MidiError
from gcnsynth.midi import MAX_SECONDS, load, loader

CORPUS = Path(__file__).parents[3] / "shared" / "midi"
REFUSED = {"test-empty-file", "test-not-a-midi-file", "division-zero", "tempo-zero"}
SCALE = [60, 62, 64, 65, 67, 69, 71, 72]
# Keys and seconds of the files whose meaning mido does not read: tunings, ports and a stray end.
BEYOND_MIDO = {
    "test-rpn-00-02-coarse-tuning": (SCALE, 4),
    "test-sysex-7f-04-04-master-coarse-tuning": (SCALE, 4),
    "tuning-coarse-rpn": ([71], 1),
    "two-ports": ([60], 2),
    "late-end-of-track-77h": ([60], 1),
}
CONTROLLERS = {7, 11, 64, 66, 67, 88, 120, 121, *range(123, 128)}
SEEDED = settings(derandomize=True, database=None, deadline=None)


def expected_rows(source):
    """Return the time and bytes of each message for the piano, from mido and plain loops."""
    now, result, early = 0.0, [], set()
    sounding, pending = defaultdict(int), defaultdict(list)
    for message in source:
        now += message.time
        if message.type == "control_change" and message.control in CONTROLLERS:
            result.append((now, *message.bytes()))
        elif message.type in ("note_on", "note_off") and 21 <= message.note <= 108:
            lane = message.channel, message.note
            strike = message.type == "note_on" and message.velocity > 0
            sounding[lane] = sounding[lane] + 1 if strike else max(sounding[lane] - 1, 0)
            if not sounding[lane]:
                early.update(pending.pop(lane, ()))
            elif not strike:
                pending[lane].append(len(result))
            status = (0x90 if strike else 0x80) | message.channel
            result.append((now, status, message.note, message.velocity))
    kept = [row for index, row in enumerate(result) if index not in early]
    return np.array(kept).reshape(-1, 4), now


def assert_agrees(data, source):
    with mock.patch.object(loader, "settle_controllers", lambda as_read, *_: as_read):
        performance = load(data, channels=range(1, 17))
    expected, length = expected_rows(source)
    np.testing.assert_array_equal(performance.messages, expected[:, 1:])
    np.testing.assert_allclose(performance.times, expected[:, 0], rtol=1e-10)
    assert performance.duration == pytest.approx(length, rel=1e-10)


def messages(kind, build=mido.Message, **fields):
    delta = st.sampled_from([0, 0, 1, 127, 128, 20_000])
    return st.builds(build, st.just(kind), time=delta, **fields)


BYTE, CHANNEL = st.integers(0, 127), st.sampled_from([0, 15])
KEY = st.sampled_from([20, 60, 60, 108])
MESSAGE = st.one_of(
    messages("note_on", channel=CHANNEL, note=KEY, velocity=BYTE),
    messages("note_off", channel=CHANNEL, note=KEY, velocity=BYTE),
    messages("control_change", control=st.sampled_from([0, 7, 64, 123]), value=BYTE),
    messages("program_change", program=BYTE),
    messages("aftertouch", value=BYTE),
    messages("pitchwheel", pitch=st.integers(-8192, 8191)),
    messages("sysex", data=st.lists(BYTE, max_size=3)),
    messages("set_tempo", mido.MetaMessage, tempo=st.integers(1, 2_000_000)),
    messages("lyrics", mido.MetaMessage, text=st.sampled_from(["", "la" * 99, "MTrk"])),
)


@settings(SEEDED, max_examples=80)
@given(st.lists(st.lists(MESSAGE, max_size=25), min_size=1, max_size=3), st.integers(96, 32767))
def test_random_files_agree_with_mido(tracks, division):
    source, stream = mido.MidiFile(ticks_per_beat=division, tracks=tracks), io.BytesIO()
    source.save(file=stream)
    assert_agrees(stream.getvalue(), source)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/*.mid")), ids=lambda path: path.stem)
def test_public_files_where_present(path):
    if path.stem in REFUSED:
        with pytest.raises(MidiError):
            load(path)
        return
    performance = load(path)
    keys = performance.messages[::2, 1].tolist()
    if path.stem in BEYOND_MIDO:
        assert (keys, pytest.approx(performance.duration)) == BEYOND_MIDO[path.stem]
        return
    one_key = "note-on-velocity" in path.stem  # It names a scale, but strikes only C4.
    if b"hear a C-Major scale" in path.read_bytes() and not one_key:
        assert keys == SCALE
    try:
        source = mido.MidiFile(path)
    except (OSError, EOFError, ValueError, mido.KeySignatureError):
        assert len(performance.times)
        return
    if source.type != 2 and source.ticks_per_beat > 0:  # mido cannot time the others
        assert_agrees(path, source)


def assert_plays_or_is_refused(data):
    try:
        performance = load(data)
    except MidiError as error:
        assert str(error).isprintable()
        return
    times = np.concatenate(([0], performance.times, [performance.duration, MAX_SECONDS]))
    assert (np.diff(times) >= 0).all()
    assert performance.messages.shape == (len(performance.times), 3)
    for status, number, value in performance.messages.tolist():
        assert status >> 4 in (8, 9, 11)
        assert number in (CONTROLLERS if status >> 4 == 11 else range(21, 109))
        assert (status >> 4 == 9) <= value <= 127
    assert all(line.isprintable() for line in performance.warnings + performance.notices)


SET_UP = meta(3, b"Title") + "00 ff5103 07a120" + sysex("411042124011150218") + "00 b00078 00 c000"
SEEDS = [PLAIN, smf(SET_UP, TUNE), smf(TUNE, SET_UP, file_type=2), rmid((b"data", PLAIN))]
EDIT = st.tuples(st.integers(0, 120), st.integers(0, 3), st.binary(max_size=3))


@settings(SEEDED, max_examples=400)
@given(st.sampled_from(SEEDS), st.lists(EDIT, min_size=1, max_size=4))
def test_edited_files_play_or_are_refused(seed, edits):
    data = bytearray(seed)
    for position, length, replacement in edits:
        position %= len(data)
        data[position : position + length] = replacement
    assert_plays_or_is_refused(data)


@settings(SEEDED, max_examples=200)
@given(st.binary(max_size=200))
def test_random_tracks_play_or_are_refused(body):
    assert_plays_or_is_refused(header() + chunk(b"MTrk", b"\0\x90\x3c\x50" + body))
