"""A real JACK server, with a recorder and keyboards in this process and gcnsynth in another."""

import contextlib
import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import deque
from pathlib import Path

import numpy as np
import systems
from waiting import TIMEOUT_S, until

from gcnsynth.system.process import quiet

JACK_FOLDER = Path("/dev/shm")


def missing():
    """Why this machine cannot run the rig, or None."""
    if sys.platform != "linux" or not shutil.which("jackd"):
        return "needs jackd on Linux (Debian: jackd2)"
    if not ctypes.util.find_library("portaudio"):
        return "needs PortAudio (Debian: libportaudio2)"
    return None


def environment(server_name):
    """Variables under which libjack reaches that server and no other, and ALSA no desktop's."""
    desktop = {"PULSE_SERVER": "unix:/dev/null", "PIPEWIRE_REMOTE": "/dev/null"}
    return (
        os.environ
        | (desktop if sys.platform == "linux" else {})
        | {
            "JACK_DEFAULT_SERVER": server_name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
    )


@contextlib.contextmanager
def the_only_rig():
    """Wait until no other process has a rig.

    libjack names a client's socket after the client and the user, but not the server. Two
    clients of one name that open at once, like PortAudio's, both fail, even on separate servers.
    """
    import fcntl

    with (JACK_FOLDER / f"gcnsynth-rig-{os.getuid()}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("waiting for another test's or benchmark's JACK rig", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Server:
    """A `patient` one waits for its clients, so that no load can lose a frame or a message."""

    def __init__(self, rate=48000, period=1024, patient=True):
        self.name, self.rate, self.period = f"gcnsynth-{uuid.uuid4().hex[:12]}", rate, period
        self.env = environment(self.name)
        self._argv = ["jackd", "-n", self.name, "-R", *(["-S", "-t", "2000"] if patient else [])]
        self._argv += ["-d", "dummy", "-r", str(rate), "-p", str(period)]
        if shutil.which("setpriv"):  # jackd leaves its session, and would outlive a killed test
            self._argv[:0] = "setpriv", "--pdeathsig", "TERM"
        self._clients, self.process = [], None

    def _start(self):
        import jack

        self.process = subprocess.Popen(
            self._argv, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

        def answers():
            assert self.process.poll() is None, "jackd does not start"
            with quiet(), contextlib.suppress(jack.JackOpenError):
                return self.client("probe")

        until(answers, "jackd").close()

    def client(self, name):
        import jack

        self._clients.append(jack.Client(name, servername=self.name, no_start_server=True))
        return self._clients[-1]

    def close_clients(self):
        while self._clients:
            self._clients.pop().close()

    def _terminate(self):
        if self.process:
            self.process.terminate()
            self.process.wait(TIMEOUT_S)

    def _stop(self):
        self.close_clients()
        self._terminate()
        if self.process.returncode:
            # A machine has eight slots for servers, and only a clean exit gives one back.
            self._start()
            self._terminate()
        for left_by_a_kill in JACK_FOLDER.glob(f"jack_sem.*_{self.name}_*"):
            left_by_a_kill.unlink()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(the_only_rig())
            stack.callback(self._terminate)  # after a failed start too
            self._start()
            stack.callback(self._stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class Recorder:
    """A JACK client that PortAudio lists as the sound device "recorder"."""

    def __init__(self, server, name="recorder"):
        self.client = client = server.client(name)
        self.rate = server.rate
        self.ports = [client.inports.register(side) for side in ("left", "right")]
        self.cycles = []  # each one's first frame, and its audio
        client.set_process_callback(self._process)
        client.activate()

    def _process(self, _frames):
        audio = np.stack([port.get_array() for port in self.ports], axis=1)
        self.cycles.append((self.client.last_frame_time, audio))

    def audio(self, since=0):
        """All that was heard from a cycle on."""
        return np.concatenate([np.empty((0, 2), np.float32), *(a for _, a in self.cycles[since:])])

    def take(self, seconds):
        """The next seconds."""
        first, frames = len(self.cycles), round(seconds * self.rate)
        until(lambda: (len(self.cycles) - first) * self.client.blocksize >= frames, "audio")
        return self.audio(first)[:frames]

    def wait_for_sound(self, over=1e-3):
        seen = len(self.cycles)
        until(lambda: any(np.abs(a).max() > over for _, a in self.cycles[seen:]), "sound")

    def wait_for_silence(self, under=1e-4, within_s=4):
        """The limit is in seconds of audio, which load does not stretch."""
        for _ in range(within_s * 10):
            if np.abs(self.take(0.1)).max() <= under:
                return
        raise AssertionError("the sound goes on")


class Keyboard:
    """A JACK client with one MIDI output. `sent` has each message with its frame."""

    def __init__(self, server, name="Test Keys"):
        self.client = client = server.client(name)
        self.port = client.midi_outports.register("out")
        self.sent = []
        self._scripts, self._due = deque(), deque()
        self._busy = False
        client.set_process_callback(self._process)
        client.activate()

    def _process(self, frames):
        first, due = self.client.last_frame_time, self._due
        self.port.clear_buffer()
        if not due and self._busy:
            self._busy = False
            self._scripts.popleft()
        if not due and self._scripts:
            self._busy, self._origin = True, first
            due.extend(self._scripts[0])
        while due and self._origin + due[0][0] < first + frames:
            frame, message = due.popleft()
            frame += self._origin
            self.port.write_midi_event(max(0, frame - first), message)
            self.sent.append((max(frame, first), message))

    def start(self, script):
        """Send pairs of a frame, counted from the next cycle, and a message."""
        self._scripts.append(script)

    @property
    def done(self):
        return not self._scripts

    def play(self, script):
        self.start(script)
        time.sleep(script[-1][0] / self.client.samplerate)
        until(lambda: self.done, "the keyboard")

    def send(self, *messages):
        self.play([(0, message) for message in messages])

    def unplug(self):
        self.client.close()


class Command:
    """gcnsynth in a process group of its own. `prelude` is Python that runs before it."""

    def __init__(self, env, *words, prelude="", terminal=False, cwd=None):
        self._site = tempfile.TemporaryDirectory()
        if prelude and sys.platform != "linux":  # Its children are not forked, and need it too.
            Path(self._site.name, "sitecustomize.py").write_text(prelude, encoding="utf-8")
            folders = filter(None, [self._site.name, env.get("PYTHONPATH")])
            env, prelude = env | {"PYTHONPATH": os.pathsep.join(folders)}, ""
        if terminal:
            self.terminal, theirs = os.openpty()
            prelude += "\nimport fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)"
            env, self._output = env | {"TERM": "xterm", "COLUMNS": "100"}, self.terminal
        else:
            self._output, theirs = os.pipe()
        code = f"{prelude}\nfrom gcnsynth.cli.main import main\nraise SystemExit(main())"
        self.process = subprocess.Popen(
            [sys.executable, "-c", code, *map(str, words)],
            env=env,
            cwd=cwd,
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self._bytes, self._seen = b"", 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):  # how a terminal ends
            while data := os.read(self._output, 65536):
                self._bytes += data

    @property
    def said(self):
        return self._bytes.decode(errors="replace")

    def expect(self, text):
        """Wait until it says this, after whatever was last expected."""

        def found():
            alive = self._reader.is_alive()
            at = self.said.find(text, self._seen)
            assert at >= 0 or alive, f"it ended without {text!r}:\n{self.said}"
            return at + 1

        self._seen = until(found, lambda: f"{text!r} in:\n{self.said}") + len(text) - 1

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def signal(self, number):
        """To the whole group, as a terminal does it."""
        systems.send(self.process, number, group=True)

    def finish(self):
        """The exit status, once every process of the command has let go of its output."""
        status = self.process.wait(TIMEOUT_S)
        self._reader.join(TIMEOUT_S)
        assert not self._reader.is_alive(), "a child process lives on"
        assert "Traceback" not in self.said, self.said
        return status

    def interrupt(self):
        self.signal(signal.SIGINT)
        return self.finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._reader.is_alive() and self.process.poll() is None:
            self.signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
        if self.process.poll() is None:
            self.signal(systems.KILL)
        self.process.wait()
        self._reader.join(10)
        os.close(self._output)
        self._site.cleanup()


def onsets(recorder, strikes, window):
    """For each strike's frame, the frames until the sound rises out of silence, or None."""
    cycles = list(recorder.cycles)
    frames = np.concatenate([first + np.arange(len(audio)) for first, audio in cycles])
    size = np.concatenate([np.abs(audio).max(axis=1) for _, audio in cycles])
    delays = []
    for strike in strikes:
        part = slice(*frames.searchsorted([strike, strike + window]))
        loud = np.flatnonzero(size[part] > 0.01 * size[part].max(initial=1e-3))
        delays.append(int(frames[part][loud[0]] - strike) if len(loud) else None)
    return delays
