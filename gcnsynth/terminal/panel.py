"""Draws the keyboard, pedals and meters in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.live.status import Status
from gcnsynth.midi import plain_text
from gcnsynth.midi.protocol import SOFT, SOSTENUTO, SUSTAIN

_BLACK = {1, 3, 6, 8, 10}
_PEDALS = {"soft": SOFT, "sostenuto": SOSTENUTO, "sustain": SUSTAIN}  # from left to right
_FLOOR_DB = -60.0
_DOWN = "bold cyan"
_ASCII = str.maketrans("█▀▄━─", "#'.=-")


@contextmanager
def panel(status: Status, hint: str) -> Iterator[Callable[[], None]]:
    """Yields the function that redraws. Lines printed meanwhile appear above the panel."""
    console = Console(stderr=True)
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    shown = Text()

    def draw() -> None:
        nonlocal shown
        status.read_level()
        text = picture(status, hint, console.width)
        if console.options.ascii_only:
            text.plain = text.plain.translate(_ASCII)
        if text != shown:
            live.update(shown := text, refresh=True)

    live.start()
    try:
        yield draw
    finally:
        with suppress(OSError):  # the terminal was closed
            live.stop()


def picture(status: Status, hint: str, width: int) -> Text:
    """The whole panel."""
    heading = Text(plain_text(status.title), "bold")
    if status.position_s is not None:
        done = status.position_s / status.length_s if status.length_s else 1
        heading = Text.assemble(_bar(done, 20), f" {status.progress()}  ", heading)
    pedals = Text("  ").join(
        Text.assemble(f"{name} ", _bar(status.keyboard.depth(pedal) / 127, 6))
        for name, pedal in _PEDALS.items()
    )
    level = Text.assemble("level ", _bar(1 - status.level_db / _FLOOR_DB, 36))
    if status.level_db > _FLOOR_DB:
        level.append(f" {status.level_db:3.0f} dB")
    figures = Text(status.figures(), "yellow" if status.meters.dropouts else "")
    keys = _keyboard(status.keyboard.keys, width)
    lines = heading, *keys, pedals, level, figures, Text(hint, "dim")
    return Text("\n", no_wrap=True, overflow="crop").join(lines)


def _bar(part: float, width: int) -> Text:
    full = round(width * min(max(part, 0), 1))
    return Text.assemble(("━" * full, _DOWN), ("─" * (width - full), "dim"))


def _keyboard(down: set[int], width: int) -> tuple[Text, Text]:
    """Black keys above white ones. In a narrow terminal each shares the column of the one below."""
    blacks, whites = Text(), Text()
    for key in range(LOWEST_KEY, LOWEST_KEY + KEYS):
        black = key % 12 in _BLACK
        row, resting = (blacks, "▄") if black else (whites, "▀")
        column = key - LOWEST_KEY if width >= KEYS else len(whites) - black
        row.pad_right(column - len(row))
        row.append("█" if key in down else resting, _DOWN if key in down else "dim")
    return blacks, whites
