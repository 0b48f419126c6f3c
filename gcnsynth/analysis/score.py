"""How far one piano's notes lie from another's, against how far real grands lie apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gcnsynth.analysis.features import Note
from gcnsynth.analysis.spectra import FLOOR_DB
from gcnsynth.errors import FitError
from gcnsynth.model.modes import Real

_RATIO_CAP = 5.0  # keeps one absent feature from swamping the score


class Feature(NamedTuple):
    """The scale on which a feature's errors are taken."""

    unit: str
    offset: float  # added before log2
    real: float  # the median error between different real grands

    def scaled(self, value: ArrayLike) -> Real:
        """Values on that scale, with NaN for None."""
        array = np.array(value, dtype=float, ndmin=1)
        return np.log2(np.maximum(array, 0) + self.offset) if self.unit == "log2" else array


FEATURES = {
    "cents": Feature("cents", 0.0, 4.9),
    "B": Feature("log2", 1e-5, 0.18),
    "partials_db": Feature("dB", 0.0, 5.8),
    "early_db_s": Feature("log2", 2.0, 0.35),
    "late_db_s": Feature("log2", 2.0, 0.43),
    "partial_early_db_s": Feature("log2", 2.0, 0.61),
    "partial_late_db_s": Feature("log2", 2.0, 0.76),
    "level_ripple_db": Feature("log2", 0.5, 0.37),
    "decay_ripple_db_s": Feature("log2", 0.5, 0.52),
    "beat_db": Feature("log2", 0.5, 0.34),
    "attack_ms": Feature("log2", 2.0, 0.52),
    "centroid_hz": Feature("log2", 0.0, 0.16),
    "centroid_1s_hz": Feature("log2", 0.0, 0.27),
    "noise_db": Feature("dB", 0.0, 2.9),
    "envelope_db": Feature("dB", 0.0, 6.5),
}


class Errors(NamedTuple):
    """One feature's errors over all notes."""

    median: float
    p90: float
    ratio: float  # of the median to that between real grands
    missing: int  # notes in which only the reference has the feature


@dataclass(frozen=True)
class Comparison:
    """The errors of each feature that the reference has."""

    notes: int
    features: Mapping[str, Errors]

    @property
    def score(self) -> float:
        """The RMS of the ratios: about 1 for another real piano."""
        return float(np.sqrt(np.mean([row.ratio**2 for row in self.features.values()])))


def compare(
    test: Mapping[tuple[int, int], Note], reference: Mapping[tuple[int, int], Note]
) -> Comparison:
    """Errors over the keys and velocities that both have."""
    if not (shared := sorted(test.keys() & reference.keys())):
        raise FitError("the two sets of notes have no key and velocity in common")
    rows = {}
    for name, feature in FEATURES.items():
        errors = np.array([_error(name, test[strike], reference[strike]) for strike in shared])
        errors, known = errors[~np.isnan(errors)], errors[np.isfinite(errors)]
        if errors.size:
            median, p90 = np.percentile(known, [50, 90]) if known.size else (np.nan, np.nan)
            ratio = min(_RATIO_CAP, float(np.median(errors)) / feature.real)
            rows[name] = Errors(float(median), float(p90), ratio, errors.size - known.size)
    return Comparison(len(shared), rows)


def cell_weights(one: Real, other: Real) -> Real:
    """A cell of two envelopes weighs the louder one's height over the floor."""
    return np.asarray(np.maximum(one, other) - FLOOR_DB)


def _error(name: str, test: Note, reference: Note) -> float:
    """Mean absolute error; NaN if the reference lacks the value, infinite if only the test does."""
    p, q = (FEATURES[name].scaled(note[name]) for note in (test, reference))
    if name == "envelope_db":
        p, q = p[: len(q)], q[: len(p)]
        return float(np.sqrt(np.average((p - q) ** 2, weights=cell_weights(p, q))))
    if np.isnan(gap := np.abs(p - q)).all():
        return np.nan if np.isnan(q).all() else np.inf
    return float(np.nanmean(gap))
