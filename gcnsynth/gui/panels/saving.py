"""Saves a piece as audio with the present sound, as a download."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

from nicegui import ui

from gcnsynth.files.encoding import TYPES
from gcnsynth.gui.view import View, reporting
from gcnsynth.live.desk.export import Export
from gcnsynth.midi import Performance

_POLL_S = 0.1


def menu(view: View, performance: Callable[[], Awaitable[Performance]]) -> None:
    """Draw the choice of a file type. Put it inside the button that opens it."""
    with ui.menu():
        for kind in TYPES:
            ui.menu_item(kind.upper(), lambda kind=kind: _save(view, performance, kind))


async def _save(view: View, performance: Callable[[], Awaitable[Performance]], kind: str) -> None:
    client = ui.context.client
    with client.content, reporting():
        music = await performance()
        name = f"{Path(music.name).stem}.{kind}"
        path = Path(tempfile.mkdtemp(dir=view.scratch)) / f"audio.{kind}"
        with ui.dialog(value=True).props("persistent") as dialog, ui.card():
            ui.label(f"Saving {name}")
            bar = ui.linear_progress(show_value=False).style("min-width: 260px")
            view.button("Cancel", dialog.close)
        dialog.on("hide", dialog.delete)
        try:
            with closing(Export(music, view.desk.sound(), path)) as export:
                while dialog.value and not dialog.is_deleted:
                    if export.finished():
                        return ui.download.file(path, name)
                    bar.value = export.progress
                    await asyncio.sleep(_POLL_S)
        finally:
            if not dialog.is_deleted:
                dialog.close()
