"""Tables for a preset, kept on disk: building them takes longer than the rest of start-up."""

import functools
import hashlib
import os
import tempfile
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from gcnsynth.preset import Preset
from gcnsynth.resources import cache_folder
from gcnsynth.tables import Tables

_KEPT_FILES = 24


def without_room(tables: Tables) -> Tables:
    """The same instrument, dry."""
    return replace(tables, room=np.zeros_like(tables.room))


@functools.lru_cache(maxsize=8)
def tables_for(preset: Preset, rate: int) -> Tables:
    """The tables at a rate of 44.1 kHz or more. A cache that cannot be used is passed over."""
    name = hashlib.sha256(repr((preset, rate)).encode() + _recipe()).hexdigest()[:32]
    path = cache_folder() / "tables" / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
        stored = dict(np.load(file))
        return Tables(int(stored.pop("rate")), int(stored.pop("rows")), **stored)

    from gcnsynth.model.piano import build

    tables = build(preset, rate)
    with suppress(OSError):
        _store(tables, path)
    return tables


@functools.cache
def _recipe() -> bytes:
    """A digest of all code that has a say in the tables."""
    package = Path(__file__).parent
    sources = [package / "layout.py", package / "tables.py"]
    sources += sorted([*package.glob("model/*.py"), *package.glob("preset/*.py")])
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sources)) + np.__version__.encode()
    ).digest()


def _store(tables: Tables, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        np.savez(file, **{field.name: getattr(tables, field.name) for field in fields(tables)})
    Path(file.name).replace(path)
    for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_FILES]:
        old.unlink()
