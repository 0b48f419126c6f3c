import math

import numpy as np
import pytest

from gcnsynth import PresetError, preset, render
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset.scales import TEMPERAMENTS, read_scala, temperament
from gcnsynth.system.announce import announcing_to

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


def first_partial_hz(piano, key):
    return first_partials_hz(piano, np.array([key])).item()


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


@pytest.mark.parametrize(
    ("line", "ratio"),
    [
        *[(f"1200.0{text}", 2) for text in ("c", " cents", "!x", ",C", "\t2/1", " / C", "(C)")],
        *[(f"3/2{text}", 1.5) for text in ("G", ";fifth", " E\\", ",701.955", " 1.5", " / G")],
        *[("1200.", 2), ("-1200.0", 0.5), ("1.2e3", 2), ("5", 5), ("2nd", 2), ("10/20", 0.5)],
    ],
)
def test_text_after_a_pitch_is_ignored(tmp_path, line, ratio):
    scale = read_scala(scala(tmp_path, f"x\n1 note\n{line}\n"))
    assert scale.cents == pytest.approx([1200 * math.log2(ratio)])


@pytest.mark.parametrize(
    "line", ["3:2", "7\\12", "3/", "3/-2", "2/3/4", "3/2.5", "1.5/1", "0", "99999.0", "9" * 400]
)
def test_half_a_pitch_is_not_taken_for_a_pitch(tmp_path, line):
    with pytest.raises(PresetError, match="line 3"):
        read_scala(scala(tmp_path, f"x\n1\n{line}\n"))


SEVEN = "just major\n7\n9/8\n5/4\n4/3\n3/2\n5/3\n15/8\n2/1\n"
WHITE_KEYS = "12 0 127 60 69 432.0 7 0 x 1 x 2 3 x 4 x 5 x 6"


def mapped(folder, values, settings=EXACT):
    lines = "".join(f"! a comment\r\n {value} text\r\n" for value in values.split())
    (folder / "map.kbm").write_bytes(lines.encode("utf-8-sig"))
    scala(folder, SEVEN)
    (folder / "p.toml").write_text('[tuning]\nscala = "gamme é.scl"\nkbm = "map.kbm"', "utf-8")
    return preset.load(folder / "p.toml", settings)


@pytest.mark.parametrize(
    ("values", "pitches"),
    [
        (WHITE_KEYS, {69: 432, 60: 259.2, 62: 291.6, 72: 518.4, 59: 243, 21: 27}),
        ("0 0 127 60 62 500 0", {60: 400, 61: 450, 67: 800, 59: 375}),
        ("2 0 127 60 60 200 4 0 1", {61: 225, 62: 300, 63: 337.5, 64: 450, 58: 400 / 3}),
        ("2 0 127 60 60 200 0 0 1", {62: 400}),
        ("3 0 127 60 61 200 14 -1 0 9", {60: 187.5, 62: 500, 64: 800}),
        ("0 60 67 60 53 100 0", {60: 200, 67: 400, 69: 440, 57: 220}),
    ],
    ids=["white-keys", "linear", "fifth-as-octave", "own-period", "any-degree", "a-range"],
)
def test_a_keyboard_map_puts_degrees_on_keys(tmp_path, values, pitches):
    piano = mapped(tmp_path, values)
    assert {key: first_partial_hz(piano, key) for key in pitches} == pytest.approx(pitches)
    (tmp_path / "printed.toml").write_text(preset.dump(piano), encoding="utf-8")
    assert preset.load(tmp_path / "printed.toml") == piano
    assert preset.load(piano, {"tuning.kbm": []}).keyboard_map is None


def test_the_reference_key_is_exact_with_stretch_and_error(tmp_path):
    piano = mapped(tmp_path, "0 0 127 60 96 2000 0", {"tuning.error_cents": 20})
    assert first_partial_hz(piano, 96) == pytest.approx(2000)


def test_unmapped_keys_may_be_left_out_at_the_end(tmp_path):
    assert mapped(tmp_path, "4 60 67 60 60 200 7 0 X 1").keyboard_map.silent_keys() == [
        61,
        63,
        65,
        67,
    ]


def test_a_mapped_key_sounds_at_its_pitch_and_an_unmapped_one_is_silent(tmp_path):
    piano, said = mapped(tmp_path, WHITE_KEYS, {"noises.amount": 0}), []
    with announcing_to(said.append):
        a, b_flat = (render([(key, 90, 0, 1)], preset=piano, tail=0) for key in (69, 70))
    spectrum = np.abs(np.fft.rfft(a.sum(axis=1), 480000))  # in steps of 0.1 Hz
    assert spectrum[:6000].argmax() / 10 == pytest.approx(432, abs=1)  # within the unison
    assert not b_flat.any()
    assert said == ["the keyboard map leaves 36 keys unmapped, and so silent"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("12 0 127", "begins with the size"),
        ("2 0 127 60 61 440 2 0 x", "reference key, 61, is unmapped"),
        ("2 0 127 60 61 440 2 0", "reference key, 61, is unmapped"),
        ("0 0 127 60 69 440,5 0", "line 12, the reference frequency"),
        ("0 0 127 60 69 0 0", "line 12, the reference frequency"),
        ("0 0 127 C4 69 440 0", "line 8, the middle key"),
        ("1 0 127 60 69 440 1 1.5", "line 16, a degree"),
        ("0 90 30 60 69 440 0", "above the last"),
        ("128 0 127 0 0 440 1 0", "all of a piano's keys"),
    ],
)
def test_a_wrong_keyboard_map_is_explained(tmp_path, values, cause):
    with pytest.raises(PresetError, match=f"map.kbm: .*{cause}"):
        mapped(tmp_path, values)
