"""What the panels of one page share: showing what changes, and acting on what the user does."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nicegui import events, ui

from gcnsynth.errors import GcnsynthError
from gcnsynth.gui.parts import Knob
from gcnsynth.live.desk.desk import Desk
from gcnsynth.live.desk.state import dial_of
from gcnsynth.midi import plain_text

T = TypeVar("T")
Shown = TypeVar("Shown", bound=ui.element)

DRAG_S = 0.03  # between two events of a drag

# By the end of a setting's name; the first that fits.
_UNITS = {"_db_s": "dB/s", "_per_hz": "per Hz", "_db": "dB", "_hz": "Hz", "_deg": "°"}
_UNITS |= {"_m": "m", "_s": "s", "_cents": "cents"}


@dataclass
class _Watch:
    owner: ui.element
    read: Callable[[], Any]
    show: Callable[[Any], object]
    shown: Any


class View:
    """One page's hold on the desk. `scratch` is a folder for files on their way to the browser."""

    def __init__(self, desk: Desk, scratch: Path) -> None:
        self.desk, self.scratch = desk, scratch
        self.learnable = False  # a click on a knob then makes it learn a controller
        self._watches: list[_Watch] = []

    def watch(self, owner: Shown, read: Callable[[], T], show: Callable[[T], object]) -> Shown:
        """Show a value now, and whenever it has changed, for as long as `owner` is on the page."""
        show(value := read())
        self._watches.append(_Watch(owner, read, show, value))
        return owner

    def refresh(self) -> None:
        """Show what has changed."""
        self._watches = [each for each in self._watches if not each.owner.is_deleted]
        for each in list(self._watches):
            if not each.owner.is_deleted and (value := each.read()) != each.shown:
                each.shown = value
                each.show(value)

    def props(self, element: Shown, read: Callable[[], dict[str, Any]]) -> Shown:
        """Keep an element's props up to date."""
        return self.watch(element, read, element.props.update)

    def label(self, read: Callable[[], str], classes: str = "") -> ui.label:
        """A line of text that is kept up to date, and hidden while it is empty."""
        label = ui.label().classes(classes)
        self.watch(label, read, lambda text: label.set_text(plain_text(text)))
        return self.watch(label, lambda: bool(read()), label.set_visibility)

    def rebuilt(self, box: Shown, read: Callable[[], T], build: Callable[[T], object]) -> Shown:
        """Fill an element anew whenever a value has changed."""

        def rebuild(value: T) -> None:
            with box.clear():
                build(value)

        return self.watch(box, read, rebuild)

    def button(
        self,
        name: str,
        act: Callable[[], object],
        *,
        icon: str | None = None,
        enabled: Callable[[], bool] | None = None,
        pressed: Callable[[], bool] | None = None,
    ) -> ui.button:
        """With an icon, the name is only its tooltip."""
        button = ui.button(
            "" if icon else name, icon=icon, color=None, on_click=lambda: attempt(act)
        )
        button.props("flat round dense" if icon else "flat")
        if icon:
            button.props.update({"aria-label": name, "title": name})
        if enabled:
            self.watch(button, enabled, button.set_enabled)
        if pressed:
            self.props(button, lambda: {"aria-pressed": str(pressed()).lower()})
        return button

    def select(
        self,
        name: str,
        read: Callable[[], tuple[dict[Any, str], Any]],
        choose: Callable[[Any], object],
    ) -> ui.select:
        """`read` gives the options with their labels, and the one that is chosen."""

        def chosen() -> None:
            if select.value not in (None, read()[1]):
                attempt(choose, select.value)
                if (now := read()[1]) in select.options:  # it may have been refused
                    select.set_value(now)

        select = ui.select([], label=name, on_change=chosen).props("dense options-dense")
        return self.watch(select, read, lambda now: select.set_options(now[0], value=now[1]))

    def knob(self, key: str, label: str, about: str, unit: str | None = None) -> Knob:
        """A knob for a setting, a microphone's field or the volume."""
        desk, dial = self.desk, dial_of(key)
        unit = _unit(key) if unit is None else unit

        def read() -> dict[str, Any]:
            value, saved = desk.value(key) or 0, desk.value(key, saved=True) or 0
            numbers = (number for number, knob in desk.state.controllers.items() if knob == key)
            return {
                "text": f"{value:.4g} {unit}".strip().replace(" °", "°"),
                "travel": dial.travel(value),
                "saved": dial.travel(saved),
                "controller": next(numbers, None),
                "learning": desk.learning == key,
                "learnable": self.learnable,
            }

        def restore() -> None:
            if (saved := desk.value(key, saved=True)) is not None and not self.learnable:
                desk.set({key: saved})

        knob = Knob(label=label, about=about, step=dial.whole / (dial.high - dial.low))
        when(knob, "turn", lambda travel: desk.turn(key, travel), DRAG_S)
        when(knob, "restore", restore)
        when(knob, "learn", lambda: desk.learn(None if desk.learning == key else key))
        return self.props(knob, read)

    def opener(
        self, name: str, most_bytes: int, use: Callable[[str, bytes], Awaitable[None]]
    ) -> ui.button:
        """A button that asks for a file, and passes on its name and contents."""

        async def arrived(event: events.UploadEventArguments) -> None:
            upload.reset()
            with reporting():
                await use(plain_text(event.file.name), await event.file.read())

        upload = ui.upload(
            auto_upload=True,
            max_file_size=most_bytes,
            on_upload=arrived,
            on_rejected=lambda: complain(f"that file is over the limit of {most_bytes >> 20} MiB"),
        )
        # A browser opens its file dialog only from within the click.
        pick = f"() => getElement({upload.id}).$refs.qRef.pickFiles()"
        return ui.button(name, color=None).props("flat").on("click", js_handler=pick)


def _unit(key: str) -> str:
    return next((unit for ending, unit in _UNITS.items() if key.endswith(ending)), "")


def main_button(name: str, act: Callable[[], object]) -> ui.button:
    """The button that a panel or a question is about."""
    return ui.button(name, on_click=lambda: attempt(act)).props("text-color=black")


def box(classes: str) -> ui.element:
    """A plain element that style.css lays out."""
    return ui.element().classes(classes)


def card(heading: str, classes: str = "") -> ui.element:
    """A framed group."""
    with box(f"card {classes}") as frame:
        ui.label(heading).classes("heading")
    return frame


def hint(text: str) -> ui.label:
    """A quiet explanation."""
    return ui.label(text).classes("hint")


def when(part: ui.element, event: str, act: Callable[..., object], throttle_s: float = 0) -> None:
    """Call `act` with the arguments of a part's event. The last of a drag always arrives."""
    part.on(
        event,
        lambda heard: attempt(act, *heard.args["all"]),
        js_handler="(...all) => emit({all: all.filter((each) => each !== undefined)})",
        throttle=throttle_s,
    )


def confirm(question: str, verb: str, act: Callable[[], object]) -> None:
    """Ask before something that cannot be undone."""
    with ui.context.client.content, ui.dialog(value=True) as dialog, ui.card():
        ui.label(question)
        with box("bar"):
            main_button(verb, act).on_click(dialog.close)
            ui.button("Cancel", color=None, on_click=dialog.close).props("flat")
    dialog.on("hide", dialog.delete)


def attempt(act: Callable[..., object], *args: object) -> object:
    """Call a function, and show what goes wrong."""
    with reporting():
        return act(*args)
    return None


@contextmanager
def reporting() -> Iterator[None]:
    """Show our own errors and the system's, and go on."""
    try:
        yield
    except (GcnsynthError, OSError) as error:
        complain(str(error))


def complain(line: str) -> None:
    """Show a line for some seconds."""
    ui.notify(plain_text(line), type="negative", position="top")
