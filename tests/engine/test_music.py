"""What a file sounds like: timing, level, keys and pedals."""

import numpy as np
import pytest
from midi.builders import C4, E4, END, G4, chunk, header, rmid, smf, track
from pieces import RATE, TUNE, note, pedal, piece, render, storm
from playing import db, error_db, part

import gcnsynth

NOTES = C4 + E4 + G4
PLAIN = smf(NOTES)


def level(*parts, during, end=0):
    """The dry level in a span of seconds."""
    return db(part(render(piece(*parts, end=max(end, during[1])), dry=True, tail=0), *during))


@pytest.mark.parametrize(
    "data",
    [
        rmid((b"data", PLAIN)),
        header() + chunk(b"XFIH", b"1234") + track(NOTES + END),
        smf(NOTES.replace("8360", "8374"), division=0xE728),
        smf("00 903c50 00 ff0100 8360 3c00" + E4 + G4),
        smf("00 903c50 00 f00201f7 8360 3c00" + E4 + G4),
        smf("00 ff59020900" + NOTES),
        header() + track(NOTES),
        smf(C4, E4, G4, file_type=2),
        smf("00 ff510307a120" * 1000 + NOTES),
        smf(NOTES.replace("803c40", "903c00")),
    ],
    ids="rmid chunk smpte meta sysex key-signature no-end type-2 tempos velocity-0".split(),  # noqa: SIM905
)
def test_other_ways_to_write_a_tune_give_the_same_samples(data, tune):
    assert np.array_equal(render(data), tune)


def test_a_velocity_over_127_is_127():
    with pytest.warns(gcnsynth.GcnsynthWarning):
        audio = render(smf(NOTES.replace("904050", "9040c8")))
    assert np.array_equal(audio, render(smf(NOTES.replace("904050", "90407f"))))


def test_leading_silence_is_kept_and_onsets_are_sample_exact():
    def first_sound(frame):
        audio = render([(72, 100, frame / RATE, frame / RATE + 0.02)], tail=0)
        return np.flatnonzero(audio.any(axis=1))[0]

    for frame in 0, 1, 63, 64, 65, 12345, 262143, 262144:
        assert first_sound(frame) == frame + first_sound(0)
    assert first_sound(0) <= 2


def test_tail_zero_gives_the_files_length_and_a_tail_adds_to_it(tune):
    assert np.array_equal(render(TUNE, tail=0), part(tune, 0, 1.5))
    assert len(render(TUNE, tail=7)) == 8.5 * RATE
    assert len(render(piece(note(60, 0, 0.1), end=6), tail=0)) == 6 * RATE


@pytest.mark.parametrize(
    "parts",
    [[note(60, 0, 0.5)], [note(84, 0)], [pedal(0), note(84, 0, 0.5)]],
    ids=["ends with the track", "no note-off", "pedal never up"],
)
def test_the_tail_ends_when_the_sound_has_died(parts):
    audio = render(piece(*parts))
    longer = render(piece(*parts), tail=len(audio) / RATE + 1)
    assert np.array_equal(audio, longer[: len(audio)])
    assert np.abs(longer[len(audio) :]).max() < 10 ** (-86 / 20)
    assert np.abs(audio[-RATE // 10 :]).max() > 10 ** (-91 / 20)


def test_notes_that_are_never_released_ring_out():
    held = render(piece(note(72, 0), end=0.5))
    assert len(held) > len(render(piece(note(72, 0, 0.5)))) + RATE


@pytest.mark.parametrize("rate", [RATE, 16000])
def test_start_gives_the_same_samples_as_the_whole(rate):
    data = piece(pedal(0.1, 1.2), note(40, 0, 0.3), note(64, 0.5, 2), note(67, 1, 1.5))
    whole = render(data, rate=rate)
    assert np.array_equal(render(data, rate=rate, start=0.701), whole[round(0.701 * rate) :])


def test_start_far_into_a_piece():
    """A key held, a sostenuto and a soft pedal from long before still act, and notes still ring."""
    early = [note(48, 0, 160), note(55, 0, 1), pedal(0.5, 160, 66), pedal(1, 160, 67)]
    data = piece(*early, note(28, 135, 160, 110), note(60, 149, 149.5, 110), note(67, 151, 152))
    whole = render(data, duration=154, tail=0)
    assert error_db(render(data, start=150, duration=4, tail=0), whole[150 * RATE :]) < -70


def test_duration_stops_the_music_and_lets_it_die(tune):
    audio = render(TUNE, duration=0.75)
    assert np.array_equal(part(audio, 0, 0.75), part(tune, 0, 0.75))
    assert db(part(audio, 1.1, 1.3)) < db(part(tune, 1.1, 1.3)) - 12
    assert len(render(TUNE, start=0.25, duration=0.5, tail=0)) == RATE // 2
    assert render(TUNE, duration=0).shape == (0, 2)


def pitch_and_onset(rate):
    audio = render([(69, 90, 0.25, 1.25)], rate=rate, dry=True, tail=0)[:, 0]
    assert len(audio) == round(1.25 * rate)
    spectrum = np.abs(np.fft.rfft(audio * np.hanning(len(audio)), 20 * rate))
    # The phase of the first partial, against the file's own clock, times it to within a frame.
    clock = np.arange(len(audio)) / rate
    window = np.exp(-(((clock - 0.3) / 0.01) ** 2))
    partial = np.sum(audio * window * np.exp(-2j * np.pi * 440 * clock)) / rate
    return (400 * 20 + spectrum[400 * 20 : 480 * 20].argmax()) / 20, partial


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000, 192000])
def test_every_rate_is_in_tune_and_on_time(rate):
    (hertz, partial), (usual_hertz, usual) = pitch_and_onset(rate), pitch_and_onset(RATE)
    assert abs(1200 * np.log2(hertz / usual_hertz)) < 0.5
    assert abs(1200 * np.log2(hertz / 440)) < 4
    assert abs(np.angle(partial / usual)) / (2 * np.pi * 440) < 2 / RATE
    assert abs(20 * np.log10(abs(partial / usual))) < 0.5


@pytest.mark.parametrize("gain", [0, 60])
def test_a_storm_never_clips(gain):
    assert 0.5 < np.abs(render(storm(3), gain=gain, tail=0)).max() < 1


def test_ten_loud_notes_with_the_pedal_do_not_clip():
    chord = [note(key, 0, 0.5, 127) for key in (36, 43, 48, 52, 55, 60, 64, 67, 72, 76)]
    assert np.abs(render(piece(pedal(0), *chord), tail=0)).max() < 1


def test_files_keep_their_levels_and_silence_stays_silent():
    soft, loud = (level(note(60, 0, 0.5, velocity), during=(0, 0.5)) for velocity in (20, 100))
    assert loud > soft + 12
    silence = render(piece(end=1))
    assert len(silence) == RATE and not silence.any()


def test_a_soft_blow_does_not_cut_off_a_loud_one():
    loud, soft = note(60, 0, 0.1, 115), note(60, 0.4, 0.5, 20)
    both = level(pedal(0), loud, soft, during=(0.6, 1))
    assert both > level(pedal(0), loud, during=(0.6, 1)) - 4
    assert both > level(pedal(0), soft, during=(0.6, 1)) + 10


@pytest.mark.parametrize("number", [64, 66])
def test_a_held_key_outlasts_a_pedal(number):
    parts = note(60, 0, 1.2), pedal(0.1, 0.3, number)
    held = level(note(60, 0, 1.2), during=(0.9, 1.2))
    assert abs(level(*parts, during=(0.9, 1.2)) - held) < 2
    assert level(*parts, during=(1.9, 2)) < held - 25


def test_a_late_pedal_catches_what_is_left():
    caught = level(note(36, 0, 0.5), pedal(0.53), during=(1.5, 2))
    assert caught > level(note(36, 0, 0.5), during=(1.5, 2)) + 20
    assert caught < level(note(36, 0, 2), during=(1.5, 2)) + 1


def test_pedals_on_any_channel_work_one_piano():
    one = render(piece(note(60, 0, 0.2), pedal(0.1, 1)))
    assert np.array_equal(render(piece(note(60, 0, 0.2), pedal(0.1, 1, channel=3))), one)
    two = piece(note(60, 0, 0.2), pedal(0.1, 0.6, channel=1), pedal(0.4, 1, channel=2))
    assert np.array_equal(render(two), one)


def test_a_pedal_on_its_own_track_holds_the_notes():
    audio = render(smf(NOTES, "00 b0407f 8b20 b04000"))
    tune = note(60, 0, 0.5), note(64, 0.5, 1), note(67, 1, 1.5)
    assert np.array_equal(audio, render(piece(*tune, pedal(0, 1.5))))
    assert not np.array_equal(part(audio, 1, 1.5), part(render(PLAIN), 1, 1.5))


def test_release_velocity_sets_the_speed_of_damping():
    slow, usual, unspecified, fast = (
        level(note(60, 0, 0.3, release=release), during=(0.36, 0.44))
        for release in (10, 64, 0, 120)
    )
    assert slow > usual + 1 and usual == unspecified > fast


def test_one_key_struck_three_times_is_damped_at_the_note_off():
    parts = note(60, 0), note(60, 0.5), note(60, 1, 1.5)
    audio = render(piece(*parts, end=2.3), dry=True, tail=0)
    for count in 1, 2:
        fewer = render(piece(*parts[:count], end=1.5), dry=True, tail=0)
        assert np.array_equal(part(audio, 0, count / 2), part(fewer, 0, count / 2))
        assert error_db(*(part(a, count / 2, count / 2 + 0.2) for a in (fewer, audio))) > -10
    assert db(part(audio, 2.2, 2.3)) < db(part(audio, 1.4, 1.5)) - 30


def test_a_note_of_no_length_is_struck_and_damped():
    assert level(note(60, 0, 0), during=(0, 0.02)) > level(note(60, 0, 1), during=(0, 0.02)) - 3
    assert level(note(60, 0, 0), during=(0.8, 1)) < level(note(60, 0, 1), during=(0.8, 1)) - 25
