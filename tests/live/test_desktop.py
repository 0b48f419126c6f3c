"""`live`, `play` and `gui` behind real PipeWire and PulseAudio servers, which record them.

Keys come through a JACK server, as ALSA's MIDI needs hardware. These servers wait for nobody, so
load can cost a buffer. A check of the audio therefore has several tries, and one must be exact.
"""

import re
import shutil
import signal
import sys

import numpy as np
import pytest
import soundfile
from live.desktop import PipeWire, PulseAudio, library
from live.music import HUSH, PEDAL_DOWN, locate, off, on, trimmed, write_midi
from live.rig import Command
from waiting import until

import gcnsynth

pytestmark = pytest.mark.parametrize("server", [{"patient": False}], indirect=True, ids=[""])

TRIES = 5
LIVE = "live", "--midi-api", "jack", "--backend", "cpu", "--dry", "--record", "take.wav"
LENGTHENED = "did not keep time; the buffer is now"
SERVERS = {
    "PipeWire in a virtual machine": lambda: PipeWire(least=1024),
    "PipeWire at 96 kHz": lambda: PipeWire(96000, least=32),
    "pipewire-pulse": lambda: PipeWire(least=1024, plugin="pulse"),
    "PulseAudio": PulseAudio,
}
# It strikes a key twice a second, as a client of PipeWire's JACK that leaves the quantum alone.
PIPEWIRE_KEYBOARD = """
import os, time, types
os.environ["PIPEWIRE_PROPS"] = "{ node.lock-quantum = false }"
import jack
from live.rig import Keyboard
keyboard = Keyboard(types.SimpleNamespace(client=jack.Client))
while True:
    keyboard.send((0x90, 57, 90))
    time.sleep(0.5)
"""


@pytest.fixture
def start(server, stack):
    def start(desktop):
        if reason := desktop.missing():
            pytest.skip(reason)
        desktop.jack = server.name
        return stack.enter_context(desktop)

    return start


@pytest.fixture
def run(stack, tmp_path):
    def run(desktop, *words, **options):
        return stack.enter_context(Command(desktop.env, *words, cwd=tmp_path, **options))

    return run


@pytest.fixture
def check_heard(keyboard, tmp_path):
    """Half a second of a note must reach the sink unbroken, as the take has it in 24 bits."""

    def check(desktop):
        for _ in range(TRIES):
            keyboard.send(HUSH, on(57))
            desktop.wait(0.9)
            heard = desktop.audio()[-desktop.rate // 2 :]
            desktop.wait(0.3)  # for the take to be written
            take = soundfile.read(tmp_path / "take.wav", dtype="float32")[0]
            if np.abs(heard).max() > 1e-3 and locate(heard, take, 2**-23) is not None:
                return
        raise AssertionError("the sink has not had what the piano played")

    return check


@pytest.fixture
def piece(tmp_path):
    events = [(0, PEDAL_DOWN), (0, on(48)), (0.1, on(64)), (0.3, off(48)), (0.5, off(64))]
    return write_midi(tmp_path / "piece.mid", events)


@pytest.mark.parametrize("kind", SERVERS)
def test_live_plays_at_the_servers_rate_from_the_start(start, run, check_heard, kind):
    desktop = start(SERVERS[kind]())
    command = run(desktop, *LIVE)
    command.expect(f"playing through default (ALSA) at {desktop.rate} Hz")
    command.expect("ready")
    check_heard(desktop)
    assert command.interrupt() == 130
    assert LENGTHENED not in command.said


@pytest.mark.parametrize("kind", ["PipeWire in a virtual machine", "PulseAudio"])
def test_play_equals_the_render(start, run, piece, kind):
    desktop = start(SERVERS[kind]())
    render = trimmed(gcnsynth.render(piece, tail=0.1, backend="cpu"))

    def exact():
        since = desktop.frames
        assert run(desktop, "play", piece, "--tail", 0.1, "--backend", "cpu").finish() == 0
        desktop.wait(0.3)
        return np.array_equal(trimmed(desktop.audio(since)), render)

    assert any(exact() for _ in range(TRIES))


def test_a_buffer_grows_to_the_quantum_at_the_start_and_later(start, run, check_heard):
    desktop = start(PipeWire(least=1024))
    command = run(desktop, *LIVE, "--buffer", 64)
    command.expect("PipeWire's quantum needs a buffer of 512 frames")
    command.expect("ready")
    desktop.set("force-quantum", 4096)
    command.expect(f"{LENGTHENED} 2048 frames")
    check_heard(desktop)
    desktop.process.send_signal(signal.SIGSTOP)
    assert command.finish() == 1
    assert "default (ALSA) has stopped" in command.said


def test_it_finds_a_period_without_the_servers_tools(start, run, check_heard):
    desktop = start(PipeWire(44100, least=1024))
    for tool in "pactl", "pw-metadata":
        (desktop.folder / tool).symlink_to(shutil.which("false"))
    desktop.env["PATH"] = f"{desktop.folder}:{desktop.env['PATH']}"
    command = run(desktop, *LIVE)
    command.expect(f"{LENGTHENED} 512 frames")
    check_heard(desktop)
    desktop.process.kill()
    assert command.finish() == 1
    assert "default (ALSA) has stopped" in command.said


def test_under_pw_jack_it_plays_beside_another_program(start, run, check_heard):
    if not (libjack := library("pipewire-0.3/jack/libjack.so.0")):
        pytest.skip("needs PipeWire's JACK")
    desktop = start(PipeWire(least=32))
    desktop.spawn("pacat", "--latency-msec=200", "/dev/zero")
    until(lambda: desktop.ask("pactl", "list", "short", "sink-inputs"), "the other program")
    folders = libjack.parent, desktop.env.get("LD_LIBRARY_PATH")
    desktop.env["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, folders)))  # as pw-jack does
    desktop.env["PYTHONPATH"] = ":".join(sys.path)
    desktop.spawn(sys.executable, "-c", PIPEWIRE_KEYBOARD)
    command = run(desktop, *LIVE)
    command.expect("listening to Test Keys:out")
    check_heard(desktop)
    assert command.interrupt() == 130
    assert LENGTHENED not in command.said


def test_the_window_plays_at_the_servers_rate_and_quantum(start, run, keyboard):
    pytest.importorskip("nicegui")
    desktop = start(PipeWire(least=1024))
    command = run(desktop, "gui", "--no-browser", "--midi-api", "jack", "--backend", "cpu")
    command.expect("playing through default (ALSA) at 48000 Hz")
    command.expect("ready")
    until(lambda: keyboard.send(on(57)) or np.abs(desktop.audio()).max() > 1e-3, "sound")
    assert LENGTHENED not in command.said


def test_a_device_that_races_is_refused(start, run):
    desktop = start(PulseAudio())
    (desktop.folder / "alsa.conf").write_text("pcm.default.type null\n")
    prelude = "from gcnsynth.live import output; output.LONGEST_BUFFER = 512"
    command = run(desktop, *LIVE, prelude=prelude)
    command.expect(f"{LENGTHENED} 512 frames")
    assert command.finish() == 1
    assert "default (ALSA) does not keep time with any buffer" in command.said


def test_the_server_and_its_missing_plug_in_are_named(start):
    desktop = start(PipeWire())
    desktop.set("force-rate", 88200)
    desktop.env["JACK_DEFAULT_SERVER"] = "absent"
    check = sys.executable, "-c", "from gcnsynth.cli import doctor; print(*doctor.check_audio())"
    assert "default (ALSA), through PipeWire at 88200 Hz" in desktop.ask(*check)
    (desktop.folder / "alsa.conf").write_text("pcm.default.type absent\n")
    assert re.search("PipeWire is running, but .* without pipewire-alsa", desktop.ask(*check))
