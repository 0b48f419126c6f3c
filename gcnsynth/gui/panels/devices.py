"""The sound card, its buffer and the keyboards."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from nicegui import ui

from gcnsynth.gui.view import View, box, card, hint
from gcnsynth.live.desk.state import BUFFERS
from gcnsynth.live.ports import SYSTEMS

_OPEN = ""  # no choice


def build(view: View) -> None:
    """Draw it."""
    desk, connection = view.desk, view.desk.connection

    def choice(
        label: str, field: str, unchosen: str, options: Callable[[], Iterable[object]]
    ) -> None:
        def read() -> tuple[dict[Any, str], Any]:
            chosen = getattr(desk.state.devices, field) or _OPEN
            return {each: str(each or unchosen) for each in (_OPEN, *options(), chosen)}, chosen

        def choose(value: Any) -> None:
            change: dict[str, Any] = {field: value or None}
            desk.choose(replace(desk.state.devices, **change))

        view.select(label, read, choose)

    def state() -> str:
        if session := connection.session:
            return session.status.figures()
        return "No sound" if connection.trouble else "Starting"

    with card("Sound card", "narrow"):
        choice("Sound card", "card", "The system's", lambda: connection.cards)
        choice("Buffer, in frames", "buffer", "The usual", lambda: BUFFERS)
        hint(
            "A shorter buffer answers sooner. Choose a longer one if dropouts are counted. "
            "On JACK, set it on the server."
        )
        with box("bar"):
            view.label(state, "value grow")
            view.button("Look again", lambda: desk.choose(desk.state.devices))
    with card("Keyboards", "narrow"):
        choice("MIDI system", "midi_api", "The first with a keyboard", lambda: SYSTEMS)
        view.rebuilt(
            box("contents"),
            lambda: (
                connection.session.keyboards if connection.session else (),
                desk.state.devices,
            ),
            lambda now: _keyboards(view, now[0]),
        )


def _keyboards(view: View, names: tuple[str, ...]) -> None:
    desk = view.desk

    def toggle(name: str) -> None:
        ignored = {*desk.state.devices.ignored} ^ {name}
        desk.choose(replace(desk.state.devices, ignored=tuple(sorted(ignored))))

    for name in names:
        listening = name not in desk.state.devices.ignored
        ui.switch(name, value=listening, on_change=lambda name=name: toggle(name))
    if not names:
        hint("No keyboard is plugged in. The mouse and the computer's keys play too.")
