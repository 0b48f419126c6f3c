"""Follows a file's set-up messages under General MIDI 1 and 2, GS, XG and MPE.

Each port is a sound module of its own, and a part is one channel of one port.
"""

import re
from collections.abc import Iterable
from heapq import merge
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import MidiError
from gcnsynth.midi.performance import MAX_SET_UP_MESSAGES, TOO_MUCH_SET_UP, Recording, SetUpMessage
from gcnsynth.midi.protocol import (
    BANK_SELECT,
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CONTROL_CHANGE,
    DATA_MAX,
    FULL_LEVELS,
    KIND_MASK,
    PEDALS,
    PROGRAM_CHANGE,
)

DRUMS = 128  # in place of a program
GS_PART_CHANNELS = (9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15)
# Registered parameters.
FINE_TUNING, COARSE_TUNING, TUNING_PROGRAM, TUNING_BANK, _MPE_ZONE = 1, 2, 3, 4, 6
PARAMETER_DEFAULTS = {
    FINE_TUNING: 64 << 7,
    COARSE_TUNING: 64 << 7,
    TUNING_PROGRAM: 0,
    TUNING_BANK: 0,
}

_GM_DRUM_CHANNEL = 9
_GM2_DRUM_BANK, _GM2_MELODY_BANK = 120, 121
# By the last reset. GS keeps pianos in XG's drum banks, and General MIDI 1 has no banks.
_DRUM_BANKS = {
    "none": (120, 126, 127),
    "xg": (120, 126, 127),
    "gs": (120,),
    "gm2": (120,),
    "gm": (),
}

_DATA_HIGH, _DATA_LOW, _INCREMENT, _DECREMENT = 6, 38, 96, 97
_NRPN_LOW, _NRPN_HIGH, _RPN_LOW, _RPN_HIGH, _RESET_CONTROLLERS = 98, 99, 100, 101, 121
_NO_PARAMETER = _LARGEST_VALUE = 0x3FFF
_SET_UP_CONTROLLERS = np.zeros(256, np.bool_)
_SET_UP_CONTROLLERS[[BANK_SELECT, _DATA_HIGH, _DATA_LOW, _RESET_CONTROLLERS]] = True
_SET_UP_CONTROLLERS[_INCREMENT : _RPN_HIGH + 1] = True

RESET = re.compile(
    rb"(?P<gm>\x7e.\x09\x01)|(?P<none>\x7e.\x09\x02)|(?P<gm2>\x7e.\x09\x03)"
    rb"|(?P<gs>\x41.\x42\x12[\x00\x40]\x00\x7f)|(?P<xg>\x43[\x10-\x1f]\x4c\x00\x00[\x7e\x7f]\x00)",
    re.DOTALL,
)
"""Matches the payload of a reset. The group that matched names the standard."""
_GS_PART_MODE = re.compile(rb"\x41.\x42\x12\x40([\x10-\x1f])\x15(.)", re.DOTALL)
_XG_PART_MODE = re.compile(rb"\x43[\x10-\x1f]\x4c\x08([\x00-\x0f])\x07(.)", re.DOTALL)
_TUNING = re.compile(
    rb"[\x7e\x7f].\x08[\x01\x02\x04-\x09]|\x7f.\x04[\x03\x04]"
    rb"|\x41.\x42\x12\x40(?:\x00[\x00\x05]|[\x10-\x1f][\x16\x40-\x4b])"
    rb"|\x43[\x10-\x1f]\x4c(?:\x00\x00[\x00\x06]|\x08[\x00-\x0f][\x08\x41-\x4c])",
    re.DOTALL,
)
SET_UP_SYSEX = re.compile(
    b"|".join(kind.pattern for kind in (RESET, _GS_PART_MODE, _XG_PART_MODE, _TUNING)), re.DOTALL
)
"""Matches the payload of each system-exclusive message that the reader follows."""


def reset_controls(message: bytes) -> list[tuple[int, int, int]]:
    """The control changes that a GM, GS or XG reset stands for. Other sysex gives none."""
    if not RESET.match(message, 1):  # after the status byte
        return []
    return [
        (CONTROL_CHANGE | channel, number, FULL_LEVELS.get(number, 0))
        for number in (*PEDALS, *FULL_LEVELS)
        for channel in range(CHANNEL_COUNT)
    ]


class SetUp(NamedTuple):
    """What the set-up messages of a recording amount to."""

    programs: NDArray[np.int16]
    """For each row, the program of its part at that moment, or `DRUMS`."""
    tuning: list[SetUpMessage]
    """Resets, tunings, and changes of a registered parameter: channel, number and 14 bits."""


class _SoundModule:
    """The state of one port."""

    def __init__(self) -> None:
        self.reset("none")

    def reset(self, standard: str) -> None:
        self._standard = standard
        self._drum_parts = [channel == _GM_DRUM_CHANNEL for channel in range(CHANNEL_COUNT)]
        self._kits = self._drum_parts.copy()
        self._programs = [0] * CHANNEL_COUNT
        self._banks: list[int | None] = [None] * CHANNEL_COUNT
        self._selected = [_NO_PARAMETER] * CHANNEL_COUNT
        self._registered = [True] * CHANNEL_COUNT
        self._values: dict[tuple[int, int], int] = {}
        self._zones: dict[int, range] = {}

    def program(self, channel: int) -> int:
        """What the channel plays now."""
        kit = self._kits[channel] and not any(channel in zone for zone in self._zones.values())
        return DRUMS if kit else self._programs[channel]

    def set_part_mode(self, channel: int, *, drums: bool) -> None:
        self._kits[channel] = self._drum_parts[channel] = drums

    def change_program(self, channel: int, program: int) -> None:
        bank = self._banks[channel]
        # XG alone lets any melodic bank turn a drum part into an instrument.
        melodic = bank == _GM2_MELODY_BANK or (self._standard == "xg" and bank is not None)
        self._programs[channel] = program
        self._kits[channel] = bank in _DRUM_BANKS[self._standard] or (
            self._drum_parts[channel] and not melodic
        )

    def control(self, channel: int, number: int, value: int) -> tuple[int, int, int] | None:
        """Return the channel, parameter and value, if a registered parameter has changed."""
        selected = self._selected[channel]
        if number == BANK_SELECT:
            self._banks[channel] = value  # takes effect with the next program change
        elif number == _RESET_CONTROLLERS:
            self._selected[channel] = _NO_PARAMETER
        elif _NRPN_LOW <= number <= _RPN_HIGH:
            self._registered[channel] = number >= _RPN_LOW
            if number == _RPN_LOW:
                self._selected[channel] = selected & ~DATA_MAX | value
            elif number == _RPN_HIGH:
                self._selected[channel] = value << 7 | selected & DATA_MAX
        elif self._registered[channel]:
            return self._enter(channel, selected, number, value)
        return None

    def _enter(
        self, channel: int, parameter: int, number: int, value: int
    ) -> tuple[int, int, int] | None:
        if parameter == _MPE_ZONE and number == _DATA_HIGH and channel in (0, CHANNEL_MASK):
            self._zones[channel] = range(channel - value, channel + value + 1)
            return channel, parameter, value << 7
        if parameter not in PARAMETER_DEFAULTS:
            return None
        old = self._values.get((channel, parameter), PARAMETER_DEFAULTS[parameter])
        if number == _DATA_HIGH:  # Sent again unchanged, it must not undo the low byte meanwhile.
            new = old if value == old >> 7 else value << 7
        elif number == _DATA_LOW:
            new = old & ~DATA_MAX | value
        else:
            step = 1 if parameter == FINE_TUNING else 1 << 7
            new = min(max(old + (step if number == _INCREMENT else -step), 0), _LARGEST_VALUE)
        self._values[channel, parameter] = new
        return (channel, parameter, new) if new != old else None


def follow_set_up(recording: Recording) -> SetUp:
    """Play the set-up messages into a sound module for each port."""
    status, number, _ = recording.messages.T
    kind = status & KIND_MASK
    rows = np.flatnonzero(
        (kind == PROGRAM_CHANGE) | ((kind == CONTROL_CHANGE) & _SET_UP_CONTROLLERS.take(number))
    )
    ports = recording.parts[rows] // CHANNEL_COUNT
    moments = recording.times.searchsorted(recording.times[rows])
    contents = map(tuple, recording.messages[rows].tolist())
    messages = zip(rows.tolist(), moments.tolist(), ports.tolist(), contents, strict=True)
    modules = [_SoundModule() for _ in recording.ports]
    programs = {
        port * CHANNEL_COUNT + channel: {0: module.program(channel)}
        for port, module in enumerate(modules)
        for channel in range(CHANNEL_COUNT)
    }
    tuning = []
    for row, moment, port, message in merge(recording.sysex, messages, key=lambda event: event[0]):
        module = modules[port]
        changed: Iterable[int] = range(CHANNEL_COUNT)
        if isinstance(message, bytes):
            if _receive_sysex(module, message):
                tuning.append(SetUpMessage(row, moment, port, message))
        elif message[0] & KIND_MASK == PROGRAM_CHANGE:
            changed = (message[0] & CHANNEL_MASK,)
            module.change_program(message[0] & CHANNEL_MASK, message[1])
        elif entry := module.control(message[0] & CHANNEL_MASK, *message[1:]):
            tuning.append(SetUpMessage(row, moment, port, entry))
            if len(tuning) > MAX_SET_UP_MESSAGES:
                raise MidiError(TOO_MUCH_SET_UP)
        else:
            continue
        for channel in changed:
            note_change(programs[port * CHANNEL_COUNT + channel], row, module.program(channel))
    return SetUp(row_values(programs, recording.parts), tuning)


def _receive_sysex(module: _SoundModule, payload: bytes) -> bool:
    """Return whether the message bears on tuning."""
    if reset := RESET.match(payload):
        module.reset(str(reset.lastgroup))
    elif mode := _GS_PART_MODE.match(payload):
        module.set_part_mode(GS_PART_CHANNELS[ord(mode[1]) & CHANNEL_MASK], drums=any(mode[2]))
        return False
    elif mode := _XG_PART_MODE.match(payload):
        module.set_part_mode(ord(mode[1]), drums=any(mode[2]))
        return False
    return True


def note_change(history: dict[int, int], row: int, value: int) -> None:
    """Add to one part's values by row, which start at row 0."""
    if value != next(reversed(history.values())):
        history[row] = value


def row_values(
    histories: dict[int, dict[int, int]], parts: NDArray[np.uint16]
) -> NDArray[np.int16]:
    """Give each row the value that its part has there. `histories` holds every part, in order."""
    values = np.array([history[0] for history in histories.values()], np.int16).take(parts)
    for part, history in histories.items():
        if len(history) > 1:
            rows = np.flatnonzero(parts == part)
            lengths = np.diff(rows.searchsorted(list(history)), append=len(rows))
            values[rows] = np.repeat(list(history.values()), lengths)
    return values
