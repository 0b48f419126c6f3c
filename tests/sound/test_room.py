"""The room's answer to a click: the bare blow of the top hammer."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from listening import GRAND, band, changed, level, take
from playing import RATE, db, off, on, part
from scipy import fft, ndimage, signal, stats

from gcnsynth.fit.render_notes import play
from gcnsynth.model.piano import bare_hammers, strung
from gcnsynth.model.room import room

ROOMS = {
    "default": GRAND,
    "seed 1": changed(seed=1),
    "seed 2": changed(seed=2),
    "booth": changed(seed=3, room={"decay_s": 0.4, "air_db_s": 20}),
    "studio": changed(seed=4, room={"decay_s": 0.8, "air_db_s": 0}),
    "hall": changed(seed=5, room={"decay_s": 2.8, "air_db_s": 6}),
    "church": changed(seed=6, room={"decay_s": 6, "air_db_s": 4}),
}


@functools.cache
def answer(piano):
    """The impulse response, without the direct sound."""
    dry = bare_hammers(GRAND, RATE, strung(GRAND, [108])[1], 1e-3)
    frames = round((0.3 + piano.room.decay_s) * RATE)
    click, wet = (
        fft.rfft(play(tables, [on(0, 108, 127)], frames, "cpu").astype(float), axis=0)
        for tables in (dry, replace(dry, room=room(piano, RATE, -9)))
    )
    return fft.irfft(wet / click - 1, frames, axis=0)


def decay_s(response):
    """T30, from the energy that is still to come."""
    to_come = 10 * np.log10(np.cumsum(np.sum(response[::-1] ** 2, axis=1))[::-1])
    used = np.flatnonzero((to_come < to_come[0] - 5) & (to_come > to_come[0] - 35))
    return -60 / np.polyfit(used / RATE, to_come[used], 1)[0]


def as_set(settings, octave_hz):
    """The envelopes of the frequencies across an octave, each decaying as the settings say."""
    hz = octave_hz * np.linspace(2**-0.5, 2**0.5, 8)
    db_s = 60 / settings.decay_s + settings.air_db_s * (hz / 4000) ** 2
    return 10 ** (-np.arange(0, settings.decay_s, 1 / RATE)[:, None] * db_s / 20)


def tail(piano):
    """From 10 to 40 dB down, with the decay taken out."""
    seconds = piano.room.decay_s
    late = part(band(answer(piano), 200, 2500), seconds / 6, 4 * seconds / 6)
    return late / np.sqrt(ndimage.uniform_filter1d(late**2, len(late) // 4, axis=0))


@pytest.mark.parametrize("piano", ROOMS.values(), ids=ROOMS)
def test_each_octave_decays_as_set(piano):
    hz = 125 * 2 ** np.arange(7)
    found = [decay_s(band(answer(piano), each / 2**0.5, each * 2**0.5)) for each in hz]
    wanted = [decay_s(as_set(piano.room, each)) for each in hz]
    assert np.abs(np.divide(found, wanted) - 1).max() <= 0.15


@pytest.mark.parametrize("piano", ROOMS.values(), ids=ROOMS)
def test_the_tail_is_like_noise(piano):
    assert np.abs(stats.kurtosis(tail(piano))).max() < 0.5
    for side in tail(piano).T:  # no flutter
        echoes = signal.correlate(side, side)[len(side) - 1 :]
        assert np.abs(echoes[RATE // 200 :]).max() < 0.25 * echoes[0]


@pytest.mark.parametrize("piano", ROOMS.values(), ids=ROOMS)
def test_no_tone_rings(piano):
    # Among this many lines of white noise, the highest lies 9 to 12 dB over the mean.
    hz, power = signal.periodogram(tail(piano), RATE, "hann", axis=0)
    over = power / ndimage.uniform_filter1d(power, int(400 / hz[1]), axis=0)
    assert 10 * np.log10(over[(hz > 400) & (hz < 2200)].max()) < 14


@pytest.mark.parametrize("piano", ROOMS.values(), ids=ROOMS)
def test_left_and_right_are_unlike(piano):
    left, right = band(answer(piano), 500).T
    near = signal.correlate(left, right)[len(left) - 1 - RATE // 1000 :][: RATE // 500]
    assert np.abs(near).max() < 0.3 * np.sqrt((left @ left) * (right @ right))
    assert abs(db(left) - db(right)) < 1.5


@pytest.mark.parametrize("level_db", [-20, -9, 0])
def test_the_room_under_a_chord(level_db):
    keys, piano = (41, 48, 57, 64, 67, 74, 83), changed(room={"level_db": level_db})
    chord = [message for key in keys for message in (on(0, key, 100), off(0.1, key))]
    dry, wet = (take(chord, 1.5, piano=piano, dry=dry) for dry in (True, False))
    assert db(wet - dry) - db(dry) == pytest.approx(level_db, abs=3)
    assert level(wet, 0.5, 0.8) > level(dry, 0.5, 0.8) + 3
    assert abs(np.corrcoef(band(wet - dry, 500).T)[0, 1]) < 0.3
