"""Reading tables, good and bad."""

import json

import pytest

from gcnsynth.analysis import note_table
from gcnsynth.errors import FitError

TABLE = json.loads(note_table.REFERENCE.read_text())


def table(tmp_path, rows):
    path = tmp_path / "table.json"
    path.write_text(json.dumps({"notes": rows}))
    return path


def test_the_reference_is_whole_and_credited():
    assert len(note_table.load(note_table.REFERENCE).notes) == 120
    assert TABLE["header"]["credit"] == "Alexander Holm"


def test_a_large_set_is_thinned_evenly(tmp_path):
    note = TABLE["notes"]["k021_v045"]
    rows = {f"k{k:03}_v{v:03}": note for k in range(21, 68) for v in range(10, 128, 13)}
    chosen, found, _ = note_table.load(table(tmp_path, rows))
    assert (len(chosen), found) == (44 * 4, 470)
    assert {velocity for _, velocity in chosen} == {10, 49, 88, 127}
    assert {21, 67} <= {key for key, _ in chosen}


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
