"""The takes that the journal has kept."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from nicegui import ui

from gcnsynth import midi
from gcnsynth.errors import MidiError
from gcnsynth.gui.panels import practice, saving
from gcnsynth.gui.view import View, box, card, confirm, hint, reporting
from gcnsynth.live.keyboard import journal
from gcnsynth.live.practice import Piece
from gcnsynth.live.status import minutes
from gcnsynth.midi.protocol import KIND_MASK, NOTE_ON

_ROWS = 12  # on a page


def build(view: View) -> None:
    """Draw it."""

    @lru_cache(1)
    def listed(_second: int) -> list[Path]:
        return journal.takes()

    def shown() -> list[Path]:
        takes = listed(int(time.monotonic()))
        count = max(1, math.ceil(len(takes) / _ROWS))
        if count != pages.max or pages.visible != (count > 1):
            pages.max, pages.visible, pages.value = count, count > 1, min(pages.value or 1, count)
        return takes[((pages.value or 1) - 1) * _ROWS :][:_ROWS]

    def rows(takes: list[Path]) -> None:
        for path in takes:
            _row(view, path)
        if not takes:
            ui.label("Nothing has been played yet").classes("title")

    with card("Takes", "narrow"):
        if view.desk.connection.journal:
            hint(f"All that you play is kept in {journal.folder()}, until you delete it.")
        else:
            hint(f"With --no-journal nothing new is kept. Earlier takes are in {journal.folder()}.")
        table = box("contents")
        pages = ui.pagination(1, 1).props("max-pages=9")
        view.rebuilt(table, shown, rows)


def _row(view: View, path: Path) -> None:
    desk, name = view.desk, midi.plain_text(path.stem)
    with suppress(ValueError):
        name = time.strftime("%a %d %b %Y, %H:%M:%S", time.strptime(name, journal.NAME))

    def playing() -> bool:
        return desk.state.piece == path.name and desk.stand.playing

    async def play() -> None:
        with reporting():
            if playing():
                return desk.stand.pause()
            await practice.open_piece(view, path.name, path.read_bytes())
            desk.stand.toggle()

    async def performance() -> midi.Performance:
        return (await asyncio.to_thread(Piece, path.name, path.read_bytes())).performance()

    def delete() -> None:
        confirm(f"Delete the take of {name} for good?", "Delete", lambda: desk.delete_take(path))

    with box("bar take").props("role=listitem"):
        button = view.button("Play", play, icon="play_arrow", enabled=lambda: desk.connection.ready)
        view.props(button, lambda: practice.face(playing()))
        ui.label(name).classes("grow line")
        view.label(_summariser(path), "hint")
        with ui.button("Save as audio", color=None).props("flat"):
            saving.menu(view, performance)
        view.button("MIDI", lambda: ui.download.content(path.read_bytes(), path.name))
        view.button("Delete the take", delete, icon="delete_outline")


def _summariser(path: Path) -> Callable[[], str]:
    """A take's length and notes. One that is still growing is read once a second."""

    @lru_cache(1)
    def of_size(_size: int) -> str:
        take = midi.load(path)
        notes = (take.messages[:, 0] & KIND_MASK == NOTE_ON).sum()
        return f"{minutes(take.end)}, {notes:,} note{'s' * int(notes != 1)}"

    @lru_cache(1)
    def at(_second: int) -> str:
        try:
            return of_size(path.stat().st_size)
        except (OSError, MidiError):
            return "unreadable"

    return lambda: at(int(time.monotonic()))
