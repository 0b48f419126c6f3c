"""The pianos of a take with program changes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gcnsynth import preset
from gcnsynth.engine.options import Sound
from gcnsynth.errors import PresetError
from gcnsynth.midi import Performance
from gcnsynth.preset.files import load_with_files
from gcnsynth.tables import Tables


class Piano(NamedTuple):
    """A sound, with the tables that play it."""

    sound: Sound
    tables: Tables


def later_pianos(performance: Performance, first: Piano, end: float) -> list[tuple[float, Piano]]:
    """Each program change before `end`: its time, and what takes over. Program 1 is `first`."""
    programs = [(time, name) for time, name in performance.programs if time < end]
    names = dict.fromkeys(name for _, name in programs)
    pianos = {name: _with_preset(first, name, performance) for name in names}
    return [(time, pianos[name]) for time, name in programs]


def readable_presets(names: Iterable[str]) -> dict[str, tuple[preset.Preset, list[Path]]]:
    """Each preset with the files that it is read from. A bad one is refused only when played."""
    found = {}
    for name in set(names):
        with suppress(PresetError):
            found[name] = load_with_files(name, None)
    return found


def _with_preset(first: Piano, name: str | None, take: Performance) -> Piano:
    if name is None:
        return first
    try:
        sound = replace(first.sound, preset=preset.load(name))
    except PresetError as error:
        raise PresetError(f"{take.name} was recorded with a program change to {error}") from error
    return Piano(sound, sound.tables())
