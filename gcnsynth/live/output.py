"""An open sound card: its callback, and the watch that is kept on its pace."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np

from gcnsynth.errors import DeviceError
from gcnsynth.live.audio import (
    ALSA,
    LONGEST_BUFFER,
    AudioDevice,
    AudioRequest,
    NoSoundDeviceError,
    candidates,
    open_stream,
    portaudio,
    terminate_portaudio,
)
from gcnsynth.live.servers import find_server
from gcnsynth.live.status import Meters
from gcnsynth.realtime.clock import Clock, Pace
from gcnsynth.realtime.scheduling import keep_responsive
from gcnsynth.system.announce import announce
from gcnsynth.tables import Audio

TICK_S = 0.1

_INVALID_RATE = -9997  # paInvalidSampleRate
_LEAST_SLACK_S = 0.05  # a callback later than this is a dropout, reported or not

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


class Output:
    """An open sound card. It belongs in a `Child`, since it cannot be closed once it has failed."""

    def __init__(self, request: AudioRequest, meters: Meters, *, live: bool) -> None:
        self._meters = meters
        self.device: AudioDevice
        self.rate: int
        self._dropping = self._closing = self._lost = False
        try:
            self._open_first(request, live)
        except DeviceError:
            terminate_portaudio()
            raise
        self._fade = Fade(self.rate)
        if request.buffer and self.period > request.buffer and (server := self.device.server):
            announce(f"{server.name}'s quantum needs a buffer of {self.period} frames")

    def _open_first(self, request: AudioRequest, live: bool) -> None:
        failures = []
        for self.device in candidates(request.name):
            self.rate = request.rate or self.device.rate
            try:
                return self._open(request.buffer or self.device.usual_period(self.rate, live=live))
            except portaudio().PortAudioError as error:
                failures.append(self._explain(error, request))
        raise failures[0]

    def _open(self, period: int) -> None:
        self.period = max(period, self.device.least_period(self.rate))
        self._stream = open_stream(self.device, self.rate, self.period, self._callback)
        # For a JACK port without latency, PortAudio's unsigned subtraction wraps round to a day.
        self.latency_s = float(self._stream.latency) if self._stream.latency < 60 else 0.0
        self._slack_s = max(self.latency_s, _LEAST_SLACK_S)
        self._clock = Clock(self.rate)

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
        self._start()

    def _start(self) -> None:
        self._pace = Pace(self.rate, self.latency_s, time.perf_counter())
        try:
            self._stream.start()
        except portaudio().PortAudioError as error:
            self._lost = True
            raise DeviceError(f"{self.device.name} does not start: {error.args[0]}") from error

    def _callback(self, out: Audio, frames: int, _times: object, status: Any) -> None:
        now, meters = time.perf_counter(), self._meters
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
        self._pace.count(frames, time.perf_counter() - now)

    def commands(self, link: Connection) -> Iterator[object]:
        """Yield each command from the parent, and None at each tick, until told to stop.

        `latency_s` may have grown since the last.
        """
        while True:
            command = None
            if link.poll(TICK_S) and (command := link.recv()) is None:
                return
            self._watch()
            yield command

    def _watch(self) -> None:
        """PortAudio reports neither a dead server nor one that takes more than the stream holds.

        Callbacks just cease, or on ALSA may also crawl or race.
        """
        self._pace.check(time.perf_counter())
        if self._pace.wrong and self.device.api == ALSA and self._stream.active:
            self._lengthen()
        elif self._pace.stopped:
            raise self._stopped()

    def _stopped(self) -> DeviceError:
        self._lost = True
        return DeviceError(
            f"the sound device {self.device.name} has stopped: "
            "it was unplugged, or its server has died"
        )

    def _lengthen(self) -> None:
        """Open the device anew, with twice the period or what its server needs by now."""
        if self.device.server:
            if not (server := find_server()):
                raise self._stopped()  # opening a stream would wait for ever for one that hangs
            self.device = replace(self.device, server=server)
        self._stream.close()  # which does not wait for it to drain
        if self.period >= LONGEST_BUFFER:
            self._lost = True
            raise DeviceError(
                f"the sound device {self.device.name} does not keep time with any buffer: "
                "check that it leads to a sound card, or choose another with --audio"
            )
        try:
            self._open(min(2 * self.period, LONGEST_BUFFER))
        except portaudio().PortAudioError as error:
            raise self._stopped() from error
        self._start()
        announce(f"{self.device.name} did not keep time; the buffer is now {self.period} frames")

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
        if self._stream.active:
            time.sleep(self.latency_s)  # on ALSA, stopping drops what is queued, and so the fade
        self._stream.stop()
        self._stream.close()
        terminate_portaudio()
