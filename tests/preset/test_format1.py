"""Files of format 1 keep opening. The one here is never edited, and never printed anew."""

import tomllib
from pathlib import Path

from gcnsynth import preset
from gcnsynth.model.piano import build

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
