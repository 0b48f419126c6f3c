import re

import pytest

from gcnsynth.cli.main import COMMANDS, main
from gcnsynth.version import VERSION


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: gcnsynth {command}")


@pytest.mark.parametrize(
    "words", [["--\x1b[2J"], ["render", "a.mid", "--\x1b]0;x\x07"], ["render", "--s=\x9b2J\u202e"]]
)
def test_what_was_typed_cannot_control_the_terminal(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    error = capsys.readouterr().err.partition("error: ")[2]
    assert "--" in error and error.removesuffix("\n").isprintable()


def test_without_a_command(capsys):
    assert main([]) == main(["--version"]) == 0
    printed = capsys.readouterr().out
    assert all(command in printed for command in COMMANDS)
    assert printed.endswith(f"gcnsynth {VERSION}\n")


def test_bench_counts_only_what_it_computed(capsys):
    assert main(["bench", "--seconds", "1", "--buffer", "512"]) == 0
    printed = capsys.readouterr().out
    speed = float(re.search(r"all keys +(\d+) times", printed)[1])
    gflops, modes = map(float, re.search(r"(\d+) GFLOP/s in (\d+) modes", printed).groups())
    assert 20000 < modes < 40000
    assert gflops / (5 * modes * 48000 / 1e9) == pytest.approx(speed, abs=0.7)
