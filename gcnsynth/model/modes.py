"""Resonances in physical terms, and their coefficients at a rate."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth import layout
from gcnsynth.tables import KEY_SHIFT, PART_SHIFT, PARTIAL_SHIFT, Part

Real = NDArray[np.float64]
Complex = NDArray[np.complex128]
Gains = NDArray[np.complex64]  # single precision is enough for these, but not for poles
Whole = NDArray[np.int64]

TOP_HZ = 20000.0
DB_PER_NEPER = 20 / np.log(10)
_IN_CACHE = 256  # frequencies
_MOST_DAMPING = 300.0  # 1/s; the kernels' rule for a damper holds only for a small loss each step
_TYPES = dict.fromkeys(["gain", "shift", "read"], np.complex64)


@dataclass
class Modes:
    """Each mode answers a unit impulse with Re(gain * exp(pole * t))."""

    pole: Complex  # 1/s
    gain: Gains
    shift: Gains  # what full una corda adds to the gain
    read: Gains  # displacement under the hammer in mm, against the mode's output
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
        shape = np.broadcast(*given.values()).shape
        return cls(**{n: np.full(shape, v, _TYPES.get(n)).ravel() for n, v in given.items()})

    @classmethod
    def join(cls, *parts: Self) -> Self:
        """All the modes of the parts, in order."""
        return cls(*map(np.concatenate, zip(*map(_columns, parts), strict=True)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*[array[index] for array in _columns(self)])

    def __len__(self) -> int:
        return len(self.pole)

    @property
    def hz(self) -> Real:
        """Each mode's frequency."""
        return self.pole.imag / (2 * np.pi)

    def numbered(self, part: Part, key: int = 0, drive: float = 1.0) -> Self:
        """Band-passes that are known by their order. Their input is in proportion to `drive`."""
        numbers = identities(part, key, np.arange(len(self)))
        return replace(self, identity=numbers, size=self.gain.real.astype(float) * drive)

    def by_owner(self, owners: int) -> list[Self]:
        """The modes of each key. They must be in order of owner."""
        ends = np.searchsorted(self.owner, np.arange(owners + 1)).tolist()
        own = list(map(slice, ends, ends[1:]))
        return list(map(type(self), *(map(array.__getitem__, own) for array in _columns(self))))


_columns = attrgetter(*(each.name for each in fields(Modes)))


def identities(part: Part, key: ArrayLike, partial: ArrayLike, number: ArrayLike = 0) -> Whole:
    """Names for modes that stay the same whatever the settings."""
    within = np.left_shift(key, KEY_SHIFT) | np.left_shift(partial, PARTIAL_SHIFT)
    return np.asarray(part << PART_SHIFT | within | np.asarray(number))


def poles(hz: ArrayLike, loss_factor: ArrayLike) -> Complex:
    """Poles whose bandwidths are this part of their frequencies."""
    return np.asarray(2 * np.pi * np.asarray(hz) * (1j - np.asarray(loss_factor) / 2))


def band_passes(pole: Complex, peak: ArrayLike, **others: ArrayLike) -> Modes:
    """Modes with a real gain at resonance and none at 0 Hz, as `push_x` alone gives."""
    return Modes.of(pole, -2 * pole.real * np.asarray(peak) * pole / (1j * pole.imag), **others)


def band_pass_responses(pole: Complex, hz: Real) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Real and imaginary parts of each such mode's steady response, as (2, frequencies, modes).

    They come for a slice of the frequencies at a time, so that they stay in the CPU's cache.
    """
    omega = 2 * np.pi * hz
    powers = np.array([omega, 1 / omega], np.float32).T.copy()
    factors = np.array([1 / (2 * pole.real), -(np.abs(pole) ** 2) / (2 * pole.real)], np.float32)
    for first in range(0, len(hz), _IN_CACHE):
        some = slice(first, first + _IN_CACHE)
        parts = np.empty((2, len(hz[some]), len(pole)), np.float32)
        real, imaginary = parts
        np.matmul(powers[some], factors, out=imaginary)
        np.square(imaginary, out=real)
        real += 1
        np.divide(np.float32(1), real, out=real)
        imaginary *= real
        yield some, parts


def phasors(turns: Real) -> Gains:
    """exp(2 pi i turns) in single precision, which is many times quicker."""
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    result = np.empty(angle.shape, np.complex64)
    result.real, result.imag = np.cos(angle), np.sin(angle)
    return result


def mean_decay(rate: ArrayLike, start_s: ArrayLike, end_s: ArrayLike) -> Real:
    """The mean of exp(-rate * t) between two times."""
    rate, length = np.asarray(rate), np.subtract(end_s, start_s)
    return np.asarray(
        np.exp(-rate * np.asarray(start_s)) * -np.expm1(-rate * length) / (rate * length)
    )


def amplitude(db: ArrayLike) -> Real:
    """Decibels as a factor."""
    return np.asarray(np.exp(np.asarray(db) / DB_PER_NEPER))


def discretise(modes: Modes, rate: Real) -> dict[str, NDArray[Any]]:
    """The fields of a tile, such that each mode's impulse response is its own, sampled."""
    step = 1 / rate
    radius = np.exp(modes.pole.real * step)
    real = radius * np.cos(modes.pole.imag * step)  # of z, the pole in the z-plane
    imag_squared, keep = (radius - real) * (radius + real), 2 * real - 1
    # A mode of complex amplitude c has the state x = Re(c), y = Re(c * (z - keep)).
    spring = (1 - real) ** 2 + imag_squared
    columns = real, 1 - real, np.sqrt(imag_squared), step
    single: list[NDArray[Any]] = [column.astype(np.float32) for column in columns]
    real, to_y, imag, step = single
    # The hammer meets the string one sample on, so it reads `read * z`.
    read, gain, shift = modes.read, modes.gain, modes.shift
    read_y = read.real + read.imag * real / imag
    return {
        "keep": keep,
        "spring": spring,
        "damping": -np.expm1(np.minimum(modes.damping, _MOST_DAMPING, dtype=np.float32) * -step),
        "damper": modes.damper,
        "push_x": gain.real * step,
        "push_y": (gain.real * to_y - gain.imag * imag) * step,
        "shift_x": shift.real * step,
        "shift_y": (shift.real * to_y - shift.imag * imag) * step,
        "read_x": read.real * real - read.imag * imag - read_y * to_y,
        "read_y": read_y,
    }
