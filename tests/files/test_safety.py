"""Whatever goes wrong, there is one clear line, and no file is lost or left half written."""

import os
import stat
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from midi.builders import smf
from pieces import BLIP, ENDLESS, TUNE, make, names_in, writing_in
from systems import (
    CTRL_C,
    KILL,
    LINKS,
    TERMINATE,
    WINDOWS,
    needs_any_name,
    needs_links,
    not_on_windows,
    send,
)
from waiting import until

from gcnsynth.cli import render_one
from gcnsynth.errors import OutputError
from gcnsynth.files import atomic


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("tune.mid -o no/a.wav", "folder"),
        ("tune.mid -o a.wav --plot no/a.png", "folder"),
        ("tune.mid -o tune.mid/a.wav", str(Path("tune.mid/a.wav"))),
        (f"tune.mid -o {'a' * 300}.wav", "too long"),
        ("tune.mid -o a.txt", ".flac"),
        ("tune.mid -o a.wav --type mp3", "--type"),
        ("tune.mid -o a.flac --format float", "pcm24"),
        ("tune.mid -o a.ogg --format pcm16", "--format"),
        ("tune.mid -o a.mp3 --rate 96000", "44100"),
        ("tune.mid -o a.flac --rate 96001", "multiples"),
        ("tune.mid -o - --type mp3", "WAV"),
        ("tune.mid --rate 4000", "8000"),
        ("tune.mid --normalize --gain 3", "--gain"),
        ("tune.mid --start 9", "ends at"),
        ("tune.mid --speed 0", "speed"),
        ("tune.mid --set hammer.hardnes=2", "hardness"),
        ("tune.mid --plot a.jpg", ".png"),
        ("tune.mid -o - --labels", "--labels"),
        ("missing.mid", "No such file"),
        ("missing.mid -o out/", "missing.mid: " if WINDOWS else "No such file"),
        ("-", "-o"),
        (".", "-o DIR/"),
        (". -o a.wav", "-o DIR/"),
        (". -o tune.mid", "-o DIR/"),
        (". -o out/ --plot a.png", "--plot"),
        (". -o out/ --speed 0", "speed"),
        (". -o out/ --preset none", "none"),
        ("tune.mid - -o out/", "standard input"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_gets_one_line_before_any_rendering(command, words, cause):
    (line,) = command(*words.split(), status=1)
    assert cause in line
    assert list(Path().iterdir()) == [Path("tune.mid")]


@pytest.mark.parametrize("data", [b"", b"text", smf("", division=0), smf("00 ff5103000000")])
def test_a_refused_file_leaves_no_output(command, here, data):
    Path("tune.mid").write_bytes(data)
    (line,) = command("tune.mid", status=1)
    assert line.startswith("gcnsynth: tune.mid: ")
    assert names_in(here) == ["tune.mid"]


def test_without_a_name_the_file_is_made_here_and_replaces_nothing(command, here):
    Path("sub").mkdir()
    Path("tune.mid").rename("sub/op.27.mid")
    assert "op.27.wav" in command("sub/op.27.mid")[-1]
    Path("op.27.wav").write_text("a recording")
    assert "--overwrite" in command("sub/op.27.mid", status=1)[0]
    assert Path("op.27.wav").read_text() == "a recording"
    command("sub/op.27.mid", "--overwrite")
    assert Path("op.27.wav").read_bytes()[:4] == b"RIFF"


@pytest.mark.parametrize("link", [os.link, pytest.param(os.symlink, marks=needs_links)])
def test_an_output_never_replaces_its_input(command, link):
    for name in "a.wav", "a.png", "b.wav.json":
        link("tune.mid", name)
    for words in (
        "tune.mid -o a.wav",
        "a.wav -o a.wav",
        "a.wav --overwrite",
        "tune.mid -o tune.mid --type wav",
        "tune.mid -o b.wav --plot a.png",
        "tune.mid -o b.wav --labels",
    ):
        assert "is the input" in command(*words.split(), status=1)[0]
    assert Path("tune.mid").read_bytes() == Path("a.wav").read_bytes() == TUNE


@pytest.mark.parametrize("name", ["child.toml", "base.toml", "root.toml", "base.scl", "set.scl"])
def test_an_output_never_replaces_a_file_of_the_preset(command, name):
    files = {
        "child.toml": b'extends = "base.toml"',
        "base.toml": b'extends = "root.toml"\ntuning.scala = "base.scl"',
        "root.toml": b"seed = 1",
    } | dict.fromkeys(["base.scl", "set.scl"], b"semitones\n1\n100.0\n")
    make(files)
    words = "tune.mid", "--preset", "child.toml", "--set", "tuning.scala=set.scl", "--overwrite"
    for link in "a.png", "b.wav.json":
        (os.symlink if LINKS else os.link)(name, link)
    for output in f"{name} --type wav", "a.wav --plot a.png", "b.wav --labels":
        assert "is the input" in command(*words, "-o", *output.split(), status=1)[0]
    assert Path(name).read_bytes() == files[name]


@pytest.mark.parametrize("words", [[], ["--labels"]])
def test_old_labels_are_neither_replaced_nor_left_beside_new_audio(command, here, words):
    command("tune.mid", "-o", "a.wav", "--labels")
    audio, labels = Path("a.wav").read_bytes(), Path("a.wav.json").read_bytes()
    make({"tune.mid": BLIP})
    (line,) = command("tune.mid", "-o", "a.wav", *words, status=1)
    assert "a.wav.json" in line and "--overwrite" in line
    with room_for(1000):
        command("tune.mid", "-o", "a.wav", "--overwrite", *words, status=1)
    assert (Path("a.wav").read_bytes(), Path("a.wav.json").read_bytes()) == (audio, labels)
    command("tune.mid", "-o", "a.wav", "--overwrite", *words)
    if words:
        assert b'"key": 72' in Path("a.wav.json").read_bytes()
    else:
        assert names_in(here) == ["a.wav", "tune.mid"]


def test_json_that_holds_no_labels_is_not_removed(command):
    make({"a.wav.json": b'{"composer": "me"}'})
    command("tune.mid", "-o", "a.wav", "--overwrite")
    assert Path("a.wav.json").read_bytes() == b'{"composer": "me"}'


@pytest.mark.parametrize("name", ["tune.wav", "tune.wav.json"])
def test_a_file_that_appears_during_the_rendering_is_kept(command, here, monkeypatch, name):
    monkeypatch.setattr(render_one._Reporter, "opened", lambda *_: make({name: b"mine"}))
    assert name in command("tune.mid", "--labels", status=1)[-1]
    assert names_in(here) == ["tune.mid", name] and Path(name).read_bytes() == b"mine"


def test_the_next_render_removes_a_killed_ones_parts_but_not_a_running_ones(spawn, command, here):
    make({"long.mid": ENDLESS})
    process = spawn("long.mid", "-o", "a.wav", "--labels")
    until(lambda: writing_in(here))
    command("tune.mid", "-o", "a.wav", "--duration", 0)
    assert len(list(here.glob(".*.part"))) == 2
    send(process, KILL)
    process.wait()
    for part in here.glob(".*.part") if WINDOWS else ():  # where a closed part gets a minute
        os.utime(part, (0, part.stat().st_mtime - 61))
    command("tune.mid", "-o", "b.wav", "--duration", 0)
    assert names_in(here) == ["a.wav", "b.wav", "long.mid", "tune.mid"]


def test_a_part_from_another_machine_gets_a_day(here):
    new, old = (f".gcnsynth-00000000-00000000-{digit * 16}.part" for digit in "01")
    make(dict.fromkeys([new, old, ".mine.part"], b""))
    for name in old, ".mine.part":
        os.utime(name, (0, 0))
    atomic.sweep([Path("a.wav")])
    assert names_in(here) == [new, ".mine.part", "tune.mid"]


def test_an_output_never_replaces_standard_input(spawn):
    Path("tune.mid").rename("a.wav")
    with Path("a.wav").open("rb") as file:
        assert spawn("-", "-o", "a.wav", stdin=file).wait() == 1
    assert Path("a.wav").read_bytes() == TUNE


@not_on_windows("umask")
def test_permissions_are_normal_and_links_are_followed(command):
    earlier = os.umask(0o027)
    try:
        command("tune.mid", "-o", "a.wav")
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(Path("a.wav").stat().st_mode) == 0o640
    Path("a.wav").chmod(0o604)
    Path("link.wav").symlink_to("a.wav")
    command("tune.mid", "-o", "link.wav", "--duration", 0)
    assert Path("link.wav").is_symlink() and Path("a.wav").stat().st_size < 100
    assert stat.S_IMODE(Path("a.wav").stat().st_mode) == 0o604


@needs_any_name
def test_the_longest_name_and_undecodable_names_work(command):
    for name in "a" * 251 + ".wav", os.fsdecode(b"caf\xe9.wav"):
        command("tune.mid", "-o", name, "--duration", 0)
        assert Path(name).is_file()


def test_devices_are_written_not_replaced(command, here):
    command("tune.mid", "-o", os.devnull)
    assert Path(os.devnull).is_char_device()
    if sys.platform == "linux":
        assert "No space left" in command("tune.mid", "-o", "/dev/full", status=1)[-1]
    assert names_in(here) == ["tune.mid"]


@contextmanager
def room_for(size):
    """Writes past this size fail, as on a full disk."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_a_full_disk_leaves_the_earlier_file(command, here, kind):
    path = Path(f"a.{kind}")
    command("tune.mid", "-o", path)
    earlier = path.read_bytes()
    for size in 1000, len(earlier) // 2, len(earlier) - 1:
        with room_for(size):
            said = command("tune.mid", "-o", path, status=1)
        assert said[1:] == [f"gcnsynth: {path}: File too large"]
        assert path.read_bytes() == earlier
        assert names_in(here) == [path.name, "tune.mid"]


def test_replacing_is_all_or_nothing(here):
    path = Path("tune.mid")
    with pytest.raises(KeyboardInterrupt), atomic.replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(OutputError, match="directory"), atomic.replacing(here):
        pass
    with atomic.replacing(path) as file:
        file.write(b"new")
        assert path.read_bytes() == TUNE
    assert path.read_bytes() == b"new" and names_in(here) == ["tune.mid"]


@pytest.mark.parametrize("number", [CTRL_C, TERMINATE])
def test_a_signal_leaves_the_earlier_file(spawn, here, number):
    Path("tune.mid").write_bytes(ENDLESS)
    Path("a.wav").write_text("earlier")
    process = spawn("tune.mid", "-o", "a.wav")
    until(lambda: writing_in(here))
    send(process, number)
    assert process.wait() == 128 + number
    assert len(process.stderr.readlines()) == 1
    assert Path("a.wav").read_text() == "earlier"
    assert names_in(here) == ["a.wav", "tune.mid"]


@not_on_windows("pseudo-terminal that Python opens")
def test_a_terminal_gets_a_bar_with_the_name_as_text_and_no_audio(spawn):
    Path("[bold]:x:.mid").write_bytes(ENDLESS)
    ours, theirs = os.openpty()
    assert spawn("tune.mid", "-o", "-", stdout=theirs).wait() == 1
    process = spawn(
        "[bold]:x:.mid", "-o", os.devnull, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    while b"%" not in shown:
        shown += os.read(ours, 4096)
    send(process, CTRL_C)
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    assert b"[bold]:x:.mid" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back
