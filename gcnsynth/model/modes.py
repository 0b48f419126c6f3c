"""Resonances in physical terms, and their coefficients at a sample rate."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth import layout
from gcnsynth.tables import Records

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]

TOP_HZ = 20000.0
DB_PER_NEPER = 20 / np.log(10)
# With this much damping, and the hush, a mode at TOP_HZ is still stable at LOWEST_MODEL_RATE.
_MOST_DAMPING = 300.0


@dataclass(frozen=True)
class Modes:
    """Each mode answers a unit impulse with Re(gain * exp(pole * t))."""

    pole: Complex  # 1/s
    gain: Complex
    shift: Complex  # what full una corda adds to the gain
    read: Complex  # displacement under the hammer in mm, against the mode's output
    damping: Real  # 1/s that its damper adds at full pressure
    damper: NDArray[np.int64]  # channel

    @classmethod
    def of(cls, pole: ArrayLike, gain: ArrayLike, **others: ArrayLike) -> Self:
        """Modes with no damper and no hammer, unless `others` says so. Arrays are flattened."""
        defaults = {"shift": 0j, "read": 0j, "damping": 0.0, "damper": layout.CHANNEL_ZERO}
        given = {"pole": pole, "gain": gain, **defaults, **others}
        arrays = np.broadcast_arrays(*given.values())
        return cls(**{name: array.flatten() for name, array in zip(given, arrays, strict=True)})

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """All the modes of the parts, in order."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, f.name)[index] for f in fields(self)))

    def __len__(self) -> int:
        return len(self.pole)

    @property
    def hz(self) -> Real:
        """Each mode's frequency."""
        return self.pole.imag / (2 * np.pi)

    def response(self, hz: ArrayLike) -> Complex:
        """The steady response of all modes together to a sine at each frequency."""
        return np.asarray(self.responses(hz).sum(axis=-1))

    def responses(self, hz: ArrayLike) -> Complex:
        """The same for each mode, along a last axis."""
        s, pole = 2j * np.pi * np.asarray(hz)[..., None], self.pole
        above = s * self.gain.real - (self.gain * pole.conj()).real
        return np.asarray(above / (s * (s - 2 * pole.real) + np.abs(pole) ** 2))


def poles(hz: ArrayLike, loss_factor: ArrayLike) -> Complex:
    """Poles whose bandwidths are this part of their frequencies."""
    return np.asarray(2 * np.pi * np.asarray(hz) * (1j - np.asarray(loss_factor) / 2))


def mean_decay(rate: ArrayLike, start_s: ArrayLike, end_s: ArrayLike) -> Real:
    """The mean of exp(-rate * t) between two times."""
    rate, length = np.asarray(rate), np.subtract(end_s, start_s)
    return np.asarray(
        np.exp(-rate * np.asarray(start_s)) * -np.expm1(-rate * length) / (rate * length)
    )


def amplitude(db: ArrayLike) -> Real:
    """Decibels as a factor."""
    return np.asarray(10 ** (np.asarray(db) / 20))


def discretise(modes: Modes, rate: int, size: int) -> Records:
    """Tiles with room for `size` modes, whose impulse responses are the modes' own, sampled."""
    z = np.exp(modes.pole / rate)
    spring = np.abs(1 - z) ** 2
    keep = np.abs(z) ** 2 - spring
    # A mode of complex amplitude c has the state x = Re(c), y = Re(c * (z - keep)).
    to_y = z - keep
    read = modes.read * z  # the hammer meets the string one sample on
    read_y = read.imag / to_y.imag
    columns = {
        "keep": keep,
        "spring": spring,
        "damping": -np.expm1(-2 * np.minimum(modes.damping, _MOST_DAMPING) / rate),
        "damper": modes.damper,
        "push_x": modes.gain.real / rate,
        "push_y": (modes.gain * to_y).real / rate,
        "shift_x": modes.shift.real / rate,
        "shift_y": (modes.shift * to_y).real / rate,
        "read_x": read.real - read_y * to_y.real,
        "read_y": read_y,
    }
    # Padding is stable and silent. It shares the last damper, as its run of modes must.
    padding = {"keep": -0.5, "spring": 1.0, "damper": modes.damper[-1]}
    tiles = np.zeros(-(-size // layout.TILE), layout.MODE_TILE)
    for name, column in columns.items():
        padded = np.full(len(tiles) * layout.TILE, padding.get(name, 0), float)
        padded[: len(modes)] = column
        tiles[name] = padded.reshape(len(tiles), -1)
    return tiles


def band_passes(pole: Complex, peak: ArrayLike, **others: ArrayLike) -> Modes:
    """Modes with a real gain at resonance and none at 0 Hz, as `push_x` alone gives."""
    return Modes.of(pole, -2 * pole.real * np.asarray(peak) * pole / (1j * pole.imag), **others)
