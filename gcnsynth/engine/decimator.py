"""Output rates under 44.1 kHz. Library resamplers delay a stream by more than live play allows."""

import functools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gcnsynth.tables import Audio

DELAY = 32  # output frames

_GROUP = 32  # output frames that come from one window of the input
_WINDOW = _GROUP + 2 * DELAY  # its length, in output frames
_ROWS = 16  # windows in one matrix product, which is too small for BLAS to start threads
TILE = _ROWS * _WINDOW  # output frames after which the same sums are done in the same order


class Decimator:
    """Keeps one frame in `factor`. Flat to 0.42 of the new rate, and 80 dB down from half of it.

    The filter is a matrix product, for which NumPy releases the GIL. Every product has the same
    shape, and a frame's place in it goes by the frame's number, so chunks do not change a bit.
    With one channel, the output is the mean of left and right, for half of the work. Up to so many
    `tiles` are worked out at once.
    """

    def __init__(self, factor: int, channels: int = 2, tiles: int = 16) -> None:
        self._matrix = _filter(factor, channels)
        self._factor, self._history = factor, 2 * DELAY * factor
        self._input = np.zeros((channels, tiles * TILE * factor + self._history), np.float32)
        self._output = np.empty((channels, tiles * TILE), np.float32)
        self._windows = _tiled(self._input, _WINDOW, factor)
        self._groups = _tiled(self._output, _GROUP, 1)
        self._filled = 0  # frames of input after the history

    def process(self, audio: Audio) -> Audio:
        """The output frames that are now complete, `DELAY` late."""
        factor, history, samples = self._factor, self._history, self._input
        room, given = samples.shape[1] - history, -(-self._filled // factor)
        result = np.empty((-(-(self._filled + len(audio)) // factor) - given, len(samples)), "f4")
        rest = result
        while len(audio):
            piece, audio = audio[: room - self._filled], audio[room - self._filled :]
            new = samples[:, history + self._filled :][:, : len(piece)]
            if len(samples) == 1:
                np.add(piece[:, 0], piece[:, 1], out=new[0])
            else:
                new[0], new[1] = piece[:, 0], piece[:, 1]
            self._filled += len(piece)
            ready = -(-self._filled // factor)
            # What lies beyond the input so far meets only zeros of the matrix, in the frames kept.
            tiles = slice(given // TILE, -(-ready // TILE))
            np.matmul(self._windows[:, tiles], self._matrix, out=self._groups[:, tiles])
            for channel, frames in enumerate(self._output):
                rest[: ready - given, channel] = frames[given:ready]
            rest, given = rest[ready - given :], ready
            if self._filled == room:
                samples[:, :history], self._filled, given = samples[:, room:], 0, 0
        return result


@functools.cache
def _filter(factor: int, channels: int) -> Audio:
    """The matrix that takes a window to a group. Making it would be a large part of a clip."""
    reach = DELAY * factor
    taps = np.sinc(0.92 * np.arange(-reach, reach + 1) / factor) * np.kaiser(2 * reach + 1, 8)
    matrix = np.zeros((_WINDOW * factor, _GROUP), np.float32)
    for column in range(_GROUP):
        matrix[column * factor :][: len(taps), column] = taps / taps.sum() * channels / 2
    return matrix


def _tiled(samples: Audio, width: int, factor: int) -> Audio:
    """A window for each group, dealt into matrices whose rows do not overlap, as BLAS needs."""
    step = factor * samples.itemsize
    tiles = samples.shape[1] // (TILE * factor)
    shape = len(samples), tiles, _WINDOW // _GROUP, _ROWS, width * factor
    strides = samples.strides[0], TILE * step, _GROUP * step, _WINDOW * step, samples.itemsize
    return as_strided(samples, shape, strides)
