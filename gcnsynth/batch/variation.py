"""A piano of its own for each file."""

import hashlib
import unicodedata
from pathlib import Path

from gcnsynth.batch.manifest import stored
from gcnsynth.engine.options import Sound
from gcnsynth.engine.table_cache import build_tables, without_room
from gcnsynth.preset.variation import vary
from gcnsynth.tables import Tables

_SEED_BYTES = 6  # every JSON reader holds so many exactly


def variation_seed(run_seed: int, relative_path: str) -> int:
    """The seed of one file's piano, the same on every system."""
    text = f"{run_seed}/{unicodedata.normalize('NFC', relative_path)}"
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:_SEED_BYTES])


def varied_tables(sound: Sound, seed: int, strength: float) -> Tables:
    """The tables of a varied instrument. They are used once, so they bypass the cache."""
    tables = build_tables(vary(sound.instrument, seed, strength), sound.rate * sound.oversampling)
    return without_room(tables) if sound.dry else tables


def tables_for_file(sound: Sound, path: str, strength: float) -> Tables:
    """The tables of a file that is rendered alone, as it would be at the top of a batch's tree."""
    if not strength:
        return sound.tables()
    seed = variation_seed(sound.instrument.seed, stored(Path(path).name))
    return varied_tables(sound, seed, strength)
