"""What a file's tuning messages mean for a piano.

Coarse tuning picks other keys, so it can differ between channels and change at any time. The rest
needs the strings retuned, which is done once, for all channels, before playing.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.performance import Recording, SetUpMessage
from gcnsynth.midi.protocol import (
    CHANNEL_COUNT,
    CHANNEL_MASK,
    DATA_MAX,
    HIGHEST_KEY,
    KIND_MASK,
    LOWEST_KEY,
    NOTE_OFF,
    NOTE_ON,
)
from gcnsynth.midi.set_up import (
    COARSE_TUNING,
    FINE_TUNING,
    GS_PART_CHANNELS,
    PARAMETER_DEFAULTS,
    RESET,
    TUNING_BANK,
    TUNING_PROGRAM,
    note_change,
    row_values,
)

_KEY_COUNT, _OCTAVE = DATA_MAX + 1, 12
_CENTRE, _FINE_CENTRE = 64, 64 << 7
_PIANO_KEYS = np.arange(LOWEST_KEY, HIGHEST_KEY + 1)
_SAME_CENTS = 0.5  # the coarsest messages round to whole cents

_ROLAND, _YAMAHA, _DEVICE_CONTROL = 0x41, 0x43, 0x04
_MASTER_FINE = 0x03
# The messages of the MIDI Tuning Standard.
_DUMP, _NOTES, _BANK_DUMP, _OCTAVE_DUMP, _FINE_OCTAVE_DUMP, _BANK_NOTES = 1, 2, 4, 5, 6, 7
_CHANNEL_OCTAVE, _FINE_CHANNEL_OCTAVE = 8, 9
_NAME_BYTES = 16
_NO_CHANGE = b"\x7f\x7f\x7f"


class _Tuner:
    """The tuning of one port. Cents are away from equal temperament."""

    def __init__(self) -> None:
        self.stored: dict[tuple[int, int], NDArray[np.float64]] = {}
        """Cents for each key, by tuning bank and program. They outlast a reset."""
        self._reset()

    def _reset(self) -> None:
        self._master_cents, self._master_shift = 0.0, 0
        self._part_shifts = [0] * CHANNEL_COUNT
        self._parameters = [PARAMETER_DEFAULTS.copy() for _ in range(CHANNEL_COUNT)]
        self._octaves = np.zeros((CHANNEL_COUNT, _OCTAVE))

    def shift(self, channel: int) -> int:
        """The channel's coarse tuning, in semitones."""
        coarse = (self._parameters[channel][COARSE_TUNING] >> 7) - _CENTRE
        return self._master_shift + self._part_shifts[channel] + coarse

    def selected(self, channel: int) -> tuple[int, int]:
        """The channel's tuning bank and program."""
        parameters = self._parameters[channel]
        return parameters[TUNING_BANK] >> 7, parameters[TUNING_PROGRAM] >> 7

    def cents(self, channel: int, transpose: int) -> NDArray[np.float64]:
        """The offset of each of the piano's keys. A note's tuning moves with it to another key."""
        written = _PIANO_KEYS - self.shift(channel) - transpose
        fine = self._master_cents + _fine_cents(self._parameters[channel][FINE_TUNING])
        cents: NDArray[np.float64] = self._octaves[channel, written % _OCTAVE] + fine
        if (table := self.stored.get(self.selected(channel))) is not None:
            cents += table.take(written, mode="clip")
        return cents

    def receive(self, content: bytes | tuple[int, int, int]) -> None:
        if isinstance(content, tuple):
            channel, parameter, value = content
            self._parameters[channel][parameter] = value
            return
        payload = content.removesuffix(b"\xf7")
        if RESET.match(payload):
            self._reset()
        elif not payload.isascii():  # damaged: data bytes have seven bits
            return
        elif payload[0] == _ROLAND:
            channel = GS_PART_CHANNELS[payload[5] & CHANNEL_MASK]
            part = channel if payload[5] else None
            self._write(part, payload[6], payload[7:-1], 0x40)  # the last byte is a checksum
        elif payload[0] == _YAMAHA:
            self._write(payload[4] if payload[3] else None, payload[5], payload[6:], 0x41)
        elif payload[2] != _DEVICE_CONTROL:
            self._receive_standard(payload[3], payload[4:])
        elif len(payload) > 5 and payload[3] == _MASTER_FINE:
            self._master_cents = _fine_cents(payload[5] << 7 | payload[4])
        elif len(payload) > 5:
            self._master_shift = payload[5] - _CENTRE

    def _write(self, channel: int | None, address: int, data: bytes, octave_address: int) -> None:
        """Set a GS or XG parameter, of a channel or of the whole module."""
        if not data:
            return
        if channel is None and address:
            self._master_shift = data[0] - _CENTRE
        elif channel is None:
            if len(data) >= 4:  # tenths of a cent, four bits to a byte
                self._master_cents = (int(data[:4].hex()[1::2], 16) - 0x400) / 10
        elif address < octave_address:
            self._part_shifts[channel] = data[0] - _CENTRE
        else:
            for note, value in zip(range(address - octave_address, _OCTAVE), data, strict=False):
                self._octaves[channel, note] = value - _CENTRE

    def _receive_standard(self, kind: int, data: bytes) -> None:
        if kind in (_CHANNEL_OCTAVE, _FINE_CHANNEL_OCTAVE):
            if (octave := _octave(data[3:], fine=kind == _FINE_CHANNEL_OCTAVE)) is not None:
                mask = data[0] << 14 | data[1] << 7 | data[2]
                self._octaves[[c for c in range(CHANNEL_COUNT) if mask >> c & 1]] = octave
            return
        if kind in (_DUMP, _NOTES):
            data = b"\0" + data  # these have no bank
        if len(data) < 3:
            return
        table = self.stored.setdefault((data[0], data[1]), np.zeros(_KEY_COUNT))
        dumped = data[2 + _NAME_BYTES :]
        if kind in (_OCTAVE_DUMP, _FINE_OCTAVE_DUMP):
            if (octave := _octave(dumped, fine=kind == _FINE_OCTAVE_DUMP)) is not None:
                table[:] = np.resize(octave, _KEY_COUNT)
            return
        if kind in (_NOTES, _BANK_NOTES):
            pitches = [(data[at], data[at + 1 : at + 4]) for at in range(3, len(data), 4)]
        else:
            pitches = [(key, dumped[3 * key : 3 * key + 3]) for key in range(_KEY_COUNT)]
        for key, pitch in pitches:  # a key, and 14 bits of a semitone above it
            if len(pitch) == len(_NO_CHANGE) and pitch != _NO_CHANGE:
                table[key] = 100 * (pitch[0] - key + (pitch[1] << 7 | pitch[2]) / 2**14)


def _fine_cents(value: int) -> float:
    return 100 * (value - _FINE_CENTRE) / _FINE_CENTRE


def _octave(data: bytes, *, fine: bool) -> list[float] | None:
    """The cents of C to B, from one or two bytes each. Nothing if the message is cut short."""
    if len(data) < _OCTAVE * (1 + fine):
        return None
    if fine:
        return [_fine_cents(data[2 * note] << 7 | data[2 * note + 1]) for note in range(_OCTAVE)]
    return [value - _CENTRE for value in data[:_OCTAVE]]


def has_tuning(messages: Sequence[SetUpMessage]) -> bool:
    """Tell whether there is more among the messages than resets."""
    return not all(isinstance(m.content, bytes) and RESET.match(m.content) for m in messages)


def coarse_shifts(recording: Recording, messages: Sequence[SetUpMessage]) -> NDArray[np.int16]:
    """Return the semitones by which each row's key moves. A note-off follows its note-on."""
    tuners = [_Tuner() for _ in recording.ports]
    histories = {part: {0: 0} for part in range(len(tuners) * CHANNEL_COUNT)}
    for row, _, port, content in messages:
        tuners[port].receive(content)
        for channel in range(CHANNEL_COUNT):
            note_change(histories[port * CHANNEL_COUNT + channel], row, tuners[port].shift(channel))
    shifts = row_values(histories, recording.parts)

    kind = recording.messages[:, 0] & KIND_MASK
    notes = (kind == NOTE_ON) | (kind == NOTE_OFF)
    for part in (part for part, history in histories.items() if len(history) > 1):
        rows = np.flatnonzero(notes & (recording.parts == part))
        if len(rows) and np.ptp(shifts[rows]):
            shifts[rows] = _paired(recording.messages[rows].tolist(), shifts[rows].tolist())
    return shifts


def _paired(notes: list[list[int]], shifts: list[int]) -> list[int]:
    """Give each note-off the shift of the earliest note that is still held on its key."""
    held: defaultdict[int, list[int]] = defaultdict(list)
    latest: dict[int, int] = {}
    for index, (status, key, _) in enumerate(notes):
        if status >= NOTE_ON:
            latest[key] = shifts[index]
            if shifts[index] not in held[key]:
                held[key].append(shifts[index])
        else:
            shifts[index] = held[key].pop(0) if held[key] else latest.get(key, shifts[index])
    return shifts


def retuning(
    recording: Recording,
    messages: Sequence[SetUpMessage],
    notes: NDArray[np.bool_],
    transpose: int,
) -> tuple[tuple[float, ...], list[str]]:
    """Return the cents for each of the 88 keys, or none, and notices about what a piano cannot do.

    `notes` marks the rows of the note-ons and note-offs that are played.
    """
    tuners, waiting = [_Tuner() for _ in recording.ports], deque(messages)
    rows = np.flatnonzero(notes)
    strikes = rows[recording.messages[rows, 0] >= NOTE_ON]
    if not len(strikes):
        return (), []
    parts, firsts = np.unique(recording.parts[strikes], return_index=True)
    unheard = deque(sorted(zip(strikes[firsts].tolist(), parts.tolist(), strict=True)))
    last_rows = np.zeros(len(tuners) * CHANNEL_COUNT, np.intp)
    np.maximum.at(last_rows, recording.parts[rows], rows)

    tunings: dict[int, NDArray[np.float64]] = {}
    changed = selected = False
    while unheard or (waiting and not changed):
        # Set-up on a later track, at the very time of a part's first note, still comes before it.
        if unheard and not (waiting and waiting[0].moment <= unheard[0][0]):
            port, channel = divmod(part := unheard.popleft()[1], CHANNEL_COUNT)
            tunings[part] = tuners[port].cents(channel, transpose)
            selected |= tuners[port].selected(channel) in tuners[port].stored
            continue
        row, moment, port, content = waiting.popleft()
        tuners[port].receive(content)
        if waiting and (waiting[0].moment, waiting[0].port) == (moment, port):
            continue  # a reset and the same tuning again are no change
        changed = changed or any(
            _differ(tunings[part], tuners[port].cents(channel, transpose))
            for channel in range(CHANNEL_COUNT)
            if (part := port * CHANNEL_COUNT + channel) in tunings and row < last_rows[part]
        )

    notices = ["ignored tuning changes after the first note"] if changed else []
    if not (changed or selected) and any(t.any() for u in tuners for t in u.stored.values()):
        notices.append("ignored a tuning that no sounding channel selects before its first note")
    cents = next(iter(tunings.values()))
    if any(_differ(cents, other) for other in tunings.values()):
        return (), [*notices, "ignored the tuning: the channels disagree, and there is one piano"]
    return tuple(cents.tolist()) if cents.any() else (), notices


def _differ(cents: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    return bool(np.abs(cents - other).max() > _SAME_CENTS)
