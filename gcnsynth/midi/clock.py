"""Ticks -> seconds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth.errors import MidiError

DEFAULT_TEMPO = 500_000  # microseconds per quarter note: 120 beats a minute

_SMPTE_FLAG = 0x8000
# Frames per second, as fractions. 29 stands for drop-frame time.
_FRAME_RATES = {24: (24, 1), 25: (25, 1), 29: (30_000, 1001), 30: (30, 1)}


def seconds(
    ticks: ArrayLike, division: int, tempo_ticks: ArrayLike, tempos: ArrayLike
) -> NDArray[np.float64]:
    """Return the time of each tick. Of several tempos on one tick, the last one given holds.

    Sums are of whole numbers, which float64 holds exactly within the limit on duration, and only
    the final division rounds. So nothing drifts, and a repeated tempo changes no bit.
    """
    when = np.asarray(ticks, np.float64)
    if division & _SMPTE_FLAG:
        frame_code, ticks_per_frame = 256 - (division >> 8), division & 0xFF
        if frame_code not in _FRAME_RATES:
            raise MidiError(f"the time division has an unknown SMPTE frame rate, {frame_code}")
        if not ticks_per_frame:
            raise MidiError("the time division is zero ticks per frame")
        frames, period = _FRAME_RATES[frame_code]
        return when * period / (frames * ticks_per_frame)
    if not division:
        raise MidiError("the time division is zero ticks per quarter note")

    starts = np.append(0.0, tempo_ticks)
    order = np.argsort(starts, kind="stable")
    starts, rates = starts[order], np.append(float(DEFAULT_TEMPO), tempos)[order]
    if not rates.all():
        raise MidiError(f"the tempo is zero at tick {starts[rates.argmin()]:.0f}")
    elapsed = np.append(0.0, np.cumsum(np.diff(starts) * rates[:-1]))
    span = np.searchsorted(starts, when, side="right") - 1
    scaled: NDArray[np.float64] = elapsed[span] + (when - starts[span]) * rates[span]
    return scaled / (division * 1e6)
