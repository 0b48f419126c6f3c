"""Reading folders and tables, good and bad."""

import json
import re

import numpy as np
import pytest
import soundfile

from gcnsynth.analysis import note_table
from gcnsynth.errors import FitError

TABLE = json.loads(note_table.REFERENCE.read_text())
TONE = 0.3 * np.sin(2 * np.pi * 440 * np.arange(66150) / 44100)


def table(tmp_path, rows):
    path = tmp_path / "table.json"
    path.write_text(json.dumps({"notes": rows}))
    return path


def test_the_reference_is_whole_and_credited():
    assert len(note_table.load(note_table.REFERENCE).notes) == 120
    assert TABLE["header"]["credit"] == "Alexander Holm"


def test_a_folder_is_measured_and_its_other_files_passed_over(tmp_path):
    soundfile.write(tmp_path / "k069_v080.wav", TONE, 44100)
    soundfile.write(tmp_path / "K069_V100.FLAC", TONE, 44100)
    (tmp_path / "readme.txt").write_text("recorded at home")
    found = note_table.load(tmp_path).notes
    assert list(found) == [(69, 80), (69, 100)]
    assert found[69, 80]["cents"] == pytest.approx(0, abs=0.5)


def test_a_large_set_is_thinned_evenly(tmp_path):
    note = TABLE["notes"]["k021_v045"]
    rows = {f"k{k:03}_v{v:03}": note for k in range(21, 68) for v in range(10, 128, 13)}
    chosen, found = note_table.load(table(tmp_path, rows))
    assert (len(chosen), found) == (44 * 4, 470)
    assert {velocity for _, velocity in chosen} == {10, 49, 88, 127}
    assert {21, 67} <= {key for key, _ in chosen}


@pytest.mark.parametrize(
    ("name", "samples", "message"),
    [
        ("C4.wav", TONE, "no files are named like"),
        ("k012_v080.wav", TONE, "k012_v080.wav: the key must be"),
        ("k069_v001.wav", TONE, "k069_v001.wav: the key must be"),
        ("k069_v080.wav", 0 * TONE, "k069_v080.wav: need at least 1 s"),
        ("k069_v080.wav", TONE[:999], "k069_v080.wav: need at least 1 s"),
        ("k069_v080.wav", None, "k069_v080.wav: this is not a sound file"),
    ],
)
def test_a_bad_recording_is_named(tmp_path, name, samples, message):
    if samples is None:
        (tmp_path / name).write_text("not audio")
    else:
        soundfile.write(tmp_path / name, samples, 44100)
    with pytest.raises(FitError, match=re.escape(message)):
        note_table.load(tmp_path)


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        ("cents", "flat"),
        ("B", [1, 2]),
        ("partials_db", [0]),
        ("centroid_hz", 0),
        ("level_db", float("inf")),
        ("envelope_db", []),
        ("envelope_db", [[None] * 18]),
    ],
)
def test_a_bad_feature_is_named(tmp_path, feature, value):
    path = table(tmp_path, {"k060_v070": TABLE["notes"]["k060_v070"] | {feature: value}})
    with pytest.raises(FitError, match=f"k060_v070: {feature} is missing, or"):
        note_table.load(path)


@pytest.mark.parametrize(
    "text", [b"", b"\xff\x00", b"[]", b'{"notes": {}}', b'{"notes": {"C4": {}}}', b"[" * 9999]
)
def test_what_is_not_a_table_is_refused(tmp_path, text):
    (path := tmp_path / "table.json").write_bytes(text)
    with pytest.raises(FitError, match=r"table\.json: "):
        note_table.load(path)
