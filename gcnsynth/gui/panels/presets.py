"""Choosing, comparing and saving sounds, in the bar at the top."""

import time

from nicegui import ui

from gcnsynth import preset
from gcnsynth.gui.view import View, attempt, box, confirm, hint, main_button
from gcnsynth.live.desk import sounds
from gcnsynth.preset.editing import from_bytes
from gcnsynth.preset.files import MOST_BYTES

_PRESENT = ""  # stands for a sound that is edited or not in the list, so that any can be chosen


def build(view: View) -> None:
    """Draw it."""
    editor, offered = view.desk.editor, sounds.offered()

    def options() -> tuple[dict[str, str], str]:
        name = editor.sheet.name
        if name in offered and not editor.edited:
            return {each: each for each in offered}, name
        return {_PRESENT: name + " •" * editor.edited} | {n: n for n in offered}, _PRESENT

    def compare() -> None:
        editor.comparing = not editor.comparing

    select = view.select("", options, lambda name: editor.open(name, preset.load(offered[name])))
    select.props.pop("label")
    select.props("borderless aria-label=Preset")
    view.watch(select, lambda: int(time.monotonic()), lambda _: offered.update(sounds.offered()))
    view.button("Undo", editor.undo, icon="undo", enabled=lambda: bool(editor.done))
    view.button("Redo", editor.redo, icon="redo", enabled=lambda: bool(editor.undone))
    view.button(
        "Compare", compare, enabled=lambda: editor.edited, pressed=lambda: editor.comparing
    ).props('title="Hear the saved sound"')
    view.button("Save", lambda: _ask_for_name(view))

    async def open_file(name: str, data: bytes) -> None:
        editor.open(name.removesuffix(".toml"), from_bytes(data, name))

    view.opener("Open", MOST_BYTES, open_file).props('title="Open a preset file"')


def _ask_for_name(view: View) -> None:
    editor = view.desk.editor

    def typed() -> str:
        return str(field.value).strip().removesuffix(".toml")

    def save(*, replace: bool = False) -> None:
        name, sound = typed(), editor.sheet.preset
        try:
            path = sounds.save(name, sound, replace=replace)
        except FileExistsError:
            return confirm(f"{name} exists. Replace it?", "Replace", lambda: save(replace=True))
        editor.open(name, sound)
        view.desk.say(f"saved {path}")
        dialog.close()

    def download() -> None:
        name = sounds.path_of(typed()).name
        ui.download.content(preset.dump(editor.sheet.preset), name)
        dialog.close()

    name = editor.sheet.name
    with ui.context.client.content, ui.dialog(value=True) as dialog, ui.card():
        ui.label("Save this sound").classes("title")
        field = ui.input("Name", value=f"my {name}" if name in preset.names() else name)
        field.props("autofocus").classes("full-width").on("keydown.enter", lambda: attempt(save))
        hint(f"It goes into {sounds.folder()}, as a file that --preset takes too.")
        with box("bar"):
            main_button("Save preset", save)
            view.button("Download", download)
            view.button("Cancel", dialog.close)
    dialog.on("hide", dialog.delete)
