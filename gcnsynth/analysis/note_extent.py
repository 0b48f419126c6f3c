"""Where a note lies in its recording, and what else is in there. Audio is (channels, frames)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.spectra import decibels, from_onset, spectrum
from gcnsynth.model.modes import Real

LEAST_S = 0.5  # of a note that can be measured
NOISE_HZ = np.geomspace(40, 16000, 53)

_CELL_S = 0.01
_TAP_CELLS = 30  # a tap is over in less than half of these
_JUMP = 8.0  # of power, at a blow
_DAMPING_CELLS, _DAMPED_DB = 25, 9.0
_LAST_DB = 45.0  # under the peak, a release makes no difference
_QUIET_S = 0.4
_PEDAL_PITCH = 59.5
_FLAT_TOP, _CLIPPED_SAMPLES = 0.999, 20


def start_of(x: Real, rate: int) -> int:
    """A frame just before the blow if a tap or noise would be taken for the onset, or else 0."""
    size, power = round(_CELL_S * rate), _cell_powers(x, rate)
    if len(power) < 2 * _TAP_CELLS:
        return 0
    lasting = np.median(sliding_window_view(power, _TAP_CELLS), axis=1)
    padded = np.append(np.zeros(3), power)
    # The cell that holds the blow is left out of both.
    before, after = (
        sliding_window_view(padded, 2).max(axis=1),
        sliding_window_view(power, 3).mean(axis=1),
    )
    cells = np.arange(min(int(lasting.argmax()) + _TAP_CELLS // 2, len(lasting)))
    blows = cells[(after[cells] > _JUMP * before[cells]) & (after[cells] > lasting.max() / 2)]
    if not len(blows):
        return 0
    # The last run of such cells starts when the first of its three comes to hold the blow.
    start = max(0, int(blows[np.flatnonzero(np.diff(blows, prepend=-2) > 1)[-1]]) - 1) * size
    return start if x.shape[1] - from_onset(x, rate).shape[1] < start - size else 0


def end_of(x: Real, rate: int) -> int:
    """The frame at which a damper or an editor ends a note that starts at frame 0."""
    # The loudest that is still to come, so that the nulls of beats are bridged.
    power = ndimage.uniform_filter1d(_cell_powers(x, rate), 5)
    level = decibels(np.maximum.accumulate(power[::-1])[::-1])
    cells = np.arange(20, len(level) - _DAMPING_CELLS)
    fallen = level[:1] - level[cells]
    drop = level[cells] - level[cells + _DAMPING_CELLS]
    damped = (drop > _DAMPED_DB + 2 * fallen / cells * _DAMPING_CELLS) & (fallen < _LAST_DB)
    if not damped.any():
        return int(x.shape[1])
    # The fall starts where the level lies highest above a line across it.
    first = cells[damped.argmax()]
    span = level[first:][: _DAMPING_CELLS + 1]
    knee = first + np.argmax(span - np.linspace(span[0], span[-1], len(span)))
    return int((knee - 3) * round(_CELL_S * rate))


def noise_of(x: Real, rate: int, note: slice) -> Real:
    """The power in each hertz at `NOISE_HZ`, in the quietest part of a recording."""
    size, width = round(_CELL_S * rate), round(_QUIET_S / _CELL_S)
    first = size * int(sliding_window_view(_cell_powers(x, rate), width).max(axis=1).argmin())
    quiet = x[:, first : first + width * size]
    hz, power = signal.periodogram(quiet, rate, "blackmanharris", axis=1)
    power = power.mean(axis=0)
    if note.start < first + width * size and first < note.stop + rate:
        # The note is still there, so only what lies between its partials counts.
        power = ndimage.percentile_filter(power, 25, 41, mode="mirror") * 2.5
    band = np.rint(np.interp(np.log(hz[1:]), np.log(NOISE_HZ), np.arange(len(NOISE_HZ)), -1, -1))
    sums, counts = (
        np.bincount(band.astype(int) + 1, w, len(NOISE_HZ) + 1)[1:] for w in (power[1:], None)
    )
    return np.asarray(sums / np.maximum(counts, 1))


def is_clipped(x: Real) -> bool:
    """Whether many samples in a row lie flat against the highest or lowest value."""
    flat = (x >= _FLAT_TOP * x.max()) | (x <= _FLAT_TOP * x.min())
    held = flat[:, 1:-1] & (x[:, 1:-1] == x[:, 2:]) & (x[:, 1:-1] == x[:, :-2])
    return bool(np.count_nonzero(held) > _CLIPPED_SAMPLES)


def is_pedalled(note: Real, rate: int, pitch: float) -> bool | None:
    """Whether the strings below a note ring with it. None if it is too low or too short to tell.

    They die slowly, unlike the knock, which is soon gone, and noise, which stays. They are too
    many to stand out as lines, as hum does.
    """
    if pitch < _PEDAL_PITCH or note.shape[1] < 1.9 * rate:
        return None
    levels = []
    for start, length in (0, 0.4), (0.8, 0.5), (1.4, 0.5):
        hz, power = spectrum(note, rate, start, length)
        below = power[(hz > 100) & (hz < 0.7 * nominal_hz(round(pitch)))]
        levels.append(decibels(below.sum() / length**2))
    blow, early, late = levels
    return bool(
        late > blow - 30 and 3.5 < early - late < 12 and below.mean() < 15 * np.median(below)
    )


def start_power(note: Real, rate: int) -> float:
    """The mean power of a note's first half second."""
    return float(np.mean(note[:, : rate // 2] ** 2))


def _cell_powers(x: Real, rate: int) -> Real:
    size = round(_CELL_S * rate)
    cells = x[:, : x.shape[1] // size * size].reshape(len(x), -1, size)
    return np.asarray(np.einsum("cns,cns->n", cells, cells) / size / len(x))
