"""Seeded irregularity."""

import zlib

import numpy as np

from gcnsynth.preset import Preset


def dice(preset: Preset, purpose: str, key: int = 0) -> np.random.Generator:
    """A generator of its own for each purpose and key, so that one change disturbs no other."""
    return np.random.default_rng([preset.seed, zlib.crc32(purpose.encode()), key])
