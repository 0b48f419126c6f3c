"""Draws music that a fit held back: as recorded, and as played before and after."""

import warnings
from typing import BinaryIO

import numpy as np

from gcnsynth.analysis import music
from gcnsynth.fit.music.medley import BANDS_HZ, FRAME_S, cells
from gcnsynth.fit.music.search import Result
from gcnsynth.midi import plain_text

_MOST_ROWS = 3
_TICKS_HZ = 100, 250, 500, 1000, 2000, 4000
_RANGE_DB = 65


def draw(file: BinaryIO, kind: str, result: Result) -> None:
    """A row of three spectrograms for each of some passages, at equal power."""
    from matplotlib.figure import Figure

    rows = range(0, len(result.held_back), -(-len(result.held_back) // _MOST_ROWS))
    figure = Figure(figsize=(18, 1 + 4 * len(rows)), layout="constrained")
    axes = figure.subplots(len(rows), 3, sharex="row", sharey=True, squeeze=False)
    columns = {
        "recorded": result.recorded,
        f"before, {result.distance(result.before):.1f} dB from it": result.before,
        f"after, {result.distance(result.after):.1f} dB from it": result.after,
    }
    for panels, row in zip(axes, rows, strict=True):
        take, first, end = result.held_back[row]
        levels = [10 * np.log10(cells(music.unit(x[row])).T + 1e-12) for x in columns.values()]
        top, extent = levels[0].max(), (first * FRAME_S, end * FRAME_S, 0, len(BANDS_HZ))
        for panel, level in zip(panels, levels, strict=True):
            image = panel.imshow(level - top, "magma", origin="lower", aspect="auto", extent=extent)
            image.set_clim(-_RANGE_DB, 0)
            panel.set_xlabel(f"seconds of {plain_text(take.name)}", parse_math=False)
        panels[0].set_yticks(np.searchsorted(BANDS_HZ, _TICKS_HZ), map(str, _TICKS_HZ))
        panels[0].set_ylabel("Hz")
    for panel, title in zip(axes[0], columns, strict=True):
        panel.set_title(title)
    figure.colorbar(image, ax=axes, label="dB", aspect=40, pad=0.01)
    with warnings.catch_warnings():  # The font may lack a letter of a recording's name.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=kind)
