"""Resonances in physical terms, and their coefficients at a rate."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth import layout
from gcnsynth.tables import PART_SHIFT, Part

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Whole = NDArray[np.int64]

TOP_HZ = 20000.0
DB_PER_NEPER = 20 / np.log(10)
_MOST_DAMPING = 300.0  # 1/s; the kernels' rule for a damper holds only for a small loss each step


@dataclass(frozen=True)
class Modes:
    """Each mode answers a unit impulse with Re(gain * exp(pole * t))."""

    pole: Complex  # 1/s
    gain: Complex
    shift: Complex  # what full una corda adds to the gain
    read: Complex  # displacement under the hammer in mm, against the mode's output
    damping: Real  # 1/s that its damper adds at full pressure
    damper: Whole  # channel
    owner: Whole  # the place of its key among those that are strung
    identity: Whole  # this and the next are those of `tables.MODE_LABEL`
    size: Real

    @classmethod
    def of(cls, pole: ArrayLike, gain: ArrayLike, **others: ArrayLike) -> Self:
        """Modes with no damper and no hammer, unless `others` says so. Arrays are flattened."""
        defaults = {"shift": 0j, "read": 0j, "damping": 0.0, "damper": layout.CHANNEL_ZERO}
        defaults |= {"owner": 0, "identity": 0, "size": 1.0}
        given = {"pole": pole, "gain": gain, **defaults, **others}
        arrays = np.broadcast_arrays(*given.values())
        return cls(**{name: array.flatten() for name, array in zip(given, arrays, strict=True)})

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """All the modes of the parts, in order."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    def __len__(self) -> int:
        return len(self.pole)

    @property
    def hz(self) -> Real:
        """Each mode's frequency."""
        return self.pole.imag / (2 * np.pi)

    def numbered(self, part: Part, key: int = 0, drive: float = 1.0) -> Self:
        """Band-passes that are known by their order. Their input is in proportion to `drive`."""
        numbers = identities(part, key, np.arange(len(self)))
        return replace(self, identity=numbers, size=self.gain.real * drive)

    def by_owner(self, owners: int) -> list[Self]:
        """The modes of each key. They must be in order of owner."""
        ends = np.searchsorted(self.owner, np.arange(owners + 1)).tolist()
        return [self[ends[n] : ends[n + 1]] for n in range(owners)]


def identities(part: Part, key: ArrayLike, partial: ArrayLike, number: ArrayLike = 0) -> Whole:
    """Names for modes that stay the same whatever the settings."""
    within = np.left_shift(key, 16) | np.left_shift(partial, 3) | np.asarray(number)
    return np.asarray(part << PART_SHIFT | within)


def poles(hz: ArrayLike, loss_factor: ArrayLike) -> Complex:
    """Poles whose bandwidths are this part of their frequencies."""
    return np.asarray(2 * np.pi * np.asarray(hz) * (1j - np.asarray(loss_factor) / 2))


def band_passes(pole: Complex, peak: ArrayLike, **others: ArrayLike) -> Modes:
    """Modes with a real gain at resonance and none at 0 Hz, as `push_x` alone gives."""
    return Modes.of(pole, -2 * pole.real * np.asarray(peak) * pole / (1j * pole.imag), **others)


def band_pass_responses(pole: Complex, hz: Real) -> NDArray[np.float32]:
    """Real and imaginary parts of each such mode's steady response, as (2, frequencies, modes)."""
    omega = 2 * np.pi * hz
    factors = np.array([np.ones(len(pole)), -(np.abs(pole) ** 2)]) / (2 * pole.real)
    parts = np.empty((2, len(hz), len(pole)), np.float32)
    real, imaginary = parts
    np.matmul(np.array([omega, 1 / omega], np.float32).T, factors.astype(np.float32), out=imaginary)
    np.square(imaginary, out=real)
    real += 1
    np.reciprocal(real, out=real)
    imaginary *= real
    return parts


def mean_decay(rate: ArrayLike, start_s: ArrayLike, end_s: ArrayLike) -> Real:
    """The mean of exp(-rate * t) between two times."""
    rate, length = np.asarray(rate), np.subtract(end_s, start_s)
    return np.asarray(
        np.exp(-rate * np.asarray(start_s)) * -np.expm1(-rate * length) / (rate * length)
    )


def amplitude(db: ArrayLike) -> Real:
    """Decibels as a factor."""
    return np.asarray(10 ** (np.asarray(db) / 20))


def discretise(modes: Modes, rate: Real) -> dict[str, NDArray[Any]]:
    """The fields of a tile, such that each mode's impulse response is its own, sampled."""
    z = np.exp(modes.pole / rate)
    spring = (1 - z.real) ** 2 + z.imag**2
    keep = 2 * z.real - 1
    # A mode of complex amplitude c has the state x = Re(c), y = Re(c * (z - keep)).
    to_y = z - keep
    read = modes.read * z  # the hammer meets the string one sample on
    read_y = read.imag / to_y.imag
    return {
        "keep": keep,
        "spring": spring,
        "damping": -np.expm1(-np.minimum(modes.damping, _MOST_DAMPING) / rate),
        "damper": modes.damper,
        "push_x": modes.gain.real / rate,
        "push_y": (modes.gain * to_y).real / rate,
        "shift_x": modes.shift.real / rate,
        "shift_y": (modes.shift * to_y).real / rate,
        "read_x": read.real - read_y * to_y.real,
        "read_y": read_y,
    }
