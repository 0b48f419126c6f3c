"""Every setting, one part of the piano at a time: knobs for numbers, and plots for curves."""

import secrets
import tempfile
from pathlib import Path
from typing import Any

from nicegui import ui

from gcnsynth.errors import PresetError
from gcnsynth.gui.parts import CurvePlot
from gcnsynth.gui.view import DRAG_S, View, box, hint, when
from gcnsynth.preset import Curve
from gcnsynth.preset.editing import dial, value_of
from gcnsynth.preset.fields import AXES
from gcnsynth.preset.files import MOST_BYTES
from gcnsynth.preset.schema import RULES, SECTIONS

_SEEDS = 10_000


def build(view: View) -> None:
    """Draw it."""
    desk, sections = view.desk, [name for name in SECTIONS if name != "mics"]
    with box("bar"):
        names = {name: name.capitalize() for name in sections}
        section = ui.toggle(names, value="hammer").props("unelevated toggle-text-color=black")
        box("grow")
        view.label(lambda: f"Seed {desk.editor.heard.seed}", "hint")
        view.button(
            "Another piano of this make", lambda: desk.set({"seed": 1 + secrets.randbelow(_SEEDS)})
        )
    view.rebuilt(box("contents"), lambda: section.value, lambda name: _section(view, name))


def _section(view: View, name: str) -> None:
    keys = [key for key, rule in RULES.items() if key.startswith(f"{name}.") and not rule.choices]
    with box("card"), box("knobs"):
        for key in [*keys, "gain_db"] if name == "board" else keys:
            if not RULES[key].axis:
                view.knob(key, _words(key), f"{key}: {RULES[key].about}")
    if name == "tuning":
        _scala(view)
    if curves := [key for key in keys if RULES[key].axis]:
        hint("Drag a point. A click adds one, and a double click removes one.")
        with box("curves"):
            for key in curves:
                with box("card"):
                    _curve(view, key)


def _scala(view: View) -> None:
    desk = view.desk

    def opener(label: str, key: str) -> None:
        async def use(name: str, data: bytes) -> None:
            with tempfile.TemporaryDirectory(dir=view.scratch) as folder:
                (path := Path(folder) / "file").write_bytes(data)
                try:
                    desk.set({key: str(path)})  # A preset holds the values, and not the path.
                except PresetError as error:
                    raise PresetError(name + str(error).rpartition(str(path))[2]) from error

        view.opener(label, MOST_BYTES, use)

    with box("bar"):
        opener("Open a Scala scale", "tuning.scala")
        opener("Open a keyboard map", "tuning.kbm")
        view.button(
            "No keyboard map",
            lambda: desk.set({"tuning.kbm": []}),
            enabled=lambda: bool(desk.editor.heard.keyboard_map),
        )


def _words(key: str) -> str:
    """The name without its unit."""
    units = {"db", "hz", "deg", "m", "s", "n", "g", "kg", "cents"}
    words = key.rpartition(".")[2].split("_")
    while words[-1] in units and words[-2] != "per":
        words.pop()
    return " ".join(words).capitalize()


def _curve(view: View, key: str) -> None:
    editor, rule, values = view.desk.editor, RULES[key], dial(key)
    assert rule.axis

    def points(curve: Curve) -> list[dict[str, float]]:
        return [{"at": at, "value": v, "travel": values.travel(v)} for at, v in curve.points]

    def shape(drawn: list[dict[str, Any]]) -> None:
        moved = {p["at"]: values.value(p["travel"]) for p in drawn if p["value"] is None}
        view.desk.set({key: {p["at"]: p["value"] for p in drawn} | moved})

    plot = CurvePlot(
        label=_words(key),
        about=f"{key}: {rule.about}",
        axis=rule.axis,
        ends=AXES[rule.axis],
        range=[f"{values.low:g}", f"{values.high:g}"],
    )
    when(plot, "shape", shape, DRAG_S)
    view.watch(
        plot,
        lambda: (value_of(editor.heard, key), value_of(editor.sheet.saved, key)),
        lambda curves: plot.props.update(points=points(curves[0]), saved=points(curves[1])),
    )
