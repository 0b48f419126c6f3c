"""The modes of strings that share a bridge.

For each partial the motions obey dq/dt = (diag(free) - load * a a^T) q, where `a` is how much each
motion moves the bridge. That matrix is a diagonal plus rank one, so its eigenvalues are the roots
of a short polynomial, and its eigenvectors follow from them.
"""

import numpy as np

from gcnsynth.model.modes import Complex, Real

_MOST_STEPS = 200
_TOLERANCE = 1e-7  # of a root's distance from where its string would lie alone


def coupled(free: Complex, load: Complex, at_bridge: Real) -> tuple[Complex, Complex]:
    """Poles as (partials, modes), and shapes as (partials, motions, modes).

    `free` and `at_bridge` are (partials, motions). No two motions of a partial may have the same
    free pole. The shapes are scaled so that their transpose is their inverse.
    """
    centre = free.mean(axis=1, keepdims=True)
    alone = np.ascontiguousarray((free - centre).T)
    roots = _roots(alone, np.ascontiguousarray(load * at_bridge.T**2))
    shapes = at_bridge.T[:, None] / (roots - alone[:, None])
    shapes /= np.sqrt(np.sum(shapes * shapes, axis=0))
    return centre + roots.T, shapes.transpose(2, 0, 1)


def _roots(alone: Complex, pull: Complex) -> Complex:
    """Where 1 + sum(pull / (s - alone)) is zero, by Durand and Kerner's steps on all roots at once.

    Arrays are (motions, partials). Each step takes only the partials that have not yet settled.
    """
    count = len(alone)
    # The first guess is right for a weak pull, and stays between the strings for a strong one.
    gaps = np.abs(alone - alone[:, None]) + np.diag(np.full(count, np.inf))[:, :, None]
    reach = np.abs(pull) / gaps.min(axis=0)
    shift = pull / np.hypot(1, 2 * reach)
    shift[0] += (pull - shift).sum(axis=0)
    roots = alone - shift
    left, now = np.arange(roots.shape[1]), roots.copy()
    for _ in range(_MOST_STEPS):
        value, product, others = np.ones_like(now), np.ones_like(now), np.ones_like(now)
        for motion in range(count):
            distance = now - alone[motion]
            value *= distance
            value += pull[motion] * product
            product *= distance
            apart = now - now[motion]
            apart[motion] = 1
            others *= apart
        step = value / others
        now -= step
        roots[:, left] = now
        moving = (np.abs(step) > _TOLERANCE * np.abs(shift)).any(axis=0)
        if not moving.any():
            break
        left = left[moving]
        now, alone, pull, shift = (a.compress(moving, axis=1) for a in (now, alone, pull, shift))
    return np.asarray(roots)
