"""What the command does in place of a shell, on Windows. Elsewhere that system is pretended."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from pieces import BLIP, make, names_in

from gcnsynth import preset
from gcnsynth.cli import shell
from gcnsynth.cli.main import main


@pytest.fixture
def windows(here, monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    make(dict.fromkeys(["in/[live] a.mid", "in/b.mid", "in/deep/c.mid", "in/.d.mid"], BLIP))


@pytest.mark.parametrize(
    ("pattern", "outputs"),
    [
        ("in/*.mid", ["[live] a.wav", "b.wav"]),
        ("in/?.mid", ["b.wav"]),
        ("in/[live]*", ["[live] a.wav"]),
        ("in/**/?.mid", ["b.wav", "deep/c.wav"]),
    ],
)
def test_wildcards_name_a_batch(windows, batch, pattern, outputs):
    batch(pattern, "--tail", 0)
    assert names_in(Path("out")) == [*outputs, "manifest.jsonl"]


@pytest.mark.parametrize("name", ["render", "play", "info", "labels"])
def test_a_wildcard_that_matches_nothing_is_named(windows, capsys, name):
    assert main([name, "*.midi"]) == 1
    assert capsys.readouterr().err == "gcnsynth: *.midi: no file has such a name\n"


def test_elsewhere_a_star_is_a_letter(here, monkeypatch, capsys):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="linux"))
    assert main(["info", "*.mid"]) == 1
    assert not capsys.readouterr().out


def test_a_backslash_before_a_closing_quote(windows, command):
    assert shell.as_typed('my out"') == "my out\\"
    assert shell.as_typed('description="mine"') == 'description="mine"'
    (line,) = command("tune.mid", "-o", 'my out" --labels', status=1)
    assert line.endswith('write "my out/"')


def test_a_name_is_quoted_as_windows_would_have_it(windows):
    assert [shell.quoted(name) for name in (r"C:\a.mid", "it's.mid")] == [
        r"C:\a.mid",
        '"it\'s.mid"',
    ]


def test_a_preset_that_powershell_has_saved(here, capfd):
    assert main(["presets", "felt"]) == 0
    Path("mine.toml").write_bytes(capfd.readouterr().out.replace("\n", "\r\n").encode("utf-16"))
    assert preset.load("mine.toml") == preset.load("felt")
