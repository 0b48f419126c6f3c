"""Seeded irregularity. A key gets the same draws whichever other keys are strung."""

import functools
import zlib

import numpy as np
from numpy.typing import NDArray

from gcnsynth.layout import KEYS, LOWEST_KEY
from gcnsynth.model.modes import Real, Whole
from gcnsynth.preset import Preset

_POOL = 4096  # draws that all keys' partials share, each key starting at a place of its own


def rng(preset: Preset, purpose: str) -> np.random.Generator:
    """A generator of its own for each purpose, so that one change disturbs no other."""
    return seeded(preset.seed, purpose)


def key_normals(preset: Preset, purpose: str, keys: Whole, *shape: int) -> Real:
    """Standard normal draws of that shape for each key."""
    return _key_draws(preset.seed, purpose, shape, True)[keys - LOWEST_KEY]


def key_uniforms(preset: Preset, purpose: str, keys: Whole, *shape: int) -> Real:
    """The same from -1 to 1."""
    return _key_draws(preset.seed, purpose, shape, False)[keys - LOWEST_KEY]


def partial_normals(preset: Preset, purpose: str, keys: Whole, numbers: Whole, count: int) -> Real:
    """So many rows of standard normal draws, with a column for each key and partial's number."""
    starts, pool = _pool(preset.seed, purpose, count)
    return pool.take(starts[keys - LOWEST_KEY] + numbers, axis=1, mode="wrap")


@functools.lru_cache(maxsize=1)
def white_noise(seed: int, samples: int) -> NDArray[np.float32]:
    """Standard normal draws, which the caller must not change."""
    return seeded(seed, "noise").standard_normal(samples, np.float32)


def seeded(seed: int, purpose: str) -> np.random.Generator:
    """The same from the seed alone."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


@functools.lru_cache(maxsize=16)
def _key_draws(seed: int, purpose: str, shape: tuple[int, ...], normal: bool) -> Real:
    generator, size = seeded(seed, purpose), (KEYS, *shape)
    return generator.normal(size=size) if normal else generator.uniform(-1, 1, size)


@functools.lru_cache(maxsize=2)
def _pool(seed: int, purpose: str, count: int) -> tuple[Whole, Real]:
    generator = seeded(seed, purpose)
    starts = generator.permutation(KEYS) * (_POOL // KEYS)
    return starts, generator.standard_normal((_POOL, count)).T.copy()
