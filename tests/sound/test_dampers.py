"""Dampers, and the sustain and sostenuto pedals that hold them."""

import numpy as np
import pytest
from listening import GRAND, level, take
from playing import control, off, on

from gcnsynth.midi.protocol import SOSTENUTO, SUSTAIN


def released(key, *others, velocity=0, seconds=1.6):
    return take([on(0.1, key, 90), off(0.4, key, velocity), *others], seconds)


@pytest.mark.parametrize("key", [36, 48, 60, 72])
def test_decay_slows_steadily_with_the_pedals_depth(key):
    takes = [released(key, control(0, SUSTAIN, depth)) for depth in (0, 32, 48, 64, 80, 96, 127)]
    left = np.array([level(each, 0.45, 1.6) for each in takes])
    soon, later = (np.array([level(t, at, at + 0.15) for t in takes]) for at in (0.48, 0.95))
    assert np.diff(left).min() > 0.25
    assert np.diff(soon).min() > 0
    assert later[0] + 10 < later[3] < later[-1] - 10


@pytest.mark.parametrize(("key", "within_s"), [(24, 0.7), (60, 0.3), (84, 0.3)])
def test_a_damped_note_dies_soon_but_not_at_once(key, within_s):
    note = released(key)
    before = level(note, 0.35, 0.4)
    assert level(note, 0.4, 0.44) > before - 10
    # What is left is the ring of the body.
    assert level(note, 0.4 + within_s, 0.5 + within_s) < before - 30


@pytest.mark.parametrize("key", [36, 60])
def test_the_pedal_catches_what_is_left_of_a_released_note(key):
    held, early, late = (released(key, control(at, SUSTAIN, 127)) for at in (0.3, 0.45, 0.5))
    levels = [level(each, 1.2, 1.6) for each in (held, early, late, released(key))]
    assert np.diff(levels).max() < -2
    assert levels[2] > levels[3] + 20


@pytest.mark.parametrize("key", [40, 60, 80])
def test_a_slow_release_lets_the_note_ring_longer(key):
    slow, plain, fast = (level(released(key, velocity=v), 0.47, 0.55) for v in (5, 64, 127))
    assert slow > plain + 3
    assert plain > fast + 1


@pytest.mark.parametrize("key", [GRAND.dampers.highest_key + 1, 96, 108])
def test_the_top_keys_have_no_dampers(key):
    assert np.array_equal(released(key), take([on(0.1, key, 90)], 1.6))


def test_the_key_below_them_has_one():
    key = GRAND.dampers.highest_key
    assert level(released(key), 0.7, 0.9) < level(take([on(0.1, key, 90)], 1), 0.7, 0.9) - 15


def test_the_sostenuto_holds_only_what_was_down():
    keys, pedal = (48, 66), [control(0.2, SOSTENUTO, 127), control(1.6, SOSTENUTO, 0)]
    first, second = [on(0, 48, 90), off(0.3, 48)], [on(0.4, 66, 90), off(0.6, 66)]
    caught, missed = (take([*notes, *pedal], 2.4, keys) for notes in (first, second))
    held = take(first[:1], 2.4, keys)
    assert level(caught, 1.2, 1.6) == pytest.approx(level(held, 1.2, 1.6), abs=0.1)
    assert level(caught, 2.2, 2.4) < level(held, 2.2, 2.4) - 40
    assert np.array_equal(missed, take(second, 2.4, keys))
    assert (
        level(take([*first, *second, *pedal], 2.4) - caught, 1.2, 1.6) < level(held, 1.2, 1.6) - 30
    )
