"""The audio process of `live`: stamped messages in, sound out."""

import gc
import importlib
import queue
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.engine.options import SoundOptions
from gcnsynth.engine.synth import Synth
from gcnsynth.errors import BackendError, GcnsynthError
from gcnsynth.live.audio import AudioRequest, Output
from gcnsynth.live.keyboard.preset_switch import PresetSwitch
from gcnsynth.live.keyboard.worker import LEAD, Worker
from gcnsynth.live.status import Meters
from gcnsynth.midi.protocol import PROGRAM_CHANGE, is_press
from gcnsynth.realtime.ring import Ring
from gcnsynth.realtime.scheduling import return_freed_memory
from gcnsynth.tables import Audio

SWITCHED = 1  # the last byte of a played program change that has taken effect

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
    rate: int
    backend: str
    device: str


@dataclass(frozen=True)
class Program:
    """A command to change to another piano, and the answer when that is done."""

    number: int  # from 0
    name: str
    options: SoundOptions


class EventScheduler:
    """Turns stamps into frames, so that latency does not depend on when in a period they fall."""

    def __init__(self, pianos: PresetSwitch, synth: Synth, rings: Rings, meters: Meters) -> None:
        self._pianos, self._rings, self._meters = pianos, rings, meters
        self._rate, self._delay = synth.rate, synth.latency
        self._frame = 0
        self.card_latency_s = 0.0

    def compute(self, frames: int, moment: float) -> Audio:
        """The buffer for what was played in the period up to that moment."""
        rings, rate, pianos = self._rings, self._rate, self._pianos
        if len(rings.stamped):
            played = []
            for stamp, status, number, value in rings.stamped.read().tolist():
                age_s = moment - stamp * 1e-9
                if not (age_s > _STALE_S and is_press(status, value)):
                    offset = max(0, frames - round(age_s * rate))
                    pianos.send(status, number, value, offset)
                    played.append((self._frame + self._delay + offset, status, number, value))
            self._report(played)
        program, audio = pianos.program, pianos.process(frames)
        self._frame += frames
        if pianos.program != program:
            self._report([(self._frame + self._delay, PROGRAM_CHANGE, pianos.program, SWITCHED)])
        self._meters.unrecorded += frames - rings.audio.write(audio)
        self._meters.limited_db = pianos.limited_db
        self._meters.latency_s = self.card_latency_s + (frames * (1 + LEAD) + self._delay) / rate
        return audio

    def _report(self, played: list[tuple[int, int, int, int]]) -> None:
        rows = np.array(played, np.int64).reshape(-1, 4)
        self._meters.unrecorded += len(rows) - self._rings.played.write(rows)


def run_audio_process(
    link: Connection, rings: Rings, meters: Meters, options: SoundOptions, request: AudioRequest
) -> None:
    """Play until told to stop."""
    return_freed_memory()
    threading.Thread(target=_load_opencl, daemon=True).start()  # while the sound card opens
    with Output(request, meters, live=True) as output:
        synth = _warm_synth(options, output.rate)
        slow_work: queue.SimpleQueue[Program | Synth] = queue.SimpleQueue()
        pianos = PresetSwitch(synth, slow_work.put)
        scheduler = EventScheduler(pianos, synth, rings, meters)
        scheduler.card_latency_s = output.latency_s
        worker = Worker(scheduler.compute, output.rate, meters)
        running = Running(output.device.name, output.rate, synth.backend, synth.device)
        del synth  # a program change frees it

        def open_and_close_pianos() -> None:
            worker.throttle.apply_to_this_thread()
            while True:
                _open_or_close(slow_work.get(), pianos, output.rate, link)
                gc.collect()  # quick, as most objects are frozen; a cycle may hold a whole piano

        output.start(worker.fill)
        threading.Thread(target=open_and_close_pianos, daemon=True).start()
        link.send(running)
        for command in output.commands(link):
            try:
                worker.check()
            except BackendError as error:
                raise BackendError(f"{error}; the sound is off") from error
            if isinstance(command, Program):
                slow_work.put(command)


def _load_opencl() -> None:
    with suppress(Exception):  # the back end that needs it says what is wrong
        importlib.import_module("gcnsynth.backends.opencl.launches")


def _warm_synth(options: SoundOptions, rate: int) -> Synth:
    """A driver compiles, and memory is paged in, at the first launch."""
    synth = Synth(buffer=_LONG_PERIOD, **(options | SoundOptions(rate=rate)))
    synth.process(4 * synth.latency)
    return synth


def _open_or_close(
    item: Program | Synth, pianos: PresetSwitch, rate: int, link: Connection
) -> None:
    try:
        if isinstance(item, Synth):
            item.close()
        else:
            pianos.offer(_warm_synth(item.options, rate), item.number)
            link.send(item)
    except GcnsynthError as error:
        link.send(f"the program change has failed: {error}")
