"""What the reader hands to the piano."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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
