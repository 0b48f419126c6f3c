"""How the tone changes with velocity. A key's accidents cancel here, which lays the felt bare."""

import numpy as np
from numpy.typing import NDArray

from gcnsynth.fit.notes import Strike
from gcnsynth.fit.spectra import FLOOR_DB
from gcnsynth.model.modes import Real

SOFT, LOUD = 45, 120  # the velocities between which brightening is taken

_BRIGHTENING_KEYS = range(21, 58)  # above them the first partial holds the centroid
_RISE_ERROR = 0.1  # octaves
_CONTRAST_ERROR_DB = 2.0


class Contrast:
    """Each partial's level against its mean over the key's velocities, less the same in the goal.

    `brightening` widens the goal's contrasts, and sets the least rise of the centroid.
    """

    def __init__(self, strikes: list[Strike], partials: Real, brightening: float | None) -> None:
        keys, velocities = np.transpose(strikes)
        self._same_key = (keys[:, None] == keys) * 1.0
        clear = partials > FLOOR_DB
        self._counts = self._same_key @ clear
        self._used: NDArray[np.bool] = clear & (self._counts > 1)
        self._goal = self._apart(partials) * (brightening or 1) ** 0.5
        rising = np.isin(keys, _BRIGHTENING_KEYS) & bool(brightening)
        self._soft, self._loud = (np.flatnonzero(rising & (velocities == v)) for v in (SOFT, LOUD))
        self._rise = np.log2(brightening or 1)
        rows = np.nonzero(self._used)[0]
        # For each kind of error: the notes that they belong to, and their shares.
        self.rows = {"contrast": rows, "rise": self._soft}
        self.shares = {"contrast": 1 / np.bincount(rows)[rows], "rise": np.ones(len(self._soft))}

    def errors(self, partials: Real, centroids: Real) -> list[Real]:
        """Those of contrast and of rise, from levels in dB and centroids in octaves."""
        short = np.minimum(centroids[self._loud] - centroids[self._soft] - self._rise, 0)
        return [(self._apart(partials) - self._goal) / _CONTRAST_ERROR_DB, short / _RISE_ERROR]

    def _apart(self, partials: Real) -> Real:
        levels = np.where(self._used, partials, 0)
        return np.asarray((levels - self._same_key @ levels / self._counts.clip(1))[self._used])
