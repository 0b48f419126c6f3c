"""A MIDI file to play along with: its notes by hand, and what plays them into the live piano."""

import math
import queue
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth import midi
from gcnsynth.errors import MidiError
from gcnsynth.midi.contents import Track
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState, Listener
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CONTROL_CHANGE,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
    PEDALS,
)

CHANNEL = CHANNEL_COUNT - 1  # its own, so that it lifts none of the player's keys or pedals
LEFT, RIGHT = 0, 1
SPEEDS = 0.25, 1.5
MOST_MESSAGES = 400_000  # three hours of Liszt

_NO_HAND = -1
_MIDDLE_C = 60
_SHORTEST_LOOP_S = 0.25
_SAME_PLACE_S = 0.25


class Bar(NamedTuple):
    """A note as a piano roll shows it."""

    start: float
    end: float
    key: int
    velocity: int
    hand: int


class Piece:
    """A file's notes and pedals, on one channel. Raises `MidiError`."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.data = midi.plain_text(name), data
        self._whole, tracks = midi.inspect(self._source())
        self.title, self.length = self._whole.title or self.name, self._whole.end
        self.notices = *self._whole.warnings, *self._whole.notices
        if len(self._whole.times) > MOST_MESSAGES:
            raise MidiError(f"{self.name}: over {MOST_MESSAGES:,} messages are too many to show")
        self._hands = self._hands_of_strikes(tracks)
        log = _KeyLog(self._whole, self._hands.tolist())
        self.bars = log.bars
        rows = np.array(log.rows, np.int64).reshape(-1, 5)
        self.times = self._whole.times[rows[:, 0]]
        self.events = rows[:, 1:].astype(np.int16)  # three bytes, and the hand of a strike

    def _source(self) -> BytesIO:
        source = BytesIO(self.data)
        source.name = self.name
        return source

    def _hands_of_strikes(self, tracks: list[Track]) -> NDArray[np.int64]:
        """Tracks tell the hands apart, or else channels, or else middle C."""
        whole = self._whole
        strikes, keys = _strikes(whole), whole.messages[:, 1]
        left = keys < _MIDDLE_C
        parts = [
            (number, part.channel, sum(part.keys))
            for number, track in enumerate(tracks, 1)
            for part in track.parts
            if part.keys and part.instruments != ("drums",)
        ]
        for column in 0, 1:
            groups = {part[column] for part in parts}
            middles = {g: np.mean([p[2] for p in parts if p[column] == g]) for g in groups}
            if low := [g for g in groups if middles[g] < np.mean(list(middles.values()))]:
                choice = (None, low) if column else (low, None)
                own = midi.load(self._source(), tracks=choice[0], channels=choice[1])
                left = np.isin(_stamps(whole), _stamps(own)[_strikes(own)])
                break
        return np.where(strikes, np.where(left, LEFT, RIGHT), _NO_HAND)

    def performance(self, speed: float = 1.0, muted: Collection[int] = ()) -> midi.Performance:
        """The piece to render on one piano, as that is tuned."""
        whole, heard = self._whole, ~np.isin(self._hands, list(muted))
        return replace(
            whole,
            times=whole.times[heard] / speed,
            messages=whole.messages[heard],
            duration=whole.duration / speed,
            idle_from=whole.idle_from / speed,
            programs=(),
            tuning=(),
        )


def _strikes(performance: midi.Performance) -> NDArray[np.bool_]:
    status, _, velocity = performance.messages.T
    return np.asarray((status & KIND_MASK == NOTE_ON) & (velocity > 0))


def _stamps(performance: midi.Performance) -> NDArray[np.complex128]:
    """For each message, one number that tells its time and its key."""
    return np.asarray(performance.times + 1j * performance.messages[:, 1])


class _KeyLog(Listener):
    """What a performance does to keys and pedals. Its frames are the performance's rows."""

    def __init__(self, performance: midi.Performance, hands: list[int]) -> None:
        self.rows: list[tuple[int, int, int, int, int]] = []
        self.bars: list[Bar] = []
        self._times, self._hands, self._end = performance.times.tolist(), hands, performance.end
        self._open: dict[int, int] = {}  # the bar of each key that is down
        messages = zip(range(len(hands)), *performance.messages.T.tolist(), strict=True)
        KeyboardState(performance.foresight).play(messages, self)

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        self._end_bar(frame, key)
        self._open[key], hand = len(self.bars), self._hands[frame]
        self.bars.append(Bar(self._times[frame], self._end, key + LOWEST_KEY, velocity, hand))
        self.rows.append((frame, NOTE_ON | CHANNEL, key + LOWEST_KEY, velocity, hand))

    def release(self, frame: int, key: int, velocity: int) -> None:
        if self._end_bar(frame, key):
            self.rows.append((frame, NOTE_OFF | CHANNEL, key + LOWEST_KEY, velocity, _NO_HAND))

    def leave_to_sostenuto(self, frame: int, key: int) -> None:
        self.release(frame, key, 0)

    def pedal(self, frame: int, number: int, before: int, depth: int) -> None:
        self.rows.append((frame, CONTROL_CHANGE | CHANNEL, number, depth, _NO_HAND))

    def _end_bar(self, frame: int, key: int) -> bool:
        if (index := self._open.pop(key, None)) is not None:
            self.bars[index] = self.bars[index]._replace(end=self._times[frame])
        return index is not None


@dataclass(frozen=True)
class Transport:
    """Where a piece is, and how it goes on. Places are the file's own seconds.

    It was at `place` at the moment `since`, by `time.perf_counter`, which is None while it stands.
    """

    length: float = 0.0
    place: float = 0.0
    since: float | None = None
    speed: float = 1.0
    loop: tuple[float, float] | None = None
    muted: frozenset[int] = frozenset()

    def place_at(self, now: float) -> float:
        """Where it is at that moment."""
        place = self.place + (0 if self.since is None else (now - self.since) * self.speed)
        if self.loop and place >= self.loop[1]:
            start, end = self.loop
            return start + (place - start) % (end - start)
        return min(place, self.length)

    def playing(self, now: float) -> bool:
        """Whether it is moving."""
        return self.since is not None and self.place_at(now) < self.length

    def at(self, now: float) -> "Transport":
        """The same, counted from now. Begin every change with this."""
        return replace(self, place=self.place_at(now), since=now if self.playing(now) else None)

    def toggled(self, now: float) -> "Transport":
        """Pause or play. From the end it plays again."""
        place = self.place_at(now)
        if self.playing(now):
            return replace(self, place=place, since=None)
        return replace(self, place=place if place < self.length else 0.0, since=now)

    def moved(self, now: float, place: float) -> "Transport":
        """Seek. A place past the loop ends the loop."""
        place = min(max(place, 0.0), self.length)
        loop = self.loop if self.loop and place < self.loop[1] else None
        return replace(self.at(now), place=place, loop=loop)

    def looping(self, now: float, ends: tuple[float, float] | None) -> "Transport":
        """Repeat a passage, and go to its start if outside it. Too short a one is no loop."""
        here = self.at(now)
        start, end = np.clip(sorted(ends or (0, 0)), 0, self.length).tolist()
        if not end - start >= _SHORTEST_LOOP_S:
            return replace(here, loop=None)
        place = here.place if start <= here.place < end else start
        return replace(here, loop=(start, end), place=place)


@dataclass(frozen=True, eq=False)
class Cue:
    """Tells an accompanist what to play: a piece's `times` and `events`."""

    times: NDArray[np.float64]
    events: NDArray[np.int16]
    transport: Transport
    goes_on: bool  # with the same piece from the same place, so what is down stays down


class Accompanist:
    """Plays cues in a thread of its own. `post` gets each message with the time it was due."""

    def __init__(self, post: Callable[[float, Bytes], None]) -> None:
        self._post = post
        self._cues: queue.SimpleQueue[Cue] = queue.SimpleQueue()
        self._state = KeyboardState()
        self._row = 0
        self._reached = -math.inf  # the place at which the last cue was cut short
        threading.Thread(target=self._work, daemon=True).start()

    def cue(self, cue: Cue) -> None:
        """Any thread may call this."""
        self._cues.put(cue)

    def _work(self) -> None:
        cue = self._cues.get()
        while True:
            if (following := self._play(cue)) is None:
                self._let_go(time.perf_counter())
                self._reached = -math.inf
            cue = following or self._cues.get()

    def _play(self, cue: Cue) -> Cue | None:
        """Returns the next cue, if that came before the end."""
        transport = cue.transport
        if transport.since is None:
            return None
        speed, (start, end) = transport.speed, transport.loop or (0.0, transport.length)
        origin = transport.since - transport.place / speed
        if not (cue.goes_on and abs(transport.place - self._reached) < _SAME_PLACE_S):
            self._seek(cue, transport.place, transport.since)
        stop = cue.times.searchsorted(end)
        while True:
            due = origin + (float(cue.times[self._row]) if self._row < stop else end) / speed
            try:
                following = self._cues.get(timeout=max(0.0, due - time.perf_counter()))
            except queue.Empty:
                pass
            else:
                self._reached = (min(due, time.perf_counter()) - origin) * speed
                return following
            if self._row < stop:
                status, number, value, hand = cue.events[self._row].tolist()
                self._row += 1
                if hand not in transport.muted:
                    self._send(due, (status, number, value))
            elif transport.loop:
                origin += (end - start) / speed
                self._seek(cue, start, due)
            else:
                return None

    def _seek(self, cue: Cue, place: float, moment: float) -> None:
        """Let go, and put the pedals where the piece has them there."""
        self._let_go(moment)
        self._row = int(cue.times.searchsorted(place))
        status, number, value, _ = cue.events[: self._row].T
        for pedal in PEDALS:
            for depth in value[(status == CONTROL_CHANGE | CHANNEL) & (number == pedal)][-1:]:
                self._send(moment, (CONTROL_CHANGE | CHANNEL, pedal, int(depth)))

    def _let_go(self, moment: float) -> None:
        for message in self._state.releases():
            self._send(moment, message)

    def _send(self, moment: float, message: Bytes) -> None:
        self._state.follow(*message)
        self._post(moment, message)
