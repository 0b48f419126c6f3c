"""No clicks, no aliasing, and no more noise than the action makes."""

import numpy as np
import pytest
from listening import band, changed, level, lines, take
from playing import RATE, control, error_db, off, on, part
from scipy import signal

from gcnsynth.midi.protocol import SOFT, SOSTENUTO, SUSTAIN

AT = 0.6
CLICK_HZ = 8000
UNHEARD = 10 ** (-96 / 20)  # the last bit of a CD


def sharpest(audio, start, end):
    return np.abs(part(band(audio, CLICK_HZ), start, end)).max()


def moves(key):
    """Everything that can happen to a ringing note at one instant, but a blow."""
    return {
        "release": [off(AT, key, 127)],
        "pedal down": [control(AT, SUSTAIN, 127)],
        "pedal up": [control(0, SUSTAIN, 127), off(0.2, key), control(AT, SUSTAIN, 0)],
        "flutter": [off(AT, key), *(control(AT + n / 90, SUSTAIN, n % 2 * 127) for n in range(9))],
        "soft pedal": [control(AT, SOFT, 127)],
        "sostenuto": [control(0.1, SOSTENUTO, 127), off(0.2, key), control(AT, SOSTENUTO, 0)],
        "silent press": [off(AT - 0.02, key), on(AT, key, 1)],
    }


@pytest.mark.parametrize("key", [24, 48, 72])
@pytest.mark.parametrize("move", moves(0))
def test_no_damper_or_pedal_clicks(key, move):
    audio = take([on(0, key, 70), *moves(key)[move]], 0.9, (24, 48, 72))
    assert sharpest(audio, AT, 0.9) < max(1.4 * sharpest(audio, AT - 0.1, AT), UNHEARD)


@pytest.mark.parametrize("key", [24, 48, 60, 72, 96])
@pytest.mark.parametrize(("velocity", "together"), [(20, 73), (70, 98)])
def test_a_restrike_is_no_sharper_than_one_blow_at_both_speeds_together(key, velocity, together):
    # The string may be swinging towards the hammer, as fast as the first blow threw it.
    fresh = sharpest(take([on(0, key, together)], 0.1), 0, 0.1)
    for at in 0.3, 0.3013, 0.3029:
        audio = take([on(0, key, 70), on(at, key, velocity)], 0.4)
        assert sharpest(audio, at, 0.4) < fresh


@pytest.mark.parametrize("key", [21, 45, 60, 84, 108])
def test_the_quietest_note_has_no_hiss(key):
    note = take([on(0, key, 2)], 1.2)
    assert note.any()
    hz, levels = lines(note, 0.1, 1.1)
    assert np.median(levels[(hz > 8000) & (hz < 20000)]) < levels.max() - 110
    assert levels[hz > 20100].max() < levels.max() - 110


@pytest.mark.parametrize("key", [36, 60, 84, 108])
@pytest.mark.parametrize("velocity", [2, 127])
def test_nothing_aliases(key, velocity):
    # An alias moves with the rate, so it stands out of the same note at a higher one.
    def spectrum(rate):
        note = take([on(0, key, velocity)], 0.5, rate=rate)
        hz, power = signal.periodogram(note.T, rate, "blackmanharris")
        return 10 * np.log10(power.mean(axis=0)[(hz > 20) & (hz < 20000)] + 1e-300)

    low, high = spectrum(44100), spectrum(176400)
    around = np.max([np.roll(high, shift) for shift in range(-2, 3)], axis=0)
    assert low[low > around + 12].max(initial=-np.inf) < low.max() - 70


def test_a_piano_at_rest_is_silent():
    assert not take([on(0, 60, 40), off(0.1, 60)], 6)[-RATE // 2 :].any()


def mezzo_forte():
    return level(take([on(0, 60, 80)], 0.3), 0, 0.3)


def test_a_damper_lands_audibly_but_quietly():
    messages = [on(0, 60, 40), off(AT, 60)]
    thud = take(messages, 1) - take(messages, 1, piano=changed(noises={"damper_db": -100}))
    assert not part(thud, 0, AT - 0.01).any()
    assert -50 < level(thud, AT, AT + 0.05) - mezzo_forte() < -25


def test_the_pedal_is_heard_quietly_both_ways_and_less_when_slow():
    fast = take([control(0, SUSTAIN, 127), control(1, SUSTAIN, 0)], 1.3, [60])
    slow = take([control(n / 127, SUSTAIN, n) for n in range(128)], 1.3, [60])
    for start in 0, 1:
        assert -45 < level(fast, start, start + 0.2) - mezzo_forte() < -20
    assert np.abs(slow).max() < np.abs(fast).max() / 2


def test_a_small_move_of_the_pedal_does_not_draw_out_the_noise_of_a_large_one():
    down = control(0, SUSTAIN, 100)
    plain, nudged = (take(m, 1, [60]) for m in ([down], [down, control(0.02, SUSTAIN, 101)]))
    assert level(nudged, 0.2, 0.5) == pytest.approx(level(plain, 0.2, 0.5), abs=0.5)


def test_the_noises_can_be_raised_or_turned_off():
    messages = [on(0, 96, 80), control(0.1, SUSTAIN, 127)]
    none, plain, double = (
        take(messages, 0.4, piano=changed(noises={"amount": amount})) for amount in (0, 1, 2)
    )
    assert level(band(none, 50, 1000), 0.1, 0.4) < level(band(plain, 50, 1000), 0.1, 0.4) - 10
    assert error_db(double - none, 2 * (plain - none)) < -40
