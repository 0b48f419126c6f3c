"""Files of format 1 keep opening. The one here is never edited, and never printed anew."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from gcnsynth import preset
from gcnsynth.model.piano import build
from gcnsynth.preset.schema import RULES

STORED = Path(__file__).with_name("format1.toml")


def test_every_setting_of_a_stored_file_is_read():
    stored, piano = tomllib.loads(STORED.read_text(encoding="utf-8")), preset.load(STORED)
    loaded = tomllib.loads(preset.dump(piano))
    assert stored.pop("format") == 1
    for name, value in stored.items():
        if isinstance(value, dict):
            assert value.items() <= loaded[name].items()
        else:
            assert value == loaded[name]
    assert len(build(piano, 48000, [60]).tiles)


def stored_keys():
    stored = tomllib.loads(STORED.read_text(encoding="utf-8"))
    sections = {name: value for name, value in stored.items() if isinstance(value, dict)}
    inner = [f"{name}.{key}" for name, keys in sections.items() for key in keys]
    return ["seed", "gain_db", *(key for key in inner if key != "tuning.scala")]


def numbers(piano):
    tables = build(piano, 48000, [21, 30, 40, 60, 96])
    return b"".join(np.asarray(value).tobytes() for value in vars(tables).values())


@pytest.mark.parametrize("key", stored_keys())
def test_every_key_of_the_first_release_still_acts(key):
    rule, unequal = RULES[key], preset.load(settings={"tuning.temperament": "meantone"})
    ends = rule.choices[:2] or (rule.low, rule.high - (key == "tuning.root_key"))
    assert len({numbers(preset.load(unequal, {key: value})) for value in ends}) == 2
