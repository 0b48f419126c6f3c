"""Program changes, on real pianos."""

import numpy as np
import pytest
from live.music import PEDAL_DOWN, PEDAL_UP, off, on

from gcnsynth import Synth
from gcnsynth.live.keyboard.preset_switch import PresetSwitch


@pytest.fixture
def piano(stack):
    return lambda **options: stack.enter_context(Synth(backend="cpu", dry=True, **options))


def play(switch, *messages, seconds=0.2):
    for message in messages:
        switch.send(*message, 0)
    return np.concatenate([switch.process(480) for _ in range(round(seconds * 100))])


def test_the_old_piano_rings_on_as_if_nothing_had_happened(piano):
    changed, plain = PresetSwitch(piano(), Synth.close), PresetSwitch(piano(), Synth.close)
    for switch in changed, plain:
        play(switch, PEDAL_DOWN, on(48), off(48))
    changed.offer(piano())
    assert np.array_equal(play(changed, seconds=0.5), play(plain, seconds=0.5))


def test_the_new_piano_has_the_pedals_and_the_volume(piano):
    controls = PEDAL_DOWN, (0xB2, 67, 127), (0xB0, 7, 70), (0xB0, 11, 90)
    changed, plain = PresetSwitch(piano(), Synth.close), PresetSwitch(piano(gain=3), Synth.close)
    for switch in changed, plain:
        play(switch, *controls, seconds=3)
    changed.offer(piano(gain=3))
    for switch in changed, plain:
        play(switch, seconds=1)
    heard, expected = (play(each, on(60), off(60), seconds=0.5) for each in (changed, plain))
    assert np.abs(heard - expected).max() < 0.01 * np.abs(expected).max()


def test_the_old_piano_is_released_and_retired_while_the_pedal_keeps_moving(piano):
    first, retired = piano(), []
    switch = PresetSwitch(first, retired.append)
    play(switch, on(48), PEDAL_DOWN)
    switch.offer(piano())
    play(switch, PEDAL_UP, seconds=1)
    assert not retired  # its key is still down
    play(switch, off(48))
    for _ in range(20):
        play(switch, PEDAL_DOWN, on(60))
        play(switch, PEDAL_UP, off(60), seconds=0.1)
    assert retired == [first]


def test_many_loud_pianos_neither_clip_nor_pile_up(piano):
    retired, peak = [], 0
    switch = PresetSwitch(piano(gain=30), retired.append)
    for _ in range(5):
        switch.offer(piano(gain=30))
        peak = max(peak, np.abs(play(switch, PEDAL_DOWN, on(36, 127), on(43, 127))).max())
    play(switch, seconds=1.5)
    assert 0.75 < peak < 1
    assert switch.limited_db > 0
    assert len(retired) == 3


@pytest.mark.parametrize(
    "before",
    [
        [(0xB1, 7, 25), on(48, channel=1), off(48, channel=1)],
        [on(48, channel=1), off(48, channel=1), (0xB0, 7, 0)],
        [on(48), off(48), (0xB1, 7, 25)],
    ],
    ids=["quiet", "an unused channel is muted", "quieter than another"],
)
def test_each_channel_keeps_its_own_volume_over_a_program_change(piano, before):
    changed, plain = PresetSwitch(piano(), Synth.close), PresetSwitch(piano(), Synth.close)
    changed.offer(piano())
    for switch in changed, plain:
        play(switch, *before, seconds=2)
    heard, expected = (play(each, on(60, channel=1)) for each in (changed, plain))
    assert np.abs(heard - expected).max() < 0.01 * np.abs(expected).max()
