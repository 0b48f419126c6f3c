"""Where a player's hands and feet are."""

from gcnsynth.action import (
    ALL_NOTES_OFF,
    ALL_SOUND_OFF,
    CONTROL,
    EXPRESSION,
    NOTE_OFF,
    NOTE_ON,
    RESET_CONTROLLERS,
    SOFT,
    SOSTENUTO,
    SUSTAIN,
    VOLUME,
)

Bytes = tuple[int, int, int]  # status, data 1, data 2

PEDALS = SOFT, SOSTENUTO, SUSTAIN  # from left to right


class Hands:
    """Follows messages, on every channel, by the rules of `Action`."""

    def __init__(self) -> None:
        self._keys: set[tuple[int, int]] = set()  # channel and key
        self._pedals: dict[tuple[int, int], int] = {}  # by channel and controller
        self._levels: dict[int, int] = {}  # volume and expression, which all channels share

    def follow(self, status: int, number: int, value: int) -> None:
        """Take in a message."""
        kind, channel = status & 0xF0, status & 15
        if kind == NOTE_ON and value:
            self._keys.add((channel, number))
        elif kind in (NOTE_ON, NOTE_OFF):
            self._keys.discard((channel, number))
        elif kind != CONTROL:
            return
        elif number in PEDALS:
            self._pedals[channel, number] = value
        elif number in (VOLUME, EXPRESSION):
            self._levels[number] = value
        elif number == RESET_CONTROLLERS:
            self._levels.pop(EXPRESSION, None)
            for pedal in PEDALS:
                self._pedals.pop((channel, pedal), None)
        elif number >= ALL_NOTES_OFF or number == ALL_SOUND_OFF:
            self._keys = {held for held in self._keys if held[0] != channel}

    @property
    def keys(self) -> set[int]:
        """The keys that are down."""
        return {key for _, key in self._keys}

    def depth(self, pedal: int, channel: int | None = None) -> int:
        """How far down a pedal is, from 0 to 127, on one channel or on the deepest."""
        channels = range(16) if channel is None else [channel]
        return max(self._pedals.get((each, pedal), 0) for each in channels)

    def controls(self) -> list[Bytes]:
        """The messages that put another piano's pedals and volume where these are."""
        pedals = [(CONTROL | channel, n, value) for (channel, n), value in self._pedals.items()]
        return pedals + [(CONTROL, number, value) for number, value in self._levels.items()]

    def releases(self) -> list[Bytes]:
        """The messages that let go of every key and pedal."""
        keys = [(NOTE_OFF | channel, key, 0) for channel, key in sorted(self._keys)]
        return keys + [(CONTROL | c, n, 0) for (c, n), value in self._pedals.items() if value]
