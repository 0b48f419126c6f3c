"""The sound servers of Linux desktops, PipeWire and PulseAudio, asked through their own tools.

PortAudio reaches them through ALSA's plug-ins, which accept any rate and any period, and so tell
nothing of the server's.
"""

import os
import re
import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass

from gcnsynth.system.process import environment

_TIMEOUT_S = 2.0
_PLUGIN_QUANTUM_S = 64 / 48000  # PipeWire's plug-in takes no less at a time


@dataclass(frozen=True)
class SoundServer:
    """One that is running."""

    name: str
    rate: int
    quantum_s: float = 0.0  # the least that it takes from a program at a time

    @property
    def plugin(self) -> str:
        """The package that leads ALSA to it."""
        if self.name == "PipeWire":
            return "pipewire-alsa"
        return "ALSA's pulse plug-in (Debian and Ubuntu: libasound2-plugins)"


def find_server() -> SoundServer | None:
    """The one that plays. Beside PulseAudio, PipeWire may be running just for video."""
    pulse = dict(re.findall(r"^(.+?): (.*)$", _ask("pactl", "info"), re.MULTILINE))
    name = "PulseAudio" if pulse.get("Server Name") == "pulseaudio" else "PipeWire"
    if name == "PipeWire" and (server := _pipewire()):
        return server
    if sink := pulse.get("Default Sink"):
        sinks = _ask("pactl", "list", "short", "sinks")
        if rate := re.search(rf"\t{re.escape(sink)}\t.* (\d+)Hz", sinks):
            return SoundServer(name, int(rate[1]))
    return None


def _pipewire() -> SoundServer | None:
    settings = _ask("pw-metadata", "--name", "settings")
    clock = {key: int(n) for key, n in re.findall(r"'clock\.([\w-]+)' value:'(\d+)'", settings)}
    if not (usual := clock.get("rate")):
        return None
    rate = clock.get("force-rate") or usual
    # A forced quantum counts frames at the rate in force, and the least is scaled to that rate.
    quantum_s = clock.get("force-quantum", 0) / rate or clock.get("min-quantum", 0) / usual
    return SoundServer("PipeWire", rate, max(quantum_s, _PLUGIN_QUANTUM_S))


def _ask(*command: str) -> str:
    """What a tool prints: nothing, if it is not installed or its server does not answer."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=_TIMEOUT_S,
            check=False,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def leaving_quantum_free() -> AbstractContextManager[None]:
    """Open JACK clients within this.

    On PipeWire each would lock the quantum where another program has it, even an idle one like
    PortAudio's, and a stream that needs a shorter one would then stall.
    """
    unlocked = "{ node.lock-quantum = false }"
    return environment(PIPEWIRE_PROPS=os.environ.get("PIPEWIRE_PROPS", unlocked))
