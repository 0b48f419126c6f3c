"""The rules of keys and pedals, read from the dampers' targets."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from playing import control, events_of, off, on, small_tables

from gcnsynth.layout import CHANNEL_SUSTAIN, CHANNELS, KEYS, LOWEST_KEY


def events(*messages):
    return events_of(small_tables(), messages)


def targets(*messages):
    return {int(event["channel"]): float(event["b"]) for event in events(*messages)}


def lifted(*messages):
    return {key + LOWEST_KEY for key, lift in targets(*messages).items() if key < KEYS and lift}


def speeds(*messages):
    found = events(*messages)
    return found["b"][found["channel"] >= CHANNELS].tolist()


def test_a_key_is_down_while_any_channel_holds_it():
    both = on(0, 60), on(1, 60, channel=3), off(2, 60), off(2.5, 60)
    assert lifted(*both) == {60}
    assert lifted(*both, off(3, 60, channel=3)) == set()
    assert len(speeds(*both)) == 2


def test_velocity_one_lifts_the_damper_and_strikes_nothing():
    assert lifted(on(0, 60, 1)) == {60}
    assert speeds(on(0, 60, 1)) == []


def test_the_sostenuto_holds_only_what_was_down():
    played = on(0, 48), control(1, 66, 127), on(2, 60), off(3, 48), off(3, 60), control(4, 66, 100)
    assert lifted(*played) == {48}
    assert lifted(*played, control(5, 66, 0)) == set()
    assert lifted(*played, on(4.5, 48), control(5, 66, 0)) == {48}


def test_the_deepest_pedal_counts():
    both = control(0, 64, 127), control(1, 64, 127, channel=1), control(2, 64, 0)
    assert targets(*both)[CHANNEL_SUSTAIN] == 1
    assert targets(*both, control(3, 121, 0, channel=1))[CHANNEL_SUSTAIN] == 0


def test_fine_velocity_lies_between_two_steps_and_counts_once():
    low, fine, again, high = speeds(
        on(0, 60, 70), control(1, 88, 64), on(1, 60, 70), on(2, 60, 70), on(3, 60, 71)
    )
    assert low == again < fine < high


def test_of_two_blows_in_one_block_the_faster_counts():
    loud = speeds(on(0, 60, 100))
    assert speeds(on(0, 60, 100), on(0, 60, 30)) == speeds(on(0, 60, 30), on(0, 60, 100)) == loud


def test_a_crowded_block_keeps_the_last_event_of_each_channel():
    chord = [on(0, LOWEST_KEY + key) for key in range(KEYS)]
    wobble = [control(0, 64, depth % 128) for depth in range(20 * 128)]
    played = *chord, *wobble, off(0, 60), on(1, 48)
    assert np.bincount(events(*played)["block"]).max() <= CHANNELS + KEYS
    assert targets(*played) == targets(*chord, control(0, 64, 127), off(0, 60), on(1, 48))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 500),
            st.sampled_from([0x80, 0x90, 0x91, 0xB0, 0xB1]),
            st.sampled_from([20, 60, 64, 66, 67, 88, 120, 121, 123]),
            st.integers(0, 127),
        )
    )
)
def test_any_playing_gives_ordered_events_and_can_be_ended(messages):
    ending = [control(1, number, 0, channel) for channel in (0, 1) for number in (123, 121)]
    assert np.all(np.diff(events(*messages, *ending)["block"].astype(int)) >= 0)
    assert lifted(*messages, *ending) == set()
    assert targets(*messages, *ending).get(CHANNEL_SUSTAIN, 0) == 0
