"""Seeded irregularity. A key gets the same draws whichever other keys are strung."""

import zlib

import numpy as np

from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.model.modes import Real, Whole
from gcnsynth.preset import Preset

_POOL = 4096  # draws that all keys' partials share, each key starting at a place of its own


def rng(preset: Preset, purpose: str) -> np.random.Generator:
    """A generator of its own for each purpose, so that one change disturbs no other."""
    return np.random.default_rng([preset.seed, zlib.crc32(purpose.encode())])


def key_normals(preset: Preset, purpose: str, keys: Whole, *shape: int) -> Real:
    """Standard normal draws of that shape for each key."""
    return rng(preset, purpose).normal(size=(KEYS, *shape))[keys - LOWEST_KEY]


def key_uniforms(preset: Preset, purpose: str, keys: Whole, *shape: int) -> Real:
    """The same from -1 to 1."""
    return rng(preset, purpose).uniform(-1, 1, (KEYS, *shape))[keys - LOWEST_KEY]


def partial_normals(preset: Preset, purpose: str, keys: Whole, numbers: Whole, *shape: int) -> Real:
    """Standard normal draws for each pair of a key and the number of one of its partials."""
    generator = rng(preset, purpose)
    starts = generator.permutation(KEYS) * (_POOL // KEYS)
    return generator.normal(size=(_POOL, *shape))[(starts[keys - LOWEST_KEY] + numbers) % _POOL]
