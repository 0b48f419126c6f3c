"""What the live benchmarks share. The JACK rig itself is that of the tests."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from live import rig  # noqa: E402

from gcnsynth import midi  # noqa: E402

RATE = 48000
SOUND_FONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")

# What a benchmark plays is kept as a user's would be, but not among the user's takes.
_DATA = tempfile.TemporaryDirectory()
os.environ["XDG_DATA_HOME"] = _DATA.name


def add_options(parser, duration_s):
    parser.add_argument("--duration", type=float, default=duration_s, metavar="S")
    parser.add_argument("--period", type=int, default=128, metavar="FRAMES")
    parser.add_argument("--backend", default="cpu")


def server(args):
    """A server as musicians run it, which waits for nobody."""
    print(f"JACK at {RATE} Hz, {args.period} frames; load average {os.getloadavg()[0]:.2f}")
    return rig.Server(RATE, args.period, patient=False)


def live_words(args, audio):
    return "live", "--audio", audio, "--midi-api", "jack", "--backend", args.backend


@contextlib.contextmanager
def gcnsynth(server, args, *words, audio="recorder"):
    """`gcnsynth live`, ready to play."""
    with rig.Command(server.env, *live_words(args, audio), *words) as command:
        command.expect("gcnsynth: ready")
        yield command


@contextlib.contextmanager
def fluidsynth(server):
    """FluidSynth with its defaults, ready to play."""
    argv = "fluidsynth", "-q", "-a", "jack", "-m", "jack", "-r", str(RATE), SOUND_FONT
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(argv, env=server.env, stdin=pipe, stdout=pipe, stderr=null) as process:
        process.stdin.write(b"echo ready\n")
        process.stdin.flush()
        if not any(b"ready" in line for line in process.stdout):
            sys.exit("FluidSynth does not start")
        yield process


def script_of(path, seconds=None):
    """A file's messages by frame, for `rig.Keyboard`, and then all notes and pedals off."""
    music = midi.load(path)
    end = min(seconds or music.duration, music.duration)
    pairs = zip(music.times.tolist(), music.messages.tolist(), strict=True)
    script = [(round(time * RATE), bytes(message)) for time, message in pairs if time <= end]
    return script + [(round(end * RATE), (0xB0 | c, n, 0)) for c in range(16) for n in (121, 123)]


def report(what, figure, target, met):
    print(f"{what}: {figure} (target: {target}) {'met' if met else 'MISSED'}")
