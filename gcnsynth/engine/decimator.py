"""Output rates under 44.1 kHz. Library resamplers delay a stream by more than live play allows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gcnsynth.tables import Audio

DELAY = 32  # output frames


class Decimator:
    """Keeps one frame in `factor`. Flat to 0.42 of the new rate, and 80 dB down from half of it."""

    def __init__(self, factor: int) -> None:
        reach = DELAY * factor
        taps = np.sinc(0.92 * np.arange(-reach, reach + 1) / factor) * np.kaiser(2 * reach + 1, 8)
        self._taps = (taps / taps.sum()).astype(np.float32)
        self._factor = factor
        self._waiting = np.zeros((2, 2 * reach), np.float32)

    def process(self, audio: Audio) -> Audio:
        """The output frames that are now complete, `DELAY` late."""
        both = np.concatenate([self._waiting, audio.T], axis=1)
        windows = sliding_window_view(both, len(self._taps), axis=1)[:, :: self._factor]
        self._waiting = both[:, windows.shape[1] * self._factor :]
        return np.ascontiguousarray(np.einsum("cft,t->fc", windows, self._taps))
