"""Plays performances, with pause and seek."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.sharedctypes import RawValue
from typing import Self

import numpy as np

from gcnsynth.engine.options import Sound
from gcnsynth.engine.span import Span
from gcnsynth.errors import BackendError
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.playback.processes import (
    Computing,
    Opened,
    PlayerState,
    RenderRequest,
    run_output,
    run_renderer,
)
from gcnsynth.live.status import FRAME_S, Status, shared_meters
from gcnsynth.midi import Performance
from gcnsynth.midi.keyboard_state import KeyboardState
from gcnsynth.realtime.child import Child, wait_for_messages
from gcnsynth.realtime.ring import Ring

TIMEOUT_S = 60.0  # without audio from the engine; a first start compiles the kernel

_RING_FRAMES = 1 << 20
_SLOW_S = 5.0


class Player:
    """Call `load` for each performance, and `step` until it is `finished`. For one thread."""

    def __init__(self, sound: Sound, request: AudioRequest, say: Callable[[str], None]) -> None:
        self._sound, self._say = sound, say
        self.status = Status(shared_meters())
        self._ring = Ring(_RING_FRAMES, 2, np.float32)
        self._transport = RawValue(PlayerState)
        self._card: Opened | None = None
        self._starved_s = 0.0
        shared = self._ring, self._transport, self.status.meters
        with ExitStack() as stack:
            self._renderer = stack.enter_context(Child("rendering", run_renderer, *shared))
            self._output = stack.enter_context(Child("audio", run_output, *shared, request))
            self._children = stack.pop_all()

    def load(self, performance: Performance, span: Span) -> None:
        """Play this instead of whatever is playing."""
        self.status.length_s = span.end(performance)
        while self._card is None:
            self._listen()
        self._sound = replace(self._sound, rate=self._card.rate)
        self._performance, self._span = performance, span
        self.status.title = performance.title or performance.name
        self.seek(span.start)

    def seek(self, seconds: float) -> None:
        """Go on from there, within the span, with the pedals and notes as they were."""
        span, end = self._span, self._span.end(self._performance)
        self._from_s = self.status.position_s = start = min(max(seconds, span.start), end)
        if start != span.start:
            span = Span(start, None if span.duration is None else end - start, span.tail)
        self.status.keyboard, self._followed = KeyboardState(self._performance.foresight), 0
        self._transport.wanted += 1
        self._renderer.send(
            RenderRequest(self._transport.wanted, self._performance, self._sound, span)
        )

    def toggle_pause(self) -> None:
        """Pause, or go on."""
        self._transport.paused = self.status.paused = not self.status.paused

    @property
    def finished(self) -> bool:
        """Whether the sound card has had the last frame of the tail."""
        return self._transport.complete == self._transport.wanted and not len(self._ring)

    def step(self) -> None:
        """Wait a moment, and bring `status` up to date. Raises whatever has gone wrong."""
        self._listen()
        status, transport, before = self.status, self._transport, self.status.position_s
        if transport.loaded == transport.wanted:
            status.position_s = (
                self._from_s + (self._ring.taken - transport.origin) / self._sound.rate
            )
        heard_s = min(status.position_s or 0, status.length_s)
        due = int(self._performance.times.searchsorted(heard_s, "right"))
        for message in self._performance.messages[self._followed : due].tolist():
            status.keyboard.follow(*message)
        self._followed = due
        self._check_engine(starved=status.position_s == before and not len(self._ring))

    def _check_engine(self, *, starved: bool) -> None:
        before, self._starved_s = self._starved_s, self._starved_s + FRAME_S if starved else 0
        if self._starved_s > TIMEOUT_S:
            raise BackendError("the engine has stopped answering: try another --backend")
        if before <= _SLOW_S < self._starved_s:
            self._say("waiting for the engine")

    def _listen(self) -> None:
        wait_for_messages([self._output, self._renderer], FRAME_S)
        for message in (*self._output.receive(), *self._renderer.receive()):
            if isinstance(message, Opened):
                self._card = message
            elif isinstance(message, Computing) and self._card and not self.status.backend:
                self.status.backend = message.backend
                self._say(
                    f"playing through {self._card.device} at {self._card.rate} Hz, "
                    f"computed on {message.backend} ({message.device})"
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()
