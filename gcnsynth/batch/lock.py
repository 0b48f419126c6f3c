"""Keeps two batches from rendering into one folder at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gcnsynth.errors import OutputError
from gcnsynth.files import atomic

NAME = ".gcnsynth.lock"  # not the manifest itself, which on Windows nobody could read meanwhile


@contextmanager
def only_batch_in(folder: Path) -> Iterator[None]:
    """Hold the folder until the block or the process ends. Raises if another batch has it."""
    path = folder / NAME
    with atomic.explained(folder):
        file = path.open("ab")
    with file:
        if not _lock(file, path):
            raise OutputError(f"{folder}: another batch is being rendered into this folder")
        try:
            yield
        finally:
            if sys.platform == "win32":  # It removes no open file, so nor the next batch's.
                file.close()
            with suppress(OSError):
                path.unlink()


def _lock(file: BinaryIO, path: Path) -> bool:
    from filelock import lock_descriptor

    try:
        return lock_descriptor(file.fileno(), blocking=False) and os.path.samestat(
            os.fstat(file.fileno()), path.stat()
        )
    except OSError as error:  # Its holder has just removed it, or the file system has no locks.
        return not isinstance(error, FileNotFoundError)
