"""The notes and pedals as they sounded, taken from the action that played them."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from gcnsynth.engine.action import Action
from gcnsynth.engine.program_changes import parts
from gcnsynth.engine.rendering import schedule
from gcnsynth.files.export import FileSpec
from gcnsynth.layout import (
    BLOCK,
    CHANNEL_HUSH,
    CHANNEL_KEY,
    CHANNEL_SUSTAIN,
    CHANNELS,
    EVENT,
    KEYS,
    LOWEST_KEY,
)
from gcnsynth.midi import Performance
from gcnsynth.midi.keyboard_state import KeyboardState, Listener
from gcnsynth.midi.protocol import SOFT, SOSTENUTO, SUSTAIN
from gcnsynth.tables import Tables

FORMAT = 1
SUFFIX = ".json"  # after the audio file's whole name
PEDALS = {SUSTAIN: "sustain", SOSTENUTO: "sostenuto", SOFT: "soft"}

_HALFWAY = 0.5  # a damper counts as down below this lift
_DIGITS = 6  # of a second: less than half a frame at any rate

_Move = tuple[float, float, float, float]  # an event's block, `a`, `b` and `c`


@dataclass
class SoundedNote:
    """One blow of a hammer. Times are seconds into the audio, and infinite for "never"."""

    key: int
    velocity: int
    onset: float
    release: float = math.inf
    damper: float = math.inf


@dataclass(frozen=True)
class Labels:
    """Notes by onset, and for each pedal the times and values of its changes."""

    notes: list[SoundedNote]
    pedals: dict[str, list[tuple[float, int]]]

    def to_json(self) -> bytes:
        """The contents of a labels file."""
        notes = [{name: _stored(v) for name, v in vars(note).items()} for note in self.notes]
        pedals = {
            name: [{"time": _stored(time), "value": value} for time, value in changes]
            for name, changes in self.pedals.items()
        }
        return json.dumps({"format": FORMAT, "notes": notes, "pedals": pedals}).encode() + b"\n"


def holds_labels(path: Path) -> bool:
    """Whether a file has labels in it, edited or not, and is not some other program's."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return path.is_file() and {"format", "notes"} <= set(json.loads(path.read_bytes()))
    return False


def _stored(number: float) -> float | None:
    return round(number, _DIGITS) if math.isfinite(number) else None


def labels_of(performance: Performance, spec: FileSpec, tables: Tables, frames: int) -> Labels:
    """What is heard in an export of so many frames."""
    rate, end = spec.sound.rate, spec.span.end(performance)
    start = round(spec.span.start * rate) / rate
    notes: list[SoundedNote] = []
    for part in parts(performance, spec.sound):
        own = tables if part.sound is spec.sound else part.sound.tables()
        score = _Score(part.performance, own.rate, start, end)
        earliest = -float(own.touch["ring_s"])
        piano = part.sound.instrument
        unstrung = piano.keyboard_map.silent_keys() if piano.keyboard_map else []
        heard = (n for n in score.heard(own, piano.dampers.highest_key) if n.key not in unstrung)
        notes += (n for n in heard if earliest < n.onset < frames / rate and n.damper > 0)
    if performance.programs:  # the pedals are the same for all pianos
        score = _Score(performance, tables.rate, start, end)
    pedals = {PEDALS[number]: list(changes.items()) for number, changes in score.pedals.items()}
    return Labels(sorted(notes, key=lambda note: note.onset), pedals)


class _Score(Listener):
    """What keys and pedals do in a performance, with times in seconds from `start`."""

    def __init__(self, performance: Performance, rate: int, start: float, end: float) -> None:
        self.pedals: dict[int, dict[float, int]] = {number: {} for number in PEDALS}
        self._rate, self._start, self._foresight = rate, start, performance.foresight
        self._loudest: dict[tuple[int, int], SoundedNote] = {}  # by frame and key
        self._held: list[list[SoundedNote]] = [[] for _ in range(KEYS)]
        frames, messages = schedule(performance, rate, 0, end)
        self._messages = list(zip(frames.tolist(), *messages.T.tolist(), strict=True))
        KeyboardState(self._foresight).play(self._messages, self)

    def _seconds(self, frame: float) -> float:
        return frame / self._rate - self._start

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        note = SoundedNote(key + LOWEST_KEY, velocity, self._seconds(frame))
        self._held[key].append(note)
        if velocity > self._loudest.setdefault((frame, key), note).velocity:
            self._loudest[frame, key] = note

    def release(self, frame: int, key: int, velocity: int) -> None:
        self.leave_to_sostenuto(frame, key)

    def leave_to_sostenuto(self, frame: int, key: int) -> None:
        while self._held[key]:
            self._held[key].pop().release = self._seconds(frame)

    def pedal(self, frame: int, number: int, before: int, depth: int) -> None:
        self.pedals[number][max(self._seconds(frame), 0.0)] = depth

    def heard(self, tables: Tables, highest_damper: int) -> Iterator[SoundedNote]:
        """The notes that the action strikes, with the times at which its events damp them."""
        action = Action(tables, foresight=self._foresight)
        action.play(self._messages)
        events = np.frombuffer(action.take(), EVENT)
        channels = events["channel"].copy()

        def moves(channel: int) -> list[_Move]:
            return list(events[channels == channel][["block", "a", "b", "c"]].tolist())

        sustain = _crossings(moves(CHANNEL_SUSTAIN))
        hushes = [block for block, _, target, _ in moves(CHANNEL_HUSH) if target] + [math.inf]
        gains = {block: gain for block, gain, _ in action.gains}
        mutes = _flips(gains.items())
        for key in range(KEYS):
            lifts = _crossings(moves(CHANNEL_KEY + key))
            for block, offset, *_ in moves(CHANNELS + key):
                damped = _first_clear(block, lifts, sustain)
                if key + LOWEST_KEY > highest_damper:
                    damped = math.inf
                damped = min(damped, hushes[bisect_right(hushes, block)])
                if not mutes or _first_clear(block, mutes) < damped:
                    note = self._loudest[int(block * BLOCK + offset), key]
                    note.damper = self._seconds(damped * BLOCK)
                    yield note


def _crossings(moves: list[_Move]) -> list[float]:
    """The blocks at which a channel's events take it up past halfway, and down, in turn."""
    crossings: list[float] = []
    lift = 0.0
    for (block, least, target, step), (end, *_) in pairwise([*moves, (math.inf, 0, 0, 0)]):
        if lift <= _HALFWAY < least:
            crossings.append(block)
        before, reach = max(lift, least), step and step * (end - block)
        lift = min(max(target, before - reach), before + reach)
        if (before > _HALFWAY) != (lift > _HALFWAY):
            crossings.append(block + abs(before - _HALFWAY) / step)
    return [*crossings, math.inf] if lift > _HALFWAY else crossings


def _flips(gains: Iterable[tuple[int, float]]) -> list[float]:
    """The blocks at which the output is muted, and turned up again, in turn."""
    flips: list[float] = []
    for block, gain in gains:
        if len(flips) % 2 != (not gain):
            flips.append(block)
    return [*flips, math.inf] if len(flips) % 2 else flips


def _first_clear(block: float, *covers: list[float]) -> float:
    """The first time from `block` on that is in no span of these lists of starts and ends."""
    while True:
        ends = [spans[passed] for spans in covers if (passed := bisect_right(spans, block)) % 2]
        if not ends:
            return block
        block = max(ends)
