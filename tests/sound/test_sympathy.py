"""Strings that ring without being struck."""

from itertools import pairwise

import numpy as np
import pytest
from listening import GRAND, band, changed, level, lines, peak, string_of, take
from playing import control, db, off, on

from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.midi.protocol import SUSTAIN
from gcnsynth.model.modes import amplitude
from gcnsynth.model.piano import ALL_KEYS


def staccato(key, *others, keys=None, piano=GRAND):
    return take([*others, on(0.2, key, 100), off(0.45, key)], 2.4, keys, piano)


def test_a_silent_key_makes_no_sound():
    assert not take([on(0, 60, 1), off(0.2, 60)], 0.4).any()


@pytest.mark.parametrize(("struck", "silent"), [(48, 60), (48, 67), (36, 48), (60, 48), (60, 72)])
def test_a_silently_held_key_rings_on_after_a_staccato(struck, silent):
    held, plain = staccato(struck, on(0, silent, 1)), staccato(struck, keys=(struck, silent))
    assert level(held, 1, 2) > level(plain, 1, 2) + 15
    assert -40 < level(held, 1, 1.5) - level(held, 0.2, 0.45) < -12


def test_it_rings_at_the_shared_partial_until_it_is_let_up():
    held = staccato(48, on(0, 60, 1))
    hz, levels = lines(held, 1, 2)
    assert peak(hz, levels, nominal_hz(60), 3) > peak(hz, levels, nominal_hz(48), 3) + 30
    assert level(staccato(48, on(0, 60, 1), off(1.5, 60)), 2, 2.4) < level(held, 2, 2.4) - 25


def test_a_key_that_shares_no_low_partial_rings_far_less():
    octave, tritone = (staccato(48, on(0, key, 1)) for key in (60, 54))
    assert level(band(tritone, 100), 1, 2) < level(band(octave, 100), 1, 2) - 10


def test_resonance_can_be_raised_or_turned_off():
    takes = [staccato(48, on(0, 60, 1), piano=changed(board={"resonance": r})) for r in (0, 1, 2)]
    none, plain, double = (level(each, 1, 2) for each in takes)
    assert none < plain - 15
    assert double == pytest.approx(plain + 6, abs=0.5)


@pytest.mark.parametrize("key", [36, 48, 60, 72, 84])
def test_the_pedal_adds_a_halo_between_the_partials(key):
    # The pedal's own noise is left out.
    note, piano = on(0.1, key, 90), changed(noises={"pedal_db": -100})
    plain = take([note], 2.2, ALL_KEYS, piano)
    pedalled = take([control(0, SUSTAIN, 127), note], 2.2, ALL_KEYS, piano)
    partials = string_of(plain, key)[2]
    (hz, without), (_, halo) = lines(plain, 0.3, 2.2), lines(pedalled, 0.3, 2.2)
    gaps = np.abs(hz[:, None] - partials).min(axis=1) > min(nominal_hz(key) / 4, 30)

    def gain(low, high):
        used = gaps & (hz > low) & (hz < min(high, partials[-1]))
        return db(amplitude(halo[used])) - db(amplitude(without[used]))

    assert 5 <= gain(50, 2500) <= 30
    assert min(gain(*edges) for edges in pairwise([50, 300, 600, 1200, 2500])) >= 5
    assert abs(level(pedalled, 0.1, 1) - level(plain, 0.1, 1)) < 3
