"""Saves a piece as audio with the present sound, as a download."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nicegui import ui

from gcnsynth.files.encoding import TYPES
from gcnsynth.gui.view import View, reporting
from gcnsynth.live.desk.export import Export
from gcnsynth.midi import Performance

_POLL_S = 0.1
_KEPT_S = 60.0  # for the browser to begin its download, even if it must connect again first


def menu(view: View, performance: Callable[[], Awaitable[Performance]]) -> None:
    """Draw the choice of a file type. Put it inside the button that opens it."""
    with ui.menu():
        for kind in TYPES:
            ui.menu_item(kind.upper(), lambda kind=kind: _save(view, performance, kind))


@contextmanager
def download_folder(scratch: Path) -> Iterator[Path]:
    """A folder that is removed a while after the block.

    A download under way has its file open, and so reads on. Windows will not remove such a file,
    so there it is tried again.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    later = asyncio.get_running_loop().call_later

    def remove() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            later(_KEPT_S, remove)

    try:
        yield folder
    finally:
        later(_KEPT_S, remove)


async def _save(view: View, performance: Callable[[], Awaitable[Performance]], kind: str) -> None:
    client = ui.context.client
    with client.content, reporting():
        music = await performance()
        name = f"{Path(music.name).stem}.{kind}"
        with ui.dialog(value=True).props("persistent") as dialog, ui.card():
            ui.label(f"Saving {name}")
            bar = ui.linear_progress(show_value=False).style("min-width: 260px")
            view.button("Cancel", dialog.close)
        dialog.on("hide", dialog.delete)
        try:
            with (
                download_folder(view.scratch) as folder,
                closing(Export(music, view.desk.sound(), folder / f"audio.{kind}")) as export,
            ):
                while dialog.value and not dialog.is_deleted:
                    if export.finished():
                        return ui.download.file(export.path, name)
                    bar.value = export.progress
                    await asyncio.sleep(_POLL_S)
        finally:
            if not dialog.is_deleted:
                dialog.close()
