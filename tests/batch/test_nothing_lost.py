"""A batch replaces only its own files, only with complete ones, and its rows stay true."""

import json
import os
import shutil
from pathlib import Path

import pytest
import xxhash
from midi.builders import C4, meta, smf
from pieces import BLIP, ENDLESS, make, manifest, names_in, note, piece, writing_in
from systems import CTRL_C, KILL, send
from waiting import until

from gcnsynth import BackendError, preset
from gcnsynth.batch import job, local, outputs
from gcnsynth.batch.manifest import Manifest
from gcnsynth.midi.take import mark
from gcnsynth.version import VERSION

OUT = Path("out")
OTHER = piece(note(50, 0, 0.2))
WORDS = "in", "--tail", 0
LABELLED = *WORDS, "--labels"


def contents():
    return {name: (OUT / name).read_bytes() for name in names_in(OUT)}


def statuses():
    return {name: row["status"] for name, row in manifest(OUT).items()}


def assert_rows_are_true():
    """Of the last line for each output, as a reader finds them after a kill."""
    lines = (OUT / "manifest.jsonl").read_text().splitlines()
    for row in {row["output"]: row for row in map(json.loads, lines)}.values():
        for field in "output", "labels":
            if row["status"] == "done" and row[field]:
                data = (OUT / row[field]).read_bytes()
                assert xxhash.xxh128_hexdigest(data) == row[f"{field}_xxh128"]


@pytest.fixture
def finished(batch):
    make({"in/a.mid": BLIP, "in/b.mid": BLIP})
    batch(*LABELLED)
    return contents()


@pytest.fixture
def cannot_start(command, monkeypatch):
    def refuse(_):
        raise BackendError("there is no GPU")

    def run(*words):
        with monkeypatch.context() as patch:
            patch.setattr(local, "survey", refuse)
            assert "no GPU" in command(*words, "--preset", "felt", "-o", "out/", status=1)[-1]

    return run


@pytest.mark.parametrize("more", [[], ["--labels"], ["--overwrite"]])
def test_a_batch_that_cannot_start_changes_nothing(finished, cannot_start, batch, more):
    cannot_start(*WORDS, *more)
    assert contents() == finished
    assert batch(*LABELLED) == (0, 2, 0)


@pytest.mark.parametrize("number", [CTRL_C, KILL])
def test_a_stopped_batch_keeps_what_it_was_replacing(finished, spawn, batch, number):
    make({"in/a.mid": ENDLESS})
    process = spawn(*WORDS, "-o", "out/")
    until(lambda: writing_in(OUT))
    send(process, number)
    process.wait()
    assert contents().items() >= finished.items()
    make({"in/a.mid": BLIP})
    assert batch(*LABELLED) == (0, 2, 0)
    assert contents() == finished


def test_a_failed_replacement_keeps_the_finished_output(finished, batch):
    make({"in/a.mid": b"junk"})
    assert batch(*WORDS, status=1) == (0, 1, 1)
    assert contents() == finished


@pytest.mark.parametrize("words", [WORDS, LABELLED])
def test_a_kill_at_any_step_leaves_the_old_files_or_the_new(
    finished, batch, cannot_start, monkeypatch, words
):
    moments = []

    def copying_first(step):
        def run(*arguments, **options):
            moments.append(shutil.copytree(OUT, f"moment-{len(moments)}"))
            return step(*arguments, **options)

        return run

    make({"in/a.mid": OTHER})
    with monkeypatch.context() as patch:
        for owner, name in (Path, "replace"), (Path, "unlink"), (Manifest, "add"):
            patch.setattr(owner, name, copying_first(getattr(owner, name)))
        batch(*words)
    new, reached = contents(), []
    for moment in moments:
        shutil.rmtree(OUT)
        Path(moment).rename(OUT)
        assert_rows_are_true()
        cannot_start(*words)
        assert contents() in (finished, new)
        reached.append(contents() == new)
        batch(*words)
        assert contents() == new
    assert reached == sorted(reached) and not reached[0] and sum(reached) >= 3


@pytest.mark.parametrize("lost", [False, True])
def test_ctrl_c_between_audio_and_labels(finished, batch, command, monkeypatch, lost):
    def interrupted(part, target, replace=Path.replace):
        patch.undo()
        replace(part, target)
        for other in OUT.glob(".*.part") if lost else ():
            other.unlink()
        raise KeyboardInterrupt

    make({"in/a.mid": OTHER})
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupted)
        command(*LABELLED, "-o", "out/", status=130)
    assert statuses()["a.wav"] == ("pending" if lost else "done")
    assert batch(*LABELLED) == (lost, 2 - lost, 0)
    assert_rows_are_true()


@pytest.mark.parametrize("name", ["a.wav", "a.wav.json"])
@pytest.mark.parametrize("status", ["failed", "pending"])
def test_an_unfinished_row_gives_no_right_to_a_file(batch, cannot_start, name, status):
    make({"in/a.mid": b"junk"})
    if status == "failed":
        batch(*LABELLED, status=1)
    else:
        cannot_start(*LABELLED)
    assert statuses() == {"a.wav": status}
    make({"in/a.mid": BLIP, f"out/{name}": b"mine"})
    for _ in range(2):
        assert batch(*LABELLED, status=1) == (0, 0, 1)
        assert names_in(OUT) == [name, "manifest.jsonl"] and contents()[name] == b"mine"
    assert batch(*LABELLED, "--overwrite") == (1, 0, 0)


@pytest.mark.parametrize("words", [WORDS, LABELLED])
@pytest.mark.parametrize("name", ["a.wav", "a.wav.json"])
def test_an_edit_is_kept_even_at_the_same_size_and_time(finished, command, batch, name, words):
    before = (OUT / name).stat()
    edited = finished[name].replace(b"WAVE", b"wave").replace(b'"key": 72', b'"key": 73')
    make({f"out/{name}": edited, "in/a.mid": OTHER})
    os.utime(OUT / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{name} has changed" in command(*words, "-o", "out/", status=1)[1]
    assert contents() == finished | {name: edited}
    assert batch(*words, "--overwrite") == (2, 0, 0)
    assert (OUT / "a.wav.json").exists() == (words == LABELLED)


@pytest.mark.parametrize("name", ["a.wav", "a.wav.json", "new.wav"])
def test_a_file_that_is_saved_during_the_rendering_is_kept(finished, batch, monkeypatch, name):
    def export(*arguments, real=job.export, **options):
        make({f"out/{name}": b"mine"})
        return real(*arguments, **options)

    monkeypatch.setattr(job, "export", export)
    make({f"in/{name.partition('.')[0]}.mid": OTHER})
    assert batch(*LABELLED, status=1)[::2] == (0, 1)
    assert contents() | {"manifest.jsonl": b""} == finished | {name: b"mine", "manifest.jsonl": b""}
    assert statuses()["a.wav"] == "done"


def test_labels_stay_known_while_their_audio_is_missing(finished, batch, cannot_start):
    (OUT / "a.wav").unlink()
    make({"out/b.wav": b""})  # as a power cut leaves it
    cannot_start(*WORDS)
    assert statuses()["a.wav"] == "pending"
    assert batch(*LABELLED) == (2, 0, 0)
    assert contents() == finished


def test_another_programs_json_is_not_taken_for_labels(batch):
    make({"in/a.mid": BLIP, "out/a.wav.json": b'{"composer": "me"}'})
    batch(*WORDS)
    batch(*WORDS, "--overwrite")
    assert contents()["a.wav.json"] == b'{"composer": "me"}'


def test_a_preset_is_an_input(batch):
    make({"in/a.mid": BLIP, "out/a.wav.json": b"seed = 1", "p.toml": b'extends = "out/a.wav.json"'})
    assert batch(*LABELLED, "--preset", "p.toml", "--overwrite", status=1) == (0, 0, 1)
    assert contents()["a.wav.json"] == b"seed = 1"


def take_with(preset):
    return smf(meta(0x7F, mark([preset])) + "00 c001" + C4)


def test_a_take_is_rendered_again_when_a_preset_that_it_names_changes(batch):
    make({"in/a.mid": take_with("./p.toml"), "in/p.toml": b'extends = "base.toml"'})
    make({"in/base.toml": b"gain_db = -3"})
    assert batch(*LABELLED) == (1, 0, 0)
    before = contents()["a.wav"]
    assert batch(*LABELLED) == (0, 1, 0)
    make({"in/base.toml": b"gain_db = -9"})
    assert batch(*LABELLED) == (1, 0, 0)
    assert contents()["a.wav"] != before


@pytest.mark.parametrize("vary", [0, 1])
def test_a_takes_later_pianos_get_the_options_as_they_do_alone(batch, command, vary):
    make({"in/a.mid": take_with("upright")})
    options = "--tail", 0, "--mics", "close", "--seed", 3, "--set", "hammer.hardness=3"
    options += "--vary", vary
    assert batch("in", *options) == (1, 0, 0)
    command("in/a.mid", "-o", "alone.wav", *options)
    assert contents()["a.wav"] == Path("alone.wav").read_bytes()


def test_a_preset_that_a_take_names_is_an_input(batch, command):
    make({"in/a.mid": take_with("./../out/a.wav.json"), "out/a.wav.json": b"seed = 1"})
    assert batch(*LABELLED, "--overwrite", status=1) == (0, 0, 1)
    (line,) = command("in/a.mid", "-o", "out/a.wav.json", "--type", "wav", status=1)
    assert "will not be replaced" in line
    assert contents()["a.wav.json"] == b"seed = 1"


def test_a_reworded_comment_of_a_setting_renders_nothing_again(finished, batch, monkeypatch):
    dump = preset.dump
    monkeypatch.setattr(preset, "dump", lambda each: dump(each).replace("\n# ", "\n# the "))
    assert batch(*LABELLED) == (0, 2, 0)


def test_resuming_reads_no_finished_output(finished, batch, monkeypatch):
    monkeypatch.delattr(outputs, "digest")
    assert batch(*LABELLED) == (0, 2, 0)


@pytest.mark.parametrize("run_between", [False, True])
def test_a_moved_and_edited_input_keeps_its_one_row(finished, batch, run_between):
    Path("in").rename("moved")
    if run_between:
        assert batch("moved", *LABELLED[1:]) == (0, 2, 0)
    make({"moved/a.mid": OTHER})
    assert batch("moved", *LABELLED[1:]) == (1, 1, 0)
    rows = [(name, row["status"], row["source"]) for name, row in manifest(OUT).items()]
    assert rows == [("a.wav", "done", "../moved/a.mid"), ("b.wav", "done", "../moved/b.mid")]
    assert contents()["a.wav"] != finished["a.wav"]


def test_another_piece_of_the_same_name_does_not_take_a_deleted_ones_place(finished, batch):
    shutil.rmtree("in")
    make({"next/a.mid": OTHER})
    assert batch("next", "--tail", 0) == (1, 0, 0)
    assert statuses() == {"a.mid.wav": "done", "a.wav": "orphaned", "b.wav": "orphaned"}
    assert contents()["a.wav"] == finished["a.wav"]


def test_a_deleted_input_is_reported_and_may_come_back(finished, command, batch):
    Path("in/b.mid").unlink()
    said = command(*LABELLED, "-o", "out/")[0]
    assert f"{OUT / 'b.wav'}: its input {Path('in/b.mid')} is gone" in said
    assert statuses() == {"a.wav": "done", "b.wav": "orphaned"}
    make({"in/b.mid": BLIP})
    assert batch(*LABELLED) == (0, 2, 0)
    assert contents() == finished


def test_an_input_never_has_done_rows_with_different_music(finished, batch):
    batch("in/a.mid", "--tail", 0, "--type", "flac")
    assert set(statuses().values()) == {"done"}
    make({"in/a.mid": OTHER})
    batch(*WORDS)
    assert statuses() == {"a.flac": "orphaned", "a.wav": "done", "b.wav": "done"}


def test_names_and_seeds_do_not_depend_on_the_locale(batch, spawn):
    make({"in/é/月.mid": BLIP})
    batch(*LABELLED, "--vary")
    before = contents()
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for more, said in ([], b"1 already finished"), (["--overwrite"], b"1 rendered"):
        process = spawn(*LABELLED, "--vary", *more, "-o", "out/", env=ascii_only)
        assert said in process.communicate()[1]
        assert contents() == before


@pytest.fixture
def from_0_1_0(here):
    """What 0.1.0 left when its second run was killed. Only the audio is a stand-in, of its size."""
    labels = (
        b'{"format": 1, "notes": [{"key": 72, "velocity": 80, "onset": 0.0, "release": 0.1, '
        b'"damper": 0.115}], "pedals": {"sustain": [], "sostenuto": [], "soft": []}}\n'
    )
    make({f"in/{name}.mid": BLIP for name in ("a", "é", "bad", "long")})
    for name in "a", "é":
        make({f"out/{name}.wav": bytes(28844), f"out/{name}.wav.json": labels})
    make({"out/.gcnsynth-52a7bbd1-09287ee0b638291d.part": b"RIFF"})
    shutil.copyfile(Path(__file__).with_name("manifest-0.1.0.jsonl"), OUT / "manifest.jsonl")


def test_a_batch_of_0_1_0_is_rendered_anew(from_0_1_0, batch, cannot_start):
    (OUT / "é.wav").unlink()
    row = json.loads((OUT / "manifest.jsonl").read_text().splitlines()[0])
    cannot_start(*WORDS)
    assert manifest(OUT)["a.wav"] == row and (OUT / "a.wav.json").exists()
    assert batch(*LABELLED) == (4, 0, 0)
    assert {(row["status"], row["version"]) for row in manifest(OUT).values()} == {
        ("done", VERSION)
    }
    assert len(names_in(OUT)) == 9
    assert_rows_are_true()


def test_a_row_of_0_1_0_counts_only_if_it_is_done_and_the_size_matches(from_0_1_0, batch):
    corrected = json.dumps(json.loads(contents()["é.wav.json"]), indent=1).encode()
    mine = {"a.wav": bytes(28845), "é.wav.json": corrected, "bad.wav": b"1", "long.wav": b"2"}
    make({f"out/{name}": data for name, data in mine.items()})
    assert batch(*LABELLED, status=1) == (0, 0, 4)
    assert contents().items() >= mine.items()
