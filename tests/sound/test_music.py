"""What sets a real piano in a room apart, on music and notes that the tests make themselves.

benchmarks/realism.py takes the same measures beside recordings.
"""

import functools

import numpy as np
import pytest
from listening import GRAND, changed, take
from playing import RATE, db, on

from gcnsynth import midi, render
from gcnsynth.analysis import between_partials, music
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.analysis.spectra import unevenness
from gcnsynth.fit.render_notes import NoteRenderer
from gcnsynth.model.piano import ALL_KEYS

# Two voices without pedal, each key of the middle of the keyboard in turn.
NOTES = [
    (low + n * step % 29, 45 + n * 11 % 35, n * 0.3, n * 0.3 + 0.27)
    for low, step in ((36, 12), (62, 7))
    for n in range(87)
]


@functools.cache
def played():
    return PlayedNotes(midi.load(NOTES)), music.prepare(render(NOTES, tail=1, backend="cpu"), RATE)


def test_the_image_is_as_wide_as_a_recordings_and_holds_in_mono():
    notes, audio = played()
    sides = music.side_over_middle(audio)[2:]
    assert -4 <= sides.min() <= sides.max() <= 1
    assert notes.opposed_share(audio, 0) >= 0.25
    assert music.mono_loss(audio) <= 4


def test_a_release_is_clear_and_leaves_the_room():
    notes, audio = played()
    release = notes.release(audio, 0)
    assert release.fall_ms <= 50
    assert -27 <= release.left_db <= -18


def test_no_key_sticks_out_in_the_room():
    levels = [db(take([on(0, key, 80)], 0.5, ALL_KEYS, dry=False)) for key in ALL_KEYS]
    assert np.abs(unevenness(levels)).max() <= 4


@pytest.mark.parametrize("mics", ["recording", "close"])
def test_a_loud_bass_note_has_extra_lines_and_a_soft_one_none(mics):
    keys = between_partials.BASS_KEYS
    piano = NoteRenderer(changed(mics={"setup": mics}), keys, "cpu")
    loud, soft = (
        np.median(
            [len(between_partials.extra_lines(piano.note((k, v), 2.5), RATE, k)) for k in keys]
        )
        for v in (120, 45)
    )
    assert 15 <= loud <= 35
    assert soft == 0


def test_the_duplex_strings_ring_on_between_a_treble_notes_partials():
    def late(piano):
        notes = NoteRenderer(piano, (81, 87, 93), "cpu").note
        powers = (between_partials.treble_power(notes((k, 95), 2.5), RATE, k) for k in (81, 87, 93))
        return np.median([power.late for power in powers])

    assert late(GRAND) > late(changed(strings={"duplex_db": -80})) + 6
