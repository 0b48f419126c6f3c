"""Draws the recorded notes beside the model's, before and after the fit."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from gcnsynth.errors import OptionError
from gcnsynth.system import advice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gcnsynth.analysis.note_table import Notes
    from gcnsynth.fit.search import Trial

_KINDS = "png", "svg", "pdf"
_PANELS = {
    "cents": ("Tuning, cents", "linear"),
    "B": ("Inharmonicity B", "log"),
    "centroid_hz": ("Centroid, Hz", "log"),
    "noise_db": ("Between the partials, dB", "linear"),
    "early_db_s": ("Early decay, dB/s", "linear"),
    "late_db_s": ("Late decay, dB/s", "linear"),
    "beat_db": ("Beating, dB", "linear"),
    "attack_ms": ("Attack, ms", "linear"),
}
_COLOURS = {"recorded": "black", "before": "#b0b0b0", "after": "#d55e00"}


def kind(path: Path) -> str:
    """The format of a plot at `path`. Raises if it cannot be drawn."""
    if (suffix := path.suffix[1:].lower()) not in _KINDS:
        raise OptionError(f"{path}: a plot's name must end in .png, .svg or .pdf")
    if importlib.util.find_spec("matplotlib") is None:
        raise OptionError(f"--plot needs matplotlib: {advice.extra('plot')}")
    return suffix


def draw(file: BinaryIO, kind: str, goal: "Notes", before: "Trial", after: "Trial") -> None:
    """Features along the keyboard, the errors, and the middle note in detail."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(16, 10), layout="constrained")
    axes = figure.subplots(3, 4).ravel()
    sets = {"recorded": goal, "before": before.notes, "after": after.notes}
    for panel, (name, (title, scale)) in zip(axes, _PANELS.items(), strict=False):
        for label, notes in sets.items():
            panel.plot(*_by_key(notes, name), ".-", color=_COLOURS[label], label=label)
        panel.set(title=title, xlabel="key", yscale=scale)
    axes[0].legend()
    _errors(axes[8], before, after)

    key, velocity = strike = min(goal, key=lambda s: (abs(s[0] - 60), abs(s[1] - 95)))
    for label, notes in sets.items():
        levels = np.array(notes[strike]["partials_db"], float)
        axes[9].plot(np.arange(len(levels)) + 1, levels, ".-", color=_COLOURS[label])
    axes[9].set(title=f"Key {key} at velocity {velocity}, dB", xlabel="partial")
    for panel, label in zip(axes[10:], ("recorded", "after"), strict=True):
        cells = np.transpose(sets[label][strike]["envelope_db"])
        panel.imshow(cells, origin="lower", aspect="auto", vmin=-60, vmax=5, cmap="magma")
        panel.set(title=f"Its envelope, {label}", xticks=[], yticks=[])
        panel.set(xlabel="0 to 4 s", ylabel="87 Hz to 12 kHz")
    figure.suptitle(
        f"Score {before.comparison.score:.2f} before, {after.comparison.score:.2f} after"
    )
    figure.savefig(file, format=kind)


def _by_key(notes: "Notes", name: str) -> tuple[list[int], list[float]]:
    """The median over velocities, for the keys that have the feature."""
    values: dict[int, list[float]] = {}
    for (key, _), note in sorted(notes.items()):
        if note[name] is not None:
            values.setdefault(key, []).append(note[name])
    return list(values), [float(np.median(some)) for some in values.values()]


def _errors(panel: "Axes", before: "Trial", after: "Trial") -> None:
    names = list(after.comparison.features)
    for label, trial, height in ("before", before, 0.8), ("after", after, 0.45):
        ratios = [trial.comparison.features[name].ratio for name in names]
        panel.barh(names, ratios, height, color=_COLOURS[label])
    panel.axvline(1, color="black")
    panel.invert_yaxis()
    panel.set(title="Error; real grands differ by 1")
