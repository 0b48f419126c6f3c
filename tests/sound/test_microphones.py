"""Where the piano is heard from: named set-ups, a preset's own, the lid and the first echoes."""

import functools

import numpy as np
import pytest
from listening import GRAND, band, changed, level, take
from playing import RATE, db, error_db, off, on

import gcnsynth
from gcnsynth import preset
from gcnsynth.model.microphones import pickup
from gcnsynth.model.room import echoes
from gcnsynth.model.soundboard import soundboard
from gcnsynth.preset.microphones import SETUPS
from gcnsynth.preset.variation import vary

KEYS = range(33, 94, 5)


@functools.cache
def chord(piano, dry=True):
    notes = [message for key in KEYS for message in (on(0, key, 80), off(0.5, key))]
    return take(notes, 1, piano=piano, dry=dry)


def placed(*microphones, **sections):
    return changed(mics={"setup": list(microphones)}, **sections)


def named(name):
    return changed(mics={"setup": name})


def test_the_default_is_the_recording_pair():
    note = [(60, 80, 0, 0.1)]
    usual, asked, other = (
        gcnsynth.render(note, tail=0.1, backend="cpu", mics=mics)
        for mics in (None, "recording", "close")
    )
    assert np.array_equal(usual, asked)
    assert error_db(other, usual) > -6


@pytest.mark.parametrize("name", SETUPS)
def test_every_setup_is_about_as_loud(name):
    assert db(chord(named(name), dry=False)) == pytest.approx(db(chord(GRAND, dry=False)), abs=3)


@pytest.mark.parametrize("name", SETUPS)
@pytest.mark.parametrize("key", [24, 50, 75, 100])
def test_distance_adds_no_latency(name, key):
    note = take([on(0.01, key, 100)], 0.03, piano=named(name), dry=False)
    assert np.flatnonzero(note.any(axis=1))[0] == round(0.01 * RATE) + 1


def test_the_further_microphone_hears_a_note_later_by_the_speed_of_sound():
    pair = ({"x": 0.7, "y": 1, "z": z, "pan": pan} for z, pan in ((3, -1), (6.43, 1)))
    note = take([on(0, 60, 100)], 0.03, piano=placed(*pair, board={"width": 1}))
    left, right = (np.flatnonzero(np.abs(side) > 1e-9)[0] for side in note.T)
    assert (right - left) / RATE == pytest.approx(0.01, abs=2e-4)


def test_the_room_grows_with_distance():
    def room(name):
        dry, wet = chord(named(name)), chord(named(name), dry=False)
        return db(wet - dry) - db(dry)

    close, recording, hall = map(room, ("close", "recording", "hall"))
    assert close + 2 < recording < hall - 10
    assert recording == pytest.approx(GRAND.room.level_db, abs=3)


def test_close_by_the_bass_is_fuller():
    close, far = (
        db(band(each, 60, 170)) - db(each) for each in (chord(named("close")), chord(GRAND))
    )
    assert close > far + 3


def test_a_shut_lid_takes_the_highs_and_an_open_one_throws_them_out():
    def highs(degrees):
        heard = pickup(soundboard(changed(board={"lid_deg": degrees})))
        return 10 * np.log10(heard.mean_power(np.geomspace(2000, 8000, 30)).mean())

    assert highs(0) + 4 < highs(90) < highs(38) - 0.5
    shut, wide = (chord(changed(board={"lid_deg": degrees})) for degrees in (0, 38))
    assert db(band(shut, 2000)) - db(shut) < db(band(wide, 2000)) - db(wide) - 2


def test_two_microphones_agree_on_long_waves_and_in_one_place():
    def coherence(apart, low, high):
        pair = ({"x": 2.5, "y": 1 + y, "z": 1.5, "pan": pan} for y, pan in ((0, -1), (apart, 1)))
        heard = pickup(soundboard(placed(*pair)))
        hz = heard.board.pole.imag / (2 * np.pi)
        return np.corrcoef(heard.peaks[:, (hz > low) & (hz < high)])[0, 1]

    assert coherence(0, 50, 12000) > 0.999
    assert coherence(0.3, 50, 250) > 0.7
    assert abs(coherence(0.3, 1500, 12000)) < 0.3


def test_pan_and_gain_mix_up_to_four():
    here, there = {"x": 0.5, "y": 1, "z": 1.3}, {"x": 3, "y": 2, "z": 2}
    left, right = chord(placed(here | {"pan": -1}, board={"width": 1})).T
    assert db(right) < db(left) - 100
    assert np.array_equal(*chord(placed(here)).T)
    four = here | {"pan": -1}, there | {"pan": -1}, *[there | {"pan": 1, "gain_db": -20}] * 2
    left, right = chord(placed(*four, board={"width": 1})).T
    assert db(left) - db(right) == pytest.approx(17, abs=4)


def test_a_cardioid_hears_less_room_unless_it_is_turned_away():
    def room_db(**microphone):
        return pickup(soundboard(placed({"x": 4, "y": 1, "z": 1} | microphone))).room_db

    assert room_db(pattern=0.5) == pytest.approx(room_db() - 4.8, abs=0.5)
    assert room_db(pattern=0.5, turn_deg=150) > room_db() + 10


def test_a_larger_room_echoes_later_and_dry_has_no_echo():
    def first_echo_s(size_m):
        piano = changed(room={"size_m": size_m})
        dry, wet = (take([on(0, 84, 100)], 0.2, piano=piano, dry=dry) for dry in (True, False))
        heard = pickup(soundboard(piano))
        expected = min(seconds for n in (0, 1) for seconds, _ in echoes(heard, n)[1:])
        found = np.flatnonzero((wet - dry).any(axis=1))[0] / RATE
        assert found == pytest.approx(expected, abs=0.002)
        return found

    assert 0.002 < first_echo_s(6) < first_echo_s(12) - 0.003


def test_dry_keeps_the_microphones():
    assert abs(np.corrcoef(chord(GRAND).T)[0, 1]) < 0.8
    assert error_db(chord(named("hall")), chord(GRAND)) > -6
    assert level(chord(named("hall")), 0.8, 1) < level(chord(named("hall"), False), 0.8, 1) - 10


def test_vary_moves_them_around_the_chosen_setup():
    for name in "close", "hall":
        usual = np.array([(each.x, each.y, each.z) for each in SETUPS[name]])
        moved = np.array(
            [[(m.x, m.y, m.z) for m in vary(named(name), seed).mics.setup] for seed in range(8)]
        )
        away = np.linalg.norm(moved - usual, axis=2)
        assert 0.01 < away.min() < away.max() < 0.6 * np.linalg.norm(usual[0] - (0.7, 1, 0.4))


def test_a_listed_setup_is_printed_and_read_back(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        "[[mics.setup]]\nx = 1\ny = 0.5\nz = 1.25\npan = -0.5\n"
        "[[mics.setup]]\nx = 2\ny = 1\nz = 2\n"
    )
    piano = preset.load(path)
    assert [(each.z, each.pan) for each in piano.mics.microphones] == [(1.25, -0.5), (2, 0)]
    path.write_text(preset.dump(piano), encoding="utf-8")
    assert preset.load(path) == piano


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("recroding", "did you mean recording"),
        ([], "1 to 4 microphones, not 0"),
        ([{"x": 1, "y": 1, "z": 1}] * 5, "1 to 4 microphones, not 5"),
        ([{"x": 1, "y": 1}], "microphone 1: it needs z"),
        ([{"x": 1, "y": 1, "z": 150}], "microphone 1: z: 150 is out of range"),
        ([{"x": 1, "y": 1, "z": 1, "gain": 3}], "did you mean gain_db"),
        ([[1, 2, 3]], "is not a table like"),
    ],
)
def test_a_wrong_setup_is_refused(setup, message):
    with pytest.raises(gcnsynth.PresetError, match=message):
        changed(mics={"setup": setup})
