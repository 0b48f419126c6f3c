"""The notes and pedals as they sounded, taken from the action that played them."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from gcnsynth import action
from gcnsynth.layout import BLOCK, CHANNEL_SUSTAIN, KEYS, LOWEST_KEY
from gcnsynth.midi import Performance
from gcnsynth.offline.export import Recipe
from gcnsynth.offline.rendering import cue
from gcnsynth.tables import Tables

FORMAT = 1
SUFFIX = ".json"  # after the audio file's whole name
PEDALS = {action.SUSTAIN: "sustain", action.SOSTENUTO: "sostenuto", action.SOFT: "soft"}

_HALFWAY = 0.5  # a damper counts as down below this lift
_DIGITS = 6  # of a second: less than half a frame at any rate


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


def labels_of(performance: Performance, recipe: Recipe, tables: Tables, frames: int) -> Labels:
    """What is heard in an export of so many frames."""
    rate = recipe.sound.rate
    start = round(recipe.span.start * rate) / rate
    times, messages = cue(performance, tables.rate, 0, recipe.span.end(performance))
    witness = _Witness(tables, start)
    witness.play(witness.watching(zip(times.tolist(), *messages.T.tolist(), strict=True)))
    witness.find_dampers(recipe.sound.instrument.dampers.highest_key)
    earliest = -float(tables.touch["ring_s"])
    notes = [
        n
        for n in witness.notes
        if n.velocity and earliest < n.onset < frames / rate and n.damper > 0
    ]
    return Labels(notes, {PEDALS[n]: list(c.items()) for n, c in witness.pedal_changes.items()})


class _Witness(action.Action):
    """An action that writes down what it does, in place of telling a kernel."""

    def __init__(self, tables: Tables, start: float) -> None:
        super().__init__(tables)
        self.notes: list[SoundedNote] = []
        self.pedal_changes: dict[int, dict[float, int]] = {number: {} for number in PEDALS}
        self._rate, self._start = tables.rate, start
        self._now = 0.0  # of the message being played
        self._held: list[list[SoundedNote]] = [[] for _ in range(KEYS)]
        # For each key: block, blocks until the damper is halfway down, and the note struck.
        self._moves: list[list[tuple[int, float, SoundedNote | None]]] = [[] for _ in range(KEYS)]
        self._last_note: dict[int, SoundedNote] = {}
        self._ramps: list[tuple[float, float, float]] = []  # sustain: block, target, step

    def watching(self, messages: Iterator[action.Message]) -> Iterator[action.Message]:
        for message in messages:
            self._now = self._seconds(message[0])
            yield message

    def _seconds(self, frame: float) -> float:
        return frame / self._rate - self._start

    def _emit(self, channel: int, a: float, b: float, c: float) -> None:
        if channel == CHANNEL_SUSTAIN:
            self._ramps.append((self.block, b, c))

    def _press(self, key: int, channel: int, velocity: int, offset: int) -> None:
        earlier, note = (self._struck[key], self._struck_speed[key]), None
        super()._press(key, channel, velocity, offset)
        if (self._struck[key], self._struck_speed[key]) != earlier:
            if earlier[0] == self.block:  # this blow takes the place of that one
                self._last_note[key].velocity = 0
            note = self._last_note[key] = SoundedNote(key + LOWEST_KEY, velocity, self._now)
            self.notes.append(note)
            self._held[key].append(note)
        self._moves[key].append((self.block, math.inf, note))

    def _release(self, key: int, channel: int, velocity: int) -> None:
        if self._holders[key] == 1 << channel:
            self._moves[key].append((self.block, (1 - _HALFWAY) / self._fall[velocity], None))
        super()._release(key, channel, velocity)
        while self._held[key] and self._holders[key] in (0, 1 << action.CATCH):
            self._held[key].pop().release = self._now

    def _pedal(self, channel: int, number: int, value: int) -> None:
        before = self._depth[number]
        super()._pedal(channel, number, value)
        if self._depth[number] != before:
            self.pedal_changes[number][max(self._now, 0.0)] = self._depth[number]

    def find_dampers(self, highest_key: int) -> None:
        """Give each note the first time after it that neither key nor pedal holds its damper."""
        crossings = self._sustain_crossings()
        for moves in self._moves[: highest_key - LOWEST_KEY + 1]:
            damped = until = math.inf
            for block, fall, note in reversed(moves):
                passed = bisect_right(crossings, block + fall)
                down = crossings[passed] if passed % 2 else block + fall
                damped, until = down if down < until else damped, block
                if note:
                    note.damper = self._seconds(damped * BLOCK)

    def _sustain_crossings(self) -> list[float]:
        """The blocks at which the pedal takes the dampers up past halfway, and down, in turn."""
        crossings, lift = [], 0.0
        for (block, target, step), (end, *_) in pairwise([*self._ramps, (math.inf, 0, 0)]):
            reach = step * (end - block)
            before, lift = lift, min(max(target, lift - reach), lift + reach)
            if (before > _HALFWAY) != (lift > _HALFWAY):
                crossings.append(block + abs(before - _HALFWAY) / step)
        return [*crossings, math.inf] if lift > _HALFWAY else crossings
