"""ALSA, JACK and RtMidi print their own complaints, also about what is merely absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDERR = 2


@contextmanager
def quiet() -> Iterator[None]:
    """Discard whatever this process writes to standard error meanwhile."""
    with Path(os.devnull).open("wb") as null:
        saved = os.dup(_STDERR)
        os.dup2(null.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(saved, _STDERR)
        os.close(saved)
