"""What a window keeps and holds, without a browser."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from live.music import off, on, write_midi

from gcnsynth import OptionError, preset
from gcnsynth.live.desk import desk, sounds, state
from gcnsynth.live.desk.music_stand import MusicStand
from gcnsynth.live.desk.screen_keys import PATIENCE_S, ScreenKeys
from gcnsynth.live.practice import RIGHT, Piece
from gcnsynth.live.stored import StoredError
from gcnsynth.preset.editing import Sheet, changed


def test_undo_leads_from_the_sound_of_the_command_line_to_the_unsaved_edits(monkeypatch):
    monkeypatch.setattr(desk, "Connection", Mock())
    left, felt = state.load(), Sheet("felt", *[preset.load("felt")] * 2)
    left.sheet = edited = left.sheet._replace(preset=changed(left.sheet.preset, {"gain_db": -9}))
    assert desk.Desk(left, (None, None), print, sheet=edited).editor.done == []
    editor = desk.Desk(left, (None, None), print, sheet=felt).editor
    assert editor.sheet == felt
    editor.undo()
    assert editor.sheet == edited


def test_the_state_comes_back_whole_and_the_piece_stands_still(tmp_path):
    left = state.load()
    felt = preset.load("felt", {"tuning.scala": [700.0, 1200.0]})
    left.sheet = Sheet("feutré", felt, changed(felt, {"microphone.0.z": 2}))
    left.volume_db, left.controllers, left.tab = -3.0, {7: "volume", 9: "microphone.1.pan"}, "Touch"
    left.devices = state.Devices("a card", 64, "jack", ("pads",))
    stand = MusicStand(left, lambda cue: True)
    tune = write_midi(tmp_path / "a.mid", [(0, on(60)), (900, off(60))])
    stand.open(Piece("a.mid", tune.read_bytes()))
    stand.loop((200, 500))
    stand.set_speed(0.5)
    stand.toggle_hand(RIGHT)
    left.save()
    stand.toggle()
    tune.unlink()

    found = state.load()
    again = MusicStand(found, lambda cue: False)
    assert found == replace(left, transport=replace(left.transport, since=None))
    assert (again.piece.bars, again.transport.place) == (stand.piece.bars, 200)
    again.toggle()
    assert not again.playing, "nothing can play it"


@pytest.mark.parametrize(
    "change", [{"format": 2}, {"controllers": {"1": "nothing"}}, {"devices": 3}, {"volume_db": 99}]
)
def test_a_state_that_cannot_be_used_is_named(data_folder, change):
    state.load().save()
    path = data_folder / "window.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(StoredError, match=r"window\.json cannot be read"):
        state.load()


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a\\b", ".hidden", "a\nb", "x" * 61, "Felt"])
def test_a_sound_is_saved_only_under_a_plain_new_name(data_folder, name):
    with pytest.raises(OptionError):
        sounds.save(name, preset.load(), replace=True)
    assert not data_folder.exists()


def test_a_page_plays_only_keys_and_pedals_and_lets_go_when_it_falls_silent():
    keys = ScreenKeys((sent := []).append)
    for message in (0x90, 60, 80), (0xB0, 64, 127), (0xB0, 7, 0), (0x90, 5, 1), (0x90, 60, 200):
        keys.play(0, *message)
    keys.alive(PATIENCE_S)
    keys.check(1.5 * PATIENCE_S)
    assert sent == [(0x9E, 60, 80), (0xBE, 64, 127)]
    keys.check(2.5 * PATIENCE_S)
    assert sent[2:] == [(0x8E, 60, 0), (0xBE, 64, 0)]
