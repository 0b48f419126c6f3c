"""The notes and pedals as they sounded, taken from the action that played them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth.engine.action import Action
from gcnsynth.engine.options import Sound
from gcnsynth.engine.program_changes import Piano, later_pianos
from gcnsynth.engine.span import Span, schedule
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
from gcnsynth.midi.protocol import PEDAL_NAMES, PEDAL_ON
from gcnsynth.tables import Records, Tables

NOTE = np.dtype(
    [("key", "i8"), ("velocity", "i8")]
    + [(name, "f8") for name in ("onset", "release", "damper", "offset")]
)
"""One blow of a hammer. Times are seconds into the audio, and infinite for "never"."""
CHANGE = np.dtype([("time", "f8"), ("value", "i8")])
"""A pedal's new position."""

_HALFWAY = 0.5  # a damper counts as down below this lift
_SHORTEST_S = 1e-5  # mir_eval refuses a note of no length
_KEY_STRIDE = 1 << 40  # more than any frame, so that one number sorts by key and then by time

Times = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Labels:
    """Records of `NOTE` by onset, and for each pedal's name its records of `CHANGE`."""

    notes: Records
    pedals: dict[str, Records]


def sounded(
    performance: Performance,
    sound: Sound = Sound(),
    span: Span = Span(),
    tables: Tables | None = None,
) -> Labels:
    """What is heard in a render. It computes no audio. `tables` replaces those of `sound`."""
    first, end = Piano(sound, tables or sound.tables()), span.end(performance)
    start = round(span.start * sound.rate) / sound.rate
    found, changes_of_piano = [], [(0.0, first), *later_pianos(performance, first, end)]
    times = [time for time, _ in changes_of_piano]
    pianos = np.array([id(each) for _, each in changes_of_piano])
    for each in {id(each): each for _, each in changes_of_piano}.values():
        action, piano = _LoggingAction(performance, each.tables, end), each.sound.played
        notes = action.notes()
        if performance.programs:  # A note is labelled by the piano on which it is struck.
            notes = notes[pianos[np.searchsorted(times, notes["onset"], "right") - 1] == id(each)]
        if piano.keyboard_map:
            notes = notes[~np.isin(notes["key"], piano.keyboard_map.silent_keys())]
        notes = notes[notes["onset"] > start - float(each.tables.touch["ring_s"])]
        found.append(action.damped(notes, piano.dampers.highest_key))
    notes, pedals = np.concatenate(found), action.pedals()
    notes = notes[np.lexsort((notes["key"], notes["onset"]))]
    notes["offset"] = offsets(notes, pedals["sustain"], end)
    heard = notes["damper"] > start
    if span.tail is not None:
        heard &= notes["onset"] < round((end + span.tail) * sound.rate) / sound.rate
    notes = notes[heard]
    for name in "onset", "release", "damper", "offset":
        notes[name] -= start
    for name, changes in pedals.items():  # Of those up to the start, only the last counts.
        changes["time"] = np.maximum(changes["time"] - start, 0)
        pedals[name] = changes[max(np.count_nonzero(changes["time"] == 0) - 1, 0) :]
    return Labels(notes, pedals)


def offsets(notes: Records, sustain: Records, end: float) -> Times:
    """Where notes end by MAESTRO's convention: with the key or the pedal, or at the next strike.

    `notes` are in order of onset, and a key that never comes up is held until `end`.
    """
    release = np.where(np.isfinite(notes["release"]), notes["release"], end)
    times, down = sustain["time"], sustain["value"] >= PEDAL_ON
    # A pedal that stays down holds its notes until the last move of a key or of itself.
    last = max(release.max(initial=-math.inf), times.max(initial=-math.inf))
    lifts = np.append(times[~down], last)
    held = np.append(False, down)[times.searchsorted(release, "right")]
    ends: Times = np.where(held, lifts[lifts.searchsorted(release)], release)
    order = np.argsort(notes["key"], kind="stable")
    again = np.flatnonzero(np.diff(notes["key"][order]) == 0)
    ends[order[again]] = np.minimum(ends[order[again]], notes["onset"][order[again + 1]])
    return np.asarray(np.maximum(ends, notes["onset"] + _SHORTEST_S))


class _LoggingAction(Action):
    """An action that plays a performance up to `end`, and notes what keys and pedals do."""

    def __init__(self, performance: Performance, tables: Tables, end: float) -> None:
        super().__init__(tables, foresight=performance.foresight)
        self._rate = tables.rate
        self._keys: list[int] = []  # frame, key, and velocity or 0
        self._pedals: list[int] = []  # frame, controller and depth
        frames, messages = schedule(performance, tables.rate, end)
        self.play(zip(frames.tolist(), *messages.T.tolist(), strict=True))
        events = np.frombuffer(self.take(), EVENT)
        self._channels, self._played = events["channel"].astype(np.int64), events

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        self._keys += frame, key, velocity
        Action.press(self, frame, key, velocity, fine)

    def release(self, frame: int, key: int, velocity: int) -> None:
        self._keys += frame, key, 0
        Action.release(self, frame, key, velocity)

    def leave_to_sostenuto(self, frame: int, key: int) -> None:
        self._keys += frame, key, 0

    def pedal(self, frame: int, number: int, before: int, depth: int) -> None:
        self._pedals += frame, number, depth
        Action.pedal(self, frame, number, before, depth)

    def _noise(self, source: int, root: float) -> None:
        """Noises have no labels."""

    def pedals(self) -> dict[str, Records]:
        """Every change of each pedal."""
        frames, numbers, depths = np.array(self._pedals, np.int64).reshape(-1, 3).T
        changes = np.empty(len(frames), CHANGE)
        changes["time"], changes["value"] = frames / self._rate, depths
        return {name: changes[numbers == number] for number, name in PEDAL_NAMES.items()}

    def notes(self) -> Records:
        """The notes that are struck, without `damper` and `offset`."""
        moves = np.array(self._keys, np.int64).reshape(-1, 3)
        frames, keys, velocities = moves[np.argsort(moves[:, 1], kind="stable")].T
        places, ups = keys * _KEY_STRIDE + frames, np.flatnonzero(velocities == 0)
        blows = self._played[self._channels >= CHANNELS]
        struck = (blows["channel"].astype(np.int64) - CHANNELS) * _KEY_STRIDE
        struck += blows["block"].astype(np.int64) * BLOCK + blows["a"].astype(np.int64)
        loudest_first = np.lexsort((-velocities, places))
        rows = loudest_first[places[loudest_first].searchsorted(struck)]
        notes = np.zeros(len(rows), NOTE)
        notes["key"], notes["velocity"] = keys[rows] + LOWEST_KEY, velocities[rows]
        notes["onset"] = frames[rows] / self._rate
        notes["release"] = _next(keys[ups], frames[ups], ups.searchsorted(rows), keys[rows])
        notes["release"] /= self._rate
        return notes

    def damped(self, notes: Records, highest_damper: int) -> Records:
        """Those of the notes that are ever unmuted, with the times at which events damp them."""
        channels, events = self._channels - CHANNEL_KEY, self._played
        rows = np.flatnonzero((channels >= 0) & (channels < KEYS))
        rows = rows[np.argsort(channels[rows], kind="stable")]
        keys, moves = channels[rows], events[rows]
        blocks = moves["block"].astype(np.int64)
        # Each of a key's events lifts its damper at once. It may then fall, until the next.
        falls = np.flatnonzero(moves["b"] < _HALFWAY)
        down = blocks[falls] + _HALFWAY / moves["c"][falls].astype(np.float64)
        down = _first_clear(down, _crossings(events[self._channels == CHANNEL_SUSTAIN]))
        landed = down < _next(keys, blocks, falls + 1, keys[falls])
        falls, down = falls[landed], down[landed]

        own = notes["key"] - LOWEST_KEY
        block = np.rint(notes["onset"] * self._rate).astype(np.int64) // BLOCK
        after = (keys * _KEY_STRIDE + blocks)[falls].searchsorted(own * _KEY_STRIDE + block)
        damped = _next(keys[falls], down, after, own)
        damped[notes["key"] > highest_damper] = math.inf
        hushes = events[self._channels == CHANNEL_HUSH]
        hushed = np.append(hushes["block"][hushes["b"] > 0], math.inf)
        damped = np.minimum(damped, hushed[hushed.searchsorted(block, "right")])
        notes["damper"] = damped * BLOCK / self._rate
        mutes = _flips({at: gain for at, gain, _ in self.gains if gain is not None})
        return notes[_first_clear(block, mutes) < damped] if mutes else notes


def _next(keys: NDArray[Any], times: NDArray[Any], rows: NDArray[Any], own: NDArray[Any]) -> Times:
    """The times in these rows, and infinity where a row is past the last of its `own` key."""
    return np.where(np.append(keys, -1)[rows] == own, np.append(times, 0)[rows], math.inf)


def _crossings(moves: Records) -> list[float]:
    """The blocks at which the sustain's events take it up past halfway, and down, in turn."""
    blocks, steps = moves["block"].astype(np.float64), moves["c"].astype(np.float64)
    reaches = steps * np.diff(blocks, append=math.inf)
    crossings: list[float] = []
    lift = 0.0
    for row, (target, reach) in enumerate(zip(moves["b"].tolist(), reaches.tolist(), strict=True)):
        before = lift
        if not -reach <= target - lift <= reach:
            target = lift + math.copysign(reach, target - lift)
        if ((lift := target) > _HALFWAY) != (before > _HALFWAY):
            crossings.append(blocks.item(row) + abs(before - _HALFWAY) / steps.item(row))
    return [*crossings, math.inf] if lift > _HALFWAY else crossings


def _flips(gains: dict[int, float]) -> list[float]:
    """The blocks at which the output is muted, and turned up again, in turn."""
    flips: list[float] = []
    for block, gain in gains.items():
        if len(flips) % 2 != (not gain):
            flips.append(block)
    return [*flips, math.inf] if len(flips) % 2 else flips


def _first_clear(blocks: NDArray[Any], spans: list[float]) -> Times:
    """The first time from each block on that is in no span of this list of starts and ends."""
    clear, edges = blocks.astype(np.float64), np.array(spans)
    while (covered := (passed := edges.searchsorted(clear, "right")) % 2 == 1).any():
        clear[covered] = edges[passed[covered]]
    return clear
