"""A span of a performance as the kernels' events, whole or cut into slices.

Cuts and pre-rolls depend on the music and the piano alone. Nothing here needs a device.
"""

import math
from collections import deque

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.interface import Slice
from gcnsynth.engine.action import SKIP, Action
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pre_roll import CUT_DB, SPAN_DB, Strikes, first_needed
from gcnsynth.engine.program_changes import Piano, later_pianos
from gcnsynth.engine.span import Span, schedule, standing
from gcnsynth.layout import BLOCK, CHANNELS, KEYS, LOWEST_KEY
from gcnsynth.midi import Performance, protocol
from gcnsynth.tables import Records, Tables

# One file needs a dozen pianos to be quick on a GPU. More would cost a batch more pre-rolls.
_SLICES = 12
_SHORTEST_S, _LONGEST_S = 15.0, 60.0
_WITH_PRE_ROLL = 1.25  # of the usual length
_TAPER = 0.25  # the first slice is so much longer, and the last shorter, since it starts last
_LEEWAY = 0.3  # of its length, by which the last slice may be longer
_SHIFT = 0.1  # of a slice's length, to the second place at which a cut is tried
_CHEAP_S = 6.0  # a pre-roll that ends the search
_LIKELY_TAIL_S, _PEDALLED_TAIL_S = 4.5, 20.0  # the second if the dampers end up lifted
_LIFTED = 0.75
_LOOK_BACK_S = 6.0  # where the search for a pre-roll starts; it doubles for as long as it must
_SETTLING_S = 1.0  # an action that starts within a piece knows of no pedal change under way
_MOST_AHEAD = 64  # slices


class Score:
    """What one `Rendering` plays. Blocks are at the model's rate, and frames at the output's.

    `tables` replaces those of `sound`; `skip` = 0 computes every mode that is not exactly zero.
    The pre-roll lasts `pre_roll_s` or more, and what it leaves out stays under `pre_roll_db`.
    Of the tables only `rate` and `touch` are read here. A score can be pickled, so another process
    can make it, and `work_ahead`.
    """

    def __init__(
        self,
        performance: Performance,
        sound: Sound,
        span: Span = Span(),
        *,
        tables: Tables | None = None,
        skip: float = SKIP,
        pre_roll_s: float = 0.0,
        pre_roll_db: float = SPAN_DB,
    ) -> None:
        self.sound, self.span, self.end_s = sound, span, span.end(performance)
        self.tables = tables = tables or sound.retuned(performance.tuning).tables()
        self.title = performance.title
        self.start = round(span.start * sound.rate)  # the first frame
        # The length without an open-ended tail.
        self.frames = round((self.end_s + (span.tail or 0)) * sound.rate) - self.start
        self._per_s = tables.rate / BLOCK
        self.changes = [  # in a take: a block, and the tables that take over there
            (round(time * self._per_s), piano.tables)
            for time, piano in later_pianos(performance, Piano(sound, tables), self.end_s)
        ]
        pianos = [tables, *(later for _, later in self.changes)]
        ring_s = max(float(each.touch["ring_s"]) for each in pianos)
        self._memory = round((ring_s + _LOOK_BACK_S) * self._per_s)  # no pre-roll looks further
        self._moment = self.start * sound.oversampling // BLOCK
        self.begin = self._open(performance, skip, pre_roll_s, pre_roll_db)  # the first block
        self._cut = self.begin  # where the next slice takes over
        self._first: int | None = self.begin  # and where its pre-roll starts
        self._ahead = deque[Slice]()

    def _open(self, performance: Performance, skip: float, least_s: float, db: float) -> int:
        """Start the action as late as will do, and return where the piano must start."""
        frames, messages = schedule(performance, self.tables.rate, self.end_s)
        self._tail_s = (
            0 if self.span.tail is not None else _likely_tail_s(messages, self.tables.touch)
        )
        since = frames.searchsorted((self._moment - self._memory) * BLOCK)
        self._strikes = _strikes(frames[since:], messages[since:], self.tables.touch)
        least_s = min(least_s, float(self.tables.touch["ring_s"]))
        back_s = least_s + _SETTLING_S + (_LOOK_BACK_S - _SETTLING_S) * db / SPAN_DB
        # One piano's forecast of what has died does not hold for another.
        back = self._memory if self.changes else round(back_s * self._per_s)
        latest = max(self._moment - math.ceil(least_s * self._per_s), 0)
        while True:
            known = max(self._moment - back, 0)
            self._action: Action | None = Action(self.tables, skip, performance.foresight)
            self.gains = self._action.gains  # block, gain and glide, for the caller
            earlier = int(frames.searchsorted(known * BLOCK))
            self._frames, self._messages = frames[earlier:], messages[earlier:]
            if earlier:
                state = standing(messages[:earlier]).tolist()
                self._action.play((known * BLOCK, a, b, c) for a, b, c in state)
            self._events = np.empty(0, layout.EVENT)
            self._known = self._played = known  # the events cover these blocks
            passed = sum(block <= known for block, _ in self.changes)
            self.changes = self.changes[max(passed - 1, 0) :]
            self._touches = deque(self.changes)
            if self.changes:
                return known + -known % self.sound.oversampling
            begin = min(self._first_needed(self._moment, back, db), latest)
            if not known or begin >= known + _SETTLING_S * self._per_s:
                return begin - begin % self.sound.oversampling  # an output frame starts there
            back *= 2

    def _first_needed(self, moment: int, back: int, db: float) -> int:
        if not moment:
            return 0
        since = max(moment - back, self._known)
        self._play_until(moment)
        events = self._from_rest(since, moment)
        touch, rate = self.tables.touch, self.tables.rate
        return first_needed(touch, rate, self._strikes, events, since, moment, db)

    def _play_until(self, block: int) -> None:
        while self._touches and self._touches[0][0] < block:
            change, tables = self._touches.popleft()
            self._play_one_piano_until(change)
            if self._action:
                self._action.retouch(tables.touch, max(change, self._played))
        self._play_one_piano_until(block)

    def _play_one_piano_until(self, block: int) -> None:
        if block <= self._played or not self._action:
            return
        due = int(self._frames.searchsorted(block * BLOCK))
        columns = self._messages[:due].T.tolist()
        self._action.play(zip(self._frames[:due].tolist(), *columns, strict=True))
        self._frames, self._messages = self._frames[due:], self._messages[due:]
        new = self._action.take(block if len(self._frames) else None)
        if not len(self._frames):
            self._action = None
        self._events = np.frombuffer(self._events.tobytes() + new, layout.EVENT)
        self._played = block

    def _place(self, block: int) -> int:
        return int(self._events["block"].searchsorted(np.uint32(block)))

    def _from_rest(self, first: int, end: int) -> Records:
        """The events of these blocks, after some that put each channel where it then was."""
        earlier = self._events[: (place := self._place(first))]
        last = np.full(CHANNELS + KEYS, -1)
        np.maximum.at(last, earlier["channel"].astype(np.intp), np.arange(place))
        state = earlier.take(last[:CHANNELS][last[:CHANNELS] >= 0])
        state["block"], state["a"] = first, state["b"]  # it jumps there, and stays
        own = self._events[place : self._place(end)]
        return np.frombuffer(state.tobytes() + own.tobytes(), layout.EVENT)

    def _forget(self, block: int) -> None:
        if block > self._known:
            self._events, self._known = self._from_rest(block, (1 << 32) - 1), block

    def events(self, first: int, end: int) -> Records:
        """For a piano that plays it all: ask from `begin` on, and never for earlier blocks."""
        self._play_until(end)
        if first == self.begin:
            return self._from_rest(first, end)
        self._events = self._events[self._place(first) :]
        return self._events[: self._place(end)]

    def next_slice(self, goal: int) -> Slice | None:
        """For many pianos: the next slice, unless those so far reach block `goal`.

        The first one's sound is wanted from `begin` on, since the limiter has a past too.
        """
        if self._ahead:
            return self._ahead.popleft()
        return self._new_slice() if self._cut < goal else None

    def work_ahead(self) -> None:
        """Make the first slices now. A take with changes of piano is never cut."""
        if self.changes:
            return
        while self._cut < self.likely_end and len(self._ahead) < _MOST_AHEAD:
            self._ahead.append(self._new_slice())

    @property
    def end(self) -> int:
        """The block before which the output's frames are complete, but for an open-ended tail."""
        return -(-(self.start + self.frames + self.sound.delay) * self.sound.oversampling // BLOCK)

    @property
    def likely_end(self) -> int:
        """The same with a usual tail."""
        return self.end + round(self._tail_s * self._per_s)

    def _good_cut(self, usual: int, length: float, likely: int = 0) -> tuple[int, int]:
        """This block or an earlier one, whichever has less ringing on, and its pre-roll's start.

        The search is quicker if it knows a `likely` pre-roll.
        """
        back = max(round(_LOOK_BACK_S * self._per_s), likely * 3 // 2)
        cut, first = usual, self._first_needed(usual, back, CUT_DB)
        if cut - first > _CHEAP_S * self._per_s and (other := usual - round(_SHIFT * length)) < cut:
            pair = other, self._first_needed(other, back, CUT_DB)
            cut, first = min((cut, first), pair, key=lambda each: each[0] - each[1])
        while first < cut - back > self._known:
            first = self._first_needed(cut, back := 2 * back, CUT_DB)
        return cut, max(first, self.begin)

    def _new_slice(self) -> Slice:
        cut, first = self._cut, self._first
        if first is None:  # the tail has outlasted the forecast
            first = self._good_cut(cut, 0)[1]
        heard = max(cut, self._moment)
        whole, left = max(self.likely_end - self._moment, 1), self.likely_end - heard
        usual = max(whole / _SLICES, _SHORTEST_S * self._per_s)
        usual = min(usual * (1 + _TAPER * (2 * max(left, 0) / whole - 1)), _LONGEST_S * self._per_s)
        # A long pre-roll shortens its slice, but a held pedal makes at most three times the work.
        length = max(min(usual, usual * _WITH_PRE_ROLL - (heard - first)), (heard - first) / 2)
        if (count := math.ceil(left / length - _LEEWAY)) > 1:
            self._cut, self._first = self._good_cut(heard + left // count, length, cut - first)
        else:
            self._cut, self._first = heard + (left if left > 0 else math.ceil(usual)), None
        self._play_until(self._cut)
        events = self._from_rest(first, self._cut)
        self._forget(self._cut - self._memory)
        return Slice(first, self._cut - first, events, cut - first)


def _likely_tail_s(messages: np.ndarray, touch: Records) -> float:
    """If it is too short, one more slice has to be played when all others are over."""
    controls = messages[:, 0] & protocol.KIND_MASK == protocol.CONTROL_CHANGE
    depth = messages[controls & (messages[:, 1] == protocol.SUSTAIN), 2][-1:]
    return _PEDALLED_TAIL_S if np.any(touch["lift"][depth] > _LIFTED) else _LIKELY_TAIL_S


def _strikes(frames: np.ndarray, messages: np.ndarray, touch: Records) -> Strikes:
    status, keys, velocity = messages.T.astype(np.int64)
    keys -= LOWEST_KEY
    struck = (status & protocol.KIND_MASK == protocol.NOTE_ON) & (keys >= 0) & (keys < KEYS)
    struck &= velocity > protocol.SILENT_VELOCITY
    keys = keys[struck]
    return Strikes(frames[struck] // BLOCK, keys, touch["energy"][keys, velocity[struck]])
