"""Corrections key by key."""

import numpy as np
import pytest

import gcnsynth
from gcnsynth import preset
from gcnsynth.errors import PresetError
from gcnsynth.model.piano import strung
from gcnsynth.preset.corrections import FIELDS
from gcnsynth.preset.variation import vary

ALL = {
    "cents": -6.5,
    "inharmonicity": 2,
    "damper": 3,
    "partials_db": [-5, 2],
    "partials_decay": [1, 2],
}


def changed(**fields):
    """Keys 60 and 61, plain and with a correction of key 60."""
    corrected = preset.load(settings={"corrections.60": fields})
    plain, strings = (strung(each, [60, 61])[1] for each in (preset.load(), corrected))
    for name in "pole", "gain", "damping":
        ours, theirs = (getattr(s, name)[s.owner == 1] for s in (strings, plain))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    return plain, strings


def test_each_field_changes_what_it_says_and_only_on_its_key():
    plain, ours = changed(cents=-6.5)
    assert 1200 * np.log2(ours.hz[0] / plain.hz[0]) == pytest.approx(-6.5)
    plain, ours = changed(inharmonicity=2)
    sharp = [s.hz[3] / s.hz[0] / 4 - 1 for s in (ours, plain)]
    assert sharp[0] / sharp[1] == pytest.approx(2, rel=0.01)
    plain, ours = changed(damper=3)
    assert ours.damping[:5] == pytest.approx(plain.damping[:5] / 3)
    plain, ours = changed(partials_db=[-5, 2])
    assert 20 * np.log10(abs(ours.gain[:3, 0] / plain.gain[:3, 0])) == pytest.approx([-5, 2, 0])
    plain, ours = changed(partials_decay=[1, 2])
    rates = ours.pole[:3].real.sum(1) / plain.pole[:3].real.sum(1)
    assert rates == pytest.approx([1, 2, 1], rel=0.01)


def test_they_survive_a_dump_and_a_variation(tmp_path):
    mine = preset.load(settings={"corrections": {"100": ALL, "60": {"cents": 1}, "70": {}}})
    assert [each.key for each in mine.corrections] == [60, 100]
    (tmp_path / "mine.toml").write_text(preset.dump(mine))
    assert preset.load(tmp_path / "mine.toml") == mine
    assert vary(mine, 3).corrections == mine.corrections
    assert "corrections" not in preset.dump(preset.load())


def test_a_child_replaces_single_keys_or_removes_all(tmp_path):
    (tmp_path / "a.toml").write_text("[corrections]\n60 = { cents = 1 }\n61 = { cents = 2 }")
    (tmp_path / "b.toml").write_text('extends = "a.toml"\ncorrections.61.damper = 2')
    child = preset.load(tmp_path / "b.toml")
    assert [(each.cents, each.damper) for each in child.corrections] == [(1, 1), (0, 2)]
    assert preset.load(child, dict([preset.parse_setting("corrections={}")])) == preset.load()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("corrections.C4", {}, "named by its key"),
        ("corrections.60.cents", 2, "named by its key"),
        ("corrections", 0, "named by its key"),
        ("corrections.60", 2, "not a table"),
        ("corrections.60", {"cent": 2}, "did you mean cents"),
        ("corrections.60", {"partials_db": 2}, "a list of up to 64"),
        ("corrections.60", {"partials_db": [0, 25]}, "partials_db: 25 is out of range"),
    ],
)
def test_a_wrong_one_is_named(key, value, message):
    with pytest.raises(PresetError, match=message):
        preset.load(settings={key: value})


@pytest.mark.parametrize("end", ["low", "high"])
def test_the_ends_of_the_ranges_are_stable(end):
    fields = {name: getattr(rule, end) for name, rule in FIELDS.items()}
    fields |= {name: [fields[name]] * 64 for name in ("partials_db", "partials_decay")}
    keys = 21, 45, 69, 88
    settings = {"corrections": dict.fromkeys(map(str, keys), fields)}
    notes = [(key, 127, start, start + 0.2) for key in keys for start in (0, 0.25)]
    audio = gcnsynth.render(notes, settings=settings, gain=-40, tail=2, backend="cpu")
    assert 0 < abs(audio[-4800:]).max() < abs(audio).max() / 10
