"""The two processes of `play`: one renders into a ring, and one plays from it."""

import ctypes
import queue
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering, Span
from gcnsynth.live.audio import AudioRequest, Output
from gcnsynth.live.fade import Fade
from gcnsynth.live.status import Meters
from gcnsynth.midi import Performance
from gcnsynth.realtime.ring import Ring
from gcnsynth.tables import Audio

_HEAD_START_S = 3.0  # in the ring before playing starts: audio is rendered seconds at a time
_NAP_S = 0.02


class Transport(ctypes.Structure):
    """What the processes agree on. Each seek and each file is a new cue, with a higher number."""

    _fields_ = (
        ("paused", ctypes.c_bool),
        ("wanted", ctypes.c_int64),  # the cue to play
        ("loaded", ctypes.c_int64),  # the cue that the ring holds
        ("complete", ctypes.c_int64),  # the last cue that was rendered to its end
        ("origin", ctypes.c_int64),  # the ring's count of frames where the loaded cue starts
    )


@dataclass(frozen=True)
class Cue:
    """An order to the renderer."""

    number: int
    performance: Performance
    sound: Sound
    span: Span


@dataclass(frozen=True)
class Opened:
    """The speaker's first word."""

    device: str
    rate: int


@dataclass(frozen=True)
class Computing:
    """The renderer's word on each cue."""

    backend: str
    device: str


def run_renderer(
    link: Connection, ring: Ring[np.float32], transport: Transport, meters: Meters
) -> None:
    """Render each cue that is still wanted. This thread only listens, so that it always can."""
    cues: queue.SimpleQueue[Cue] = queue.SimpleQueue()

    def pour(chunk: Audio, number: int) -> bool:
        while transport.wanted == number:
            if not len(chunk := chunk[ring.write(chunk) :]):
                return True
            time.sleep(_NAP_S)
        return False

    def render(cue: Cue) -> None:
        with Rendering(cue.performance, cue.sound, cue.span) as rendering:
            link.send(
                Computing(rendering.pipeline.engine.backend, rendering.pipeline.engine.device)
            )
            while len(ring):  # the speaker is fading the last cue out
                time.sleep(_NAP_S / 4)
            transport.origin, transport.loaded = ring.taken, cue.number
            begun, frames = time.process_time(), 0
            for chunk in rendering:
                frames += len(chunk)
                meters.load = (time.process_time() - begun) / max(1, frames / cue.sound.rate)
                meters.limited_db = max(meters.limited_db, rendering.limited_db)
                if not pour(chunk, cue.number):
                    return
            transport.complete = cue.number

    def work() -> None:
        while True:
            if (cue := cues.get()).number == transport.wanted:
                render(cue)

    threading.Thread(target=work, daemon=True).start()
    for cue in iter(link.recv, None):
        cues.put(cue)


def run_speaker(
    link: Connection,
    ring: Ring[np.float32],
    transport: Transport,
    meters: Meters,
    request: AudioRequest,
) -> None:
    """Play the ring until told to stop."""
    with Output(request, meters, live=False) as output:
        link.send(Opened(output.device.name, output.rate))
        meters.latency_s = output.latency_s
        output.start(Speaker(ring, transport, output.rate).fill)
        for _ in output.orders(link):
            pass


class Speaker:
    """Passes the ring's samples on untouched, but for a fade at each pause and seek."""

    def __init__(self, ring: Ring[np.float32], transport: Transport, rate: int) -> None:
        self._ring, self._transport = ring, transport
        self._head_start = min(round(_HEAD_START_S * rate), ring.capacity // 2)
        self._fade = Fade(rate)
        self._rolling = 0  # the cue that has had its head start

    def fill(self, out: Audio, _due: float) -> bool:
        """Returns False if the renderer has fallen behind."""
        transport = self._transport
        # In this order, no frame of a new cue can be taken for one of the cue before.
        complete, waiting, cue = transport.complete, len(self._ring), transport.loaded
        stale = cue != transport.wanted
        if complete == cue or waiting >= self._head_start:
            self._rolling = cue
        on = not (stale or transport.paused)
        count = min(waiting, len(out) if on else min(len(out), self._fade.frames_to_silence))
        if self._rolling != cue:
            count = 0
        if count:
            out[:count] = self._ring.read(count)
            self._fade.apply(out[:count], on=on)
        elif stale:
            self._ring.skip(waiting)
        if on and self._rolling == cue != complete and count < len(out):
            self._rolling = 0
            return False
        return True
