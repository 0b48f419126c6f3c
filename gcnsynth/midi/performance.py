"""Music as the reader holds it: as read, as handed to the piano, and the bounds on its size."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.keyboard_state import LIVE, Foresight

# Far above real music: five hours of Liszt are 2.3 MB and 700,000 events.
MAX_BYTES = 32 * 2**20
MAX_EVENTS = 4_000_000
MAX_CHUNKS = 65_535  # as many tracks as a header can announce
MAX_SET_UP_MESSAGES = 65_535  # resets, drum parts and tunings; a real file has a handful
MAX_SECONDS = 12 * 3600

TOO_MANY_EVENTS = f"more than the limit of {MAX_EVENTS:,} events"
TOO_MUCH_SET_UP = f"more than the limit of {MAX_SET_UP_MESSAGES:,} set-up messages"


class SetUpMessage(NamedTuple):
    """A message that sets up a port, and its place among the rows of a recording."""

    row: int
    """The first row that comes after it in playing order."""
    moment: int
    """The first row that is not earlier in time."""
    port: int
    content: bytes | tuple[int, int, int]
    """A system-exclusive payload, or the three numbers of a channel's message."""


class Recording(NamedTuple):
    """All channel messages of a source, in playing order."""

    times: NDArray[np.float64]
    messages: NDArray[np.uint8]
    duration: float
    tracks: NDArray[np.uint16]
    """The track of each row, from 0."""
    parts: NDArray[np.uint16]
    """For each row, 16 times the index of its port, plus its channel."""
    track_names: tuple[bytes, ...] = (b"",)
    ports: tuple[bytes, ...] = (b"",)
    """Each port's number or name, as text."""
    sysex: tuple[SetUpMessage, ...] = ()
    """The system-exclusive messages that the reader follows."""
    title: str = ""
    warnings: tuple[str, ...] = ()
    resets: tuple[float, ...] = ()
    """The times of its GM, GS and XG resets."""
    take: tuple[str, ...] | None = None
    """If `live` recorded it, the presets of programs 2 and up."""
    true_pedals: bool = False
    """Whether the pedals' values are known to be positions, however few there are."""


@dataclass(frozen=True, eq=False)
class Performance:
    """The timed key and pedal messages of one piece. Any thread may read it."""

    times: NDArray[np.float64]
    """Seconds, sorted. Simultaneous messages keep their order in the file."""
    messages: NDArray[np.uint8]
    """Rows of status with channel, data 1 and data 2: notes, pedals, levels and modes."""
    duration: float
    """Seconds up to the end of the last track, trailing silence included."""
    title: str = ""
    name: str = ""
    """What to call the source in messages. Warnings and notices do not repeat it."""
    warnings: tuple[str, ...] = ()
    """Damage that the reader worked around."""
    notices: tuple[str, ...] = ()
    """What an intact file holds that a piano does not play."""
    tuning: tuple[float, ...] = ()
    """Cents to add to the pitch of each of the 88 keys, if the file retunes the piano."""
    foresight: Foresight = LIVE
    take: bool = False
    """Whether `live` recorded it. Its messages then mean just what they meant there."""
    programs: tuple[tuple[float, str | None], ...] = ()
    """A take's changes of piano: seconds, and the preset, or None for the one it began with."""
    idle_from: float = math.inf
    """The time of the last message of the music, if the file runs on long after it."""

    @property
    def end(self) -> float:
        """Where the music ends, in seconds."""
        return min(self.duration, self.idle_from)
