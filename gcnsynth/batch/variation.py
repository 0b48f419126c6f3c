"""A piano of its own for each file."""

import hashlib
import unicodedata
from pathlib import Path

from gcnsynth.batch.manifest import stored
from gcnsynth.engine.options import Sound

_SEED_BYTES = 6  # every JSON reader holds so many exactly


def variation_seed(run_seed: int, relative_path: str) -> int:
    """The seed of one file's piano, the same on every system."""
    text = f"{run_seed}/{unicodedata.normalize('NFC', relative_path)}"
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:_SEED_BYTES])


def varied_for_file(sound: Sound, path: str, strength: float) -> Sound:
    """The sound of a file that is rendered alone, as it would be at the top of a batch's tree."""
    if not strength:
        return sound
    return sound.varied(variation_seed(sound.instrument.seed, stored(Path(path).name)), strength)
