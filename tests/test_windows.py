"""What only Windows can show. Under `make test-windows`, its sound card is a recorded null sink."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
from live.music import locate, messages_in
from live.rig import Command
from pieces import BLIP, ENDLESS, RATE, TUNE, make, manifest, names_in, render
from systems import CACHE_VARIABLE, WINDOWS
from waiting import until

from gcnsynth.files import atomic
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.desk import state
from gcnsynth.live.desk.desk import Desk
from gcnsynth.live.keyboard import journal
from gcnsynth.live.keyboard.midi_process import MidiRequest
from gcnsynth.terminal.keys import LEFT, RIGHT

pytestmark = pytest.mark.skipif(not WINDOWS, reason="needs Windows")


def test_the_cpu_is_found_without_the_registry_the_path_or_a_cache(tmp_path):
    code = "from gcnsynth.backends.opencl.program import *; print(find_devices('cpu')[0].platform)"
    bare = os.environ | {"PATH": "", CACHE_VARIABLE: str(tmp_path / "月")}
    assert "Intel" in subprocess.check_output([sys.executable, "-c", code], env=bare, text=True)


def test_a_backslash_ends_a_folder(command):
    make({"in/a.mid": BLIP})
    command("tune.mid", "-o", "out\\", "--tail", 0)
    command("in\\*.MID", "-o", "odd.wav\\", "--tail", 0)
    assert names_in(Path("out")) == ["manifest.jsonl", "tune.wav"]
    assert names_in(Path("odd.wav")) == ["a.wav", "manifest.jsonl"]


def test_a_batch_from_another_drive_is_resumed(batch, command):
    with tempfile.TemporaryDirectory(dir=Path(__file__).parent) as folder:
        if Path(folder).drive == Path.cwd().drive:
            pytest.skip("needs the checkout and the temporary folder on two drives")
        shutil.copy("tune.mid", folder)
        assert [batch(folder, "--tail", 0) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
        assert Path(manifest(Path("out"))["tune.wav"]["source"]) == Path(folder, "tune.mid")
        assert "each drive" in command(folder, "tune.mid", "-o", "out\\", status=1)[0]


def test_an_output_that_a_player_has_open_is_refused_before_the_work(command, here):
    make({"a.wav": b"earlier"})
    with Path("a.wav").open("rb"):
        (line,) = command("tune.mid", "-o", "a.wav", status=1)
    assert "a.wav: another program has it open" in line
    assert names_in(here) == ["a.wav", "tune.mid"] and Path("a.wav").read_bytes() == b"earlier"


def test_a_virus_scanner_that_reads_a_new_file_is_waited_for(here):
    with atomic.replacing(Path("a.wav")) as file:
        file.write(b"new")
        threading.Timer(0.2, Path(file.name).open("rb").close).start()  # noqa: SIM115
    assert Path("a.wav").read_bytes() == b"new"


def test_a_title_that_the_code_page_lacks_can_be_piped(here):
    make({"月.mid": BLIP})
    said = subprocess.check_output([sys.executable, "-m", "gcnsynth", "info", "月.mid"])
    assert b"\\u6708.mid" in said or "月.mid".encode() in said


@pytest.fixture
def heard():
    """Returns all that the sound card has played since the test began."""
    if not (sink := os.environ.get("GCNSYNTH_TEST_SINK")):
        pytest.skip("needs the null sink of `make test-windows`")
    with Path(sink).open("rb") as file:
        start = file.seek(0, os.SEEK_END) // 8 * 8

        def audio():
            file.seek(start)
            data = file.read()
            return np.frombuffer(data, np.float32, len(data) // 8 * 2).reshape(-1, 2)

        yield audio


def run(*words):
    return Command(os.environ, *words, "--backend", "cpu")


def test_play_sounds_as_the_render_does(here, heard):
    with run("play", "*.mid", "--tail", 0.5) as command:
        assert command.finish() == 0
    assert "WASAPI" in command.said
    # A busy machine may leave a gap, so each tenth of a second is sought by itself.
    parts = np.split(render(TUNE, tail=0.5)[: 3 * RATE // 2], 15)
    places = [at for part in parts if (at := locate(part, heard(), 1e-6)) is not None]
    assert len(places) >= 12 and places == sorted(places)


def test_ctrl_c_ends_play_and_its_processes(here, heard):
    make({"long.mid": ENDLESS})
    with run("play", "long.mid") as command:
        until(lambda: heard().any(), "sound")
        assert command.interrupt() == 130


def test_live_records_until_ctrl_c(here, heard):
    with run("live", "--record", "take.wav") as command:
        command.expect("gcnsynth: ready")
        until(lambda: Path("take.wav").stat().st_size > RATE, "the recording")
        assert command.interrupt() == 130
    assert soundfile.info("take.wav").frames > RATE / 6


def test_the_windows_keys_are_heard_and_kept_and_the_open_take_can_be_deleted(heard):
    said = []
    with Desk(state.load(), (AudioRequest(), MidiRequest()), said.append, backend="cpu") as desk:
        keys = desk.screen_keys()

        def play(key):
            keys.play(0, 0x90, key, 90)
            until(lambda: desk.step() or struck(key), said.copy)

        def struck(key):
            return any((0x9E, key, 90) in messages_in(take) for take in journal.takes())

        until(lambda: desk.step() or desk.connection.ready, said.copy)
        play(60)
        until(lambda: heard().any(), "sound")
        desk.delete_take(journal.takes()[0])
        assert journal.takes() == []
        play(62)
    assert len(journal.takes()) == 1


CONSOLE = """
import ctypes, msvcrt, os, struct
from gcnsynth.terminal.keys import controls

os.dup2(os.open("CONIN$", os.O_RDWR), 0)
console, count = ctypes.c_void_p(msvcrt.get_osfhandle(0)), ctypes.c_ulong()
with controls() as keys:
    # Each key's virtual code, scan code, letter and flags: right, the number pad's left, and q.
    for key in (0x27, 0x4D, 0, 0x100), (0x25, 0x4B, 0, 0), (0x51, 0x10, ord("q"), 0):
        record = struct.pack("<IiHHHHI", 1, True, 1, *key)
        ctypes.windll.kernel32.WriteConsoleInputW(console, record, 1, ctypes.byref(count))
    print(keys())
"""


def test_a_consoles_keys_are_read():
    command, hidden = [sys.executable, "-c", CONSOLE], subprocess.CREATE_NO_WINDOW
    said = subprocess.check_output(command, creationflags=hidden, text=True)
    assert said.strip() == str([RIGHT, LEFT, "q"])
