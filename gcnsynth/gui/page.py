"""One open page: the bar at the top, the chosen panel, and the keys."""

import time
from pathlib import Path
from typing import Any

from nicegui import ui

from gcnsynth.gui.panels import devices, practice, presets, settings, sound, takes, touch
from gcnsynth.gui.parts import Keybed, Part
from gcnsynth.gui.view import View, box, when
from gcnsynth.live import practice as accompaniment
from gcnsynth.live.desk.desk import Desk
from gcnsynth.midi.protocol import NOTE_OFF, PEDALS

PANELS = {
    "Sound": sound.build,
    "All settings": settings.build,
    "Touch": touch.build,
    "Practice": practice.build,
    "Takes": takes.build,
    "Devices": devices.build,
}

_STYLE = (Path(__file__).parent / "style.css").read_text(encoding="utf-8")
_METER_DB = 60


class Page:
    """Built anew for each browser that asks."""

    def __init__(self, desk: Desk, scratch: Path) -> None:
        self._desk, self._view = desk, (view := View(desk, scratch))
        self._keys = keys = desk.screen_keys()
        ui.add_head_html(f"<style>{_STYLE}</style>")
        ui.colors(primary="#e0b565", negative="#8c1c28")
        with box("bar top"):
            presets.build(view)
            view.button("Learn", self._toggle_learning, pressed=lambda: view.learnable).props(
                'title="Give a knob to a MIDI controller"'
            )
            with ui.tabs().props("dense") as self._tabs:
                for name in PANELS:
                    ui.tab(name)
            self._tabs.set_value(desk.state.tab if desk.state.tab in PANELS else "Sound")
            self._tabs.on_value_change(self._choose_tab)
        view.label(self._trouble, "alert").props("role=alert")
        view.label(self._guidance, "guidance")
        view.rebuilt(box("desk"), lambda: self._tabs.value, lambda name: PANELS[str(name)](view))
        self._keybed: Part = Keybed()
        when(self._keybed, "frame", self._frame)
        when(self._keybed, "play", lambda *message: keys.play(time.perf_counter(), *message))
        when(self._keybed, "undo", desk.editor.undo)
        when(self._keybed, "redo", desk.editor.redo)
        ui.context.client.on_disconnect(self._leave)
        with box("bar status hint"):
            view.label(lambda: desk.said, "line")
            box("grow")
            ui.label("Keys A to L play; Z and X shift the octave; Space sustains").classes("line")

    def _choose_tab(self) -> None:
        self._desk.state.tab = str(self._tabs.value)

    def _toggle_learning(self) -> None:
        self._view.learnable = not self._view.learnable
        self._desk.learn(None)

    def _leave(self) -> None:
        self._keys.let_go()
        if self._view.learnable:
            self._toggle_learning()

    def _trouble(self) -> str:
        trouble = self._desk.connection.trouble
        return trouble and f"No sound: {trouble}. Pieces and takes can still be saved as audio."

    def _guidance(self) -> str:
        if not self._view.learnable:
            return ""
        if self._desk.learning:
            return "Now move a knob or slider on your keyboard, or click again to leave it free."
        return "Click the knob that is to learn a controller. Press Learn again when you are done."

    def _frame(self) -> None:
        self._keys.alive(time.perf_counter())
        self._view.refresh()
        transport = self._desk.stand.transport
        where = {"place": transport.place, "loop": transport.loop, "muted": [*transport.muted]}
        self._keybed.run_method("show", self._playing() | {"transport": where})

    def _playing(self) -> dict[str, Any]:
        if not (session := self._desk.connection.session):
            return {"keys": [], "accompanied": [], "pedals": {}, "level": 0, "load": 0}
        status, theirs = session.status, NOTE_OFF | accompaniment.CHANNEL
        return {
            "keys": [*status.keyboard.keys],
            "accompanied": [key for kind, key, _ in status.keyboard.releases() if kind == theirs],
            "pedals": {str(pedal): status.keyboard.depth(pedal) for pedal in PEDALS},
            "level": round(100 * min(max(1 + status.level_db / _METER_DB, 0), 1)),
            "load": round(100 * min(status.meters.load, 1)),
        }
