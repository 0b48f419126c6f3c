"""A MIDI file's piano roll, and the controls to play along with it."""

import asyncio
import json

from nicegui import ui

from gcnsynth.gui.panels import saving
from gcnsynth.gui.parts import Roll
from gcnsynth.gui.view import View, box, hint, when
from gcnsynth.live.practice import LEFT, RIGHT, SPEEDS, Piece
from gcnsynth.live.status import minutes
from gcnsynth.midi import MAX_BYTES, Performance
from gcnsynth.system.resources import DEMO


def build(view: View) -> None:
    """Draw it."""
    view.rebuilt(
        box("contents"),
        lambda: view.desk.stand.piece,
        lambda piece: _with_piece(view, piece) if piece else _empty(view),
    )


async def open_piece(view: View, name: str, data: bytes) -> None:
    """Put a MIDI file on the stand."""
    piece = await asyncio.to_thread(Piece, name, data)
    view.desk.stand.open(piece)
    view.desk.say(f"{piece.name}: {'; '.join(piece.notices) or 'opened'}")


def _opener(view: View) -> ui.button:
    return view.opener("Open a MIDI file", MAX_BYTES, lambda *file: open_piece(view, *file))


def _empty(view: View) -> None:
    with box("steps"):
        ui.label("The music stand is empty").classes("title")
        hint("Slow a piece down, loop a passage, mute a hand, and play along on the same piano.")
        with box("bar"):
            _opener(view).props("outline", remove="flat")
            view.button("Try the demo", lambda: open_piece(view, DEMO.name, DEMO.read_bytes()))


def face(playing: bool) -> dict[str, str]:
    """The props of a button that plays and pauses."""
    name, icon = ("Pause", "pause") if playing else ("Play", "play_arrow")
    return {"icon": icon, "aria-label": name, "title": name}


def _with_piece(view: View, piece: Piece) -> None:
    stand, connection = view.desk.stand, view.desk.connection

    async def as_set() -> Performance:
        return piece.performance(stand.transport.speed, stand.transport.muted)

    def hand(name: str, which: int) -> None:
        view.button(
            name,
            lambda: stand.toggle_hand(which),
            pressed=lambda: which not in stand.transport.muted,
        ).classes(f"hand-{which}")

    with box("bar"):
        view.button("To the start", lambda: stand.seek(0), icon="skip_previous")
        play = view.button(
            "Play", stand.toggle, icon="play_arrow", enabled=lambda: connection.ready
        )
        view.props(play.props("outline", remove="flat dense"), lambda: face(stand.playing))
        with box("grow").style("min-width: 140px"):
            ui.label(piece.title).classes("title line")
            view.label(
                lambda: f"{minutes(stand.transport.place)} / {minutes(piece.length)}", "hint"
            )
        view.button(
            "End loop", lambda: stand.loop(None), enabled=lambda: bool(stand.transport.loop)
        )
        hand("Left hand", LEFT)
        hand("Right hand", RIGHT)
        speed = ui.slider(min=SPEEDS[0], max=SPEEDS[1], step=0.05).classes("speed")
        view.watch(speed.props("aria-label=Speed"), lambda: stand.transport.speed, speed.set_value)
        speed.on_value_change(lambda event: stand.set_speed(event.value or 1))
        view.label(lambda: f"Speed {stand.transport.speed:.0%}", "value").style("width: 70px")
        _opener(view)
        with ui.button("Save as audio", color=None).props("flat"):
            saving.menu(view, as_set)
    bars = [[round(start, 3), round(end, 3), *rest] for start, end, *rest in piece.bars]
    roll = Roll(bars=json.dumps(bars, separators=(",", ":")), length=piece.length)
    when(roll, "seek", stand.seek)
    when(roll, "loop", lambda *ends: stand.loop(ends))
