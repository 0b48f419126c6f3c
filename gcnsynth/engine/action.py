"""Hammers and dampers: what the keys and pedals do, as the kernels' events."""

import struct
from array import array
from collections.abc import Iterable

import numpy as np

from gcnsynth import layout
from gcnsynth.engine.fader import Change
from gcnsynth.layout import (
    BLOCK,
    CHANNEL_FLOOR,
    CHANNEL_KEY,
    CHANNEL_NOISE,
    CHANNEL_SUSTAIN,
    CHANNELS,
    KEYS,
)
from gcnsynth.midi.keyboard_state import (
    LIVE,
    WITH_CHANGE_S,
    Foresight,
    KeyboardState,
    Listener,
    Message,
)
from gcnsynth.midi.protocol import DATA_MAX, SILENT_VELOCITY, SOFT, SUSTAIN
from gcnsynth.tables import Records, Tables

# A mode sleeps when a second at its present power would come to this part of its note's energy.
SKIP = 2.5e-10

_AT_ONCE = 1e30  # a step that reaches any target in one block
_BODY_SHARE = 0.07  # the body is woken again and again, so each cut in it must be smaller
_BODY_FLOOR_FALL = 0.1  # in a second, after a loud note
_NOISE_S = 0.06, 0.35  # dampers, pedal
_SHIFT_S, _HUSH_S = 0.05, 0.01
_CHANGE_DB, _LONGEST_CHANGE_S = 40, 0.5  # what a pedal change takes from the slowest string
_EVENT = struct.Struct("<2I3f")
_pack = _EVENT.pack
_pack_three = struct.Struct("<" + 3 * "2I3f").pack
_MOST_BLOCK_BYTES = (CHANNELS + KEYS) * _EVENT.size


class Action(Listener):
    """Give it messages with `play`, in order of time, and `take` the events.

    A switch pedal can be lifted and pressed in no time, which would damp nothing. So after such a
    change the dampers stay down for as long as a pianist would leave them, except for those of
    the new notes, which are held up one by one until the pedal takes them all.

    A live buffer may hold all 88 keys, and by then this code's data has left the CPU's caches.
    So tables are flat arrays, events go into one buffer, and no note leaves an object behind.
    """

    def __init__(self, tables: Tables, skip: float = SKIP, foresight: Foresight = LIVE) -> None:
        self._block_s = block_s = BLOCK / tables.rate
        self._skip, self._continuous_pedal = skip, foresight.continuous_pedal
        self._read_touch(tables.touch)
        self._with_change = round(WITH_CHANGE_S / block_s)

        self._state = KeyboardState(foresight)
        self._events = bytearray()
        self.block = self._wrapped = 0  # the block being played, and as the kernels count it
        self._block_at = 0  # where its events start
        self._blow_floor = -1.0  # the highest of its strikes, if it has any
        self._restruck = False  # whether one of them replaces another
        self._struck = [-(1 << 32)] * KEYS  # the block of the last strike
        self._struck_speed = [0.0] * KEYS
        self._sounded = [False] * KEYS  # a key that was pressed silently is let up as gently
        self._pedal_lift = self._lift[0]
        self._slower = self._softer = 1.0  # the soft pedal's factors on speed and stiffness
        self._body_floor = 0, 0.0
        self._noise_level = [(-1, 0.0)] * layout.NOISES
        # A pedal change: the blocks of its lift and press, and when the old harmony will be gone.
        self._lifted_at = self._pressed_at = self._damped_at = 0
        self._caught: set[int] | None = None  # from the press on, the keys that wait for the pedal
        self.gains: list[Change] = []  # for the caller's fader

    def _read_touch(self, touch: Records) -> None:
        block_s, skip = self._block_s, self._skip
        self.set_speeds(touch["speed"].tolist())
        self._stiffness = array("d", touch["stiffness"].tolist())
        floors = array("d", (skip * touch["energy"]).astype(float).tobytes())
        each = len(self._speed)  # a key has a floor for each velocity
        self._floor = [floors[first : first + each] for first in range(0, len(floors), each)]
        self._fall: list[float] = (block_s / touch["fall_s"]).tolist()
        self._lift: list[float] = touch["lift"].tolist()
        self._thud = array("d", np.sqrt(touch["damper_noise"]).tolist())
        self._swish = float(np.sqrt(touch["pedal_noise"]))
        # At the loudest noise's pace, or a faint one would draw out what is still sounding.
        loudest = max(self._thud), self._swish
        self._noise_steps = [a * block_s / s for a, s in zip(loudest, _NOISE_S, strict=True)]
        self._pedal_step = block_s / float(touch["pedal_travel_s"])
        self._shifted = float(touch["shift_speed"]), float(touch["shift_stiffness"])
        change_s = min(float(touch["damping_s"]) * _CHANGE_DB / 60, _LONGEST_CHANGE_S)
        self._change_blocks = 0 if self._continuous_pedal else round(change_s / block_s)

    def set_speeds(self, speeds: list[float]) -> None:
        """Give the hammers another speed for each velocity, in mm per sample."""
        self._speed = speeds

    def retouch(self, touch: Records, block: int) -> None:
        """Be another piano's action from this block on, with the keys and pedals where they are."""
        self._read_touch(touch)
        shift = self._state.depth(SOFT) / DATA_MAX
        self._slower, self._softer = self._shifted[0] ** shift, self._shifted[1] ** shift
        if (lift := self._lift[self._state.depth(SUSTAIN)]) != self._pedal_lift:
            self._pedal_lift = lift
            self.advance(max(block, self.block) * BLOCK)
            self._emit(CHANNEL_SUSTAIN, 0, lift, self._pedal_step)

    def play(self, messages: Iterable[Message]) -> None:
        """Apply messages. Those that mean nothing to a piano are passed over."""
        self._state.play(messages, self)

    def take(self, end_block: int | None = None) -> bytes:
        """The events so far, as records in order of block.

        All messages before `end_block` must have been played. Without it, no more are to come
        until what the last ones began is over.
        """
        if self._caught is not None and (end_block is None or self._damped_at < end_block):
            self.advance(self._damped_at * BLOCK)
        self._finish_block()
        events = bytes(self._events)
        self._events.clear()
        self._block_at = 0
        return events

    def advance(self, frame: int) -> int:
        if (block := frame // BLOCK) != self.block:
            if self._caught is not None and block > self._damped_at:
                self.advance(self._damped_at * BLOCK)
            size = len(self._events)
            if self._blow_floor >= 0 or size - self._block_at > _MOST_BLOCK_BYTES:
                self._finish_block()
            else:  # most blocks have no strike, and then there is nothing to finish
                self._block_at = size
            self.block, self._wrapped = block, block & 0xFFFFFFFF
            if self._caught is not None and block == self._damped_at:
                self._end_change()
        return (block + 1) * BLOCK

    def _finish_block(self) -> None:
        if self._blow_floor >= 0:
            since, body = self._body_floor
            body *= _BODY_FLOOR_FALL ** ((self.block - since) * self._block_s)
            if body < self._blow_floor:
                body = self._blow_floor
            self._body_floor, self._blow_floor = (self.block, body), -1.0
            floor = _BODY_SHARE * body
            self._events += _pack(self._wrapped, layout.CHANNEL_BODY_FLOOR, 0.0, floor, _AT_ONCE)
        if self._restruck or len(self._events) - self._block_at > _MOST_BLOCK_BYTES:
            # A channel's last event does all that its earlier ones would, because within a block
            # no event has a lower `a` than one before it, unless it reaches its target at once.
            self._restruck = False
            last = {event[1]: event for event in _EVENT.iter_unpack(self._events[self._block_at :])}
            self._events[self._block_at :] = b"".join(_pack(*event) for event in last.values())
        self._block_at = len(self._events)

    def _emit(self, channel: int, a: float, b: float, c: float) -> None:
        self._events += _pack(self._wrapped, channel, a, b, c)

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        speed = self._speed[velocity]
        if fine:
            speed += (self._speed[velocity + 1] - speed) * fine / 128
        strikes = self._sounded[key] = velocity != SILENT_VELOCITY
        if strikes and self._struck[key] == self.block:
            # A key has one hammer: within a block, the fastest blow counts.
            strikes = speed > self._struck_speed[key]
            self._restruck |= strikes
        if not strikes:
            self._emit(CHANNEL_KEY + key, 1.0, 1.0, 0.0)
            return
        self._struck[key], self._struck_speed[key] = self.block, speed
        block, floor, stiffness = self._wrapped, self._floor[key][velocity], self._stiffness[key]
        self._events += _pack_three(
            block, CHANNEL_KEY + key, 1.0, 1.0, 0.0,
            block, CHANNELS + key, frame % BLOCK, speed * self._slower, stiffness * self._softer,
            block, CHANNEL_FLOOR + key, 0.0, floor, _AT_ONCE,
        )  # fmt: skip
        if floor > self._blow_floor:
            self._blow_floor = floor

    def release(self, frame: int, key: int, velocity: int) -> None:
        if self.block < self._damped_at and self._catches(key):
            return
        # The jump to 1 keeps a lift that this event may replace, in a note shorter than a block.
        self._events += _pack(self._wrapped, CHANNEL_KEY + key, 1.0, 0.0, self._fall[velocity])
        if self._pedal_lift < 1.0 and self._sounded[key]:
            self._noise(0, self._thud[key])

    def _noise(self, source: int, root: float) -> None:
        if root and self._noise_level[source] < (level := (self.block, root)):
            self._noise_level[source] = level
            step = self._noise_steps[source]
            self._events += _pack(self._wrapped, CHANNEL_NOISE + source, root, 0.0, step)

    def pedal(self, frame: int, number: int, before: int, depth: int) -> None:
        if number == SUSTAIN:
            lift, was = self._lift[depth], self._pedal_lift
            self._pedal_lift = lift
            if self.block < self._damped_at:
                if before == 0 and depth == DATA_MAX:
                    self._press_early()
                else:
                    self._end_change()
            elif lift != was:
                self._events += _pack(self._wrapped, CHANNEL_SUSTAIN, 0.0, lift, self._pedal_step)
            if before == DATA_MAX and depth == 0:
                self._lifted_at, self._damped_at = self.block, self.block + self._change_blocks
            if lift != was:
                self._noise(1, self._swish * abs(lift - was) ** 0.25)
        elif number == SOFT:
            shift = depth / DATA_MAX
            self._slower, self._softer = self._shifted[0] ** shift, self._shifted[1] ** shift
            self._emit(layout.CHANNEL_SHIFT, 0, shift, self._block_s / _SHIFT_S)

    def _is_new(self, key: int) -> bool:
        return self._struck[key] >= self._lifted_at - self._with_change

    def _press_early(self) -> None:
        """The pedal is down again too soon. It gets only the new notes, even those now over."""
        self._pressed_at, self._caught = self.block, set(filter(self._is_new, range(KEYS)))
        for key in self._caught:
            self._emit(CHANNEL_KEY + key, 1.0, 1.0, 0.0)

    def _catches(self, key: int) -> bool:
        """Whether a key that is released during a change waits for the pedal."""
        if not self._is_new(key) and (
            self._caught is None
            or self.block <= max(self._lifted_at + self._with_change, self._pressed_at + 1)
        ):
            self._damped_at = self.block + self._change_blocks  # it is of the old harmony
            return False
        if self._caught is not None:
            self._caught.add(key)
        return self._caught is not None

    def _end_change(self) -> None:
        """The dampers go where the pedal is."""
        caught, self._caught, self._damped_at = self._caught, None, 0
        step = self._pedal_step if caught is None or not self._pedal_lift else _AT_ONCE
        self._emit(CHANNEL_SUSTAIN, 0, self._pedal_lift, step)
        for key in sorted(caught or ()):
            if not self._state.holds(key):
                self._emit(CHANNEL_KEY + key, 1.0, 0.0, self._pedal_step)

    def gain(self, gain: float, *, glide: bool) -> None:
        self.gains.append((self.block, gain, glide))

    def hush(self) -> None:
        self._emit(layout.CHANNEL_HUSH, 0, 1, self._block_s / _HUSH_S)

    def resume(self) -> None:
        """What the hush has not yet silenced is cut off, or it would ring on."""
        self.gains.append((self.block, None, False))
        events = list(_EVENT.iter_unpack(self._events[self._block_at :]))
        self._events[self._block_at :] = b"".join(_pack(*e) for e in events if e[1] < CHANNELS)
        self._struck_speed = [0.0] * KEYS
        self._noise_level = [(-1, 0.0)] * layout.NOISES
        for source in range(layout.NOISES):
            self._emit(CHANNEL_NOISE + source, 0, 0, _AT_ONCE)
        self._emit(layout.CHANNEL_HUSH, 0, 0, _AT_ONCE)
        self._emit(layout.CHANNEL_CLEAR, 2, 0, 1)  # 1 in this block, and 0 from the next
