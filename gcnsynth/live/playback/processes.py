"""The two processes of `play`: one renders into a ring, and one plays from it."""

import ctypes
import queue
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.output import Fade, Output
from gcnsynth.live.status import Meters
from gcnsynth.midi import Performance
from gcnsynth.realtime.ring import Ring
from gcnsynth.tables import Audio

_HEAD_START_S = 3.0  # in the ring before playing starts: audio is rendered seconds at a time
_POLL_S = 0.02


class PlayerState(ctypes.Structure):
    """What the processes agree on. Each seek or file is a request, with a higher number."""

    _fields_ = (
        ("paused", ctypes.c_bool),
        ("wanted", ctypes.c_int64),  # the request to play
        ("loaded", ctypes.c_int64),  # the request that the ring holds
        ("complete", ctypes.c_int64),  # the last request that was rendered to its end
        ("origin", ctypes.c_int64),  # the ring's count of frames where the loaded request starts
    )


@dataclass(frozen=True)
class RenderRequest:
    """What the renderer is to play."""

    number: int
    performance: Performance
    sound: Sound
    span: Span


@dataclass(frozen=True)
class Opened:
    """Sent once the sound card is open."""

    device: str
    rate: int


@dataclass(frozen=True)
class Computing:
    """Sent as the renderer starts on a request."""

    backend: str
    device: str


def run_renderer(
    link: Connection, ring: Ring[np.float32], transport: PlayerState, meters: Meters
) -> None:
    """Render each request that is still wanted. This thread only listens, so that it always can."""
    requests: queue.SimpleQueue[RenderRequest] = queue.SimpleQueue()

    def enqueue(chunk: Audio, number: int) -> bool:
        while transport.wanted == number:
            if not len(chunk := chunk[ring.write(chunk) :]):
                return True
            time.sleep(_POLL_S)
        return False

    def render(request: RenderRequest) -> None:
        score = Score(request.performance, request.sound, request.span)
        with Rendering(score, uncut=True) as rendering:
            link.send(Computing(rendering.stream.backend, rendering.stream.device))
            while len(ring):  # the output is fading the last request out
                time.sleep(_POLL_S / 4)
            transport.origin, transport.loaded = ring.taken, request.number
            begun, frames = time.process_time(), 0
            for chunk in rendering:
                frames += len(chunk)
                meters.load = (time.process_time() - begun) / max(1, frames / request.sound.rate)
                meters.limited_db = max(meters.limited_db, rendering.limited_db)
                if not enqueue(chunk, request.number):
                    return
            transport.complete = request.number

    def work() -> None:
        while True:
            if (request := requests.get()).number == transport.wanted:
                render(request)

    threading.Thread(target=work, daemon=True).start()
    for request in iter(link.recv, None):
        requests.put(request)


def run_output(
    link: Connection,
    ring: Ring[np.float32],
    transport: PlayerState,
    meters: Meters,
    request: AudioRequest,
) -> None:
    """Play the ring until told to stop."""
    with Output(request, meters, live=False) as output:
        link.send(Opened(output.device.name, output.rate))
        meters.latency_s = output.latency_s
        output.start(RingReader(ring, transport, output.rate).fill)
        for _ in output.commands(link):
            meters.latency_s = output.latency_s


class RingReader:
    """Passes the ring's samples on untouched, but for a fade at each pause and seek."""

    def __init__(self, ring: Ring[np.float32], transport: PlayerState, rate: int) -> None:
        self._ring, self._transport = ring, transport
        self._head_start = min(round(_HEAD_START_S * rate), ring.capacity // 2)
        self._fade = Fade(rate)
        self._playing = 0  # the request that has had its head start

    def fill(self, out: Audio, _due: float) -> bool:
        """Returns False if the renderer has fallen behind."""
        transport = self._transport
        # In this order, no frame of a new request can be taken for one of the request before.
        complete, waiting, request = transport.complete, len(self._ring), transport.loaded
        stale = request != transport.wanted
        if complete == request or waiting >= self._head_start:
            self._playing = request
        on = not (stale or transport.paused)
        count = min(waiting, len(out) if on else min(len(out), self._fade.frames_to_silence))
        if self._playing != request:
            count = 0
        if count:
            out[:count] = self._ring.read(count)
            self._fade.apply(out[:count], on=on)
        elif stale:
            self._ring.skip(waiting)
        if on and self._playing == request != complete and count < len(out):
            self._playing = 0
            return False
        return True
