"""A private PipeWire or PulseAudio server as a desktop has it, and a recorder on its one sink.

Its sockets and settings, and ALSA's, are in a folder of its own. It opens no sound card.
"""

import contextlib
import ctypes.util
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
from live.rig import environment
from waiting import TIMEOUT_S, until

SINK = "speakers"
# Debian's pipewire-alsa conflicts with its pulseaudio, so .ci/run only unpacks it, under /opt.
# The variable is for trying another release, unpacked likewise.
_ROOTS = os.environ.get("PIPEWIRE_ROOT", "/opt/pipewire-alsa"), "/"
_NULL_SINK = f"""
context.objects = [
  {{ factory = metadata, args = {{ metadata.name = default }} }}
  {{ factory = adapter
    args = {{
      factory.name = support.null-audio-sink, media.class = Audio/Sink
      node.name = {SINK}, audio.position = [ FL FR ]
    }}
  }}
]
"""


def library(name):
    """The path of a plug-in, or None."""
    patterns = f"usr/lib*/{name}", f"usr/lib/*/{name}"
    return next((p for root in _ROOTS for each in patterns for p in Path(root).glob(each)), None)


class Desktop:
    """What both servers share. ALSA's default device leads to it through the `plugin`."""

    programs = ()

    def __init__(self, rate, plugin):
        self.rate, self._plugin = rate, plugin
        self.jack = "absent"  # the JACK server that its programs may reach
        self._library = library(f"alsa-lib/libasound_module_pcm_{plugin}.so")
        self._heard = bytearray()

    def missing(self):
        """Why this machine cannot run it, or None."""
        programs = *self.programs, "pactl", "parec", "pacat", "setpriv"
        if sys.platform != "linux" or not all(map(shutil.which, programs)):
            return f"needs Linux with {', '.join(programs)}"
        if not (self._library and ctypes.util.find_library("portaudio")):
            return f"needs PortAudio, and ALSA's {self._plugin} plug-in"
        return None

    def spawn(self, *argv, **options):
        """Start a program that does not outlast the server, or a killed test."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        argv = "setpriv", "--pdeathsig", "KILL", *map(str, argv)
        process = self._stack.enter_context(subprocess.Popen(argv, env=self.env, **quiet | options))
        self._stack.callback(process.kill)
        return process

    def ask(self, *argv):
        """What a program prints."""
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": TIMEOUT_S}
        return subprocess.run(list(map(str, argv)), check=False, **options).stdout

    def _isolate(self):
        # A socket's path is limited to about 100 bytes, which pytest's folders can exceed.
        self.folder = folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "alsa.conf").write_text(
            f'pcm_type.{self._plugin}.lib "{self._library}"\n'
            f"pcm.default.type {self._plugin}\npcm.{self._plugin}.type {self._plugin}\n"
        )
        theirs = "PULSE_", "PIPEWIRE_REMOTE", "PIPEWIRE_RUNTIME", "PIPEWIRE_QUANTUM", "DISPLAY"
        self.env = {k: v for k, v in environment(self.jack).items() if not k.startswith(theirs)}
        self.env |= dict.fromkeys(
            ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(folder)
        )
        self.env |= {
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": f"unix:{folder}/pulse/native",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        }

    def _record(self):
        form = "--format=float32le", f"--rate={self.rate}", "--channels=2", "--latency-msec=50"
        recorder = self.spawn("parec", "-d", f"{SINK}.monitor", *form, stdout=subprocess.PIPE)

        def read():
            with contextlib.suppress(OSError, ValueError):  # it has been closed
                while data := recorder.stdout.read1():
                    self._heard += data

        threading.Thread(target=read, daemon=True).start()
        until(lambda: self.frames, "the recorder")

    @property
    def frames(self):
        """How many the sink has played."""
        return len(self._heard) // 8

    def audio(self, since=0):
        """All that was heard from a frame on."""
        return np.frombuffer(self._heard[8 * since : 8 * self.frames], np.float32).reshape(-1, 2)

    def wait(self, seconds):
        """Until the sink has played so much more."""
        end = self.frames + seconds * self.rate
        until(lambda: self.frames >= end, "audio")

    def __enter__(self):
        with contextlib.ExitStack() as self._stack:
            self._isolate()
            self._start()
            until(
                lambda: f"Default Sink: {SINK}" in self.ask("env", "LC_ALL=C", "pactl", "info"),
                "the sink",
            )
            self._record()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class PipeWire(Desktop):
    """With WirePlumber's policy and pipewire-pulse. 1,024 is the `least` in a virtual machine."""

    programs = "pipewire", "pipewire-pulse", "wireplumber", "pw-metadata"

    def __init__(self, rate=48000, least=1024, plugin="pipewire"):
        super().__init__(rate, plugin)
        self._least = least

    def set(self, name, value):
        """Change one of the clock's settings."""
        assert "set property" in self.ask(
            "pw-metadata", "-n", "settings", 0, f"clock.{name}", value
        )

    def _start(self):
        (settings := self.folder / "pipewire/pipewire.conf.d").mkdir(parents=True)
        clock = f"default.clock.rate = {self.rate}, default.clock.allowed-rates = [ {self.rate} ]"
        (settings / "rig.conf").write_text(f"context.properties = {{ {clock} }}{_NULL_SINK}")
        self.process = self.spawn("pipewire")
        until(lambda: "clock.rate" in self.ask("pw-metadata", "-n", "settings"), "PipeWire")
        self.set("min-quantum", self._least)
        self.ask("pw-metadata", 0, "default.audio.sink", f'{{"name": "{SINK}"}}', "Spa:String:JSON")
        has_profiles = "--profile" in self.ask("wireplumber", "--help")  # from 0.5 on
        self.spawn("wireplumber", *(("-p", "policy") if has_profiles else ("-c", "policy.conf")))
        self.spawn("pipewire-pulse")


class PulseAudio(Desktop):
    """Its sink's rate is not the server's default of 44,100 Hz, as with most cards."""

    programs = ("pulseaudio",)

    def __init__(self, rate=48000):
        super().__init__(rate, "pulse")

    def _start(self):
        sink = f"module-null-sink sink_name={SINK} rate={self.rate} format=float32le norewinds=1"
        options = "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"
        self.process = self.spawn(
            "pulseaudio", *options, "-L", "module-native-protocol-unix", "-L", sink
        )
