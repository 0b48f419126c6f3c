"""An instrument at one sample rate, as the numbers that the action and the kernels read."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gcnsynth.layout import F32, KEYS, TILE, U32, record

# What depends on the rate is designed for this one, so all rates sound alike.
LOWEST_MODEL_RATE = 44100
# A draft may run as low as this. It lacks the modes that do not fit, and its hammers are coarser.
LOWEST_DRAFT_RATE = 16000

Records = NDArray[np.void]
Audio = NDArray[np.float32]  # (frames, 2)

# What the action needs to turn MIDI into events.
TOUCH = record(
    speed=(F32, 129),  # of the hammer in mm per sample, for each velocity
    stiffness=(F32, KEYS),  # of the felt, N at 1 mm
    energy=(F32, (KEYS, 129)),  # a rough forecast of a note's squares over time, by velocity
    shift_stiffness=F32,  # factors at full una corda
    shift_speed=F32,
    fall_s=(F32, 128),  # a damper's travel, for each release velocity
    lift=(F32, 128),  # of the dampers, for each position of the sustain pedal
    pedal_travel_s=F32,
    damping_s=F32,  # for the slowest damper to take 60 dB
    damper_noise=(F32, KEYS),  # amplitudes
    pedal_noise=F32,
    ring_s=F32,  # how long a note can stay audible
    # The least that sound falls, in dB a second: in each key's strings, what its damper adds to
    # that, in the room and the case, and in the duplex strings.
    free_decay=(F32, KEYS),
    damper_decay=(F32, KEYS),
    room_decay=F32,
    duplex_decay=F32,
)

# Which mode lies in each place of a tile, so that its motion can be carried into other tables.
MODE_LABEL = record(
    identity=(U32, TILE),  # its part, key, partial and number; 0 for none
    size=(F32, TILE),  # after the same playing, its amplitude is in proportion to this
)
Part = IntEnum("Part", "STRING CREEP KNOCK PHANTOM SYMPATHY BODY DUPLEX NOISE BOARD")
PART_SHIFT, KEY_SHIFT, PARTIAL_SHIFT = 24, 16, 3  # bits of an identity below each
MOST_PARTIALS = 320

# What tells another piano from the same one with a knob turned, and how loud its strings are heard.
MAKE = record(
    seed="<u8",
    sections=(U32, 3),  # digests of the settings of strings, hammers and board
    heard=(F32, (KEYS, MOST_PARTIALS + 1)),  # each partial's gain from the bridge to the output
)
_LARGE = "tiles", "noise", "labels", "make"


@dataclass(frozen=True, eq=False)
class Tables:
    """Arrays of the records in `layout`. They are never written after they are built."""

    rate: int
    rows: int
    history: int  # floats
    tasks: Records
    terms: Records
    tiles: Records
    resamplers: Records
    noise: NDArray[np.float32]
    room: Records
    touch: Records
    labels: Records  # one for each tile
    make: Records = field(default_factory=lambda: np.zeros((), MAKE))

    def for_scores(self) -> "Tables":
        """Without the large arrays that only a kernel reads, to send to another process."""
        return replace(self, **{name: getattr(self, name).ravel()[:0] for name in _LARGE})

    def for_playing(self) -> "Tables":
        """Without those that only a change of piano reads."""
        return replace(self, labels=self.labels[:0], make=self.make.ravel()[:0])

    def with_modes_of(self, other: "Tables") -> "Tables":
        """With those arrays from tables that have the same."""
        return replace(self, **{name: getattr(other, name) for name in _LARGE})
