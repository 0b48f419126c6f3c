"""`Synth.set` and `Synth.reset`, measured on the audio."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from playing import RATE, db, error_db, hz, small_tables, treble_db

from gcnsynth import BackendError, OptionError, PresetError, Synth, preset
from gcnsynth.engine.carry import Carry
from gcnsynth.engine.handover import Successor
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.engine.table_cache import without_room
from gcnsynth.layout import BLOCK
from gcnsynth.model import piano
from gcnsynth.model.retuning import retuned
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.tables import KEY_SHIFT, PART_SHIFT, Part

CHANGES = {
    "hardness": {"settings": {"hammer.hardness": 3}},
    "pitch": {"settings": {"tuning.concert_pitch_hz": 415}},
    "strings": {"settings": {"strings.three_from_key": 109}},
    "board": {"settings": {"board.lowest_mode_hz": 120}},
    "mics": {"mics": "player"},
    "one mic": {"settings": {"mics.setup": [{"x": 0.7, "y": 1.0, "z": 1.3}]}},
    "room level": {"settings": {"room.level_db": 0}},
    "longer room": {"settings": {"room.decay_s": 6}},
    "smaller room": {"settings": {"room.decay_s": 0.2, "room.size_m": 3}},
    "dry": {"dry": True},
    "seed": {"seed": 5},
    "preset": {"preset": "upright"},
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


def ring(synth, seconds=1.0):
    for key in 40, 47, 56:
        synth.send_bytes(0x90, key, 35)
    return synth.process(round(seconds * synth.rate))


def note(synth, key=72, seconds=0.2):
    synth.send_bytes(0x90, key, 90)
    return synth.process(round(seconds * synth.rate))


@functools.cache
def unchanged(backend):
    with Synth(backend=backend) as synth:
        ring(synth)
        return synth.process(RATE // 2)


@each_change
def test_ringing_notes_go_on_without_a_click_in_the_sound_or_its_echoes(backend, change):
    with Synth(backend=backend) as synth:
        before = ring(synth)[-1024:]
        synth.set(**change)
        after = synth.process(RATE // 2)
    plain = unchanged(backend)
    for part in slice(0, 2400), slice(-9600, None):
        assert abs(db(after[part]) - db(plain[part])) < 7
    # Against the same, a cut from one piano to the other is at about -25 dB.
    assert treble_db(np.vstack([before, after])) < db(before) - 45


@each_change
def test_the_next_note_is_that_of_the_new_piano(backend, change):
    with Synth(backend=backend) as changed, Synth(backend=backend, **change) as new:
        changed.set(**change)
        assert error_db(note(changed), note(new)) < -100


def test_so_it_is_from_its_first_sample_while_others_ring(backend):
    heard = []
    for key in 72, 0:  # no piano has key 0
        with Synth(backend=backend) as synth:
            ring(synth, 0.2)
            synth.set(preset="upright")
            heard.append(note(synth, key))
    with Synth(backend=backend, preset="upright") as new:
        for key in 40, 47, 56:
            new.send_bytes(0x90, key, 1)  # held silently, to answer in sympathy
        new.process(9600)
        assert error_db(heard[0] - heard[1], note(new)) < -50


def test_a_change_that_touches_nothing_audible_leaves_the_sound_as_it_is(backend):
    with Synth(backend=backend) as synth:
        ring(synth)
        synth.set({"noises.pedal_db": -50, "dampers.decay_s": 0.5})
        assert error_db(synth.process(RATE // 2), unchanged(backend)) < -80


def test_a_ringing_note_follows_the_tuning_the_level_and_its_damper(backend):
    with Synth(backend=backend, dry=True) as synth:
        first = note(synth, 69, 0.3)[-9600:]
        synth.set({"tuning.concert_pitch_hz": 415.3})
        lower = synth.process(14400)[-9600:]
        assert hz(lower) / hz(first) == pytest.approx(415.3 / 440, rel=0.003)
        synth.set({"gain_db": preset.load().gain_db - 20})
        softer = synth.process(14400)[-9600:]
        assert hz(softer) == pytest.approx(hz(lower), rel=0.003)  # settings add up
        assert -35 < db(softer) - db(lower) < -17
        synth.send_bytes(0x80, 69, 0)
        assert db(synth.process(RATE)[-9600:]) < db(softer) - 25


@functools.cache
def three_keys(name, **settings):
    return without_room(piano.build(preset.load(name, settings), RATE, [40, 60, 93]))


@pytest.mark.parametrize(
    ("old", "new", "settings"),
    [
        *(("concert-grand", name, {}) for name in preset.names()[1:]),
        ("fortepiano", "concert-grand", {}),
        ("felt", "concert-grand", {}),
        ("concert-grand", "fortepiano", {"seed": 0}),
        ("concert-grand", "concert-grand", {"seed": 3}),
    ],
)
def test_ringing_notes_go_on_at_their_level_in_another_piano(old, new, settings):
    old, new = three_keys(old), three_keys(new, **settings)

    def level(key, change):
        pipeline = Pipeline(Sound(backend="cpu"), tables=old, max_blocks=300)
        pipeline.action.play([(0, 0x90, key, 70)])
        pipeline.submit(300)
        pipeline.collect()
        if change:
            successor = Successor(new, Carry(old, new), pipeline.open_another(new))
            pipeline.hand_over(successor, instant=False)
        pipeline.submit(360)
        heard = db(pipeline.collect()[15 * BLOCK :])  # then the new decay and beats take over
        pipeline.close()
        return heard

    for key in 40, 60, 93:
        assert level(key, True) == pytest.approx(level(key, False), abs=3)


def test_a_piano_that_is_turned_far_down_and_up_again_has_gained_no_ring(backend):
    with Synth(backend=backend, gain=-30) as synth:
        ring(synth, 0.25)
        for level in -40, 40:
            synth.set({"gain_db": level})
            after = synth.process(8000)
    assert treble_db(after[2400:]) < db(after) - 45


def test_volume_glides_and_is_there_in_ten_milliseconds(backend):
    with Synth(backend=backend) as synth:
        before = ring(synth)[-1024:]
        synth.set(gain=-20)
        after = synth.process(4800)
    assert error_db(after[600:], unchanged(backend)[600:4800] / 10) < -100
    assert treble_db(np.vstack([before, after])) < db(before) - 45


def test_pedals_and_volume_stay_where_they_are(backend):
    with Synth(backend=backend) as changed, Synth(backend=backend, preset="felt") as new:
        for synth in changed, new:
            for control in (0xB0, 64, 60), (0xB2, 67, 127), (0xB0, 7, 70):
                synth.send_bytes(*control)
            synth.process(3 * RATE)
        changed.set(preset="felt")
        assert error_db(note(changed), note(new)) < -40


@pytest.mark.parametrize("rate", [16000, 48000, 96000])
def test_changes_in_quick_succession_do_not_depend_on_the_buffer(backend, rate):
    def play(buffer):
        chunks, period = [], rate // 100
        with Synth(backend=backend, rate=rate, buffer=buffer) as synth:
            ring(synth, 0.05)
            for changes in {"seed": 1}, {"mics": "player"}, {}, {"dry": True}, {}, {}, {}, {}:
                synth.set(**changes)
                synth.send_bytes(0x90, 60, 80, 70)
                sizes = np.diff([*range(0, period, buffer), period])
                chunks += [synth.process(size) for size in sizes]
        return np.concatenate(chunks)

    assert np.array_equal(play(37), play(4096))


def test_wild_changes_under_a_storm_stay_as_loud_as_the_pianos_are(backend):
    generator, names = np.random.default_rng(0), preset.names()
    with Synth(backend=backend, gain=-20) as synth:
        synth.send_bytes(0xB0, 64, 127)
        peaks = []
        for turn in range(12):
            for key in generator.integers(21, 109, 6):
                synth.send_bytes(0x90, key, 110, generator.integers(1700, 2000))  # in contact
            peaks.append(np.abs(synth.process(2000)).max())
            pitch = {"tuning.concert_pitch_hz": generator.uniform(380, 480)}
            synth.set(pitch, preset=names[turn % len(names)], seed=turn)
    assert 0.005 < max(peaks) < 0.2  # an unchanged piano reaches 0.13


def test_a_new_preset_drops_earlier_settings():
    with Synth(backend="cpu", seed=4) as changed, Synth(backend="cpu", preset="felt") as new:
        changed.set({"hammer.hardness": 4})
        changed.set(preset="felt")
        assert np.array_equal(note(changed), note(new))


def test_a_mistake_is_named_and_changes_nothing():
    with Synth(backend="cpu") as synth:
        ring(synth)
        for error, words, change in [
            (PresetError, "did you mean", {"settings": {"room.decay": 1}, "gain": -6}),
            (PresetError, "room.decay_s", {"settings": {"room.decay_s": 99}}),
            (PresetError, "no such file", {"preset": "spinet"}),
            (PresetError, "this scale puts", {"settings": {"tuning.scala": [4800.0]}}),
            (OptionError, "gain must be", {"gain": 100}),
            (TypeError, "it takes settings, preset", {"rate": 44100}),
            (OptionError, "preset=", {"settings": "felt"}),
        ]:
            with pytest.raises(error, match=words):
                synth.set(**change)
        assert np.array_equal(synth.process(RATE // 2), unchanged("cpu"))
    for call in synth.reset, synth.set:
        with pytest.raises(BackendError, match="closed"):
            call()


def test_after_a_reset_it_is_a_new_piano_with_the_same_settings(backend):
    options = {"preset": "felt", "gain": -3}
    with Synth(backend=backend) as used, Synth(backend=backend, **options) as new:
        for message in (0xB0, 64, 127), (0xB0, 7, 50), (0xB0, 67, 127), (0x90, 50, 100, 20000):
            used.send_bytes(*message)
        ring(used, 0.1)
        used.set(**options)
        used.reset()
        assert not used.process(RATE // 2).any()
        new.process(RATE // 2)
        assert np.array_equal(note(used), note(new))


def test_the_strings_are_solved_again_only_if_they_change(monkeypatch):
    solved, solve = [], piano.solve
    monkeypatch.setattr(piano, "solve", lambda *given: solved.append(1) or solve(*given))
    others = {"mics.setup": "player", "room.size_m": 9, "noises.amount": 2, "hammer.hardness": 2}
    others |= {f"board.{name}": 0.5 for name in ("width", "lid_deg", "direct", "resonance")}
    piano.build(preset.load(settings={"seed": 77}), RATE, [60])
    quick = piano.build(heard := preset.load(settings={"seed": 77} | others), RATE, [60])
    assert len(solved) == 1
    piano.build(preset.load(settings={"seed": 77, "hammer.tilt": 0.3}), RATE, [60])
    assert piano.build(heard, RATE, [60]).tiles.tobytes() == quick.tiles.tobytes()
    assert len(solved) == 3


def test_the_microphones_are_set_up_again_only_if_they_or_the_board_change(monkeypatch):
    calls, pickup = [], piano.pickup
    monkeypatch.setattr(piano, "pickup", lambda board: calls.append(1) or pickup(board))
    others = {"tuning.concert_pitch_hz": 415, "hammer.hardness": 2, "hammer.mass_g": 5}
    others |= {"dampers.decay_s": 0.5, "noises.amount": 2, "room.decay_s": 4, "room.size_m": 9}
    piano.build(preset.load(settings={"seed": 78}), RATE, [60])
    quick = piano.build(played := preset.load(settings={"seed": 78} | others), RATE, [60])
    assert len(calls) == 1
    for change in {"hammer.strike_point": 0.1}, {"room.level_db": -3}:
        piano.build(preset.load(settings={"seed": 78} | change), RATE, [60])
    built = piano.build(played, RATE, [60])
    assert len(calls) == 4
    for name in "tiles", "terms", "room":
        assert getattr(built, name).tobytes() == getattr(quick, name).tobytes()


@pytest.mark.parametrize("mics", ["player", "recording"])
def test_the_quick_way_to_another_room_level_gives_what_a_build_gives(mics):
    old, new = (preset.load(settings={"mics.setup": mics, "room.level_db": at}) for at in (-30, 2))
    quick = piano.with_room_level(piano.build(old, RATE, [60]), new)
    built = piano.build(new, RATE, [60])
    for table, field in ("terms", "weight"), ("room", "left"), ("tiles", "push_x"):
        assert getattr(quick, table)[field] == pytest.approx(getattr(built, table)[field], rel=1e-5)


@pytest.mark.parametrize(
    "change", [{"concert_pitch_hz": 465}, {"concert_pitch_hz": 416}, {"temperament": "meantone"}]
)
def test_the_quick_way_to_another_tuning_moves_the_strings_and_keeps_their_decay(change):
    old, new = preset.load(), preset.load(settings={"tuning": change})
    tables = piano.build(old, 44100, [21, 61, 108])
    quick, identities = retuned(tables, old, new), tables.labels["identity"]
    (was, was_kept), (now, kept) = (
        (np.arccos((1 + keep) / 2 / np.sqrt(keep + spring)), keep + spring)
        for each in (tables, quick)
        for keep, spring in [(each.tiles[name].astype(float) for name in ("keep", "spring"))]
    )
    strings = np.isin(identities >> PART_SHIFT, [Part.STRING, Part.SYMPATHY])
    keys = (identities[strings] >> KEY_SHIFT & 0xFF).astype(int)
    ratios = first_partials_hz(new, keys) / first_partials_hz(old, keys)
    assert now[strings] / was[strings] == pytest.approx(ratios, rel=1e-5)
    assert np.array_equal(now[~strings], was[~strings])
    assert kept == pytest.approx(was_kept, abs=5e-7)


@pytest.mark.parametrize(
    "change", [{"tuning.concert_pitch_hz": 400}, {"tuning.unison_width": 2}, {"seed": 1}]
)
def test_there_is_no_quick_way_to_a_far_tuning_or_to_other_strings(change):
    assert retuned(Sound().tables(), preset.load(), preset.load(settings=change)) is None


def test_no_two_modes_share_an_identity_and_all_that_sound_have_one():
    tables = Sound().tables()
    identities = tables.labels["identity"]
    assert len(np.unique(identities[identities != 0])) == np.count_nonzero(identities)
    assert identities[tables.tiles["push_x"] != 0].all()


@pytest.mark.parametrize("instant", [False, True], ids=["gradual", "instant"])
def test_the_assembly_kernel_hands_over_as_the_opencl_one_does(instant):
    old = small_tables((96,))
    new = piano.build(preset.load("upright", {"tuning.concert_pitch_hz": 415}), RATE, [96])

    def play(backend):
        pipeline, chunks = Pipeline(replace(Sound(), backend=backend), tables=old), []
        pipeline.action.play([(0, 0x90, 96, 100)])
        for end in 4, 24:
            pipeline.submit(end)
            chunks.append(pipeline.collect().copy())
            if end == 4:
                successor = Successor(new, Carry(old, new), pipeline.open_another(new))
                pipeline.hand_over(successor, instant=instant)
                pipeline.action.play([(9 * BLOCK, 0x90, 96, 70)])
        pipeline.close()
        return np.concatenate(chunks)

    assert error_db(play("gcn-emulator"), play("cpu")) < -70
