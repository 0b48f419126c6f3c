"""Changing a preset by hand."""

import pytest

from gcnsynth import PresetError, preset
from gcnsynth.preset.editing import Editor, Sheet, changed, dial, from_bytes, value_of
from gcnsynth.preset.microphones import FIELDS
from gcnsynth.preset.schema import RULES
from gcnsynth.system.resources import DEMO

GRAND, FELT = preset.load(), preset.load("felt")


def test_a_drag_is_one_step_and_every_step_is_undone_and_redone():
    editor = Editor(Sheet("grand", GRAND, GRAND))
    for now, value in (10, 2), (10.5, 3), (11, 4), (20, 5):
        editor.change({"hammer.hardness": value}, now)
    editor.open("felt", FELT)
    seen = []
    for move in [editor.undo] * 4 + [editor.redo] * 2:
        move()
        seen.append(editor.heard.hammer.hardness)
    assert seen == [5, 4, 1, 1, 4, 5]
    editor.change({"room.decay_s": 1}, 30)
    assert not editor.undone


def test_comparing_plays_the_saved_sound_until_the_next_change():
    editor = Editor(Sheet("grand", GRAND, GRAND))
    editor.change({"hammer.hardness": 2}, 10)
    editor.comparing = True
    assert (editor.edited, editor.heard) == (True, GRAND)
    with pytest.raises(PresetError, match="out of range"):
        editor.change({"room.decay_s": 99}, 20)
    editor.change({"room.decay_s": 1}, 20)
    assert (editor.heard.hammer.hardness, editor.heard.room.decay_s) == (2, 1)


def test_one_microphone_of_a_named_set_up_is_moved():
    moved = changed(GRAND, {"microphone.1.x": 3, "microphone.3.x": 1})
    assert [each.x for each in moved.mics.microphones] == [GRAND.mics.microphones[0].x, 3]
    assert (value_of(moved, "microphone.1.x"), value_of(moved, "microphone.3.x")) == (3, None)


def test_microphones_that_are_put_back_are_the_saved_sound_again():
    pair = GRAND.mics.microphones
    raised = changed(GRAND, {"microphone.0.z": 3})
    assert changed(raised, {"microphone.0.z": pair[0].z}) == GRAND
    three = changed(GRAND, {"mics.setup": [*pair, pair[0]]})
    assert changed(three, {"mics.setup": [*three.mics.microphones[:2]]}) == GRAND


def test_every_dial_stays_within_its_rule_and_finds_its_place_again():
    rules = RULES | {f"microphone.0.{name}": rule for name, rule in FIELDS.items()}
    for key, rule in rules.items():
        if not rule.choices and key != "seed":
            for travel in -1, 0, 0.4, 0.77, 1, 2:
                rule.check(value := dial(key).value(travel))
                assert dial(key).travel(value) == pytest.approx(min(max(travel, 0), 1), abs=0.01)


def test_a_files_contents_are_read_as_the_file_is():
    assert from_bytes(preset.dump(FELT).encode("utf-8-sig"), "a.toml") == FELT
    assert from_bytes(b'extends = "felt"\nseed = 3', "a.toml") == preset.load("felt", {"seed": 3})
    with pytest.raises(PresetError, match=r"^a\.toml: hammer\.hardnes: there is no such"):
        from_bytes(b"hammer.hardnes = 2", "a.toml")


@pytest.mark.parametrize(
    "text", ['extends = "b.toml"', 'tuning.scala = "b.toml"', '"tuning.kbm" = "b.toml"']
)
def test_contents_cannot_make_it_read_another_file(text, here):
    (here / "b.toml").write_text("seed = 1")
    with pytest.raises(PresetError, match="needs other files"):
        from_bytes(text.encode(), "a.toml")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("utf-8", "\r")])
def test_the_window_opens_what_the_command_line_does(tmp_path, encoding, newline):
    text = preset.dump(preset.load("felt"))
    (path := tmp_path / "mine.toml").write_text(text, encoding, newline=newline)
    assert from_bytes(path.read_bytes(), path.name) == preset.load(path) == preset.load("felt")


def test_a_midi_file_in_the_place_of_a_preset_is_named():
    with pytest.raises(PresetError, match=r"^song\.mid: this is a MIDI file, not a preset"):
        from_bytes(DEMO.read_bytes(), "song.mid")
