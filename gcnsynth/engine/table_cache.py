"""Tables for a preset, kept on disk: building them takes longer than the rest of start-up."""

import functools
import hashlib
import io
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from gcnsynth.preset import Preset
from gcnsynth.system import cache
from gcnsynth.system.announce import announce
from gcnsynth.tables import Tables


def without_room(tables: Tables) -> Tables:
    """The same instrument, dry."""
    tasks = tables.tasks.copy()
    tasks["taps"] = np.minimum(tasks["taps"], 1)  # all but a delay's first are echoes off the walls
    return replace(tables, tasks=tasks, room=np.zeros_like(tables.room))


def build_tables(preset: Preset, rate: int) -> Tables:
    """The tables, made anew."""
    from gcnsynth.model.piano import ALL_KEYS, build

    silent = preset.keyboard_map.silent_keys() if preset.keyboard_map else []
    return build(preset, rate, [key for key in ALL_KEYS if key not in silent])


@functools.lru_cache(maxsize=8)
def tables_for(preset: Preset, rate: int) -> Tables:
    """The tables at the model's rate. A cache that cannot be used is passed over."""
    if preset.keyboard_map and (silent := preset.keyboard_map.silent_keys()):
        announce(f"the keyboard map leaves {len(silent)} keys unmapped, and so silent")
    key = repr((preset, rate)).encode() + _source_digest()
    if stored := cache.read("tables", key):
        file = io.BytesIO(stored)
        _, rows, history, *arrays = (np.load(file) for _ in fields(Tables))
        return Tables(rate, int(rows), int(history), *arrays)

    tables, file = build_tables(preset, rate), io.BytesIO()
    for field in fields(Tables):
        np.save(file, getattr(tables, field.name))
    cache.write("tables", key, file.getvalue())
    return tables


@functools.cache
def _source_digest() -> bytes:
    """A digest of all code that has a say in the tables."""
    package = Path(__file__).parents[1]
    sources = [package / "layout.py", package / "tables.py", Path(__file__)]
    sources += sorted([*package.glob("model/*.py"), *package.glob("preset/*.py")])
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sources)) + np.__version__.encode()
    ).digest()
