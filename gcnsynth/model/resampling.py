"""Lower rates for driven banks whose modes are all low.

Such a bank filters its input, steps once in so many samples, and filters its output. That makes it
about a millisecond late, which only what is driven through the bridge or the case can afford.
"""

import functools
from dataclasses import replace

import numpy as np

from gcnsynth import layout
from gcnsynth.layout import BLOCK
from gcnsynth.model.modes import Modes, Real
from gcnsynth.tables import LOWEST_MODEL_RATE, Records

# For each stride, the highest frequency that its filters serve, as a part of the lower rate.
_PASSBANDS = {8: 0.3, 4: 0.38, 2: 0.42}
_IMAGE_DB = 86.0
_KAISER = 2.285 * 2 * np.pi  # decibels of a stop band, for each tap and unit of transition width

STRIDES = (1, *sorted(_PASSBANDS))  # a task's `resampler` is a place in this


def top_hz(stride: int, rate: int = LOWEST_MODEL_RATE) -> float:
    """The highest mode that can run with this stride."""
    return _PASSBANDS[stride] * rate / stride


def stride_for(modes: Modes, rate: int) -> int:
    """The longest stride for a bank of these modes."""
    highest = modes.hz.max()
    return next((stride for stride in _PASSBANDS if highest <= top_hz(stride, rate)), 1)


def compensated(modes: Modes, stride: int, rate: int) -> Modes:
    """Band-passes whose peaks, at the lower rate and through the filters, are the same."""
    through = np.interp(modes.pole.imag / rate, *_response(stride))
    return stepped(modes, rate, rate / stride, through)


def stepped(modes: Modes, rate: float, lower: float, through: Real | float = 1.0) -> Modes:
    """Band-passes whose peaks at the `lower` rate, times `through`, are those at `rate`."""
    rise = np.cos(modes.pole.imag / rate / 2) / np.cos(modes.pole.imag / lower / 2)
    return replace(modes, gain=modes.gain / (rise * through))


@functools.cache
def resamplers(lower_rates: bool) -> Records:
    """One record for each of `STRIDES`. Without lower rates they only delay, and by as much."""
    records = np.zeros(len(STRIDES), layout.RESAMPLER)
    records["stride"] = STRIDES if lower_rates else 1
    for record, stride in zip(records[1:], STRIDES[1:], strict=True):
        down, up = _filters(stride)
        if lower_rates:
            record["down"][: len(down)] = down
            record["up"][2 * BLOCK - len(up) : 2 * BLOCK] = stride * up
        else:
            # A band-pass leads by half a step, and a step takes the newest of its samples.
            both = round(2 * BLOCK - (len(down) + len(up)) / 2 - 1.5 * stride + 0.5)
            before = BLOCK - len(down) // 2 - stride // 2
            record["down"][-1 - before] = record["up"][BLOCK + both - before] = 1
    return records


def _filters(stride: int) -> tuple[Real, Real]:
    """The one on the way down is flat. The one on the way up droops, to leave no images.

    Together they are `stride - 1` short of two blocks, so that no step is heard before its input.
    """
    down = BLOCK - stride // 4 * 2
    up = 2 * BLOCK - (stride - 1) - down
    passband = _PASSBANDS[stride] / stride
    stopband = 1 / stride - passband
    down_db = min(8 + _KAISER * (down - 1) * (stopband - passband), _IMAGE_DB)
    up_cutoff = stopband - (_IMAGE_DB - 8) / (_KAISER * (up - 1)) / 2
    return _low_pass(down, 0.5 / stride, down_db), _low_pass(up, up_cutoff, _IMAGE_DB)


def _low_pass(length: int, cutoff: float, stop_db: float) -> Real:
    taps = np.sinc(2 * cutoff * _centred(length)) * np.kaiser(length, 0.1102 * (stop_db - 8.7))
    return np.asarray(taps / taps.sum())


def _centred(length: int) -> Real:
    return np.arange(length, dtype=float) - (length - 1) / 2


@functools.cache
def _response(stride: int) -> tuple[Real, Real]:
    """Angles in a sample, and the gain of both filters there."""
    angle = np.linspace(0, np.pi / stride, 512)
    down, up = (np.cos(np.outer(angle, _centred(len(f)))) @ f for f in _filters(stride))
    return angle, down * up
