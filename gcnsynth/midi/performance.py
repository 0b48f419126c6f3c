"""Music as the reader holds it: as read, as handed to the piano, and the bounds on its size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Far above real music: five hours of Liszt are 2.3 MB and 700,000 events.
MAX_BYTES = 32 * 2**20
MAX_EVENTS = 4_000_000
MAX_CHUNKS = 65_535  # as many tracks as a header can announce
MAX_SET_UP_MESSAGES = 65_535  # resets and drum-part assignments; a real file has a handful
MAX_SECONDS = 12 * 3600

TOO_MANY_EVENTS = f"more than the limit of {MAX_EVENTS:,} events"


class Recording(NamedTuple):
    """All channel messages of a source, in playing order."""

    times: NDArray[np.float64]
    messages: NDArray[np.uint8]
    duration: float
    sysex: tuple[tuple[int, bytes], ...] = ()
    """System-exclusive messages about drums: the row that each precedes, and its payload."""
    title: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Performance:
    """Everything that a pianist's hands and feet do in one piece. Any thread may read it."""

    times: NDArray[np.float64]
    """Seconds, sorted. Simultaneous messages keep their order in the file."""
    messages: NDArray[np.uint8]
    """Rows of status with channel, data 1 and data 2: notes, pedals and channel modes."""
    duration: float
    """Seconds up to the end of the last track, trailing silence included."""
    title: str = ""
    name: str = ""
    """What to call the source in messages. Warnings and notices do not repeat it."""
    warnings: tuple[str, ...] = ()
    """Damage that the reader worked around."""
    notices: tuple[str, ...] = ()
    """What an intact file holds that a piano does not play."""
