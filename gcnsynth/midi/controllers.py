"""What reading a file ahead tells of its pedals and volume, and what its resets do to them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth.midi.keyboard_state import WITH_CHANGE_S, Foresight, KeyboardState, Listener
from gcnsynth.midi.performance import Performance
from gcnsynth.midi.protocol import (
    CHANNEL_MASK,
    CONTROL_CHANGE,
    DATA_MAX,
    FULL_LEVELS,
    KIND_MASK,
    NOTE_OFF,
    NOTE_ON,
    PEDAL_NAMES,
    PEDAL_ON,
    PEDALS,
    RESET_CONTROLLERS,
    SILENT_VELOCITY,
    SOFT,
    SUSTAIN,
)

Rows = NDArray[np.intp]

_GAP_S = 0.01, 0.2  # a damper does nothing in a shorter change, and a longer one may be meant


def settle_controllers(
    performance: Performance, resets: Sequence[float], true_pedals: bool
) -> Performance:
    """Make a file's controllers mean to the piano what they meant to its author.

    `resets` are the times of its GM, GS and XG resets. `true_pedals` are never taken for switches.
    """
    edit, notices = _Edit(performance.times, performance.messages), list(performance.notices)
    continuous = true_pedals
    for pedal in () if true_pedals else (SOFT, SUSTAIN):
        name = PEDAL_NAMES[pedal]
        continuous, overridden = edit.settle_pedal(pedal)
        notices += (
            f"ignored the on/off {name} pedal of channel {channel + 1}: another has its position"
            for channel in overridden
        )
    edit.reset_at(resets)
    edit.keep_the_ending_down()
    edit.set_levels_first()
    foresight = Foresight(edit.channels_of(edit.presses()), continuous)
    if muted := len(edit.presses()) - len(edit.unmuted_presses()):
        notices.append(f"a volume or expression of 0 mutes {muted:,} note{'s' * (muted != 1)}")
    return replace(
        performance,
        times=edit.times,
        messages=edit.messages,
        notices=tuple(notices),
        foresight=foresight,
    )


def sounding_channels(
    times: NDArray[np.float64], messages: NDArray[np.uint8], resets: Sequence[float]
) -> frozenset[int]:
    """The channels, from 0, that have a note which no volume or expression of 0 mutes."""
    edit = _Edit(times, messages)
    edit.reset_at(resets)
    edit.set_levels_first()
    return edit.channels_of(edit.unmuted_presses())


def _distinct(values: NDArray[np.integer]) -> list[int]:
    return list(np.flatnonzero(np.bincount(values)).tolist())


class _Edit:
    """Timed messages that are being edited."""

    def __init__(self, times: NDArray[np.float64], messages: NDArray[np.uint8]) -> None:
        self.times, self.messages = times, messages.copy()

    def channels_of(self, rows: Rows) -> frozenset[int]:
        return frozenset(_distinct(self.messages[rows, 0] & CHANNEL_MASK))

    def presses(self) -> Rows:
        return np.flatnonzero(self.messages[:, 0] & KIND_MASK == NOTE_ON)

    def _controls(self, *numbers: int) -> Rows:
        wanted = np.zeros(256, np.bool_)
        wanted[list(numbers)] = True
        status, number, _ = self.messages.T
        return np.flatnonzero((status & KIND_MASK == CONTROL_CHANGE) & wanted.take(number))

    def _insert(self, before: Rows, times: ArrayLike, messages: ArrayLike) -> None:
        if len(before):
            self.times = np.insert(self.times, before, times)
            self.messages = np.insert(self.messages, before, messages, axis=0)

    def _delete(self, rows: Sequence[int] | Rows) -> None:
        if len(rows):
            self.times = np.delete(self.times, rows)
            self.messages = np.delete(self.messages, rows, axis=0)

    def settle_pedal(self, pedal: int) -> tuple[bool, list[int]]:
        """Leave switches out if a channel has the true position, or else mend the sustain's.

        Returns whether the pedal is continuous, and the channels that were left out.
        """
        rows = self._controls(pedal)
        channels = self.messages[rows, 0] & CHANNEL_MASK
        switches, continuous = {}, False
        for channel in _distinct(channels):
            own = rows[channels == channel]
            values = _distinct(self.messages[own, 2])
            if values == [DATA_MAX] or (values[:-1] == [0] and values[-1] >= PEDAL_ON):
                switches[channel] = own
            else:
                continuous |= values != [0]
        if switches and continuous:
            self._delete(np.concatenate(list(switches.values())))
        elif switches and pedal == SUSTAIN:
            self._mend_switches(list(switches.values()))
            self._bridge_gaps()
        return continuous, list(switches) if continuous else []

    def _mend_switches(self, switches: list[Rows]) -> None:
        """Take them all the way down, and put the lifts first in changes that go together."""
        rows, turns = np.sort(np.concatenate(switches)), []
        moments = np.zeros(len(self.times), np.intp)  # shared by moves that are close in time
        moments[rows] = np.cumsum(np.diff(self.times[rows], prepend=0) > WITH_CHANGE_S)
        for own in switches:
            down, times = self.messages[own, 2] > 0, self.times[own]
            # Down, then down and up at once, then up: the next span was written first.
            crossed = down[:-3] & down[1:-2] & ~down[2:-1] & ~down[3:]
            crossed &= (times[1:-2] == times[2:-1]) & (times[2:-1] < times[3:])
            down[1:-2][crossed], down[2:-1][crossed] = False, True
            self.messages[own, 2] = down * DATA_MAX
            turns.append(np.arange(len(own)) - moments[own].searchsorted(moments[own]))
        if len(switches) > 1:  # They take turns, or one would be down again before the next is up.
            moves = np.concatenate(switches)
            order = np.lexsort((moves, np.concatenate(turns), moments[moves]))
            self.messages[rows] = self.messages[moves[order]]

    def _bridge_gaps(self) -> None:
        """Hold up the damper of a note that starts with a change and is over before the press."""
        rows = self._controls(SUSTAIN)
        down, times = self.messages[rows, 2] > 0, self.times[rows]
        gaps = np.diff(times)
        slow = ~down[:-1] & down[1:] & (gaps > _GAP_S[0]) & (gaps <= _GAP_S[1])
        added: list[tuple[int, float, tuple[int, int, int]]] = []
        for lift, press in zip(rows[:-1][slow], rows[1:][slow], strict=True):
            first = int(self.times.searchsorted(self.times[lift] - WITH_CHANGE_S))
            ends: dict[tuple[int, int], int | None] = {}  # by channel and key
            for row, (status, key, _) in enumerate(self.messages[first:press].tolist(), first):
                lane = status & CHANNEL_MASK, key
                if status & KIND_MASK == NOTE_ON:
                    ends[lane] = None
                elif status & KIND_MASK == NOTE_OFF and lane in ends:
                    ends[lane] = row
            for (channel, key), end in ends.items():
                if end is not None:
                    added.append(
                        (end + 1, self.times[end], (NOTE_ON | channel, key, SILENT_VELOCITY))
                    )
                    added.append((press + 1, self.times[press], (NOTE_OFF | channel, key, 0)))
        if added:
            before, when, messages = zip(*sorted(added), strict=True)
            self._insert(np.array(before), when, messages)

    def reset_at(self, times: Sequence[float]) -> None:
        """Put the pedals and levels at rest, ahead of all else that happens at these times."""
        if not (times := [time for time in times if time]):
            return
        rows = self._controls(*PEDALS, *FULL_LEVELS)
        used = _distinct(self.messages[rows, 0].astype(np.intp) << 8 | self.messages[rows, 1])
        rests = [(each >> 8, each & 0xFF, FULL_LEVELS.get(each & 0xFF, 0)) for each in used]
        # A reset has work to do only if one of them has been sent since the last.
        due = np.array(times)[np.diff(self.times[rows].searchsorted(times), prepend=0) > 0]
        when = np.repeat(due, len(rests))
        self._insert(self.times.searchsorted(when), when, np.tile(rests, (len(due), 1)))

    def keep_the_ending_down(self) -> None:
        """Files tidy up after a fade-out. That must not bring back what is still dying away."""
        if not len(self._controls(*FULL_LEVELS)):
            return
        notes = np.flatnonzero(self.messages[:, 0] < CONTROL_CHANGE)
        if not len(notes) or self.messages[notes[-1], 0] & KIND_MASK != NOTE_OFF:
            return
        rows = self._controls(*FULL_LEVELS, RESET_CONTROLLERS)
        state, risen, rises = KeyboardState(), set(), []
        for row, message in zip(rows.tolist(), self.messages[rows].tolist(), strict=True):
            before = state.level(channel := message[0] & CHANNEL_MASK)
            state.follow(*message)
            if row > notes[-1] and (state.level(channel) > before or channel in risen):
                risen.add(channel)
                rises.append(row)
        for row in rises:
            if self.messages[row, 1] == RESET_CONTROLLERS:
                self.messages[row, 1:] = SUSTAIN, 0
        self._delete([row for row in rises if self.messages[row, 1] != SUSTAIN])

    def set_levels_first(self) -> None:
        """Let a note be weighed against the levels that later tracks set on the same tick."""
        levels, presses = self._controls(*FULL_LEVELS), self.presses()
        if len(levels) and len(presses):
            times = self.times[levels]
            first = presses.take(self.times[presses].searchsorted(times), mode="clip")
            late = (self.times[first] == times) & (first < levels)
            self._insert(first[late], times[late], self.messages[levels[late]])

    def unmuted_presses(self) -> Rows:
        """The keys that go down on a channel whose level is above 0."""
        if self.messages[self._controls(*FULL_LEVELS), 2].all():
            return self.presses()
        state, heard = KeyboardState(Foresight(self.channels_of(self.presses()))), _Heard()
        state.play(((row, a, b, c) for row, (a, b, c) in enumerate(self.messages.tolist())), heard)
        return np.array(heard.rows, np.intp)


class _Heard(Listener):
    """Collects the presses that are not muted. Their rows stand in for frames."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self._on = True

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        if self._on:
            self.rows.append(frame)

    def gain(self, gain: float, *, glide: bool) -> None:
        self._on = gain > 0
