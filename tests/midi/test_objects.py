"""Music that is already in memory plays as its file would."""

import io

import mido
import numpy as np
import pretty_midi
import pytest
import symusic
from pieces import note, pedal, piece

from gcnsynth import MidiError, Note, OptionError, Pedal
from gcnsynth.midi import load

NOTES = [Note(60, 80, 0.0, 0.5), Note(64, 33, 0.25, 1.0), Note(60, 127, 0.5, 0.75)]
PARTS = [*(note(k, start, end, v) for k, v, start, end in NOTES), pedal(0.125, 1.5)]
PLAIN = piece(*PARTS)


def played(source, **options):
    performance = load(source, **options)
    times, messages = performance.times.round(9).tolist(), performance.messages.tolist()
    return [(t, s & 0xF0, a, b) for t, (s, a, b) in zip(times, messages, strict=True)]


def with_tempos_and_drums():
    file = mido.MidiFile(file=io.BytesIO(PLAIN))
    file.tracks[0].insert(0, mido.MetaMessage("set_tempo", tempo=600_001))
    file.tracks[0].insert(4, mido.MetaMessage("set_tempo", tempo=40_000_000 // 3))
    file.tracks += mido.MidiFile(file=io.BytesIO(piece(note(40, 0, 1, channel=9)))).tracks
    file.type = 1
    file.save(file=(data := io.BytesIO()))
    return data.getvalue()


@pytest.mark.parametrize(
    "read",
    [
        lambda data: pretty_midi.PrettyMIDI(io.BytesIO(data)),
        symusic.Score.from_midi,
        lambda data: symusic.Score.from_midi(data, "quarter"),
        lambda data: list(mido.MidiFile(file=io.BytesIO(data))),
        load,
    ],
    ids=["pretty_midi", "symusic", "symusic-quarters", "messages", "performance"],
)
def test_each_plays_as_its_file(read):
    data = with_tempos_and_drums()
    for options in {}, {"speed": 2, "transpose": 45}:
        assert np.allclose(played(read(data), **options), played(data, **options), 0, 1e-8)
    assert load(read(data)).notices == load(data).notices != ()


def test_times_that_lie_between_ticks_are_kept_and_instruments_are_tracks():
    music = pretty_midi.PrettyMIDI()
    for key in 60, 64:
        music.instruments.append(pretty_midi.Instrument(0))
        music.instruments[-1].notes.append(pretty_midi.Note(80, key, 0.10001, 0.20002))
    assert played(music, tracks=[2]) == [(0.10001, 0x90, 64, 80), (0.20002, 0x80, 64, 0)]
    assert played(pretty_midi.PrettyMIDI()) == played(symusic.Score()) == []
    music.instruments[1].notes[0].end = 0
    with pytest.raises(MidiError, match="track 2: note at index 0: the end"):
        load(music)


def test_a_symusic_score_in_seconds_with_pedals_of_its_own():
    score, track = symusic.Score(ttype="second"), symusic.Track(ttype="second")
    for key, velocity, start, end in NOTES:
        track.notes.append(symusic.Note(start, end - start, key, velocity, "second"))
    track.pedals.append(symusic.Pedal(0.125, 1.375, "second"))
    score.tracks.append(track)
    assert played(score) == played(PLAIN)


def test_arrays_and_lists_with_pedals():
    assert played([Pedal(0.125, 1.5), *NOTES]) == played(PLAIN)
    assert played([*np.array(NOTES), Pedal(0.125, 1.5)]) == played(PLAIN)
    assert played(np.array(NOTES, np.float32)) == played(NOTES)
    assert played(np.array([(60, 1, 0, 1), (62, 90, 0, 0.5)]))[0] == (0, 0x90, 60, 1)
    assert played(np.empty((0, 4))) == []


def test_pedals_overlap_keep_their_depth_and_catch_the_notes_that_start_with_them():
    assert played([Pedal(0, 2, depth=70)]) == [(0, 0xB0, 64, 70), (2, 0xB0, 64, 0)]
    spans = [Pedal(0, 2, "soft", 70), Pedal(1, 3, "soft"), Pedal(3, 4, "soft")]
    assert [row[::3] for row in played(spans)] == [
        *((0, 70), (1, 127), (2, 127)),
        *((3, 0), (3, 127), (4, 0)),
    ]
    both = played([Pedal(0, 2, "sostenuto"), NOTES[0], Pedal(0, 2, "soft")])
    assert [row[2] for row in both[:3]] == [67, 60, 66]


def test_messages_can_retune():
    a_quarter_tone_up = mido.Message("sysex", data=[0x7F, 0x7F, 4, 3, 0, 0x60])
    strike = mido.Message("note_on", note=60, time=0.5)
    assert set(load([a_quarter_tone_up, strike]).tuning) == {50}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((4, 3)), "four numbers"),
        (np.zeros(4), "four numbers"),
        (np.array([(60, 1.0, 0, 0.5)]), "the loudest is 127"),
        ([Pedal(0, 1), (60, 0, 0, 1)], "note at index 1"),
        ([NOTES[0], Pedal(2, 1)], "pedal at index 1: the times"),
        ([Pedal(0, 1, "damper")], "sustain, sostenuto, soft"),
        ([Pedal(0, 1, depth=0.5)], "depth"),
        ([mido.Message("note_on"), NOTES[0]], "index 1"),
        ([mido.Message("note_on", time=-1)], "not negative"),
        (mido.MidiTrack([mido.Message("note_on", time=1)]), "ticks"),
        ([mido.Message("note_on"), mido.Message("note_off", time=480)], "ticks"),
    ],
)
def test_what_is_wrong_is_named(source, cause):
    with pytest.raises(MidiError, match=cause):
        load(source)


def test_a_performance_has_its_tracks_chosen():
    with pytest.raises(OptionError, match=r"midi\.load"):
        load(load(PLAIN), tracks=[1])
