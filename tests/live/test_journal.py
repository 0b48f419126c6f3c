"""Everything that is played is kept."""

import shutil
import signal
import time

import mido
import numpy as np
import pytest
from live.music import PEDAL_DOWN, PEDAL_UP, breaking_engine, messages_in, off, on
from systems import not_on_windows
from waiting import until

from gcnsynth import midi
from gcnsynth.live.keyboard import journal
from gcnsynth.live.keyboard.journal import SILENCE_S, Journal

LONG = SILENCE_S + 5


def started(said=None, presets=(), **options):
    kept = Journal(presets, (said if said is not None else []).append, **options)
    kept.introduce()
    return kept


def play(kept, *events, now_s=0):
    rows = [(round(seconds * 1e9), *message) for seconds, message in events]
    kept.write(round(now_s * 1e9), np.array(rows, np.int64).reshape(-1, 4))


def kept_messages():
    paths = sorted(journal.takes(), key=lambda path: (path.stat().st_mtime_ns, path.stem))
    return [messages_in(path) for path in paths]


def test_a_long_silence_splits_and_the_next_take_has_the_pedal_and_the_program():
    kept = started(presets=["felt"])
    play(kept, (100, on(60)), (101, off(60)), (102, (0xC0, 1, 1)), (103, PEDAL_DOWN))
    play(kept, (101 + LONG, on(62)), (102 + LONG, off(62)))
    kept.close()
    assert kept_messages() == [
        [on(60), off(60), (0xC0, 1), PEDAL_DOWN, PEDAL_UP],
        [(0xC0, 1), PEDAL_DOWN, on(62), off(62), PEDAL_UP],
    ]
    second = midi.load(journal.takes()[0])
    assert second.times[1:3] == pytest.approx([0.25, 1.25], abs=1e-3)
    assert [name for _, name in second.programs] == ["felt"]


def test_a_held_key_or_a_short_rest_does_not_split():
    kept = started()
    play(kept, (0, on(60)), (LONG, off(60)), (LONG + 5, on(62)), (LONG + 6, off(62)))
    kept.close()
    assert kept_messages() == [[on(60), off(60), on(62), off(62)]]


def test_silence_alone_ends_a_take_and_is_not_kept():
    kept = started()
    play(kept, (0, PEDAL_DOWN), (1, on(60)), (2, off(60)))
    play(kept, now_s=LONG)
    assert kept_messages() == [[PEDAL_DOWN, on(60), off(60), PEDAL_UP]]
    assert mido.MidiFile(journal.takes()[0]).length == pytest.approx(1.25, abs=1e-3)


def test_pedals_alone_and_the_accompaniment_make_no_take(data_folder):
    kept = started(unkept=15)
    play(kept, (0, PEDAL_DOWN), (1, on(60, channel=15)), (2, PEDAL_UP))
    kept.close()
    assert not data_folder.exists()


def test_only_the_first_run_says_where_the_takes_are():
    play(kept := started(said := []), (0, on(60)))
    kept.close()
    started(said)
    (line,) = said
    assert str(journal.folder()) in line
    assert "--no-journal" in line


@not_on_windows("way to delete an open file")
def test_playing_on_after_the_take_is_deleted_is_kept():
    play(kept := started(), (0, on(60)), (1, off(60)))
    shutil.rmtree(journal.folder())
    play(kept, (2, on(62)), (3, off(62)))
    kept.close()
    assert kept_messages() == [[on(62), off(62)]]


def test_a_folder_that_cannot_be_written_is_reported_once_and_tried_again(data_folder):
    data_folder.mkdir(parents=True)
    journal.folder().touch()
    play(kept := started(said := []), (0, on(60)), (1, off(60)), (2, on(61)), (3, off(61)))
    assert sum("not being kept" in line for line in said) == 1
    journal.folder().unlink()
    play(kept, (4, on(62)), (5, off(62)))
    kept.close()
    assert kept_messages() == [[on(62), off(62)]]


def test_live_keeps_the_playing_through_a_kill_unless_told_not_to(live, server, recorder, keyboard):
    command = live("--no-journal")
    keyboard.send(on(60))
    recorder.wait_for_sound()
    assert command.interrupt() == 130
    assert not journal.folder().exists()

    command = live()
    assert f"is kept in {journal.folder()}" in command.said
    played = [PEDAL_DOWN, on(60), off(60), on(64)]
    keyboard.send(*played)
    until(lambda: any(bytes(on(64)) in path.read_bytes() for path in journal.takes()), "the take")
    recorder.take(0.1)
    command.process.send_signal(signal.SIGKILL)
    command.finish()
    server.process.kill()  # it would wait a minute for the clients that have vanished
    assert kept_messages() == [played]


def test_keys_pressed_during_a_stall_are_kept_at_their_times(live, recorder, keyboard, tmp_path):
    stall = "while os.path.exists('break'): open('stalled', 'w').close(); time.sleep(0.05)"
    command = live(prelude=breaking_engine(stall))
    keyboard.send(on(48))
    recorder.wait_for_sound()
    (tmp_path / "break").touch()
    until((tmp_path / "stalled").exists, "the stall")
    played = [on(60), off(60), on(64), off(64)]
    keyboard.play([(index * recorder.rate // 5, message) for index, message in enumerate(played)])
    time.sleep(0.7)
    (tmp_path / "break").unlink()
    recorder.take(0.2)
    command.interrupt()
    assert kept_messages() == [[on(48), *played, off(48)]]
    assert np.diff(midi.load(journal.takes()[0]).times[1:5]).min() > 0.1
