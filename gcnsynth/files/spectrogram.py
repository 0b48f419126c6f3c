"""A spectrogram of a stream of any length, in a fixed number of columns."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gcnsynth.tables import Audio

LOWEST_HZ = 25.0

_ROWS, _COLUMNS = 360, 2048
_WINDOW_S = 0.085
_HOPS = 8  # in a window, until columns are merged
_AT_ONCE = 128  # windows


class Spectrogram:
    """Keeps the most power in each cell. When the columns run out, pairs of them are merged."""

    def __init__(self, rate: int) -> None:
        size = 2 ** round(math.log2(_WINDOW_S * rate))
        self._window = (np.hanning(size) * 4 / size).astype(np.float32)  # a full sine gives 1
        self._rate = rate
        self.edges_hz = np.geomspace(LOWEST_HZ, min(rate / 2, 20000), _ROWS + 1)
        self._bins = np.rint(self.edges_hz * size / rate).astype(int)
        self._power = np.zeros((_COLUMNS, _ROWS), np.float32)
        self._waiting = np.zeros(size // 2, np.float32)  # so that windows are centred
        self._frame = 0  # of the next window's centre
        self._column_frames = size // _HOPS

    def add(self, audio: Audio) -> None:
        """Take in more of the stream."""
        size = len(self._window)
        samples = np.concatenate(
            [self._waiting, audio @ np.full(audio.shape[1], 1 / audio.shape[1], np.float32)]
        )
        while len(samples) >= size:
            hop = min(self._column_frames, size // 2)
            windows = sliding_window_view(samples, size)[::hop][:_AT_ONCE]
            power = np.abs(np.fft.rfft(windows * self._window)[:, : self._bins[-1] + 1]) ** 2
            centres = self._frame + hop * np.arange(len(windows))
            while centres[-1] >= _COLUMNS * self._column_frames:
                self._merge()
            rows = np.maximum.reduceat(power, self._bins[:-1], axis=1)
            np.maximum.at(self._power, centres // self._column_frames, rows)
            samples, self._frame = samples[hop * len(windows) :], int(centres[-1]) + hop
        self._waiting = samples

    def _merge(self) -> None:
        self._power[: _COLUMNS // 2] = np.maximum(self._power[::2], self._power[1::2])
        self._power[_COLUMNS // 2 :] = 0
        self._column_frames *= 2

    def finish(self) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """End the stream. Returns the columns' edges in seconds, and dBFS by row and column."""
        self.add(np.zeros((len(self._window) // 2, 1), np.float32))
        columns = min(-(-self._frame // self._column_frames), _COLUMNS)
        edges = np.arange(columns + 1) * (self._column_frames / self._rate)
        return edges, 10 * np.log10(self._power[:columns].T + np.float32(1e-20))
