"""What the fit minimises: the surrogate's features, corrected by renders, less the goal's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth.analysis.features import BAND_ERBS, DECAY_PARTIALS, LEVEL_PARTIALS, TIME_EDGES_S
from gcnsynth.analysis.note_table import Notes, Strike
from gcnsynth.analysis.score import FEATURES, Feature, cell_weights
from gcnsynth.analysis.spectra import FLOOR_DB, decibels
from gcnsynth.fit import contact
from gcnsynth.fit.surrogate import Surrogate
from gcnsynth.model.modes import Real

Columns = dict[str, Real]  # each is (strikes, values), on its feature's scale, NaN where unknown

_SCALES = {name: FEATURES[name] for name in FEATURES if name not in ("cents", "B")} | {
    "level_db": Feature("dB", 0.0, 3.0),
    "contact_ms": Feature("log2", 0.0, 0.25),
}
_WIDTHS = {
    "partials_db": LEVEL_PARTIALS,
    "partial_early_db_s": DECAY_PARTIALS,
    "partial_late_db_s": DECAY_PARTIALS,
    "envelope_db": (len(TIME_EDGES_S) - 1) * len(BAND_ERBS),
}
_FLOORED = "partials_db", "envelope_db", "noise_db"
_MOST_GAIN_DB = 3.0  # a render that is louder than the surrogate by more has a source that it lacks
# Errors count by their squares below a knee, and by their sizes above it.
_KNEE, _ENVELOPE_KNEE = 0.5, 1.5
# The envelope weighs most, since a single number can be matched by a tone that sounds wrong.
_WEIGHTS = {
    "envelope_db": 6.0,
    "partials_db": 1.5,
    "noise_db": 0.6,
    # Errors partial by partial favour a tone that is too smooth. These two weigh against that.
    "level_ripple_db": 2.5,
    "beat_db": 3.0,
    "centroid_hz": 0.7,
    "contact_ms": 1.5,
    "contrast": 2.0,
}

SOFT, LOUD = 45, 120  # the velocities between which brightening is taken

_BRIGHTENING_KEYS = range(21, 58)  # above them the first partial holds the centroid
_RISE_ERROR = 0.1  # octaves
_CONTRAST_ERROR_DB = 2.0


def probes(notes: Notes, brightening: float | None) -> set[Strike]:
    """The notes to predict: those of the goal, and those that contact and brightening need."""
    velocities = [contact.MEZZO_FORTE, *([SOFT, LOUD] if brightening else [])]
    return {*notes, *((key, velocity) for key, _ in notes for velocity in velocities)}


def predicted(surrogate: Surrogate) -> Columns:
    """A surrogate's features."""
    keys = surrogate.features()
    return {
        name: scale.scaled(np.vstack([_padded(name, key[name]) for key in keys]))
        for name, scale in _SCALES.items()
    }


def _measured_columns(notes: Notes, strikes: list[Strike]) -> Columns:
    def row(name: str, strike: Strike) -> Real:
        return _padded(name, np.array([notes.get(strike, {}).get(name)], float))

    return {
        name: scale.scaled(np.vstack([row(name, strike) for strike in strikes]))
        for name, scale in _SCALES.items()
    }


def _padded(name: str, rows: Real) -> Real:
    rows = rows.reshape(len(rows), -1)
    padded = np.full((len(rows), _WIDTHS.get(name, 1)), np.nan)
    padded[:, : rows.shape[1]] = rows
    return padded


@dataclass(frozen=True)
class _Correction:
    """Takes a feature from the surrogate to the render."""

    offset: Real
    added: Real | None  # power

    def __call__(self, surrogate: Real) -> Real:
        moved = surrogate + self.offset
        return moved if self.added is None else decibels(10 ** (moved / 10) + self.added)


def _correction(name: str, surrogate: Real, render: Real) -> _Correction:
    gap = np.nan_to_num(render - surrogate)
    if name not in _FLOORED:
        return _Correction(gap, None)
    gap = np.where(render <= FLOOR_DB, np.minimum(gap, 0), gap)
    offset = np.minimum(gap, _MOST_GAIN_DB)
    return _Correction(offset, 10 ** ((surrogate + gap) / 10) - 10 ** ((surrogate + offset) / 10))


class Residuals:
    """Errors near one preset, given its surrogate and renders. 1 is a real grand's error."""

    def __init__(
        self, goal: Notes, surrogate: Surrogate, renders: Notes, brightening: float | None
    ) -> None:
        strikes = surrogate.strikes
        keys, velocities = np.transpose(strikes)
        self._goal, heard, now = (
            _measured_columns(goal, strikes),
            _measured_columns(renders, strikes),
            predicted(surrogate),
        )
        self._goal["contact_ms"][:, 0] = np.where(
            velocities == contact.MEZZO_FORTE,
            np.log2([contact.grand_contact_ms(key) for key in keys]),
            np.nan,
        )
        self._corrections = {name: _correction(name, now[name], heard[name]) for name in _SCALES}
        # Sample libraries set each layer's level as they please, so only its slope is taken.
        gap = heard["level_db"] - self._goal["level_db"]
        for velocity in set(velocities[np.isfinite(gap[:, 0])]):
            layer = velocities == velocity
            self._goal["level_db"][layer] += np.nanmedian(gap[layer])
        self._known = {name: np.isfinite(self._goal[name] + now[name]) for name in _SCALES}

        weights = {name: known * 1.0 for name, known in self._known.items()}
        envelope = np.fmax(self._corrections["envelope_db"](now["envelope_db"]), FLOOR_DB)
        weights["envelope_db"] *= np.nan_to_num(cell_weights(envelope, self._goal["envelope_db"]))
        # Each note has the same weight in a feature, however many values it has.
        shares = {
            name: (weights[name] / weights[name].sum(axis=1, keepdims=True).clip(1e-9))[known]
            for name, known in self._known.items()
        }
        self._contrast = Contrast(strikes, self._goal["partials_db"], brightening)
        shares |= self._contrast.shares
        rows = [np.nonzero(known)[0] for known in self._known.values()]
        self.keys = keys[np.concatenate([*rows, *self._contrast.rows.values()])].astype(float)
        self._shares = np.concatenate(
            [
                _WEIGHTS.get(name, 1) * share / max(share.sum(), 1e-9)
                for name, share in shares.items()
            ]
        )
        knees = [_ENVELOPE_KNEE if name == "envelope_db" else _KNEE for name in shares]
        self._knees = np.repeat(knees, [len(share) for share in shares.values()])

    def errors(self, surrogate: Surrogate) -> Real:
        """One for each of `keys`."""
        columns, errors = predicted(surrogate), []
        for name, known in self._known.items():
            columns[name], goal = self._corrections[name](columns[name]), self._goal[name]
            gap = columns[name] - goal
            if name in _FLOORED:
                gap = np.where(goal <= FLOOR_DB, np.maximum(gap, 0), np.maximum(gap, -30))
            errors.append(gap[known] / _SCALES[name].real)
        errors += self._contrast.errors(columns["partials_db"], columns["centroid_hz"][:, 0])
        return np.nan_to_num(np.concatenate(errors))

    def cost(self, errors: Real) -> float:
        """The sum over features of the mean size of their errors."""
        return float(self._shares @ np.hypot(errors, self._knees))

    def weights(self, errors: Real) -> Real:
        """Weights on the errors' squares that lead to a lower `cost`."""
        return np.asarray(self._shares / np.hypot(errors, self._knees))


class Contrast:
    """Each partial's level against its mean over the key's velocities, less the same in the goal.

    A key's own irregularities cancel in this, which leaves how the felt responds to velocity.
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
