"""The modes of strings that share a bridge.

For each partial the motions obey dq/dt = (diag(free) - load * a a^T) q, where `a` is how much each
motion moves the bridge. That matrix is a diagonal plus rank one, so its eigenvalues are the roots
of a short polynomial, and its eigenvectors follow from them.
"""

import numpy as np
from numpy.typing import NDArray

from gcnsynth.model.modes import Complex, Gains

_MOST_STEPS = 200


def coupled(free: Complex, load: Complex, at_bridge: NDArray[np.floating]) -> tuple[Complex, Gains]:
    """Poles as (partials, modes), and shapes as (partials, motions, modes).

    `free` and `at_bridge` are (partials, motions). No two motions of a partial may have the same
    free pole. The shapes have the precision of `at_bridge`, and their transpose is their inverse.
    """
    centre = free.mean(axis=1, keepdims=True)
    alone = np.ascontiguousarray((free - centre).T)
    pull = np.ascontiguousarray(load * at_bridge.T.astype(float) ** 2)
    # What is left after a step is about its square.
    roots = _roots(alone, pull, float(np.sqrt(np.finfo(at_bridge.dtype).eps)))
    shapes = np.empty((len(roots), *roots.shape), np.result_type(at_bridge, np.complex64))
    for shape, own, push in zip(shapes, alone, at_bridge.T.astype(shapes.dtype), strict=True):
        shape[:] = roots - own
        np.reciprocal(shape, out=shape)
        shape *= push
    shapes *= _inverse_root(np.sum(shapes * shapes, axis=0))
    return centre + roots.T, shapes.transpose(2, 0, 1)


def _inverse_root(z: Gains) -> Gains:
    """1 / sqrt(z), in a third of the time that NumPy takes."""
    size = np.abs(z)
    larger = np.sqrt((size + np.abs(z.real)) / 2)
    smaller, right = np.abs(z.imag) / (2 * larger), z.real >= 0
    root = np.empty_like(z)
    root.real = np.where(right, larger, smaller) / size
    root.imag = np.copysign(np.where(right, smaller, larger), -z.imag) / size
    return root


def _roots(alone: Complex, pull: Complex, tolerance: float) -> Complex:
    """Where 1 + sum(pull / (s - alone)) is zero, by Durand and Kerner's steps on all roots at once.

    Arrays are (motions, partials). Each step takes only the partials that have not yet settled:
    those whose last step was over `tolerance` of a root's distance from its string alone.
    """
    count = len(alone)
    # The first guess is right for a weak pull, and stays between the strings for a strong one.
    gaps = np.full(alone.shape, np.inf)
    for motion in range(1, count):
        gap = np.abs(alone[motion:] - alone[:-motion])
        for ends in gaps[motion:], gaps[:-motion]:
            np.minimum(ends, gap, out=ends)
    shift = pull * (1 / np.sqrt(1 + (2 * np.abs(pull) / gaps) ** 2))
    shift[0] += (pull - shift).sum(axis=0)
    roots, small = alone - shift, tolerance * np.abs(shift)
    left, now = np.arange(roots.shape[1]), roots
    for _ in range(_MOST_STEPS):
        now -= (step := _step(now, alone, pull))
        if now is not roots:
            roots[:, left] = now
        moving = np.flatnonzero((np.abs(step) > small).any(axis=0))
        if not len(moving):
            break
        if len(moving) < len(left):
            left = left[moving]
            now, alone, pull, small = (a.take(moving, axis=1) for a in (now, alone, pull, small))
    return np.asarray(roots)


def _step(now: Complex, alone: Complex, pull: Complex) -> Complex:
    """The polynomial at each guess, over the product of its distances from the other guesses."""
    product = now - alone[0]
    value, others = product + pull[0], now - now[0]
    others[0], work = 1, np.empty_like(now)
    for motion in range(1, len(now)):
        value *= np.subtract(now, alone[motion], out=work)
        value += pull[motion] * product
        product *= work
        np.subtract(now, now[motion], out=work)[motion] = 1
        others *= work
    return np.asarray(value / others)
