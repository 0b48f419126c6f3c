"""The settings that a pianist knows, and the piano from above with its lid and microphones."""

from dataclasses import replace
from typing import Any

import numpy as np
from nicegui import ui

from gcnsynth.gui.parts import Stage
from gcnsynth.gui.view import DRAG_S, View, box, card, when
from gcnsynth.live.desk.state import VOLUME
from gcnsynth.midi.protocol import HIGHEST_KEY, LOWEST_KEY
from gcnsynth.model.soundboard import WIDTH_M, bridge_places, soundboard
from gcnsynth.preset import Preset
from gcnsynth.preset.editing import MICROPHONE
from gcnsynth.preset.microphones import FIELDS, MOST_MICROPHONES, SETUPS
from gcnsynth.preset.scales import TEMPERAMENTS

# For each knob its setting, its name, and what it does.
_GROUPS: dict[str, list[tuple[str, ...]]] = {
    "Hammers": [
        ("hammer.hardness", "Hardness", "Soft felt is mellow, and hard felt is bright"),
        ("hammer.velocity_curve", "Weight", "How hard you must play for the same sound"),
        ("dampers.una_corda_hardness", "Soft pedal", "The lower, the more it veils the tone"),
    ],
    "Body": [
        ("board.resonance", "Resonance", "How much other strings ring along"),
        ("noises.amount", "Action noise", "The knock of keys, dampers and pedal"),
        ("board.lid_deg", "Lid", "From shut, to taken off at 90°"),
    ],
    "Tuning": [
        ("tuning.concert_pitch_hz", "Pitch", "Of the A above middle C"),
        ("tuning.stretch", "Stretch", "How much wider than pure the octaves are"),
        ("tuning.unison_width", "Unisons", "From freshly tuned to honky-tonk"),
    ],
    "Room": [
        ("room.level_db", "Reverb", "How loud the room is"),
        ("room.decay_s", "Reverb time", "How long it rings"),
        ("room.size_m", "Room size", "Its length"),
        ("board.width", "Stereo", "From mono to all that the microphones hear"),
        (VOLUME, "Volume", "The same for every preset", "dB"),
    ],
}
_MICROPHONE_KNOBS = {
    "z": ("Height", "m"),
    "gain_db": ("Level", "dB"),
    "pan": ("Pan", ""),
    "pattern": ("Pattern", ""),
    "turn_deg": ("Turn", "°"),
}
_OWN = "own"
_RIM_M = 0.28  # from the end of the longest and of the shortest string to the case


def build(view: View) -> None:
    """Draw it."""
    desk = view.desk

    def temperaments() -> tuple[dict[str, str], str]:
        heard, names = desk.editor.heard, {name: name for name in TEMPERAMENTS}
        return (
            ({_OWN: "a Scala scale"} | names, _OWN)
            if heard.scale
            else (names, heard.tuning.temperament)
        )

    with box("halves"):
        with box("groups"):
            for heading, knobs in _GROUPS.items():
                with card(heading, "wide" * (heading in ("Tuning", "Room"))), box("knobs"):
                    for knob in knobs:
                        view.knob(*knob)
                    if heading == "Tuning":
                        view.select(
                            "Temperament",
                            temperaments,
                            lambda n: desk.set({"tuning.temperament": n}),
                        )
        with box("card"):
            _Microphones(view)


class _Microphones:
    def __init__(self, view: View) -> None:
        self._view, self._desk, self._chosen = view, (desk := view.desk), 0
        with box("bar"):
            ui.label("Microphones").classes("heading grow")
            select = view.select(
                "Set-up", self._setups, lambda name: desk.set({"mics.setup": name})
            )
            select.style("width: 130px")
            view.button(
                "Add a microphone",
                self._add,
                icon="add",
                enabled=lambda: len(self._all) < MOST_MICROPHONES,
            )
            view.button(
                "Remove the microphone",
                self._remove,
                icon="remove",
                enabled=lambda: len(self._all) > 1,
            )
        with box("studio"):
            with box("floor"):
                stage = Stage()
            view.rebuilt(box("knobs"), lambda: self._index, self._knobs)
        view.watch(stage, lambda: desk.editor.heard, lambda now: stage.props.update(_drawing(now)))
        view.props(stage, lambda: {"chosen": self._index})
        when(stage, "choose", lambda index: setattr(self, "_chosen", int(index)))
        when(stage, "place", self._place, DRAG_S)
        when(stage, "tilt", lambda degrees: desk.set({"board.lid_deg": degrees}), DRAG_S)

    @property
    def _all(self) -> list[Any]:
        return list(self._desk.editor.heard.mics.microphones)

    @property
    def _index(self) -> int:
        return min(self._chosen, len(self._all) - 1)

    def _setups(self) -> tuple[dict[str, str], str]:
        setup, names = self._desk.editor.heard.mics.setup, {name: name for name in SETUPS}
        return (names, setup) if isinstance(setup, str) else ({_OWN: "your own"} | names, _OWN)

    def _knobs(self, index: int) -> None:
        for field, (label, unit) in _MICROPHONE_KNOBS.items():
            key = f"{MICROPHONE}{index}.{field}"
            self._view.knob(key, f"{label} {index + 1}", FIELDS[field].about, unit)

    def _place(self, index: int, x: float, y: float) -> None:
        self._desk.set({f"{MICROPHONE}{int(index)}.x": x, f"{MICROPHONE}{int(index)}.y": y})

    def _add(self) -> None:
        self._chosen = len(self._all)
        self._desk.set(
            {"mics.setup": [*self._all, replace(SETUPS["close"][self._chosen % 2], pan=0)]}
        )

    def _remove(self) -> None:
        self._desk.set({"mics.setup": [m for i, m in enumerate(self._all) if i != self._index]})


def _drawing(preset: Preset) -> dict[str, Any]:
    keys = np.arange(LOWEST_KEY, HIGHEST_KEY + 1)
    ends = np.column_stack([keys, bridge_places(preset, keys)[:, :2]]).round(3)
    bass, treble = np.split(ends, [np.diff(ends[:, 1]).argmin() + 1])  # where the strings cross
    length = float(ends[:, 2].max()) + _RIM_M
    piano = {
        "width": WIDTH_M,
        "length": length,
        "treble": float(ends[-1, 2]) + 2 * _RIM_M,
        "middle": soundboard(preset).patches.mean(axis=0)[:2].tolist(),
        "bridges": [treble.tolist(), bass.tolist()],
    }
    microphones = [vars(each) for each in preset.mics.microphones]
    return {"piano": piano, "lid": preset.board.lid_deg, "microphones": microphones}
