"""Sound cards, through sounddevice and PortAudio: which there are, and how each is opened."""

import ctypes
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gcnsynth.errors import DeviceError
from gcnsynth.live import matching
from gcnsynth.live.servers import SoundServer, find_server, leaving_quantum_free
from gcnsynth.system import advice

LIVE_BUFFER, FILE_BUFFER = 256, 1024  # frames in a period at 48 kHz, where no server sets it
SHORTEST_BUFFER, LONGEST_BUFFER = 16, 8192

ALSA = "ALSA"
_JACK, _WASAPI, _CORE_AUDIO = "JACK", "Windows WASAPI", "Core Audio"
_OLDER_WINDOWS = "MME", "Windows DirectSound", "Windows WDM-KS"
_SERVER_DEVICES = "default (ALSA)", "pipewire (ALSA)", "pulse (ALSA)"
_JACK_THROUGH_ALSA = "jack (ALSA)"  # a detour, which knows nothing of the server's period
# Not the MIDI client's name: two clients of one name that open at once both fail.
_JACK_CLIENT = b"gcnsynth-audio"


class NoSoundDeviceError(DeviceError):
    """This machine cannot play sound at all."""


@dataclass(frozen=True)
class AudioDevice:
    """An output. Its name ends in that of its host API, like "system (JACK)"."""

    index: int
    name: str
    api: str
    channels: int
    rate: int
    default: bool  # of its host API
    server: SoundServer | None = None  # that ALSA passes its sound to

    def usual_period(self, rate: int, *, live: bool) -> int:
        """In frames. It is 0 on JACK, whose server decides."""
        frames = (LIVE_BUFFER if live else FILE_BUFFER) * max(1, round(rate / 48000))
        return 0 if self.api == _JACK else frames

    def least_period(self, rate: int) -> int:
        """A stream holds three periods. Two must cover what its server takes at a time."""
        frames = round(self.server.quantum_s * rate) if self.server else 0
        return SHORTEST_BUFFER * math.ceil(frames / 2 / SHORTEST_BUFFER)


@dataclass(frozen=True)
class AudioRequest:
    """Part of a device's name, a rate, and the frames in a period. None leaves each open."""

    name: str | None = None
    rate: int | None = None
    buffer: int | None = None


def audio_devices() -> list[AudioDevice]:
    """The outputs, the default first. With none, a `DeviceError` names the fix."""
    library = portaudio()
    apis = library.query_hostapis()
    devices = []
    for info in library.query_devices():
        host = apis[info["hostapi"]]
        api = host["name"].replace("JACK Audio Connection Kit", _JACK)
        if channels := info["max_output_channels"]:
            index, rate = info["index"], round(info["default_samplerate"])
            name = f"{info['name']} ({api})"
            default = index == host["default_output_device"] and name != _JACK_THROUGH_ALSA
            devices.append(AudioDevice(index, name, api, channels, rate, default))
    if not devices:
        raise NoSoundDeviceError(f"there is no sound device: {_how_to_get_one()}")
    if any(each.name in _SERVER_DEVICES for each in devices) and (server := find_server()):
        devices = [
            replace(each, rate=server.rate, server=server) if each.name in _SERVER_DEVICES else each
            for each in devices
        ]
    first = library.default.device["output"]
    # On Windows PortAudio's own first is MME, which holds 90 ms of sound.
    return sorted(devices, key=lambda d: (d.api != _WASAPI, not d.default, d.index != first))


def _how_to_get_one() -> str:
    if sys.platform != "linux":
        return "plug one in, or enable it in the system's sound settings"
    if server := find_server():
        return f"{server.name} is running, but cannot be reached without {server.plugin}"
    return "plug one in, or start PipeWire, PulseAudio or JACK"


def survey() -> list[str]:
    """The outputs' names, for a child process that has no further use for PortAudio."""
    portaudio()
    try:
        return [device.name for device in audio_devices()]
    finally:
        terminate_portaudio()


def _name_jack_client() -> None:
    """PortAudio joins JACK as sounddevice is imported, which has no call to name it before."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # no PortAudio, or one without JACK
            ctypes.CDLL("libportaudio.so.2").PaJack_SetClientName(_JACK_CLIENT)


def portaudio() -> Any:
    """The sounddevice module. A `NoSoundDeviceError` names the fix if it cannot be loaded."""
    if library := sys.modules.get("sounddevice"):
        return library
    _name_jack_client()
    try:
        with leaving_quantum_free():
            import sounddevice
    except (ImportError, OSError) as error:
        fix = advice.library("sounddevice", debian="libportaudio2", others="portaudio")
        raise NoSoundDeviceError(
            f"there is no sound device, as PortAudio cannot be loaded ({error}): {fix}"
        ) from error
    except Exception as error:  # its own class of error is lost with the failed import
        raise NoSoundDeviceError(
            f"there is no sound device, as PortAudio cannot start ({error}): "
            "check that the sound server is running"
        ) from error
    return sounddevice


def terminate_portaudio() -> None:
    """Leave the sound server: a JACK client that just vanishes holds up all the others.

    sounddevice does this only in an exit handler, which a child process does not run, and it has
    no public call for it. Should a release drop the private one, only that hiccup comes back.
    """
    getattr(portaudio(), "_terminate", lambda: None)()


def candidates(part: str | None) -> list[AudioDevice]:
    """The outputs with this in their name, or else each host API's default. The best is first."""
    devices = audio_devices()
    if part is None:
        return [device for device in devices if device.default] or devices
    names = [device.name for device in devices]
    if chosen := matching(part, names):
        return [device for device in devices if device.name in chosen]
    raise DeviceError(f"no sound device has {part!r} in its name; there are: {', '.join(names)}")


def open_stream(device: AudioDevice, rate: int, period: int, callback: Callable[..., None]) -> Any:
    """A sounddevice stream, not yet started. A longer period never gets less buffering."""
    library = portaudio()
    # Unlike MME, WASAPI converts to its mixer's rate and channels only when it is asked to.
    settings = library.WasapiSettings(auto_convert=True) if device.api == _WASAPI else None
    return library.OutputStream(
        device=device.index,
        samplerate=rate,
        channels=min(2, device.channels),
        dtype="float32",
        blocksize=period,
        latency=_latency_s(device, period / rate),
        extra_settings=settings,
        callback=callback,
    )


def _latency_s(device: AudioDevice, period_s: float) -> float:
    """What to suggest to PortAudio, which each host API takes in its own way.

    Most keep that much queued besides the period. Windows' mixer draws on the queue in steps of
    its own, so there it needs more: WASAPI's "high" latency is that step, and the older APIs' "low"
    is the least that is known to work. Core Audio has no queue, and would only merge periods.
    """
    if device.api == _CORE_AUDIO:
        return 0.0
    if device.api == _WASAPI or device.api in _OLDER_WINDOWS:
        key = f"default_{'high' if device.api == _WASAPI else 'low'}_output_latency"
        return float(portaudio().query_devices(device.index)[key]) + 2 * period_s
    return 2 * period_s
