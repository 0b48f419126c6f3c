"""Carries the state of a sounding piano into other tables. docs/dev/changes.md has the method."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.arena import state_record
from gcnsynth.backends.interface import State
from gcnsynth.engine import rings
from gcnsynth.engine.mode_map import Floats, ModeMap, Places, is_another_piano
from gcnsynth.layout import BLOCK, CHANNEL_BODY_FLOOR, CHANNEL_FLOOR, TILE
from gcnsynth.tables import Records, Tables

_SPLICE_S = 0.005
_USUAL_VELOCITY = 64
_LINES = np.arange(layout.ROOM_LINES)
_HADAMARD = ((-1.0) ** np.bitwise_count(_LINES[:, None] & _LINES)).astype(np.float32)
_BOTH_SIDES = np.abs(np.arange(1 - layout.ROOM_TAPS, layout.ROOM_TAPS))  # of a line's filter


class Carry:
    """The way from one instrument's state to another's.

    Making it takes some milliseconds and needs no state, so any process may do that ahead of time.
    """

    def __init__(self, old: Tables, new: Tables) -> None:
        self.rate = new.rate
        same_tasks = _same(old.tasks, new.tasks)
        self._old, self._new = old_map, new_map = _state_map(old), _state_map(new)
        wirings = old.terms[: old_map.source_terms], new.terms[: new_map.source_terms]
        self.same_source = _same(old.tiles, new.tiles) and _same(*wirings)
        """Whether all that comes before the room is the same."""
        self._modes = None if self.same_source else ModeMap(old, new)
        both = np.intersect1d(old_map.names, new_map.names, assume_unique=True, return_indices=True)
        self._tasks = both[1:]
        self._delays = [(old_map.delays.get(name), d) for name, d in new_map.delays.items()]
        windows = [
            (old_map.windows[n], at) for n, at in new_map.windows.items() if n in old_map.windows
        ]
        self._windows = np.reshape(windows, (-1, 2)).astype(int).T[:, :, None] + np.arange(
            layout.RESAMPLER_HISTORY
        )
        was, now = (each.touch["energy"][:, _USUAL_VELOCITY] for each in (old, new))
        louder = np.divide(now, was, out=np.ones_like(now), where=(was > 0) & (now > 0))
        if is_another_piano(old, new):
            louder[:] = 1
        self._floors = np.append(louder, usual := np.median(louder))
        # What is on its way to the strings and the board would strike a softer piano like a blow.
        self._softer = np.float32(1 if self.same_source else min(1, np.sqrt(usual)))
        same_blows = self.same_source and same_tasks
        self._in_place = same_blows and old_map.record == new_map.record
        self._hammers = [] if same_blows else list(map(_Hammers, (old, new), self._tasks))

    def state(self, state: State, block: int) -> State:
        """The new piano as if it had played what the old one has, up to this block.

        With `same_source` it may be the given state itself, changed.
        """
        return self.finish(self.begin(state), state, block)

    def begin(self, state: State) -> State:
        """The first half of that work, which is the modes."""
        if self._in_place:
            return state
        carried = np.zeros(self._new.record.itemsize, np.uint8)
        old, new = self._old.parts(state), self._new.parts(carried)
        new["task_states"].put(self._tasks[1], old["task_states"].take(self._tasks[0]))
        if self._modes:
            new["task_states"]["awake"] = self._modes.move(old["mode_states"], new["mode_states"])
        else:
            new["mode_states"][:] = old["mode_states"]
        return carried

    def finish(self, carried: State, state: State, block: int) -> State:
        """The second half, given what `begin` has returned."""
        old, new = self._old.parts(state), self._new.parts(carried)
        if not self._in_place:
            self._copy_rest(old, new, block * BLOCK)
        for name in "value", "target":
            new["channels"][name][:, CHANNEL_FLOOR : CHANNEL_BODY_FLOOR + 1] *= self._floors
        self._wake_delays(new)
        return carried

    def _copy_rest(self, old: Any, new: Any, now: int) -> None:
        if self._hammers:
            self._finish_blows(old, new)
        new["channels"][:] = old["channels"]
        new["history"][self._windows[1]] = old["history"][self._windows[0]] * self._softer
        for was, delay in self._delays:
            if was:
                rings.copy(was.ring(old), ring := delay.ring(new), now)
                if not delay.heard:
                    ring.rows[:] *= self._softer
        rings.copy(self._old.lines(old), self._new.lines(new), now)

    def mend(self, state: State, old_state: State, block: int, settled: int) -> None:
        """Take the seam out of the new piano's echoes and room, which would repeat it as clicks.

        Both pianos have come to this block, `settled` blocks after the state was carried.
        """
        old, new, now = self._old.parts(old_state), self._new.parts(state), block * BLOCK
        splice, lines = round(_SPLICE_S * self.rate), self._new.lines(new)
        if count := settled * BLOCK:
            for was, delay in self._delays:
                if delay.heard:
                    ring = delay.ring(new)
                    stale = was.ring(old).last(now, count) if was else np.zeros((1, count))
                    ring.splice(now, stale, ring.last(now, splice))
            if lines.length:
                lines.write(now, self._old.lines(old).last(now, count))
        if lines.length:
            fresh = self._new.line_inputs(new, now, splice)
            lines.splice(now, lines.last(now, fresh.shape[1]), fresh)

    def add_past(self, state: State, plus: State, minus: State) -> None:
        """Add to the new piano's delays and room what one of its states has over another."""
        own, more, less = map(self._new.parts, (state, plus, minus))
        for name in "lines", "history":
            own[name] += more[name] - less[name]
        self._wake_delays(own)

    def _finish_blows(self, old: Any, new: Any) -> None:
        """A hammer in flight stays as deep in its string, and its felt slows it as much."""
        was, now = self._hammers
        if len(flying := np.flatnonzero(old["task_states"]["flying"][was.tasks])):
            states, tasks = new["task_states"], now.tasks[flying]
            states["position"][tasks] += now.strings(new, flying) - was.strings(old, flying)
            states["stiffness"][tasks] *= was.recoil[flying] / now.recoil[flying]

    def _wake_delays(self, parts: Any) -> None:
        for _, delay in self._delays:
            parts["task_states"]["awake"][delay.task] = delay.length // BLOCK + 1


@dataclass(frozen=True)
class _Delay:
    task: int
    history: int
    length: int
    taps: Records
    heard: list[float]  # its weight on the left and on the right, if the output reads it

    def ring(self, parts: Any) -> rings.DelayLines:
        return rings.DelayLines(
            parts["history"][self.history :][None, : self.length + BLOCK], self.length
        )


def _same(one: Records, other: Records) -> bool:
    if one is other or len(one) != len(other):
        return one is other
    return one[:1].tobytes() == other[:1].tobytes() and one.tobytes() == other.tobytes()


def _task_names(tasks: Records) -> Places:
    """A number for what each task is known by: its kind, stage, key and order."""
    like = (tasks["kind"].astype(int) << 8 | tasks["stage"]) << 8 | tasks["floor"]
    order = np.lexsort((tasks["row"], like))
    names, like = np.empty_like(order), like[order]
    names[order] = like << 16 | np.arange(len(like)) - like.searchsorted(like)
    return names


class _StateMap:
    """Where an instrument keeps what."""

    def __init__(self, tables: Tables) -> None:
        self.names = _task_names(tables.tasks)
        self.record, self._room = state_record(tables), tables.room
        self.delays: dict[object, _Delay] = {}
        self.windows: dict[object, int] = {}  # of the resamplers
        tasks = tables.tasks
        (output,) = tasks[tasks["kind"] == layout.KIND_OUTPUT]
        sides = tables.terms[output["first_term"] :][: 2 * output["terms"]].tolist()
        source_terms = output["first_term"]
        delays = tasks["kind"] == layout.KIND_DELAY
        for index in np.flatnonzero(delays | (tasks["resampler"] != 0)).tolist():
            name = self.names.item(index)
            if resampler := int(tasks["resampler"][index]):
                self.windows[name, resampler] = int(tasks["history"][index])
            else:
                task = tasks[index]
                taps = tables.terms[task["first_term"] + task["terms"] :][: task["taps"]]
                own = int(task["row"])
                heard = [weight for row, weight in sides if row == own]
                self.delays[name] = _Delay(
                    index, int(task["history"]), int(task["length"]), taps, heard
                )
                if heard:
                    source_terms = min(source_terms, task["first_term"] + task["terms"])
        self.source_terms = int(source_terms)  # so many wire up what comes before the room

    def parts(self, state: State) -> Any:
        return state.view(self.record)[0]

    def lines(self, parts: Any) -> rings.DelayLines:
        return rings.DelayLines(parts["lines"], int(self._room["length"]))

    def line_inputs(self, parts: Any, now: int, most: int) -> Floats:
        """The last samples that this room would have put into its lines, given their past."""
        room, reach = self._room, layout.ROOM_TAPS - 1
        spacing, late = int(room["spacing"]), room["delay"].astype(int)
        count = min(most, int(late.min()) - reach * spacing)
        dry = np.zeros((2, count), np.float32)
        for delay in self.delays.values():
            if delay.heard:
                echoes = delay.ring(parts).last(now, count, delay.taps["row"].astype(int))
                dry += np.outer(np.array(delay.heard, np.float32), delay.taps["weight"] @ echoes)
        past = self.lines(parts).last(now, count + 2 * reach * spacing, late - reach * spacing)
        taps = room["taps"].reshape(layout.ROOM_LINES, -1)[:, _BOTH_SIDES]
        windows = np.stack([past[:, tap * spacing :][:, :count] for tap in range(2 * reach + 1)], 1)
        heard = (taps[:, None] @ windows)[:, 0]
        return np.asarray(_HADAMARD @ heard + room["feed"][:, None] * dry[_LINES % 2], np.float32)


# In a drag, each piano is the new one and then the old one.
_state_map = functools.lru_cache(maxsize=2)(_StateMap)


class _Hammers:
    """Those among some tasks."""

    def __init__(self, tables: Tables, tasks: Places) -> None:
        self.tasks = tasks[tables.tasks["kind"][tasks] == layout.KIND_HAMMER]
        own = tables.tasks[self.tasks]
        self.recoil = own["recoil"]
        self._tiles = own["first_tile"][:, None] + np.arange(layout.HAMMER_MODES // TILE)
        self._reads = np.stack([tables.tiles[n][self._tiles] for n in ("read_x", "read_y")], 2)

    def strings(self, parts: Any, which: Places) -> Floats:
        """How far the strings under these hammers have swung, in mm."""
        states = parts["mode_states"].view(np.float32).reshape(-1, 2, TILE)[self._tiles[which]]
        return np.asarray(np.sum(states * self._reads[which], axis=(1, 2, 3)))
