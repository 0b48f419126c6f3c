"""Where the shipped files and the user's caches lie."""

from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the checkout's top-level data folders inside the package.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

KERNELS = _DATA / "kernels"
PRESETS = _DATA / "presets"
DEMO = _DATA / "demos" / "moonlight.mid"


def cache_folder() -> Path:
    """The folder for what can be made again. It may not exist yet."""
    return platformdirs.user_cache_path("gcnsynth", appauthor=False)


def data_folder() -> Path:
    """The folder for what cannot be made again: takes, calibrations, saved sounds."""
    return platformdirs.user_data_path("gcnsynth", appauthor=False, roaming=True)
