"""What MIDI messages mean to a piano: messages in, the state of keys, pedals and volume out.

Files, `Synth`, live playing, the view, takes and labels all go by these rules and no others.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.midi.protocol import (
    ALL_NOTES_OFF,
    ALL_SOUND_OFF,
    CHANNEL_COUNT,
    CONTROL_CHANGE,
    DATA_MAX,
    EXPRESSION,
    FULL_LEVELS,
    HIGHEST_KEY,
    NOTE_OFF,
    NOTE_ON,
    PEDAL_ON,
    PEDALS,
    RESET_CONTROLLERS,
    SILENT_VELOCITY,
    SOSTENUTO,
    SYSTEM_RESET,
    VELOCITY_PREFIX,
    VOLUME,
)

Bytes = tuple[int, int, int]  # status, data 1, data 2
Message = tuple[int, int, int, int]  # the same after a frame

LET_GO = [
    (CONTROL_CHANGE | channel, number, 0)
    for channel in range(CHANNEL_COUNT)
    for number in (ALL_NOTES_OFF, *PEDALS)
]
"""Releases every key and pedal, whatever is down."""

WITH_CHANGE_S = 0.03  # a key that moves this close to the pedal's lift moves with it

_AFTER_NOTES = NOTE_ON + CHANNEL_COUNT  # the lowest status that is not a key's
_CATCH = 1 << CHANNEL_COUNT  # the sostenuto holds keys as a seventeenth channel would
_NEVER = 1 << 62
_NOBODY, _SEVERAL = -1, -2


class Foresight(NamedTuple):
    """What a file tells ahead of time. Nothing is known of live playing."""

    channels: frozenset[int] = frozenset()
    """Those that have notes, from 0."""
    continuous_pedal: bool = False
    """The sustain pedal is a pianist's, even where it jumps from end to end."""


LIVE = Foresight()


class Listener:
    """Is told what the messages do, and does nothing. Keys count from the lowest, as 0."""

    def advance(self, frame: int) -> int:
        """Time has come to this frame. Returns the next frame of which to be told."""
        return _NEVER

    def press(self, frame: int, key: int, velocity: int, fine: int) -> None:
        """A key goes down, perhaps again. `fine` is in 128ths of a step of velocity."""

    def release(self, frame: int, key: int, velocity: int) -> None:
        """Neither a channel nor the sostenuto holds this key any longer."""

    def leave_to_sostenuto(self, frame: int, key: int) -> None:
        """A key comes up, but the sostenuto has its damper."""

    def pedal(self, frame: int, number: int, before: int, depth: int) -> None:
        """A pedal moves."""

    def gain(self, gain: float, *, glide: bool) -> None:
        """The output's gain changes. It need not glide while no note sounds."""

    def hush(self) -> None:
        """All sound is to stop."""

    def resume(self) -> None:
        """A key is about to be struck, for the first time since `hush`."""


class KeyboardState:
    """One piano for all MIDI channels. Messages must come in order of time.

    A key is down while any channel holds it, and every note-on strikes. Each pedal is as far down
    as its deepest channel. Of the channels that have notes, the loudest sets the gain, so that an
    unused one mutes nothing. A quieter one is struck more softly, and a muted one not at all.
    """

    def __init__(self, foresight: Foresight = LIVE) -> None:
        self._holders = [0] * KEYS  # a bit for each channel, and `_CATCH`
        self._pedals = {number: [0] * CHANNEL_COUNT for number in PEDALS}
        self._depth = dict.fromkeys(PEDALS, 0)
        self._pedalling = _NOBODY  # the one channel that has sent pedals, which saves a search
        self._levels = {number: [full] * CHANNEL_COUNT for number, full in FULL_LEVELS.items()}
        self._fine = [0] * CHANNEL_COUNT
        self._playing = set(foresight.channels)
        self._plain = [False] * CHANNEL_COUNT  # whose next note is known to need no `_weigh`
        self._gain = 1.0
        self._sounded = self._hushed = False

    def follow(self, status: int, number: int, value: int) -> None:
        """Apply one message, where only the state is of interest."""
        self.play([(0, status, number, value)], Listener())

    def play(self, messages: Iterable[Message], listener: Listener) -> None:
        """Apply messages. Those that mean nothing to a piano are passed over.

        This loop is in every live buffer, so an ordinary note costs it just one call.
        """
        holders, prefixes, plain, horizon = self._holders, self._fine, self._plain, -_NEVER
        for frame, status, number, value in messages:
            if frame >= horizon:
                horizon = listener.advance(frame)
            channel = status & 15
            if status >= _AFTER_NOTES:
                if status & 0xF0 == CONTROL_CHANGE:
                    self._control(frame, channel, number, value, listener)
                elif status == SYSTEM_RESET:
                    self.play([(frame, *message) for message in self.reset()], listener)
                continue
            if fine := prefixes[channel]:
                prefixes[channel] = 0
            if not 0 <= (key := number - LOWEST_KEY) < KEYS:
                continue
            if value and status >= NOTE_ON:
                if plain[channel] or (value := self._weigh(channel, value, listener)):
                    holders[key] |= 1 << channel
                    listener.press(frame, key, value, fine)
            elif holders[key] == 1 << channel:
                holders[key] = 0
                listener.release(frame, key, value)
            else:
                self._let_go(frame, key, 1 << channel, listener)

    @property
    def keys(self) -> set[int]:
        """The MIDI numbers of the keys that are down."""
        return {key for key, held in enumerate(self._holders, LOWEST_KEY) if held & ~_CATCH}

    def holds(self, key: int) -> bool:
        """Whether a channel or the sostenuto holds a key, counted from the lowest."""
        return bool(self._holders[key])

    def depth(self, pedal: int, channel: int | None = None) -> int:
        """How far down a pedal is, from 0 to 127, on one channel or on the deepest."""
        return self._depth[pedal] if channel is None else self._pedals[pedal][channel]

    def level(self, channel: int) -> float:
        """Volume times expression, from 0 to 1. Amplitude goes with its square."""
        volume, expression = self._levels[VOLUME][channel], self._levels[EXPRESSION][channel]
        return min(volume / FULL_LEVELS[VOLUME], 1) * (expression / DATA_MAX)

    def controls(self) -> list[Bytes]:
        """The messages that give a new piano this state, but for the keys."""
        # A silent press tells it that a channel is in use.
        presses = [
            (NOTE_ON | channel, HIGHEST_KEY, velocity)
            for channel in sorted(self._playing)
            for velocity in (SILENT_VELOCITY, 0)
        ]
        return presses + self._moved({**self._levels, **self._pedals, VELOCITY_PREFIX: self._fine})

    def releases(self) -> list[Bytes]:
        """The fewest messages that let go of every key and pedal."""
        keys = [
            (NOTE_OFF | channel, key, 0)
            for key, held in enumerate(self._holders, LOWEST_KEY)
            for channel in range(CHANNEL_COUNT if held else 0)
            if held >> channel & 1
        ]
        return keys + _at_rest(self._moved(self._pedals))

    def reset(self) -> list[Bytes]:
        """The channel messages that do what a System Reset does now."""
        moved = self._moved({**self._levels, VELOCITY_PREFIX: self._fine})
        return [*self.releases(), (CONTROL_CHANGE, ALL_SOUND_OFF, 0), *_at_rest(moved)]

    @staticmethod
    def _moved(controllers: dict[int, list[int]]) -> list[Bytes]:
        return [
            (CONTROL_CHANGE | channel, number, value)
            for number, values in controllers.items()
            for channel, value in enumerate(values)
            if value != FULL_LEVELS.get(number, 0)
        ]

    def _let_go(self, frame: int, key: int, holder: int, listener: Listener) -> None:
        if self._holders[key] & holder:
            self._holders[key] = left = self._holders[key] & ~holder
            if not left:
                listener.release(frame, key, 0)
            elif left == _CATCH:
                listener.leave_to_sostenuto(frame, key)

    def _control(
        self, frame: int, channel: int, number: int, value: int, listener: Listener
    ) -> None:
        if number in self._pedals:
            values, before = self._pedals[number], self._depth[number]
            values[channel] = depth = value
            if channel != self._pedalling:
                self._pedalling = channel if self._pedalling == _NOBODY else _SEVERAL
            if value < before and self._pedalling == _SEVERAL:
                depth = max(values)
            if depth != before:
                self._depth[number] = depth
                listener.pedal(frame, number, before, depth)
                if number == SOSTENUTO:
                    self._sostenuto(frame, before, depth, listener)
        elif number == VELOCITY_PREFIX:
            self._fine[channel] = value
        elif number in self._levels:
            self._levels[number][channel] = value
            self._plain[:] = [False] * CHANNEL_COUNT
            if not self._hushed:  # or what is fading out could flare up
                self._set_gain(channel, listener, glide=self._sounded)
        elif number == RESET_CONTROLLERS:
            for each in EXPRESSION, VELOCITY_PREFIX, *PEDALS:
                self._control(frame, channel, each, FULL_LEVELS.get(each, 0), listener)
        elif number >= ALL_NOTES_OFF or number == ALL_SOUND_OFF:  # mode changes end notes too
            for key, held in enumerate(self._holders):
                if held:
                    self._let_go(frame, key, 1 << channel, listener)
            if number == ALL_SOUND_OFF:
                self._hush(listener)

    def _sostenuto(self, frame: int, before: int, depth: int, listener: Listener) -> None:
        if depth >= PEDAL_ON > before:
            self._holders[:] = [held and held | _CATCH for held in self._holders]
        elif before >= PEDAL_ON > depth:
            for key in range(KEYS):
                self._let_go(frame, key, _CATCH, listener)

    def _hush(self, listener: Listener) -> None:
        self._hushed = True
        self._plain[:] = [False] * CHANNEL_COUNT
        listener.hush()

    def _weigh(self, channel: int, velocity: int, listener: Listener) -> int:
        """Make ready for a note. Returns its velocity beside the other channels, or 0 if muted."""
        level, loudest = self.level(channel), max(map(self.level, self._playing | {channel}))
        if loudest and not level:
            return 0
        if channel not in self._playing:
            self._playing.add(channel)
            self._plain[:] = [False] * CHANNEL_COUNT
            if level and self._sounded and not self._gain:  # muted notes must not come up with it
                self._hush(listener)
        if velocity == SILENT_VELOCITY:
            return velocity
        self._set_gain(channel, listener, glide=self._sounded and not self._hushed)
        if self._hushed:
            listener.resume()
        self._sounded, self._hushed = True, False
        if level == loudest:
            self._plain[channel] = True
            return velocity
        # General MIDI gives velocity the same square law as volume.
        return max(round(velocity * level / loudest), SILENT_VELOCITY + 1)

    def _set_gain(self, channel: int, listener: Listener, *, glide: bool) -> None:
        gain = max(map(self.level, self._playing or [channel])) ** 2
        if gain != self._gain:
            self._gain = gain
            listener.gain(gain, glide=glide)


def _at_rest(controls: list[Bytes]) -> list[Bytes]:
    return [(status, number, FULL_LEVELS.get(number, 0)) for status, number, _ in controls]
