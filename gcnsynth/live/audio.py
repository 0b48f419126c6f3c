"""Sound cards, through sounddevice and PortAudio."""

import ctypes
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np

from gcnsynth.errors import DeviceError
from gcnsynth.live import matching
from gcnsynth.live.status import Meters
from gcnsynth.realtime.clock import Clock
from gcnsynth.realtime.scheduling import keep_responsive
from gcnsynth.tables import Audio

LIVE_BUFFER = 256  # frames, where no server sets the period
TICK_S = 0.1
TIMEOUT_TICKS = 30  # counted in ticks, so that a pause of this very process is not a failure

_INVALID_RATE = -9997  # paInvalidSampleRate
_LEAST_SLACK_S = 0.05  # a callback later than this is a dropout, reported or not
_JACK = "JACK"
# Not the MIDI client's name: two clients of one name that open at once both fail.
_JACK_CLIENT = b"gcnsynth-audio"

Fill = Callable[[Audio, float], bool]
"""Writes into a silent buffer that was due at that time. Returns False if its audio is late."""

_FADE_S = 0.01


class Fade:
    """A gain that ramps between 0 and 1. It starts at 1, where samples pass untouched."""

    def __init__(self, rate: int) -> None:
        self._length = self._step = round(_FADE_S * rate)

    @property
    def frames_to_silence(self) -> int:
        """How long fading out would take from here."""
        return self._step

    def apply(self, audio: Audio, *, on: bool) -> None:
        """Scale in place, towards full level or silence."""
        if len(audio) and not (on and self._step == self._length):
            ramp = np.arange(1, len(audio) + 1)
            steps = np.clip(self._step + (ramp if on else -ramp), 0, self._length)
            audio *= (steps / self._length).astype(np.float32)[:, None]
            self._step = int(steps[-1])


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


@dataclass(frozen=True)
class AudioRequest:
    """Part of a device's name, a rate, and the frames in a period. None leaves each open."""

    name: str | None = None
    rate: int | None = None
    buffer: int | None = None


def audio_devices() -> list[AudioDevice]:
    """The outputs, the default first. With none, a `DeviceError` names the fix."""
    library = _sounddevice()
    apis = library.query_hostapis()
    devices = []
    for info in library.query_devices():
        host = apis[info["hostapi"]]
        api = host["name"].replace("JACK Audio Connection Kit", _JACK)
        if channels := info["max_output_channels"]:
            index, rate = info["index"], round(info["default_samplerate"])
            default = index == host["default_output_device"]
            devices.append(
                AudioDevice(index, f"{info['name']} ({api})", api, channels, rate, default)
            )
    if not devices:
        raise NoSoundDeviceError(
            "there is no sound device: plug one in, or start PipeWire, PulseAudio or JACK"
        )
    first = library.default.device["output"]
    return sorted(devices, key=lambda device: (device.index != first, not device.default))


def survey() -> list[str]:
    """The outputs' names, for a child process that has no further use for PortAudio."""
    _sounddevice()
    try:
        return [device.name for device in audio_devices()]
    finally:
        _terminate_portaudio()


def _name_jack_client() -> None:
    """PortAudio joins JACK as sounddevice is imported, which has no call to name it before."""
    if sys.platform == "linux" and "sounddevice" not in sys.modules:
        with suppress(OSError, AttributeError):  # no PortAudio, or one without JACK
            ctypes.CDLL("libportaudio.so.2").PaJack_SetClientName(_JACK_CLIENT)


def _sounddevice() -> Any:
    _name_jack_client()
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise NoSoundDeviceError(
            f"there is no sound device, as PortAudio cannot be loaded ({error}): install it "
            "(Debian and Ubuntu: libportaudio2; Fedora, Arch and Homebrew: portaudio)"
        ) from error
    except Exception as error:  # its own class of error is lost with the failed import
        raise NoSoundDeviceError(
            f"there is no sound device, as PortAudio cannot start ({error}): "
            "check that the sound server is running"
        ) from error
    return sounddevice


def _terminate_portaudio() -> None:
    """Leave the sound server: a JACK client that just vanishes holds up all the others.

    sounddevice does this only in an exit handler, which a child process does not run, and it has
    no public call for it. Should a release drop the private one, only that hiccup comes back.
    """
    getattr(_sounddevice(), "_terminate", lambda: None)()


def _candidates(part: str | None) -> list[AudioDevice]:
    devices = audio_devices()
    if part is None:
        return [device for device in devices if device.default] or devices
    names = [device.name for device in devices]
    if chosen := matching(part, names):
        return [device for device in devices if device.name in chosen]
    raise DeviceError(f"no sound device has {part!r} in its name; there are: {', '.join(names)}")


class Output:
    """An open sound card. It belongs in a `Child`, since it cannot be closed once it has failed."""

    def __init__(self, request: AudioRequest, meters: Meters, *, live: bool) -> None:
        self._meters = meters
        self.device: AudioDevice
        self.rate: int
        self._callbacks = 0
        self._dropping = self._closing = self._lost = False
        try:
            self._stream = self._open_first(request, live)
        except DeviceError:
            _terminate_portaudio()
            raise
        # For a JACK port without latency, PortAudio's unsigned subtraction wraps round to a day.
        self.latency_s = float(self._stream.latency) if self._stream.latency < 60 else 0.0
        self._slack_s = max(self.latency_s, _LEAST_SLACK_S)
        self._clock, self._fade = Clock(self.rate), Fade(self.rate)

    def _open_first(self, request: AudioRequest, live: bool) -> Any:
        failures = []
        for self.device in _candidates(request.name):
            self.rate = request.rate or self.device.rate
            try:
                return self._open(request.buffer, live)
            except _sounddevice().PortAudioError as error:
                failures.append(self._explain(error, request))
        raise failures[0]

    def _open(self, buffer: int | None, live: bool) -> Any:
        usual = LIVE_BUFFER if live and self.device.api != _JACK else 0
        return _sounddevice().OutputStream(
            device=self.device.index,
            samplerate=self.rate,
            channels=min(2, self.device.channels),
            dtype="float32",
            blocksize=buffer or usual,
            latency=2 * buffer / self.rate if buffer else "low" if live else "high",
            callback=self._callback,
        )

    def _explain(self, error: Exception, request: AudioRequest) -> DeviceError:
        name = self.device.name
        if _INVALID_RATE in error.args and request.rate:
            return DeviceError(
                f"{name} cannot run at {request.rate} Hz: leave out --rate to use its own "
                f"{self.device.rate} Hz"
            )
        kind = DeviceError if request.name else NoSoundDeviceError
        return kind(
            f"the sound device {name} cannot be opened ({error.args[0]}): "
            "close what else is using it, or choose another with --audio"
        )

    def start(self, fill: Fill) -> None:
        """From now on PortAudio's thread calls `fill`, which must not block for long."""
        self._fill = fill
        keep_responsive()
        try:
            self._stream.start()
        except _sounddevice().PortAudioError as error:
            self._lost = True
            raise DeviceError(f"{self.device.name} does not start: {error.args[0]}") from error

    def _callback(self, out: Audio, frames: int, _times: object, status: Any) -> None:
        now, meters = time.perf_counter(), self._meters
        self._callbacks += 1
        due = self._clock.tick(now, frames)
        dropping = status.output_underflow or now - due > self._slack_s + frames / self.rate
        if dropping:
            self._clock.restart()
            due = now
        mono = out.shape[1] == 1
        audio = np.empty((frames, 2), np.float32) if mono else out
        audio.fill(0)
        dropping |= not self._fill(audio, due)
        self._fade.apply(audio, on=not self._closing)
        if mono:
            audio.mean(axis=1, keepdims=True, out=out)
        meters.peak = max(meters.peak, np.abs(audio).max(initial=0))
        meters.dropouts += dropping and not self._dropping
        self._dropping = dropping

    def commands(self, link: Connection) -> Iterator[object]:
        """Yield each command from the parent, and None at each tick, until told to stop.

        When its server dies PortAudio reports nothing: the callbacks just cease.
        """
        seen = idle = 0
        while True:
            command = None
            if link.poll(TICK_S) and (command := link.recv()) is None:
                return
            seen, idle = self._callbacks, idle + 1 if self._callbacks == seen else 0
            if idle >= TIMEOUT_TICKS:
                self._lost = True
                raise DeviceError(
                    f"the sound device {self.device.name} has stopped: "
                    "it was unplugged, or its server has died"
                )
            yield command

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lost:
            return
        self._closing = True
        deadline = time.perf_counter() + 5 * TICK_S
        while self._stream.active and self._fade.frames_to_silence:
            if time.perf_counter() > deadline:
                return
            time.sleep(0.005)
        self._stream.stop()
        self._stream.close()
        _terminate_portaudio()
