"""Which messages are addressed to a drum kit, under General MIDI 1 and 2, GS and XG."""

import re
from heapq import merge

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.performance import Recording
from gcnsynth.midi.protocol import (
    BANK_SELECT,
    CHANNEL_COUNT,
    CHANNEL_MASK,
    CONTROL_CHANGE,
    KIND_MASK,
    PROGRAM_CHANGE,
)

_GM_DRUM_CHANNEL = 9
_GM2_DRUM_BANK, _GM2_MELODY_BANK = 120, 121
_XG_DRUM_BANKS = (126, 127)  # GS keeps melodic sounds here, pianos among them
_GS_PART_CHANNELS = (9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15)

_GM_OR_XG_RESET = rb"\x7e.\x09[\x01\x03]|\x43[\x10-\x1f]\x4c\x00\x00[\x7e\x7f]\x00"
_GS_RESET = rb"\x41.\x42\x12[\x00\x40]\x00\x7f"
_GS_PART = rb"\x41.\x42\x12\x40(?P<gs_part>[\x10-\x1f])\x15(?P<gs_mode>.)"
_XG_PART = rb"\x43[\x10-\x1f]\x4c\x08(?P<xg_part>[\x00-\x0f])\x07(?P<xg_mode>.)"
MODE_SYSEX = re.compile(
    b"%b|(?P<gs_reset>%b)|%b|%b" % (_GM_OR_XG_RESET, _GS_RESET, _GS_PART, _XG_PART), re.DOTALL
)
"""Matches the payload of each system-exclusive message that bears on drums."""


class _SoundModule:
    """Follows a file's set-up messages. Sets of channels are bit masks."""

    def __init__(self) -> None:
        self._reset(gs=False)

    def _reset(self, *, gs: bool) -> None:
        self.drums = self._drum_parts = 1 << _GM_DRUM_CHANNEL
        self._banks = [0] * CHANNEL_COUNT
        self._gs = gs

    def _set_part(self, channel: int, *, drums: bool) -> None:
        self._drum_parts = self._drum_parts & ~(1 << channel) | drums << channel
        self._choose(channel, drums=drums)

    def _choose(self, channel: int, *, drums: bool) -> None:
        self.drums = self.drums & ~(1 << channel) | drums << channel

    def receive_sysex(self, payload: bytes) -> None:
        message = MODE_SYSEX.match(payload)
        assert message is not None
        if message["gs_part"]:
            channel = _GS_PART_CHANNELS[ord(message["gs_part"]) & CHANNEL_MASK]
            self._set_part(channel, drums=any(message["gs_mode"]))
        elif message["xg_part"]:
            self._set_part(ord(message["xg_part"]), drums=any(message["xg_mode"]))
        else:
            self._reset(gs=bool(message["gs_reset"]))

    def receive_bank_or_program(self, status: int, value: int) -> None:
        channel = status & CHANNEL_MASK
        bank = self._banks[channel]
        if status & KIND_MASK == CONTROL_CHANGE:
            self._banks[channel] = value  # takes effect with the next program change
        elif bank == _GM2_DRUM_BANK or (bank in _XG_DRUM_BANKS and not self._gs):
            self._choose(channel, drums=True)
        else:
            drum_part = bool(self._drum_parts >> channel & 1)
            self._choose(channel, drums=drum_part and bank != _GM2_MELODY_BANK)


def drum_rows(recording: Recording) -> NDArray[np.bool_]:
    """Tell for each message whether its channel is a drum kit at that moment."""
    status, number, value = recording.messages.T
    kind = status & KIND_MASK
    set_up = (kind == PROGRAM_CHANGE) | ((kind == CONTROL_CHANGE) & (number == BANK_SELECT))
    choices = ((int(row), b"") for row in np.flatnonzero(set_up))

    module = _SoundModule()
    starts, masks = [0], [module.drums]
    for row, payload in merge(recording.sysex, choices, key=lambda event: event[0]):
        if payload:
            module.receive_sysex(payload)
        else:
            module.receive_bank_or_program(status.item(row), value.item(row))
        if module.drums != masks[-1]:
            starts.append(row)
            masks.append(module.drums)
    drums = np.repeat(np.array(masks, np.uint16), np.diff(starts, append=len(status)))
    return np.asarray(drums >> (status & CHANNEL_MASK) & 1, np.bool_)
