import math

import pytest

from gcnsynth import PresetError, preset
from gcnsynth.model.tuning import first_partial_hz
from gcnsynth.preset.scales import TEMPERAMENTS, read_scala, temperament

EXACT = {"tuning.stretch": 0, "tuning.error_cents": 0}
SCALA = "! tri.scl\n!\nTrois degrés\n 3\n!\n 5/4 a third\n 701.955 ! a fifth\n 2\n"
# Cents above C, as tuning tables give them.
KNOWN = {
    "equal": [100, 200, 300, 400, 500, 600, 700, 800, 900, 1000, 1100],
    "pythagorean": [114, 204, 294, 408, 498, 612, 702, 816, 906, 996, 1110],
    "meantone": [76, 193, 310, 386, 503, 579, 697, 773, 890, 1007, 1083],
    "sixth-comma-meantone": [89, 197, 305, 393, 502, 590, 698, 787, 895, 1003, 1092],
    "werckmeister3": [90, 192, 294, 390, 498, 588, 696, 792, 888, 996, 1092],
    "kirnberger3": [90, 193, 294, 386, 498, 590, 697, 792, 890, 996, 1088],
    "vallotti": [94, 196, 298, 392, 502, 592, 698, 796, 894, 1000, 1090],
    "young2": [90, 196, 294, 392, 498, 588, 698, 792, 894, 996, 1090],
    "just": [112, 204, 316, 386, 498, 590, 702, 814, 884, 1018, 1088],
}


def hz(key, **settings):
    return first_partial_hz(preset.load(settings={"tuning": settings} | EXACT), key)


def scala(folder, text, encoding="utf-8"):
    path = folder / "gamme é.scl"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", TEMPERAMENTS)
def test_temperaments_match_their_tables(name):
    assert temperament(name).cents == pytest.approx([*KNOWN[name], 1200], abs=0.55)
    assert hz(69, temperament=name, concert_pitch_hz=415) == pytest.approx(415)


def test_a_temperament_moves_with_its_root():
    assert hz(66, temperament="just", root_key=62) / hz(
        62, temperament="just", root_key=62
    ) == pytest.approx(5 / 4)


def test_stretch_widens_the_octaves():
    stretched = preset.load(settings={"tuning.error_cents": 0})
    assert hz(105) / hz(21) == pytest.approx(128)
    assert first_partial_hz(stretched, 105) / first_partial_hz(stretched, 21) > 129


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SCALA, "utf-8"),
        (SCALA, "utf-8-sig"),
        (SCALA, "cp1252"),
        (SCALA.replace("\n", "\r\n"), "utf-8"),
        (SCALA.replace("Trois degrés", "").replace("5/4", "5 / 4") + "\n\n", "utf-8"),
    ],
)
def test_scala_files_as_people_save_them(tmp_path, text, encoding):
    expected = [1200 * math.log2(5 / 4), 701.955, 1200]
    assert read_scala(scala(tmp_path, text, encoding)).cents == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "number of notes"),
        ("x\n3\n5/4\n2/1\n", "number of notes"),
        ("x\n1\n701,955\n", "line 3"),
        ("x\n1\n3/0\n", "line 3"),
        ("x\n1\n-3/2\n", "line 3"),
    ],
)
def test_a_wrong_scala_file_is_explained(tmp_path, text, cause):
    with pytest.raises(PresetError, match=cause):
        read_scala(scala(tmp_path, text))


def test_a_preset_finds_its_scala_file_and_keeps_it_when_printed(tmp_path):
    scala(tmp_path, "19 steps\n1\n63.157895\n")
    (tmp_path / "p.toml").write_text('tuning.scala = "gamme é.scl"', encoding="utf-8")
    own = preset.load(tmp_path / "p.toml", EXACT)
    assert first_partial_hz(own, 69 + 19) / first_partial_hz(own, 69) == pytest.approx(2)
    assert preset.load(own) == own
    assert preset.load(own, {"tuning.temperament": "equal"}).scale is None


def test_a_scale_that_no_string_can_reach_is_refused(tmp_path):
    with pytest.raises(PresetError, match="key 108"):
        hz(108, scala=str(scala(tmp_path, SCALA)))
