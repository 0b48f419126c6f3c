"""Many files into one folder."""

import json
import os
import shutil
import signal
import sys
import unicodedata
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from pieces import (
    BLIP,
    ENDLESS,
    RATE,
    TUNE,
    make,
    manifest,
    names_in,
    note,
    piece,
    read,
    render,
    writing_in,
)
from playing import error_db
from systems import CTRL_C, KILL, LINKS, TERMINATE, needs_any_name, send
from waiting import until

from gcnsynth import preset
from gcnsynth.batch.variation import variation_seed
from gcnsynth.preset.schema import RULES
from gcnsynth.preset.variation import vary
from gcnsynth.system.workers import Worker

OUT = Path("out")


def test_the_tree_is_mirrored_and_files_sound_as_they_do_alone(batch, command):
    make({"in/a.mid": TUNE, "in/x/y/b.MIDI": BLIP, "in/x/._b.mid": b"", "in/notes.txt": b""})
    make({"elsewhere/c.kar": piece(note(40, 0, 0.3))})
    if LINKS:
        Path("in/linked").symlink_to(Path("../elsewhere"), target_is_directory=True)
        Path("in/x/loop").symlink_to("..", target_is_directory=True)
    else:
        Path("elsewhere").rename("in/linked")
    words = "--format", "pcm16", "--labels"
    assert batch("in", "in/a.mid", "--jobs", 3, *words) == (3, 0, 0)
    entries = manifest(OUT)
    assert list(entries) == ["a.wav", "linked/c.wav", "x/y/b.wav"]
    assert len(names_in(OUT)) == 7
    for name, entry in entries.items():
        command(Path("in", entry["input"]), "-o", "alone.wav", "--overwrite", *words)
        assert (OUT / name).read_bytes() == Path("alone.wav").read_bytes()
        assert (OUT / entry["labels"]).read_bytes() == Path("alone.wav.json").read_bytes()


def test_named_files_keep_the_folders_that_tell_them_apart(batch):
    make({"in/a/x.mid": BLIP, "in/b/x.mid": BLIP})
    batch("in/a/x.mid", Path("in/b/x.mid").absolute(), "--type", "flac")
    assert names_in(OUT) == ["a/x.flac", "b/x.flac", "manifest.jsonl"]


def test_the_manifest_describes_each_file(batch, tune):
    make({"cut.mid": TUNE[:-2]})
    batch("cut.mid", "--format", "float")
    entry = manifest(OUT)["cut.wav"]
    expected = {"format": 1, "status": "done", "input": "cut.mid", "source": "../cut.mid"}
    expected |= {"version": version("gcnsynth"), "preset": "concert-grand", "seed": 0}
    expected |= {"duration": len(tune) / RATE, "peak": float(np.abs(tune).max()), "backend": "cpu"}
    assert {name: entry[name] for name in expected} == expected
    assert "cut short" in entry["warnings"][0]
    documented = (Path(__file__).parents[2] / "docs/batch.md").read_text()
    assert [name for name in entry if f"`{name}`" not in documented] == []


def test_a_second_run_does_only_what_has_changed(batch):
    make({f"in/{name}.mid": BLIP for name in "abcde"})
    assert batch("in") == (5, 0, 0)
    stored = (OUT / "manifest.jsonl").read_bytes()
    Path("in/a.mid").touch()
    assert batch("in", "--jobs", 1) == (0, 5, 0)
    assert (OUT / "manifest.jsonl").read_bytes() == stored
    make({"in/a.mid": piece(note(73, 0, 0.1)), "out/c.wav": b""})
    (OUT / "b.wav").unlink()
    assert batch("in") == (3, 2, 0)
    Path("in").rename("moved")
    assert batch("moved") == (0, 5, 0)
    assert batch("moved", "--overwrite") == (5, 0, 0)


@pytest.mark.parametrize(
    "words", ["--dry", "--gain 1", "--tail 0", "--mono", "--transpose 1", "--seed 5", "--labels"]
)
def test_a_changed_setting_renders_again(batch, words):
    make({"tune.mid": BLIP})
    batch("tune.mid")
    assert batch("tune.mid", *words.split()) == (1, 0, 0)
    assert batch("tune.mid", *words.split()) == (0, 1, 0)


def test_an_edited_preset_renders_again_and_drops_stale_labels(batch):
    make({"p.toml": b"gain_db = 0"})
    batch("tune.mid", "--preset", "p.toml", "--labels")
    make({"p.toml": b"gain_db = 12"})
    assert batch("tune.mid", "--preset", "p.toml") == (1, 0, 0)
    assert names_in(OUT) == ["manifest.jsonl", "tune.wav"]


def test_a_bad_file_does_not_stop_the_others(command, batch):
    make({"in/bad.mid": b"junk" * 99, "in/月.mid": BLIP})
    said = command("in", "typo.mid", "-o", "out", status=1)
    assert "typo.mid: " in said[0] and said[-1].endswith("2 failed")
    assert [row["status"] for row in manifest(OUT).values()] == ["failed", "done"]
    assert names_in(OUT) == ["manifest.jsonl", "月.wav"]


@needs_any_name
def test_bad_files_are_listed_and_the_rest_go_on(command, batch):
    make(
        {"in/bad\x1b[2J.mid": b"junk" * 99, "in/good.mid": BLIP, os.fsdecode(b"in/\xe9.mid"): BLIP}
    )
    Path("in/gone.mid").symlink_to("nowhere")
    said = "\n".join(command("in", "typo.mid", "-o", "out", status=1))
    assert all(f"{name}.mid: " in said for name in ("in/bad[2J", "in/gone", "typo"))
    assert said.endswith("3 failed")
    assert len(names_in(OUT)) == 3
    assert manifest(OUT)["gone.wav"]["error"] == "No such file or directory"
    make({"in/bad\x1b[2J.mid": BLIP, "in/nowhere": BLIP})
    assert batch("in") == (2, 2, 0)


def test_two_inputs_never_share_an_output(batch):
    twin = "X.mid" if sys.platform == "linux" else "X.smf"  # elsewhere, case makes no other file
    names = ["x.mid", "x.midi", twin, "x.mid.mid", "y.mid", "y.wav/z.mid"]
    make({f"in/{name}": piece(note(60 + n, 0, 0.1)) for n, name in enumerate(names)})
    assert batch("in", "--tail", 0) == (6, 0, 0)
    first = manifest(OUT)
    make({"in/X.kar": TUNE, "other/y.mid": TUNE, "other/x.mid": TUNE})
    assert batch("in", "--tail", 0) == (1, 6, 0)
    assert batch("other", "--tail", 0) == (2, 0, 0)
    entries = manifest(OUT)
    assert entries.items() >= first.items() and len({name.lower() for name in entries}) == 9
    for name, entry in entries.items():
        assert error_db(read(OUT / name), render(OUT / entry["source"], tail=0)) < -80


def test_files_that_the_batch_did_not_make_are_kept(batch):
    make({"out/a.mid": BLIP, "out/a.wav": b"a recording", "out/b.wav": BLIP, "out/c.mid": BLIP})
    for finished in 0, 1:
        assert batch("out", "out/b.wav", status=1) == (1 - finished, finished, 2)
        assert (OUT / "a.wav").read_bytes() == b"a recording"
    assert batch("out", "out/b.wav", "--overwrite", status=1) == (2, 0, 1)
    assert (OUT / "b.wav").read_bytes() == BLIP


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"audio_filepath": "a.wav"}\n', "line 1"),
        (b"my notes", "line 1"),
        (b'{"format": 2, "output": "tune.wav"}\n', "newer"),
    ],
)
def test_a_manifest_from_elsewhere_is_left_alone(command, text, cause):
    make({"out/manifest.jsonl": text})
    (line,) = command("tune.mid", "-o", "out/", status=1)
    assert cause in line and (OUT / "manifest.jsonl").read_bytes() == text


def test_a_manifest_that_is_torn_anywhere_is_resumed(batch):
    make({"tune.mid": BLIP})
    batch("tune.mid")
    done = (OUT / "manifest.jsonl").read_bytes()
    claim = json.dumps(json.loads(done) | {"status": "pending", "a later field": 1}).encode()
    for cut in 0, 1, 11, 200, len(done) - 2, len(done) - 1:
        make({"out/manifest.jsonl": claim + b"\n" + done[:cut]})
        whole = cut == len(done) - 1
        assert batch("tune.mid") == (1 - whole, whole, 0)
        assert (OUT / "manifest.jsonl").read_bytes() == done


@pytest.mark.parametrize("number", [CTRL_C, TERMINATE, KILL])
def test_a_batch_is_resumed_after_a_signal(spawn, command, batch, number):
    make({"in/long.mid": ENDLESS, "in/short.mid": BLIP})
    process = spawn("in", "-o", "out/")
    until(lambda: writing_in(OUT) and b'"done"' in (OUT / "manifest.jsonl").read_bytes())
    assert "another batch" in command("tune.mid", "-o", "out/", status=1)[0]
    send(process, number)
    assert process.wait() == 128 + number or number == KILL
    _, *said = process.stderr.read().splitlines()
    stopped = b"gcnsynth: stopped with 1 of 2 files done; the same command resumes"
    assert said == [stopped] * (number != KILL)
    if number != KILL:
        assert names_in(OUT) == ["manifest.jsonl", "short.wav"]
    make({"in/long.mid": BLIP})
    assert batch("in") == (1, 1, 0)
    assert names_in(OUT) == ["long.wav", "manifest.jsonl", "short.wav"]


@pytest.mark.parametrize(
    ("within", "words", "line"),
    [
        ("batch.local.wait", [], "stopped with 1 of 2 files done; the same command resumes"),
        ("batch.local.wait", ["--overwrite"], "0 of 2 files done; with --overwrite the same"),
        ("batch.plan.follow_moves", [], "stopped before rendering; the same command resumes"),
    ],
)
def test_a_stopped_batch_says_how_far_it_is(batch, command, monkeypatch, within, words, line):
    make({"in/a.mid": BLIP})
    batch("in")
    make({"in/b.mid": BLIP})
    monkeypatch.setattr(f"gcnsynth.{within}", lambda *_: signal.raise_signal(CTRL_C))
    assert line in command("in", "-o", "out/", *words, status=130)[-1]


@pytest.mark.parametrize("number", [CTRL_C, KILL])
def test_the_workers_end_with_the_batch(spawn, number):
    make({"tune.mid": ENDLESS})
    process = spawn("tune.mid", "-o", "out/", "--vary", start_new_session=True)
    until(lambda: writing_in(OUT))
    # Ctrl-C reaches every process of the group.
    send(process, number, group=number == CTRL_C)
    _, said = process.communicate(timeout=120)  # until the last of them has let go of the pipe
    assert b"Traceback" not in said


def test_a_dead_worker_stops_the_batch_and_blames_no_file(batch, command, monkeypatch):
    make({"in/a.mid": BLIP})
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "call", lambda self, *_, call=Worker.call: call(self, os._exit, 1))
        assert "run again to resume" in command("in", "-o", "out/", "--vary", status=1)[-1]
    assert batch("in", "--vary") == (1, 0, 0)


def test_each_file_gets_its_own_piano_from_the_seed_and_its_path(batch, command):
    make({"in/a.mid": BLIP, "in/sub/a.mid": BLIP})
    words, environment = (
        ("--vary", "--seed", 7, "--format", "float", "--tail", 0.3),
        dict(os.environ),
    )
    assert batch("in", *words) == (2, 0, 0)
    assert dict(os.environ) == environment
    assert error_db(read("out/a.wav"), read("out/sub/a.wav")) > -10
    seed = manifest(OUT)["sub/a.wav"]["seed"]
    assert seed == variation_seed(7, "sub/a.mid") != variation_seed(8, "sub/a.mid")
    assert (
        error_db(read("out/sub/a.wav"), render(BLIP, preset=vary(preset.load(), seed), tail=0.3))
        < -90
    )
    shutil.copy("in/a.mid", "a.mid")
    command("a.mid", *words)
    assert error_db(read("a.wav"), read("out/a.wav")) < -90
    assert batch("in", *words) == (0, 2, 0)


def test_seeds_are_the_same_on_every_system():
    assert variation_seed(0, "a/b.mid") == 87288776192796
    assert len({variation_seed(0, unicodedata.normalize(f, "é.mid")) for f in ("NFC", "NFD")}) == 1


def test_variation_changes_every_part_and_stays_in_range():
    usual = preset.load()
    one, other = vary(usual, 1), vary(usual, 2)
    assert one == vary(usual, 1)
    for name in "tuning", "strings.inharmonicity", "hammer", "board", "room":
        assert len({attrgetter(name)(piano) for piano in (usual, one, other)}) == 3
    for end in "low", "high":
        extreme = preset.load(
            usual, {k: getattr(r, end) for k, r in RULES.items() if not r.choices}
        )
        assert preset.load(vary(extreme, 3)) == vary(extreme, 3)
