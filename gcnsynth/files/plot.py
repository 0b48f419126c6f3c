"""Piano roll, pedals and spectrogram on one time axis."""

import math
import warnings
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gcnsynth.errors import OptionError
from gcnsynth.files.sounded import Labels
from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.system import advice
from gcnsynth.tables import Audio

try:
    from matplotlib import font_manager
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise OptionError(f"--plot needs matplotlib: {advice.extra('plot')}") from error

_ROLL_COLUMNS = 1400
_RANGE_DB = 90
_RINGING_OPACITY = 0.2
_MOST_LETTERS = 120

LOWEST_HZ = 25.0

_ROWS, _COLUMNS = 360, 2048
_WINDOW_S = 0.085
_HOPS = 8  # in a window, until columns are merged
_AT_ONCE = 128  # windows


class Spectrogram:
    """Fits a stream of any length into a fixed number of columns.

    It keeps the most power in each cell. When the columns run out, pairs of them are merged.
    """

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


def draw(file: BinaryIO, title: str, labels: Labels, sound: Spectrogram, seconds: float) -> None:
    """Write the picture as PNG."""
    seconds = max(seconds, 0.01)
    figure = Figure(figsize=(16, 9), dpi=100, layout="constrained")
    figure.suptitle(title[:_MOST_LETTERS], parse_math=False, family=_families(title))
    roll, pedals, spectrum = figure.subplots(3, sharex=True, height_ratios=(4, 1, 4))
    _draw_roll(roll, labels, seconds)
    _draw_pedals(pedals, labels, seconds)
    _draw_spectrogram(spectrum, sound)
    spectrum.set(xlim=(0, seconds), xlabel="seconds")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="png", metadata={"Title": title})


def _families(text: str) -> list[str]:
    """The usual font, and installed ones for the letters that it lacks."""
    families, missing = ["sans-serif"], set(text)

    def lacking(path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {letter for letter in missing if not font.get_char_index(ord(letter))}

    missing = lacking(font_manager.findfont(font_manager.FontProperties()))
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        # "Last Resort" has a box for every letter.
        if missing and entry.style == "normal" and not entry.name.startswith("Last Resort"):
            with suppress(OSError, RuntimeError):  # removed since it was listed, or damaged
                if (rest := lacking(entry.fname)) != missing:
                    families.append(entry.name)
                    missing = rest
    return families


def _draw_roll(axes: Axes, labels: Labels, seconds: float) -> None:
    """As an image, whose size does not grow with the number of notes."""

    def column(time: float) -> int:
        return math.floor(min(max(time / seconds, 0), 1) * _ROLL_COLUMNS)

    velocity = np.zeros((KEYS, _ROLL_COLUMNS))
    opacity: NDArray[np.float64] = np.zeros_like(velocity)
    for key, struck, down, up, damper, _ in labels.notes.tolist():
        row, onset = key - LOWEST_KEY, column(down)
        release = max(column(up), onset + 1)
        end = max(column(damper), release)
        velocity[row, onset:end] = struck
        opacity[row, onset:end] = _RINGING_OPACITY
        opacity[row, onset:release] = 1
    extent = 0, seconds, LOWEST_KEY - 0.5, LOWEST_KEY + KEYS - 0.5
    image = axes.imshow(
        velocity,
        "viridis_r",
        vmin=0,
        vmax=127,
        alpha=opacity,
        aspect="auto",
        interpolation="nearest",
        origin="lower",
        extent=extent,
    )
    axes.set_yticks(range(24, 109, 12), [f"C{octave}" for octave in range(1, 9)])
    axes.set_ylabel("key (pale: released, not yet damped)")
    axes.figure.colorbar(image, label="velocity", pad=0.01)


def _draw_pedals(axes: Axes, labels: Labels, seconds: float) -> None:
    for name, changes in labels.pedals.items():
        times, values = np.transpose([(0, 0), *changes.tolist()])
        axes.stairs(values, [*times, max(seconds, times[-1])], baseline=None, label=name)
    axes.set(ylim=(-6, 133), yticks=(0, 64, 127), ylabel="pedals")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")


def _draw_spectrogram(axes: Axes, sound: Spectrogram) -> None:
    edges, level = sound.finish()
    top = max(float(level.max()), -60.0)
    low, high = np.log10(sound.edges_hz[[0, -1]])
    image = axes.imshow(
        level,
        "magma",
        vmin=top - _RANGE_DB,
        vmax=top,
        aspect="auto",
        origin="lower",
        extent=(0, edges[-1], low, high),
    )
    ticks = [hertz for hertz in (30, 100, 300, 1000, 3000, 10000) if hertz < sound.edges_hz[-1]]
    axes.set_yticks(np.log10(ticks), map(str, ticks))
    axes.set_ylabel("Hz")
    axes.figure.colorbar(image, label="dBFS", pad=0.01)
