"""The keys and the three pedals: MIDI messages in, the kernels' events out."""

import struct
from array import array
from collections.abc import Iterable

import numpy as np

from gcnsynth import layout
from gcnsynth.layout import BLOCK, CHANNEL_FLOOR, CHANNEL_KEY, CHANNELS, KEYS, LOWEST_KEY
from gcnsynth.midi import protocol
from gcnsynth.tables import Tables

Message = tuple[int, int, int, int]  # frame, status, data 1, data 2

CONTROL = protocol.CONTROL_CHANGE
NOTE_OFF, NOTE_ON, FINE_VELOCITY = protocol.NOTE_OFF, protocol.NOTE_ON, protocol.VELOCITY_PREFIX
SUSTAIN, SOSTENUTO, SOFT = protocol.PEDALS
ALL_SOUND_OFF, RESET_CONTROLLERS, ALL_NOTES_OFF = protocol.CHANNEL_MODES[:3]
VOLUME, EXPRESSION = 7, 11
SILENT_VELOCITY = 1
CATCH = 16  # the sostenuto holds keys as a seventeenth MIDI channel would

# A mode sleeps when what it has still to give is this part of its note's energy.
SKIP = 1e-11

_AFTER_NOTES = NOTE_ON + 16  # the lowest status that is not a key's
_AT_ONCE = 1e30  # a step that reaches any target in one block
_BODY_SHARE = 0.06  # the body is woken again and again, so each cut in it must be smaller
_BODY_FLOOR_FALL = 0.1  # in a second, after a loud note
_NOISE_S = 0.06, 0.35  # dampers, pedal
_SHIFT_S, _HUSH_S = 0.05, 0.01
_EVENT = struct.Struct("<2I3f")
_pack = _EVENT.pack
_pack_three = struct.Struct("<" + 3 * "2I3f").pack
_MOST_BLOCK_BYTES = (CHANNELS + KEYS) * _EVENT.size


class Action:
    """One piano for all MIDI channels.

    A key is down while any channel holds it, and every note-on strikes. Each pedal is as far
    down as its deepest channel. Messages must come in order of time.

    A live buffer may hold all 88 keys, and by then this code's data has left the CPU's caches.
    So tables are flat arrays, events go into one buffer, and no note leaves an object behind.
    """

    def __init__(self, tables: Tables, skip: float = SKIP) -> None:
        touch, block_s = tables.touch, BLOCK / tables.rate
        self._block_s = block_s
        self._speed: list[float] = touch["speed"].tolist()
        self._stiffness = array("d", touch["stiffness"].tolist())
        self._floor = [array("d", row) for row in (skip * touch["energy"]).T.tolist()]
        self._fall: list[float] = (block_s / touch["fall_s"]).tolist()
        self._lift: list[float] = touch["lift"].tolist()
        self._thud = array("d", np.sqrt(touch["damper_noise"]).tolist())
        self._swish = float(np.sqrt(touch["pedal_noise"]))
        self._loudest = max(self._thud), self._swish
        self._pedal_step = block_s / float(touch["pedal_travel_s"])
        self._shifted = float(touch["shift_speed"]), float(touch["shift_stiffness"])

        self._events = bytearray()
        self.block = self._wrapped = 0  # the block being played, and as the kernels count it
        self._block_at = 0  # where its events start
        self._blow_floor = -1.0  # the highest of its strikes, if it has any
        self._restruck = False  # whether one of them replaces another
        self._holders = [0] * KEYS  # a bit for each MIDI channel, and `CATCH`
        self._struck = [-1] * KEYS  # the block of the last strike
        self._struck_speed = [0.0] * KEYS
        self._sounded = [False] * KEYS  # a key that was pressed silently is let up as gently
        self._pedals = {number: [0] * 16 for number in (SUSTAIN, SOSTENUTO, SOFT)}
        self._depth = dict.fromkeys(self._pedals, 0)
        self._pedal_lift = self._lift[0]
        self._fine = [0] * 16
        self._slower = self._softer = 1.0  # the soft pedal's factors on speed and stiffness
        self._body_floor = 0, 0.0
        self._noise_level = [(-1, 0.0)] * layout.NOISES
        self._hushed = False
        self._volume, self._expression = [1.0] * 16, [1.0] * 16
        self._playing: set[int] = set()  # the channels that have had a note
        self._gain = 1.0
        self.gains: list[tuple[int, float]] = []  # block and new output gain, for the caller

    def play(self, messages: Iterable[Message]) -> None:
        """Apply messages. Those that mean nothing to a piano are passed over."""
        last, offset = None, 0
        for frame, status, number, value in messages:
            if frame != last:
                last = frame
                block, offset = divmod(frame, BLOCK)
                if block != self.block:
                    self._finish_block()
                    self.block, self._wrapped = block, block & 0xFFFFFFFF
            if status >= _AFTER_NOTES:
                if status & 0xF0 == CONTROL:
                    self._control(status & 15, number, value)
            elif 0 <= (key := number - LOWEST_KEY) < KEYS:
                if value and status >= NOTE_ON:
                    self._press(key, status & 15, value, offset)
                else:
                    self._release(key, status & 15, value)

    def take(self) -> bytes:
        """The events so far, as records in order of block."""
        self._finish_block()
        events = bytes(self._events)
        self._events.clear()
        self._block_at = 0
        return events

    def _finish_block(self) -> None:
        if self._blow_floor >= 0:
            since, body = self._body_floor
            body *= _BODY_FLOOR_FALL ** ((self.block - since) * self._block_s)
            body = max(body, self._blow_floor)
            self._body_floor, self._blow_floor = (self.block, body), -1.0
            self._emit(layout.CHANNEL_BODY_FLOOR, 0, _BODY_SHARE * body, _AT_ONCE)
        if self._restruck or len(self._events) - self._block_at > _MOST_BLOCK_BYTES:
            # A channel's last event does all that its earlier ones would, because within a block
            # no event has a lower `a` than one before it.
            self._restruck = False
            last = {event[1]: event for event in _EVENT.iter_unpack(self._events[self._block_at :])}
            self._events[self._block_at :] = b"".join(_pack(*event) for event in last.values())
        self._block_at = len(self._events)

    def _emit(self, channel: int, a: float, b: float, c: float) -> None:
        self._events += _pack(self._wrapped, channel, a, b, c)

    def _press(self, key: int, channel: int, velocity: int, offset: int) -> None:
        self._holders[key] |= 1 << channel
        if channel not in self._playing:
            self._playing.add(channel)
            self._set_gain(channel)
        speed = self._speed[velocity]
        if fine := self._fine[channel]:
            speed += (self._speed[velocity + 1] - speed) * fine / 128
            self._fine[channel] = 0
        strikes = self._sounded[key] = velocity != SILENT_VELOCITY
        if strikes and self._struck[key] == self.block:
            # A key has one hammer: within a block, the fastest blow counts.
            strikes = speed > self._struck_speed[key]
            self._restruck |= strikes
        if not strikes:
            self._emit(CHANNEL_KEY + key, 1.0, 1.0, 0.0)
            return
        self._struck[key], self._struck_speed[key] = self.block, speed
        block, floor, stiffness = self._wrapped, self._floor[velocity][key], self._stiffness[key]
        self._events += _pack_three(
            block, CHANNEL_KEY + key, 1.0, 1.0, 0.0,
            block, CHANNELS + key, offset, speed * self._slower, stiffness * self._softer,
            block, CHANNEL_FLOOR + key, 0.0, floor, _AT_ONCE,
        )  # fmt: skip
        if floor > self._blow_floor:
            self._blow_floor = floor
        if self._hushed:
            self._hushed = False
            self._emit(layout.CHANNEL_HUSH, 0, 0, _AT_ONCE)
            self._emit(layout.CHANNEL_CLEAR, 2, 0, 1)  # 1 in this block, and 0 from the next

    def _release(self, key: int, channel: int, velocity: int) -> None:
        if (holders := self._holders[key]) != 1 << channel:
            self._holders[key] = holders & ~(1 << channel)
            return
        self._holders[key] = 0
        # The jump to 1 keeps a lift that this event may replace, in a note shorter than a block.
        self._events += _pack(self._wrapped, CHANNEL_KEY + key, 1.0, 0.0, self._fall[velocity])
        if self._pedal_lift < 1.0 and self._sounded[key]:
            self._noise(0, self._thud[key])

    def _noise(self, source: int, root: float) -> None:
        if self._noise_level[source] < (self.block, root) and root:
            self._noise_level[source] = self.block, root
            # At the loudest noise's pace, or a faint one would draw out what is still sounding.
            step = self._loudest[source] * self._block_s / _NOISE_S[source]
            self._emit(layout.CHANNEL_NOISE + source, root, 0, step)

    def _control(self, channel: int, number: int, value: int) -> None:
        if number in self._pedals:
            self._pedal(channel, number, value)
        elif number == FINE_VELOCITY:
            self._fine[channel] = value
        elif number == VOLUME:  # 100 is where General MIDI starts
            self._volume[channel] = min(value / 100, 1)
            self._set_gain(channel)
        elif number == EXPRESSION:
            self._expression[channel] = value / 127
            self._set_gain(channel)
        elif number == RESET_CONTROLLERS:
            self._fine[channel], self._expression[channel] = 0, 1.0
            self._set_gain(channel)
            for pedal in self._pedals:
                self._pedal(channel, pedal, 0)
        elif number >= ALL_NOTES_OFF or number == ALL_SOUND_OFF:  # mode changes end notes too
            for key in range(KEYS):
                self._release(key, channel, 0)
            if number == ALL_SOUND_OFF:
                self._hushed = True
                self._emit(layout.CHANNEL_HUSH, 0, 1, self._block_s / _HUSH_S)

    def _set_gain(self, channel: int) -> None:
        """The loudest channel that plays sets the level, so an unused one mutes nothing."""
        gain = max(self._volume[n] * self._expression[n] for n in self._playing or [channel]) ** 2
        if gain != self._gain:
            self._gain = gain
            self.gains.append((self.block, gain))

    def _pedal(self, channel: int, number: int, value: int) -> None:
        self._pedals[number][channel] = value
        before, depth = self._depth[number], max(self._pedals[number])
        self._depth[number] = depth
        if number == SUSTAIN:
            lift, was = self._lift[depth], self._pedal_lift
            if lift != was:
                self._pedal_lift = lift
                self._emit(layout.CHANNEL_SUSTAIN, 0, lift, self._pedal_step)
                self._noise(1, self._swish * abs(lift - was) ** 0.25)
        elif number == SOFT:
            shift = depth / 127
            self._slower, self._softer = self._shifted[0] ** shift, self._shifted[1] ** shift
            self._emit(layout.CHANNEL_SHIFT, 0, shift, self._block_s / _SHIFT_S)
        elif depth >= 64 > before:
            self._holders = [holders and holders | 1 << CATCH for holders in self._holders]
        elif before >= 64 > depth:
            for key in range(KEYS):
                self._release(key, CATCH, 0)
