"""The keys and the three pedals: MIDI messages in, the kernels' events out."""

import struct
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

# A mode sleeps when what it has still to give is this part of its note's energy.
SKIP = 1e-11

_CHANNEL_BITS = 9  # enough for every channel and every key's strike
_AT_ONCE = 1e30  # a step that reaches any target in one block
_BODY_SHARE = 0.06  # the body is woken again and again, so each cut in it must be smaller
_BODY_FLOOR_FALL = 0.1  # in a second, after a loud note
_NOISE_S = 0.06, 0.35  # dampers, pedal
_SHIFT_S, _HUSH_S = 0.05, 0.01
_pack = struct.Struct("<2I3f").pack


class Action:
    """One piano for all MIDI channels.

    A key is down while any channel holds it, and every note-on strikes. Each pedal is as far
    down as its deepest channel. Messages must come in order of time.
    """

    def __init__(self, tables: Tables, skip: float = SKIP) -> None:
        touch, block_s = tables.touch, BLOCK / tables.rate
        self._block_s = block_s
        self._speed: list[float] = touch["speed"].tolist()
        self._stiffness: list[float] = touch["stiffness"].tolist()
        self._floor: list[list[float]] = (skip * touch["energy"]).tolist()
        self._fall: list[float] = (block_s / touch["fall_s"]).tolist()
        self._lift: list[float] = touch["lift"].tolist()
        self._thud: list[float] = np.sqrt(touch["damper_noise"]).tolist()
        self._swish = float(np.sqrt(touch["pedal_noise"]))
        self._loudest = max(self._thud), self._swish
        self._pedal_step = block_s / float(touch["pedal_travel_s"])
        self._shifted = float(touch["shift_speed"]), float(touch["shift_stiffness"])

        # An event replaces any earlier one for its block and channel, which bounds their number.
        self._events: dict[int, bytes] = {}
        self._holders = [0] * KEYS  # a bit for each MIDI channel
        self._caught: set[int] = set()  # by the sostenuto
        self._struck = [(-1, 0.0)] * KEYS  # block and speed of the last strike
        self._sounded = [False] * KEYS  # a key that was pressed silently is let up as gently
        self._pedals = {number: [0] * 16 for number in (SUSTAIN, SOSTENUTO, SOFT)}
        self._depth = dict.fromkeys(self._pedals, 0)
        self._fine = [0] * 16
        self._factors = 1.0, 1.0  # of the soft pedal, on speed and stiffness
        self._body_floor = 0, 0.0
        self._noise_level = [(-1, 0.0)] * layout.NOISES
        self._hushed = False
        self._volume, self._expression = [1.0] * 16, [1.0] * 16
        self._playing: set[int] = set()  # the channels that have had a note
        self._gain = 1.0
        self.gains: list[
            tuple[int, float]
        ] = []  # block and new output gain, for the caller to take

    def play(self, messages: Iterable[Message]) -> None:
        """Apply messages. Those that mean nothing to a piano are passed over."""
        for frame, status, number, value in messages:
            kind, key = status & 0xF0, number - LOWEST_KEY
            if kind == CONTROL:
                self._control(frame // BLOCK, status & 15, number, value)
            elif kind > NOTE_ON or not 0 <= key < KEYS:
                continue
            elif kind == NOTE_ON and value:
                self._press(frame, status & 15, key, value)
            else:
                self._release(frame // BLOCK, status & 15, key, value)

    def take(self) -> bytes:
        """The events so far, as records in order of block."""
        events = b"".join(self._events.values())
        self._events.clear()
        return events

    def _emit(self, block: int, channel: int, a: float, b: float, c: float) -> None:
        self._events[(block << _CHANNEL_BITS) + channel] = _pack(
            block & 0xFFFFFFFF, channel, a, b, c
        )

    def _press(self, frame: int, channel: int, key: int, velocity: int) -> None:
        # This runs for 88 keys at once within a live buffer, so it calls as little as it can.
        block, events = frame // BLOCK, self._events
        place, number = block << _CHANNEL_BITS, block & 0xFFFFFFFF
        self._holders[key] |= 1 << channel
        if channel not in self._playing:
            self._playing.add(channel)
            self._set_gain(block, channel)
        events[place + CHANNEL_KEY + key] = _pack(number, CHANNEL_KEY + key, 1.0, 1.0, 0.0)
        speed = self._speed[velocity]
        if fine := self._fine[channel]:
            speed += (self._speed[velocity + 1] - speed) * fine / 128
            self._fine[channel] = 0
        self._sounded[key] = velocity != SILENT_VELOCITY
        if velocity == SILENT_VELOCITY or self._struck[key] >= (block, speed):
            return  # A key has one hammer: within a block, the fastest blow counts.
        self._struck[key] = block, speed
        (slower, softer), floor = self._factors, self._floor[key][velocity]
        events[place + CHANNELS + key] = _pack(
            number, CHANNELS + key, frame % BLOCK, speed * slower, self._stiffness[key] * softer
        ) + _pack(number, CHANNEL_FLOOR + key, 0.0, floor, _AT_ONCE)
        since, body = self._body_floor
        if since != block or floor > body:
            body = max(floor, body * _BODY_FLOOR_FALL ** ((block - since) * self._block_s))
            self._body_floor = block, body
            self._emit(block, layout.CHANNEL_BODY_FLOOR, 0, _BODY_SHARE * body, _AT_ONCE)
        if self._hushed:
            self._hushed = False
            self._emit(block, layout.CHANNEL_HUSH, 0, 0, _AT_ONCE)

    def _release(self, block: int, channel: int, key: int, velocity: int) -> None:
        if self._holders[key] >> channel & 1:
            self._holders[key] ^= 1 << channel
            if not self._holders[key] and key not in self._caught:
                self._drop(block, key, velocity)

    def _drop(self, block: int, key: int, velocity: int) -> None:
        # The jump to 1 keeps a lift that this event replaces, in a note shorter than a block.
        self._emit(block, CHANNEL_KEY + key, 1, 0, self._fall[velocity])
        if self._sounded[key] and self._lift[self._depth[SUSTAIN]] < 1:
            self._noise(block, 0, self._thud[key])

    def _noise(self, block: int, source: int, root: float) -> None:
        if self._noise_level[source] < (block, root) and root:
            self._noise_level[source] = block, root
            # At the loudest noise's pace, or a faint one would draw out what is still sounding.
            step = self._loudest[source] * self._block_s / _NOISE_S[source]
            self._emit(block, layout.CHANNEL_NOISE + source, root, 0, step)

    def _control(self, block: int, channel: int, number: int, value: int) -> None:
        if number in self._pedals:
            self._pedal(block, channel, number, value)
        elif number == FINE_VELOCITY:
            self._fine[channel] = value
        elif number == VOLUME:  # 100 is where General MIDI starts
            self._volume[channel] = min(value / 100, 1)
            self._set_gain(block, channel)
        elif number == EXPRESSION:
            self._expression[channel] = value / 127
            self._set_gain(block, channel)
        elif number == RESET_CONTROLLERS:
            self._fine[channel], self._expression[channel] = 0, 1.0
            self._set_gain(block, channel)
            for pedal in self._pedals:
                self._pedal(block, channel, pedal, 0)
        elif number >= ALL_NOTES_OFF or number == ALL_SOUND_OFF:  # mode changes end notes too
            for key in range(KEYS):
                self._release(block, channel, key, 0)
            if number == ALL_SOUND_OFF:
                self._hushed = True
                self._emit(block, layout.CHANNEL_HUSH, 0, 1, self._block_s / _HUSH_S)

    def _set_gain(self, block: int, channel: int) -> None:
        """The loudest channel that plays sets the level, so an unused one mutes nothing."""
        gain = max(self._volume[n] * self._expression[n] for n in self._playing or [channel]) ** 2
        if gain != self._gain:
            self._gain = gain
            self.gains.append((block, gain))

    def _pedal(self, block: int, channel: int, number: int, value: int) -> None:
        self._pedals[number][channel] = value
        before, depth = self._depth[number], max(self._pedals[number])
        self._depth[number] = depth
        if number == SUSTAIN:
            lift, was = self._lift[depth], self._lift[before]
            if lift != was:
                self._emit(block, layout.CHANNEL_SUSTAIN, 0, lift, self._pedal_step)
                self._noise(block, 1, self._swish * abs(lift - was) ** 0.25)
        elif number == SOFT:
            shift = depth / 127
            self._factors = self._shifted[0] ** shift, self._shifted[1] ** shift
            self._emit(block, layout.CHANNEL_SHIFT, 0, shift, self._block_s / _SHIFT_S)
        elif depth >= 64 > before:
            self._caught = {key for key in range(KEYS) if self._holders[key]}
        elif before >= 64 > depth:
            caught, self._caught = self._caught, set()
            for key in sorted(caught):
                if not self._holders[key]:
                    self._drop(block, key, 0)
