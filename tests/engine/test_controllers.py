"""Pedals, volume and resets in files, as their authors meant them."""

import numpy as np
import pytest
from pieces import RATE, note, pedal, piece, render
from playing import db, part

from gcnsynth import Synth, midi
from gcnsynth.engine.options import Sound
from gcnsynth.engine.span import Span
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.export import FileSpec
from gcnsynth.files.labels import labels_of

HARMONY = [event for key in (36, 48, 55, 64) for event in note(key, 0, 0.4, 90)]


def cc(seconds, number, value, channel=0):
    return [(seconds, [0xB0 | channel, number, value])]


def change(gap=0, channel=0, value=127):
    return pedal(0, 1, value=value, channel=channel) + pedal(1 + gap, value=value, channel=channel)


def dry(*parts, end=2, **options):
    return render(piece(*parts, end=end), dry=True, tail=0, **options)


def late_db(*parts, **options):
    return db(part(dry(*parts, **options), 1.5, 2))


def labelled(*parts):
    sound = Sound(backend="cpu")
    spec = FileSpec(sound, Span(), Encoding())
    return labels_of(midi.load(piece(*parts, end=3)), spec, sound.tables()).notes.view(np.recarray)


@pytest.mark.parametrize(
    "parts",
    [
        [change()],
        [change(0.003)],
        [change(0.05)],
        [change(0.3)],
        [change(value=64)],
        [change(), change(channel=1)],
        [pedal(0), pedal(1, 1), cc(2, 64, 0)],
        [change(), note(40, 0.5, 1, 90)],
        [change(0.05), note(40, 0.5, 1.05, 90)],
    ],
    ids=["0", "3 ms", "50 ms", "300 ms", "64", "two", "crossed", "held", "held to the press"],
)
def test_a_switch_pedals_change_clears_the_old_harmony(parts):
    assert late_db(HARMONY, *parts) < late_db(HARMONY, pedal(0)) - 30


@pytest.mark.parametrize("lag", [-0.02, 0.005, 0.025])
def test_two_staves_change_together_even_if_one_is_a_little_late(lag):
    other = pedal(0, 1 + lag, channel=1) + pedal(1.002 + lag, channel=1)
    assert late_db(HARMONY, change(0.002), other) < late_db(HARMONY, pedal(0)) - 30
    new = note(60, 1, 1.05)
    assert late_db(new, change(0.002), other) == pytest.approx(late_db(new, change(0.002)), abs=1)


def test_a_change_clears_the_bass_of_a_piano_with_slow_dampers():
    bass, options = note(28, 0, 0.4, 100), {"preset": "upright"}
    assert late_db(bass, change(), **options) < late_db(bass, pedal(0), **options) - 30


@pytest.mark.parametrize(
    "pedalling", [change(), change(0.003), change(0.05), [*pedal(0), *pedal(1, 1), *cc(2, 64, 0)]]
)
@pytest.mark.parametrize(("start", "length"), [(1, 0), (0.99, 0.005), (1.05, 0.03), (0.5, 0.7)])
def test_a_change_catches_the_notes_that_start_with_it_or_outlast_it(pedalling, start, length):
    new = note(60, start, start + length)
    pianist = note(60, start), pedal(1.4)  # holds the key, and the pedal comes late
    assert late_db(new, pedalling) == pytest.approx(late_db(*pianist), abs=1)


@pytest.mark.parametrize("gap", [0, 0.1])
def test_labels_follow_a_change(gap):
    old, new = labelled(note(48, 0, 0.4), note(60, 1, 1.02), change(gap), cc(2, 64, 0))
    assert (old.release, old.damper) == (0.4, pytest.approx(1.01, abs=0.01))
    assert (new.release, new.damper) == (1.02, pytest.approx(2.01, abs=0.01))


def test_continuous_pedalling_stays_as_played():
    pianist = cc(0, 64, 90) + change(0.003)
    assert late_db(HARMONY, pianist) > late_db(HARMONY, pedal(0)) - 1
    assert labelled(note(48, 0, 0.4), pianist)[0].damper == np.inf


@pytest.mark.parametrize("number", [64, 67])
def test_a_channel_with_the_position_overrides_a_switch(number):
    def sound(*pedals):
        return dry(*pedals, note(48, 0, 0.3), end=0.7)

    half = cc(0, number, 70, channel=2)
    for switch in pedal(0, None, number), pedal(0, 0.6, number):
        assert np.array_equal(sound(switch, half), sound(half))
    assert not np.array_equal(sound(half), sound(pedal(0, None, number)))
    assert "pedal of channel 1" in midi.load(piece(switch, half, note(48, 0, 1))).notices[0]


def test_a_switch_is_all_the_way_down_at_64():
    assert np.array_equal(dry(HARMONY, pedal(0, 1.5, value=64)), dry(HARMONY, pedal(0, 1.5)))


def test_a_channel_that_only_lifts_its_pedal_overrides_nothing():
    assert np.array_equal(dry(HARMONY, change(), cc(0, 64, 0, 5)), dry(HARMONY, change()))


@pytest.mark.parametrize(
    "payload", ["7e7f0901", "7e7f0903", "4110421240007f0041", "43104c00007e00"]
)
def test_a_reset_lifts_the_pedals_and_restores_the_volume(payload):
    reset = [(0.5, [0xF0, *bytes.fromhex(payload), 0xF7])]
    before = cc(0, 7, 50), pedal(0, None, 64), pedal(0, None, 67, channel=1), note(48, 0, 0.3)
    by_hand = cc(0.5, 7, 100), cc(0.5, 64, 0), cc(0.5, 67, 0, 1)
    after = note(60, 1, 1.2)
    assert np.array_equal(dry(*before, reset, after), dry(*before, *by_hand, after))
    assert late_db(HARMONY, pedal(0), reset) < late_db(HARMONY, pedal(0)) - 50


@pytest.mark.parametrize(("number", "drop"), [(7, 19.8), (11, 24.0)])
def test_a_fade_is_as_through_synth(number, drop):
    parts = note(60, 0, 0.5), cc(1.4, number, 32), note(60, 1.5, 2)
    audio = dry(*parts)
    assert db(part(audio, 0, 0.5)) - db(part(audio, 1.5, 2)) == pytest.approx(drop, abs=0.1)
    with Synth(backend="cpu", dry=True) as synth:
        for seconds, data in (event for events in parts for event in events):
            synth.send_bytes(*data, round(seconds * RATE))
        assert np.array_equal(synth.process(len(audio) + synth.latency)[synth.latency :], audio)


def test_a_quieter_channel_is_struck_more_softly_even_if_it_plays_first():
    parts = cc(0, 7, 50, 1), note(48, 0, 0.5, channel=1), note(72, 1, 1.5)
    assert np.array_equal(dry(*parts), dry(note(48, 0, 0.5, 40), note(72, 1, 1.5)))
    assert [each.velocity for each in labelled(*parts)] == [40, 80]


def test_levels_count_from_their_tick_whatever_the_order_of_tracks():
    tracks = cc(0, 7, 50), note(48, 0, 1), cc(0, 7, 50, 1), note(72, 0, 1, channel=1)
    assert [each.velocity for each in labelled(*tracks)] == [80, 80]


def test_a_muted_channel_is_neither_struck_nor_labelled():
    muted = cc(0, 7, 0, 1), note(48, 0, 0.5, channel=1)
    assert np.array_equal(dry(*muted, note(72, 1, 1.5)), dry(note(72, 1, 1.5)))
    assert [each.key for each in labelled(*muted, note(72, 1, 1.5))] == [72]
    assert not dry(*muted).any() and not len(labelled(*muted))
    assert midi.load(piece(*muted)).notices == ("a volume or expression of 0 mutes 1 note",)


@pytest.mark.parametrize("tidying", [cc(1, 11, 127), cc(1, 121, 0)])
def test_tidying_up_after_a_fade_out_brings_nothing_back(tidying):
    audio = render(piece(note(48, 0, 0.9, 120), cc(0.5, 11, 0), tidying), tail=0.5)
    assert not audio[round(0.6 * RATE) :].any()


def test_an_excerpts_tail_keeps_its_expression():
    music = piece(cc(0, 11, 30), note(48, 0, 2))
    audio = render(music, duration=0.5, tail=0.2)
    assert db(part(audio, 0.5, 0.7)) < db(part(audio, 0.3, 0.5))
