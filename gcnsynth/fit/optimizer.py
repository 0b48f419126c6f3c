"""Damped Gauss-Newton steps on the surrogate.

Beats and bouncing hammers make the cost jump, so the parameters are also moved group by group, and
a jump in one group does not stop the others. SciPy's `least_squares` has one trust region for all.
With the same Jacobian, loss and time it gave worse scores, and no better ones in twice the time.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from gcnsynth.fit.parameters import PARAMETERS, Parameter
from gcnsynth.fit.residuals import Residuals
from gcnsynth.fit.surrogate import Part, Surrogate
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset

_DIFFERENCE = 1.0  # steps of a finite difference: wide, so that beats average out
_MOST_MOVE = 4.0  # steps at a time
_REGULARISATION = 0.004  # the pull towards the start, for a whole keyboard of notes
_WHOLE_KEYBOARD = 30
_DAMPINGS = 0.002, 0.01, 0.05, 0.25
_GROUPS = ~Part.LEVELS, Part.STRINGS, Part.HAMMER, Part.LEVELS, ~Part.LEVELS
_SCANNED = "tuning.unison_cents", "hammer.tilt"
_SCAN_OFFSETS = -4, -2, 2, 4  # steps
_NARROW = {"tuning.unison_cents": 0.4, "strings.sideways_cents": 0.25}
_HELD = 1e6  # a damping so large that the parameter does not move


class Optimizer:
    """Moves all parameters at once, and holds them near their start where the notes say nothing."""

    def __init__(self, start: Preset, keys: int, kept: Collection[str] = ()) -> None:
        """The parameters that `kept` names do not move."""
        self._start, self._scanned = _read(start), set(_SCANNED) - set(kept)
        # With few keys the pull is stronger, so that the curves do not overfit them.
        strength = _REGULARISATION * max(1, _WHOLE_KEYBOARD / keys) ** 0.5
        self._stiffness = strength * block_diag(
            *(parameter.stiffness() for parameter in PARAMETERS)
        )
        bounds = _spread([parameter.bounds for parameter in PARAMETERS]).T
        fixed = _spread([parameter.name in kept for parameter in PARAMETERS])
        self._bounds = np.where(fixed, self._start, bounds)

    def improved(self, surrogate: Surrogate, residuals: Residuals) -> Surrogate:
        """A surrogate that fits better, or else the same."""
        errors = residuals.errors(surrogate)
        jacobian = _jacobian(surrogate, residuals, errors)
        for parts in _GROUPS:
            here = _read(surrogate.preset)
            free = _spread([parameter.parts in parts for parameter in PARAMETERS])
            for damping in _DAMPINGS:
                there = self._step(
                    here, errors, jacobian, residuals, np.where(free, damping, _HELD)
                )
                trial = surrogate.changed(write(surrogate.preset, there), parts)
                found = residuals.errors(trial)
                if self._cost(there, found, residuals) < self._cost(here, errors, residuals):
                    surrogate, errors = trial, found
                    break
        return surrogate

    def scanned(self, surrogate: Surrogate, residuals: Residuals) -> Surrogate:
        """The best of some large shifts of the unisons' width and the hammers' tilt.

        The beating feature saturates for wide unisons, so its gradient is zero there.
        """

        def cost(trial: Surrogate) -> float:
            return self._cost(_read(trial.preset), residuals.errors(trial), residuals)

        for parameter in (parameter for parameter in PARAMETERS if parameter.name in self._scanned):
            moved = (
                (parameter.read(surrogate.preset) + offset).clip(*parameter.bounds)
                for offset in _SCAN_OFFSETS
            )
            presets = (parameter.write(surrogate.preset, points, digits=3) for points in moved)
            surrogate = min(
                [surrogate, *(surrogate.changed(p, parameter.parts) for p in presets)], key=cost
            )
        return surrogate

    def _cost(self, steps: Real, errors: Real, residuals: Residuals) -> float:
        away = steps - self._start
        return residuals.cost(errors) + float(away @ self._stiffness @ away) / 2

    def _step(
        self, here: Real, errors: Real, jacobian: Real, residuals: Residuals, damping: Real
    ) -> Real:
        weighted = jacobian.T * residuals.weights(errors)
        downhill = -weighted @ errors - self._stiffness @ (here - self._start)
        curvature = weighted @ jacobian + self._stiffness + np.diag(damping)
        low, high = self._bounds
        stuck = np.where(downhill < 0, here - low, high - here) < 0.05
        move = np.linalg.solve(curvature + np.diag(_HELD * stuck), downhill)
        return np.asarray(np.clip(here + move.clip(-_MOST_MOVE, _MOST_MOVE), low, high))


def on_grid(preset: Preset) -> Preset:
    """The preset with its fitted curves at the parameters' own points."""
    return write(preset, _read(preset))


def with_narrow_unisons(preset: Preset) -> Preset:
    """The preset with slow beats, which is where the beating feature has a gradient."""
    for parameter in (parameter for parameter in PARAMETERS if parameter.name in _NARROW):
        points = parameter.read(preset)
        shift = np.minimum(parameter.steps(np.array(_NARROW[parameter.name])) - points.mean(), 0)
        preset = parameter.write(preset, (points + shift).clip(*parameter.bounds), digits=3)
    return preset


def averaged(presets: Sequence[Preset]) -> Preset:
    """The last preset, with each parameter at its mean over all of them."""
    return write(presets[-1], np.mean([_read(preset) for preset in presets], axis=0))


def write(preset: Preset, steps: Real) -> Preset:
    """The preset with all parameters set, to three digits."""
    cuts = np.cumsum([parameter.size for parameter in PARAMETERS])[:-1]
    for parameter, points in zip(PARAMETERS, np.split(steps, cuts), strict=True):
        preset = parameter.write(preset, points, digits=3)
    return preset


def _spread(values: ArrayLike) -> Real:
    """Each parameter's value, for each of its points."""
    return np.repeat(
        np.asarray(values, float), [parameter.size for parameter in PARAMETERS], axis=0
    )


def _read(preset: Preset) -> Real:
    return np.concatenate([parameter.read(preset) for parameter in PARAMETERS])


def _jacobian(surrogate: Surrogate, residuals: Residuals, errors: Real) -> Real:
    """The derivative of each error by each point of each parameter."""

    def at(parameter: Parameter, points: Real) -> Real:
        return residuals.errors(
            surrogate.changed(parameter.write(surrogate.preset, points), parameter.parts)
        )

    columns = []
    for parameter in PARAMETERS:
        points = parameter.read(surrogate.preset)
        # A key depends only on its own value, so one trial gives a whole curve's derivatives.
        for move in [np.ones_like(points)] if parameter.by_key else np.eye(len(points)):
            sides = (points + sign * _DIFFERENCE * move for sign in (1, -1))
            up, down = (side.clip(*parameter.bounds) for side in sides)
            # Levels act nearly in proportion, so one side is enough for them.
            one_sided = not parameter.parts and np.all(up > points, where=move > 0)
            slope = at(parameter, up) - (errors if one_sided else at(parameter, down))
            slope = slope[:, None] / np.mean(up - (points if one_sided else down), where=move > 0)
            columns.append(slope * parameter.shares(residuals.keys) if parameter.by_key else slope)
    return np.hstack(columns)
