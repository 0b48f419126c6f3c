"""Where the shipped files and the user's caches lie."""

import atexit
import functools
import os
import shutil
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# A wheel holds the checkout's top-level data folders inside the package.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

KERNELS = _DATA / "kernels"
PRESETS = _DATA / "presets"
DEMO = _DATA / "demos" / "moonlight.mid"


def cache_folder() -> Path:
    """The folder for what can be made again. It may not exist yet."""
    return platformdirs.user_cache_path("gcnsynth")


@functools.cache
def scratch_folder() -> Path:
    """A private folder that goes when this process does."""
    import tempfile

    folder, owner = tempfile.mkdtemp(prefix="gcnsynth-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
    return Path(folder)
