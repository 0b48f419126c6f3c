"""A source as it was read, before the piano's part is chosen from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Recording(NamedTuple):
    """All channel messages of a source, in playing order."""

    times: NDArray[np.float64]
    messages: NDArray[np.uint8]
    duration: float
    sysex: tuple[tuple[int, bytes], ...] = ()
    """System-exclusive messages about drums: the row that each precedes, and its payload."""
    title: str = ""
    warnings: tuple[str, ...] = ()
