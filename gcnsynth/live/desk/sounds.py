"""The presets that a window offers: those built in, and those saved in the user's data folder."""

import re
from pathlib import Path

from gcnsynth import preset
from gcnsynth.errors import OptionError
from gcnsynth.live import stored
from gcnsynth.midi import plain_text
from gcnsynth.preset import Preset
from gcnsynth.system.resources import data_folder

_NAME = re.compile(r'[^./\\:*?"<>|][^/\\:*?"<>|]{0,59}')  # what every file system takes


def folder() -> Path:
    """Where the saved ones are. It may not exist yet."""
    return data_folder() / "presets"


def offered() -> dict[str, str]:
    """For each name, what `preset.load` takes."""
    own = {plain_text(path.stem): str(path) for path in sorted(folder().glob("*.toml"))}
    built_in = {name: name for name in preset.names()}
    return built_in | own | built_in


def path_of(name: str) -> Path:
    """The file in which a sound of this name is saved."""
    if not _NAME.fullmatch(name) or name != plain_text(name):
        raise OptionError(
            'a name has 1 to 60 characters, none of / \\ : * ? " < > |, and no dot at its start'
        )
    if name.casefold() in preset.names():
        raise OptionError(f"{name} is a built-in preset: choose another name")
    return folder() / f"{name}.toml"


def save(name: str, sound: Preset, *, replace: bool) -> Path:
    """Raises `FileExistsError` if the name is taken, unless told to replace that file."""
    path = path_of(name)
    if not replace and (path.exists() or path.is_symlink()):
        raise FileExistsError(name)
    with stored.replacing(path) as file:
        file.write(preset.dump(sound).encode())
    return path
