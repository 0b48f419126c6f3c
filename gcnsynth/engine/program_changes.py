"""The pianos of a take with program changes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gcnsynth import preset
from gcnsynth.engine.options import Sound
from gcnsynth.errors import PresetError
from gcnsynth.midi import Performance
from gcnsynth.preset.files import load_with_files


def later_pianos(performance: Performance, sound: Sound) -> list[tuple[float, Sound]]:
    """The time of each program change, and what takes over there. Program 1 is `sound` itself."""
    names = dict.fromkeys(name for _, name in performance.programs)
    sounds = {name: _with_preset(sound, name, performance) for name in names}
    return [(time, sounds[name]) for time, name in performance.programs]


def readable_presets(names: Iterable[str]) -> dict[str, tuple[preset.Preset, list[Path]]]:
    """Each preset with the files that it is read from. A bad one is refused only when played."""
    found = {}
    for name in set(names):
        with suppress(PresetError):
            found[name] = load_with_files(name, None)
    return found


def _with_preset(sound: Sound, name: str | None, take: Performance) -> Sound:
    if name is None:
        return sound
    try:
        return replace(sound, preset=preset.load(name))
    except PresetError as error:
        raise PresetError(f"{take.name} was recorded with a program change to {error}") from error
