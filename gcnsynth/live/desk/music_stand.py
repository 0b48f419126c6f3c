"""The piece that is open for practice, and its transport."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from gcnsynth.errors import MidiError
from gcnsynth.live import stored
from gcnsynth.live.desk.state import PIECE, State
from gcnsynth.live.practice import SPEEDS, Cue, Piece, Transport
from gcnsynth.system.resources import data_folder


class MusicStand:
    """Keeps `state` up to date. `send` takes a cue, and tells whether anything will play it."""

    def __init__(self, state: State, send: Callable[[Cue], bool]) -> None:
        self._state, self._send = state, send
        self.piece: Piece | None = None
        if state.piece is not None:
            with suppress(OSError, MidiError):
                self.piece = Piece(state.piece, (data_folder() / PIECE).read_bytes())
        left = replace(state.transport, length=self.piece.length if self.piece else 0.0, loop=None)
        state.transport = left.looping(0.0, state.transport.loop)

    @property
    def transport(self) -> Transport:
        """As it is now."""
        return self._state.transport.at(time.perf_counter())

    @property
    def playing(self) -> bool:
        """Whether the piece is moving."""
        return self._state.transport.playing(time.perf_counter())

    def open(self, piece: Piece | None) -> None:
        """Put another piece on the stand, or none."""
        self.pause()
        if piece:
            with stored.replacing(data_folder() / PIECE) as file:
                file.write(piece.data)
        else:
            (data_folder() / PIECE).unlink(missing_ok=True)
        self.piece, self._state.piece = piece, piece.name if piece else None
        self._state.transport = Transport(piece.length if piece else 0.0)

    def toggle(self) -> None:
        """Play or pause."""
        self._cue(self._state.transport.toggled(time.perf_counter()), goes_on=False)

    def pause(self) -> None:
        """Stop where it is."""
        if self.playing:
            self.toggle()

    def seek(self, place: float) -> None:
        """Go to so many of the file's seconds."""
        self._cue(self._state.transport.moved(time.perf_counter(), place), goes_on=False)

    def loop(self, ends: tuple[float, float] | None) -> None:
        """Repeat a passage, or no longer."""
        self._cue(self._state.transport.looping(time.perf_counter(), ends))

    def set_speed(self, speed: float) -> None:
        """1 is as written."""
        self._cue(replace(self.transport, speed=min(max(speed, SPEEDS[0]), SPEEDS[1])))

    def toggle_hand(self, hand: int) -> None:
        """Mute a hand, or bring it back."""
        now = self.transport
        self._cue(replace(now, muted=now.muted ^ {hand}))

    def _cue(self, transport: Transport, *, goes_on: bool = True) -> None:
        if piece := self.piece:
            heard = self._send(Cue(piece.times, piece.events, transport, goes_on))
            self._state.transport = transport if heard else replace(transport, since=None)
