"""What live messages mean, heard through `Synth`."""

import mido
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playing import RATE, control, db, error_db, events_of, off, on, small_tables, treble_db

from gcnsynth import Synth
from gcnsynth.engine.fader import CUT_FADE_S
from gcnsynth.layout import BLOCK, CHANNEL_SUSTAIN, CHANNELS
from gcnsynth.midi.keyboard_state import KeyboardState

CHORD = [on(0, key, 110) for key in (36, 55, 100)]


def heard(*messages, seconds=0.5, buffer=None, **options):
    frames = round(seconds * RATE)
    with Synth(backend="cpu", **options) as synth:
        for frame, *data in messages:
            synth.send_bytes(*data, frame)
        return np.concatenate(
            [synth.process(buffer or frames) for _ in range(frames // (buffer or frames))]
        )


def blows(*messages):
    events = events_of(small_tables(), messages)
    return events["b"][events["channel"] >= CHANNELS].tolist()


@pytest.mark.parametrize("gap", [0, 0.005, 0.05])
@pytest.mark.parametrize("start", [0, 0.2])
def test_a_note_after_all_sound_off_brings_back_neither_strings_nor_room(start, gap):
    pedal, note = control(0, 64, 127), on(start + gap, 72, 30)
    options = {"settings": {"noises.pedal_db": -100}}
    after = heard(pedal, *CHORD, control(start, 120, 0), note, **options)
    first = note[0] + round(CUT_FADE_S * RATE) + BLOCK
    assert error_db(after[first:], heard(pedal, note, **options)[first:]) < -30


@pytest.mark.parametrize("gap", [0, 0.004, 0.015])
def test_a_note_just_after_all_sound_off_fades_the_old_chord_without_a_click(gap):
    chord = [on(0, key, 40) for key in (40, 47, 56)]
    messages = *chord, control(0.4, 120, 0), on(0.4 + gap, 30, 2)
    audio, cut = heard(*messages), round(0.4 * RATE)
    level = db(audio[cut - 2400 : cut])
    assert treble_db(audio[cut - 1024 :]) < level - 45
    assert np.array_equal(heard(*messages, buffer=48), audio)


@pytest.mark.parametrize("between", [off(0, 50), on(0, 50, 0), on(0, 10)])
def test_a_velocity_prefix_belongs_to_the_next_note_message_only(between):
    assert blows(control(0, 88, 127), between, on(0, 60)) == blows(on(0, 60))


def test_a_quieter_channel_is_struck_more_softly_and_a_muted_one_not_at_all():
    levels = control(0, 7, 50, channel=1), control(0, 11, 0, channel=2)
    notes = [on(channel, 60, 80, channel) for channel in range(3)]
    assert blows(*levels, *notes) == blows(on(0, 60, 80), on(1, 60, 40))


def test_notes_played_while_muted_do_not_come_up_with_another_channel():
    muted = control(0, 7, 0, channel=1), on(0, 100, 120, channel=1), off(0.1, 100, channel=1)
    assert error_db(heard(*muted, on(0.2, 72)), heard(on(0.2, 72))) < -60


def test_a_chord_can_swell_from_nothing():
    audio = heard(control(0, 11, 0), on(0, 48), control(0.2, 11, 127))
    assert not audio[: RATE // 5].any()
    assert error_db(audio[RATE // 4 :], heard(on(0, 48))[RATE // 4 :]) < -100


def test_system_reset_releases_and_restores_everything_without_a_flare():
    with Synth(backend="cpu") as synth:
        for _, *data in control(0, 7, 30), control(0, 64, 127), *CHORD, control(0, 66, 127):
            synth.send_bytes(*data)
        synth.send(mido.MetaMessage("end_of_track"))  # which has the same first byte
        before = synth.process(RATE // 2)[-2400:]
        synth.send(mido.Message("reset"))
        after = synth.process(RATE // 2)
        assert db(after[:2400]) < db(before) and db(after[-2400:]) < db(before) - 80
        synth.send_bytes(0x90, 60, 80)
        synth.send_bytes(0x80, 60, 0, RATE // 10)
        assert error_db(synth.process(RATE // 2), heard(on(0, 60), off(0.1, 60))) < -30


@pytest.mark.parametrize("reset", ["7e7f0901", "7e7f0903", "4110421240007f0041", "43104c00007e00"])
def test_a_gm_gs_or_xg_reset_lifts_the_pedals_and_restores_the_volume(reset):
    before = control(0, 7, 50), control(0, 64, 127, channel=3), on(0, 48), off(0.1, 48)
    with Synth(backend="cpu") as synth:
        for frame, *data in before:
            synth.send_bytes(*data, frame)
        synth.send(mido.Message("sysex", data=bytes.fromhex("7e7f0601")), RATE // 8)  # no reset
        synth.send(mido.Message("sysex", data=bytes.fromhex(reset)), RATE // 4)
        audio = synth.process(RATE // 2)
    assert np.array_equal(audio, heard(*before, control(0.25, 64, 0, 3), control(0.25, 7, 100)))


def test_active_sensing_that_stops_releases_everything():
    held = control(0, 64, 127, channel=3), on(0, 48)
    sensing = [(round(RATE * time), 0xFE, 0, 0) for time in (0, 0.25)] + [(RATE // 2, 0xF8, 0, 0)]
    released = heard(*held, control(0.8, 123, 0), control(0.8, 64, 0, channel=3), seconds=1.2)
    assert np.array_equal(heard(*held, *sensing, seconds=1.2, buffer=480), released)


def pedal_rises_at(*positions):
    moves = [control(time, 64, value) for time, value in positions]
    events = events_of(small_tables(), moves)
    last = events[events["channel"] == CHANNEL_SUSTAIN][-1]
    assert last["b"] == 1
    return last["block"] * BLOCK / RATE


@pytest.mark.parametrize(
    ("positions", "seconds"),
    [
        ([(0, 127), (1, 0), (1.01, 127)], 1.4),
        ([(0, 127), (1, 0), (1.2, 127), (1.3, 0), (1.3, 127)], 1.7),
        ([(0, 127), (1, 0), (1.6, 127)], 1.6),
        ([(0, 127), (1, 0), (1.01, 127), (1.1, 126)], 1.1),
        ([(0, 126), (1, 0), (1.01, 127)], 1.01),
        ([(0, 127), (1, 60), (1, 0), (1.01, 127)], 1.01),
        ([(0, 127), (1, 0), (1.01, 60), (1.01, 127)], 1.01),
    ],
)
def test_only_a_direct_change_keeps_the_dampers_down(positions, seconds):
    assert pedal_rises_at(*positions) == pytest.approx(seconds, abs=0.002)


def test_a_pedal_change_does_not_depend_on_buffer_sizes():
    change = control(0, 64, 127), control(0.1, 64, 0), control(0.1, 64, 127)
    music = *change, on(0.1, 60), off(0.12, 60)
    assert np.array_equal(heard(*music, seconds=0.7, buffer=50), heard(*music, seconds=0.7))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0x80, 0x90, 0x91, 0xB0, 0xB1, 0xFF]),
            st.sampled_from([7, 11, 60, 64, 66, 67, 88, 120, 121, 123]),
            st.sampled_from([0, 1, 40, 127]),
        )
    )
)
def test_any_state_can_be_handed_on_and_released(messages):
    state, heir = KeyboardState(), KeyboardState()
    for message in messages:
        state.follow(*message)
    for message in state.controls():
        heir.follow(*message)
    assert heir.controls() == state.controls() and not heir.keys
    for message in state.releases():
        state.follow(*message)
    assert not state.releases() and not any(map(state.holds, range(88)))
