import shutil
import tomllib
from operator import attrgetter

import pytest

from gcnsynth import PresetError, preset
from gcnsynth.cli.main import main
from gcnsynth.preset.schema import RULES
from gcnsynth.system.resources import PRESETS

OWN = """format = 1
description = "Flügel à moi"
extends = "concert-grand"

[hammer]
hardness = 1.5
mass_g = { 21 = 12, 108 = 4 }
"""


def saved(folder, data, name="mine.toml"):
    path = folder / name
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def test_a_file_changes_only_what_it_names(tmp_path):
    own, parent = preset.load(saved(tmp_path, OWN)), preset.load()
    assert (own.description, own.hammer.hardness) == ("Flügel à moi", 1.5)
    assert own.hammer.mass_g([10, 21, 64.5, 108]) == pytest.approx([12, 12, 48**0.5, 4])
    assert (own.strings, own.hammer.felt_n) == (parent.strings, parent.hammer.felt_n)


def test_a_chain_of_files_is_found_from_each_file(tmp_path):
    (tmp_path / "sub").mkdir()
    saved(tmp_path / "sub", OWN, "base.toml")
    saved(tmp_path / "sub", 'extends = "base.toml"\nroom.decay_s = 3', "middle.toml")
    top = preset.load(saved(tmp_path, 'extends = "sub/middle.toml"\nseed = 4'), {"seed": 5})
    assert (top.hammer.hardness, top.room.decay_s, top.seed) == (1.5, 3, 5)


@pytest.mark.parametrize(
    "data",
    [OWN.replace("\n", "\r\n"), OWN.replace("\n", "\r"), "\ufeff" + OWN, OWN.strip() + " \t"]
    + [("\ufeff" + OWN).encode(kind) for kind in ("utf-16-le", "utf-16-be")],
    ids=["crlf", "cr", "bom", "no-final-newline", "utf-16-le", "utf-16-be"],
)
def test_files_as_people_save_them(tmp_path, data):
    (folder := tmp_path / "Pianos d'été").mkdir()
    assert preset.load(saved(folder, data, "Flügel.toml")) == preset.load(saved(tmp_path, OWN))


@pytest.mark.parametrize("name", preset.names())
def test_a_printed_preset_is_whole_and_loads_the_same(name, tmp_path, capfdbinary):
    assert main(["presets", name]) == 0
    text = capfdbinary.readouterr().out
    document = tomllib.loads(text.decode())
    assert document["format"] == 1
    assert all(k.partition(".")[2] in document[k.partition(".")[0]] for k in RULES if "." in k)
    assert preset.load(saved(tmp_path, text)) == preset.load(name)


def test_a_printed_preset_gives_whole_limits_in_full():
    assert "of this make (0 to 9223372036854775807)" in preset.dump(preset.load())


def test_the_list_starts_with_the_default(capsys):
    assert main(["presets"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == preset.names()
    assert lines[0].startswith("concert-grand ")


def test_a_description_stays_plain_text(tmp_path):
    own = preset.load(saved(tmp_path, r'description = "a\u001b[2J \"b\" \\ \u007f\u202e"'))
    assert own.description.isprintable()
    assert preset.load(own) == own


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[hammer]\nhardnes = 2", ["hammer.hardnes", "did you mean hammer.hardness?"]),
        ("hardness = 2", ["hardness", "did you mean hammer.hardness?"]),
        ("lid = 10", ["lid", "did you mean board.lid_deg?"]),
        ("[hamer]\nhardness = 2", ["hamer", "did you mean hammer"]),
        ("[room]\ndecay_s = 60", ["room.decay_s", "60", "from 0.2 to 6"]),
        ("room.decay_s = nan", ["room.decay_s", "from 0.2 to 6"]),
        ('room.decay_s = "1,5"', ["room.decay_s", "'1,5'", "from 0.2 to 6"]),
        ("room.decay_s = true", ["room.decay_s", "from 0.2 to 6"]),
        ("room.decay_s = 1,5", ["line 1"]),
        ("seed = 1.5", ["seed", "whole number"]),
        ('tuning.temperament = "valloti"', ["tuning.temperament", "did you mean vallotti?"]),
        ("hammer.mass_g = { C4 = 8 }", ["hammer.mass_g", "'C4'", "from 21 to 108"]),
        ("hammer.mass_g = { 60 = 800 }", ["hammer.mass_g", "800"]),
        ("hammer.mass_g = {}", ["hammer.mass_g"]),
        ("", ["no setting"]),
        ("# hardness = 2\n", ["no setting"]),
        ("format = 2", ["format 2"]),
        ('extends = "concert-grnd"', ["extends", "did you mean concert-grand?"]),
        ('extends = "mine.toml"', ["extends itself"]),
        ('tuning.scala = "gone.scl"', ["tuning.scala", "gone.scl"]),
        ("é".encode("latin-1"), ["UTF-8"]),
        ("#" * (1 << 21), ["1 MiB"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_explained(tmp_path, text, expected):
    path = saved(tmp_path, text)
    with pytest.raises(PresetError) as caught:
        preset.load(path)
    assert all(part in str(caught.value) for part in [str(path), *expected])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hammer.hardness=2", 2),
        (" room.decay_s = 2.5 ", 2.5),
        ("room.decay_s=.5", 0.5),
        ("tuning.temperament=vallotti", "vallotti"),
        ("hammer.mass_g={21=9,108=4}", preset.Curve(((21, 9), (108, 4)), "key", True)),
    ],
)
def test_settings_from_the_command_line(text, expected):
    key, value = preset.parse_setting(text)
    assert attrgetter(key)(preset.load(settings={key: value})) == expected


def test_a_wrong_setting_ends_the_command(capsys):
    assert main(["presets", "--set", "hardness"]) == 1
    assert "key=value" in capsys.readouterr().err


def test_a_built_in_file_works_from_anywhere(tmp_path):
    copy = shutil.copy(PRESETS / "concert-grand.toml", tmp_path)
    assert preset.load(copy) == preset.load()


def test_a_name_may_have_capitals(tmp_path):
    (tmp_path / "p.toml").write_text('extends = "UPRIGHT"')
    assert preset.load(tmp_path / "p.toml") == preset.load("Upright") == preset.load("upright")


def test_a_file_whose_settings_are_all_commented_out_still_opens(tmp_path):
    (tmp_path / "p.toml").write_text("[tuning]\n# stretch = 0\n")
    assert preset.load(tmp_path / "p.toml") == preset.load()
