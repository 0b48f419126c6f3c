"""The audio process of `live`: stamped messages in, sound out."""

import importlib
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.engine.options import Sound, SoundOptions
from gcnsynth.errors import BackendError
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.keyboard.live_synth import Knobs, LiveSynth
from gcnsynth.live.keyboard.worker import LEAD, Worker
from gcnsynth.live.output import Output
from gcnsynth.live.status import Meters
from gcnsynth.midi.protocol import PROGRAM_CHANGE, is_press
from gcnsynth.realtime.ring import Ring
from gcnsynth.realtime.scheduling import take_audio_core
from gcnsynth.tables import Audio

SWITCHED = 1  # the last byte of a played program change that has taken effect
_ONE_CORE_FRAMES = 512  # a longer buffer is shared among the cores, and can wait for one

_LONG_PERIOD = 4096  # frames; JACK's period can change while it runs
_STALE_S = 1.0  # a key pressed this long ago, during start-up or a stall, is not struck


@dataclass(frozen=True)
class Rings:
    """What flows between the processes."""

    stamped: Ring[np.int64]  # from the keyboards: nanoseconds and three bytes
    played: Ring[np.int64]  # to the parent: a frame of `audio` and three bytes
    audio: Ring[np.float32]  # to the parent

    @classmethod
    def make(cls) -> "Rings":
        """Room for seconds of a flood of messages, and for 20 s of audio at 48 kHz."""
        return cls(
            Ring(1 << 15, 4, np.int64), Ring(1 << 17, 4, np.int64), Ring(1 << 20, 2, np.float32)
        )


@dataclass(frozen=True)
class Running:
    """Sent once the sound card runs."""

    card: str
    sound: Sound
    backend: str
    device: str

    @property
    def rate(self) -> int:
        """The sound card's."""
        return self.sound.rate


class EventScheduler:
    """Turns stamps into frames, so that latency does not depend on when in a period they fall."""

    def __init__(self, synth: LiveSynth, rings: Rings, meters: Meters) -> None:
        self._synth, self._rings, self._meters = synth, rings, meters
        self._rate, self._delay = synth.rate, synth.latency
        self._frame = self._latest = 0  # of the next buffer, and of the last message
        self.card_latency_s = 0.0

    def compute(self, frames: int, moment: float) -> Audio:
        """The buffer for what was played in the period up to that moment."""
        rings, rate, synth = self._rings, self._rate, self._synth
        if switched := synth.take_changes():
            offset, program = switched
            self._report([(self._frame + self._delay + offset, PROGRAM_CHANGE, program, SWITCHED)])
        if len(rings.stamped):
            played = []
            for stamp, status, number, value in rings.stamped.read().tolist():
                age_s = moment - stamp * 1e-9
                if not (age_s > _STALE_S and is_press(status, value)):
                    # No message goes ahead of an earlier one.
                    offset = max(0, frames - round(age_s * rate), self._latest - self._frame)
                    self._latest = self._frame + offset
                    synth.send_bytes(status, number, value, offset)
                    played.append((self._frame + self._delay + offset, status, number, value))
            self._report(played)
        audio = synth.process(frames)
        self._frame += frames
        self._meters.unrecorded += frames - rings.audio.write(audio)
        self._meters.limited_db = synth.limited_db
        self._meters.latency_s = self.card_latency_s + (frames * (1 + LEAD) + self._delay) / rate
        return audio

    def _report(self, played: list[tuple[int, int, int, int]]) -> None:
        rows = np.array(played, np.int64).reshape(-1, 4)
        self._meters.unrecorded += len(rows) - self._rings.played.write(rows)


def run_audio_process(
    link: Connection,
    rings: Rings,
    meters: Meters,
    options: SoundOptions,
    request: AudioRequest,
    inlet: socket.socket,
) -> None:
    """Play until told to stop. New pianos come from the builder, through `inlet`."""
    threading.Thread(target=_load_opencl, daemon=True).start()  # while the sound card opens
    with Output(request, meters, live=True) as output:
        synth = _warm_synth(options, output.rate)
        scheduler = EventScheduler(synth, rings, meters)
        scheduler.card_latency_s = output.latency_s
        worker = Worker(scheduler.compute, output.rate, meters, synth.work_ahead)
        output.start(worker.fill)
        if output.period <= _ONE_CORE_FRAMES:
            take_audio_core()
        link.send(Running(output.device.name, synth.sound, synth.backend, synth.device))
        threading.Thread(target=synth.keep_changing, args=(inlet, link.send), daemon=True).start()
        for command in output.commands(link):
            scheduler.card_latency_s = output.latency_s
            try:
                worker.check()
            except BackendError as error:
                raise BackendError(f"{error}; the sound is off") from error
            if isinstance(command, Knobs):
                synth.knobs = command


def _load_opencl() -> None:
    with suppress(Exception):  # the back end that needs it says what is wrong
        importlib.import_module("gcnsynth.backends.opencl.launches")


def _warm_synth(options: SoundOptions, rate: int) -> LiveSynth:
    """A driver compiles, and memory is paged in, at the first launch."""
    synth = LiveSynth(buffer=_LONG_PERIOD, **(options | SoundOptions(rate=rate)))
    synth.process(4 * synth.latency)
    return synth
