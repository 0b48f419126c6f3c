"""The examples in the README and in docs/*.md run, page by page, in a folder of stand-in files.

A `python` block is executed, and shares its names with the page's later blocks; one that imports
torch is only compiled where that is not installed. A `toml` block is a preset: it is saved under
the name in its first comment, and loaded. In a `sh` block each line that starts with `gcnsynth`
runs in bash or, for `play`, `live` and `gui`, on the JACK rig. A block marked `sh parse-only` needs
what no test has, such as a cluster, and goes only through the argument parser, as do the commands
of the developers' pages. Only `json` and `text` blocks are passed over.
"""

import io
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from unittest import mock

import mido
import numpy as np
import pieces
import pytest
import soundfile
from live import rig
from systems import not_on_windows

import gcnsynth
from docs import pages
from gcnsynth.cli.main import main

# Added to a command, to keep it short and on the rig's devices.
ADDED = {
    "bench": "--seconds 1",
    "export": "--layers 1 --dry --set board.resonance=0 --set strings.loss_db_s=60",
    "fit": "--rounds 0",
    "render": "--duration 5",
    "play": "--audio scarlett --duration 0.2 --tail 0",
    "gui": "--audio scarlett --midi-api jack --no-browser",
    "live": "--audio scarlett --midi-api jack",
}
SHELL = f"""
set -o pipefail
gcnsynth() {{ {shlex.quote(sys.executable)} -m gcnsynth "$@" $ADDED; }}
ffplay() {{ cat > heard.wav; test -s heard.wav; }}
"""


def song():
    """Two tracks, of which the second has a note on channel 10 too."""
    bass = pieces.piece(pieces.note(48, 0, 3), pieces.note(55, 0, 1, channel=9))
    file, other = (mido.MidiFile(file=io.BytesIO(data)) for data in (pieces.TUNE, bass))
    file.tracks += other.tracks
    file.save(file=(data := io.BytesIO()))
    return data.getvalue()


@pytest.fixture(scope="module")
def stand_ins():
    """The files that the examples name, with their contents."""
    steps = "".join(f"{1200 * step / 19:.3f}\n" for step in range(1, 20))
    files = {"song.mid": song(), "19-edo.scl": f"19 equal steps\n19\n{steps}".encode()}
    files |= dict.fromkeys(["one.mid", "two.mid", "maestro/2004/a.mid"], pieces.TUNE)
    notes = [pieces.render([(key, 70, 0, 2)], dry=True, tail=0.5) for key in (72, 84)]
    sounds = {"my-notes/C5.flac": notes[0], "my-notes/C6.flac": notes[1]}
    generator = np.random.default_rng(0)
    keys, starts = generator.integers(72, 80, 50), np.cumsum(generator.uniform(0.15, 0.3, 50))
    tune = pieces.piece(
        *(pieces.note(int(k), s, s + 0.1) for k, s in zip(keys, starts, strict=True))
    )
    files |= dict.fromkeys(["take.mid", "takes/one.mid"], tune)
    played = pieces.render(mido.MidiFile(file=io.BytesIO(tune)), tail=1)[:, 0]
    sounds |= dict.fromkeys(["take.flac", "takes/one.flac"], played)
    for name, audio in (sounds | {"notes.flac": np.vstack(notes)}).items():
        soundfile.write(data := io.BytesIO(), audio, pieces.RATE, format="FLAC")
        files[name] = data.getvalue()
    files["library.sfz"] = b"<region> sample=my-notes/C5.flac key=c5"
    return files


def blocks(page):
    return [token for token in pages.tokens(page) if token.type == "fence"]


def commands(block):
    """Each line of a shell block that calls gcnsynth, and its words after that name."""
    if block.info.split()[:1] == ["sh"]:
        for line in block.content.replace("\\\n", " ").splitlines():
            if line.startswith("gcnsynth "):
                yield line, shlex.split(line, comments=True)[1:]


def run_in_bash(line, added):
    env = rig.environment("no-server") | {"ADDED": added}
    done = subprocess.run(["bash", "-c", SHELL + line], env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


def run_on_the_rig(words):
    """`play` runs to its end, and `live` and `gui` until a note has been heard."""
    with rig.Server() as server:
        card, keyboard = rig.Recorder(server, "Scarlett"), rig.Keyboard(server, "Yamaha")
        with rig.Command(server.env, *words) as command:
            if words[0] != "play":
                command.expect("gcnsynth: ready")
                if "--virtual" in words:
                    (port,) = keyboard.client.get_ports("gcnsynth", is_midi=True, is_input=True)
                    keyboard.port.connect(port)
                keyboard.send([0x90, 60, 80])
                card.wait_for_sound()
                assert command.interrupt() == 130, command.said
            else:
                assert command.finish() == 0, command.said
        assert card.audio().any()


@not_on_windows("bash, for which the examples are written")
@pytest.mark.parametrize("page", pages.MANUAL, ids=pages.name)
def test_the_examples_run(page, stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pieces.make(stand_ins)
    names, missing = {}, None
    assert blocks(page), "each page of the manual opens with recipes"
    for block in blocks(page):
        if block.info == "python":  # the empty lines make a traceback point into the page
            code = compile("\n" * (block.map[0] + 1) + block.content, page, "exec")
            if "from torch" not in block.content or find_spec("torch"):
                exec(code, names)
        elif block.info == "toml":
            file = Path(re.match(r"# (\S+\.toml)", block.content)[1])
            file.write_text(block.content, encoding="utf-8")
            gcnsynth.preset.load(file)
        elif block.info != "sh":
            assert block.info in ("json", "text", "sh parse-only"), f"line {block.map[0] + 1}"
        else:
            for line, words in commands(block):
                added = ADDED.get(words[0], "")
                if words[0] not in ("play", "live", "gui"):
                    run_in_bash(line, added)
                elif not (missing := rig.missing()):
                    run_on_the_rig(words + added.split())
    if missing:
        pytest.skip(f"all but `play`, `live` and `gui` has run; the rig {missing}")


def test_every_command_on_any_page_parses():
    found = [words for p in pages.ALL for block in blocks(p) for _, words in commands(block)]
    assert found
    for words in found:
        with mock.patch(f"gcnsynth.cli.{words[0]}.run", return_value=0) as run:
            main(list(takewhile(lambda word: word not in ("<", ">", "|"), words)))
        assert run.called, words
