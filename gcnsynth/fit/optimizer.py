"""Damped Gauss-Newton steps on the surrogate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from gcnsynth.fit.parameters import PARAMETERS, Parameter
from gcnsynth.fit.residuals import Residuals
from gcnsynth.fit.surrogate import Part, Surrogate
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset

_NUDGE = 1.0  # steps: wide enough to see past the jitter of beats
_MOST_MOVE = 4.0  # steps at a time
_RESTRAINT = 0.004  # against moving away from the start, for a whole keyboard of notes
_WHOLE_KEYBOARD = 30
_DAMPINGS = 0.002, 0.01, 0.05, 0.25
_TURNS = ~Part.LEVELS, Part.STRINGS, Part.HAMMER, Part.LEVELS, ~Part.LEVELS
_LEAPING = "tuning.unison_cents", "hammer.tilt"
_LEAPS = -4, -2, 2, 4  # steps
_CALM = {"tuning.unison_cents": 0.4, "strings.sideways_cents": 0.25}
_HELD = 1e6  # a damping


class Optimizer:
    """Moves all parameters at once, and holds them near their start where the notes say nothing."""

    def __init__(self, start: Preset, keys: int) -> None:
        self._start = _read(start)
        # Few keys are weak evidence: their accidents must not bend the whole instrument.
        restraint = _RESTRAINT * max(1, _WHOLE_KEYBOARD / keys) ** 0.5
        self._stiffness = restraint * block_diag(
            *(parameter.stiffness() for parameter in PARAMETERS)
        )
        self._bounds = _spread([parameter.bounds for parameter in PARAMETERS]).T

    def improved(self, surrogate: Surrogate, residuals: Residuals) -> Surrogate:
        """A surrogate that fits better, or else the same."""
        errors = residuals.errors(surrogate)
        slopes = _slopes(surrogate, residuals, errors)
        # Beats and bouncing hammers make jumps, which must not hold the smooth settings back.
        for parts in _TURNS:
            here = _read(surrogate.preset)
            free = _spread([parameter.parts in parts for parameter in PARAMETERS])
            for damping in _DAMPINGS:
                there = self._step(here, errors, slopes, residuals, np.where(free, damping, _HELD))
                trial = surrogate.changed(write(surrogate.preset, there), parts)
                found = residuals.errors(trial)
                if self._cost(there, found, residuals) < self._cost(here, errors, residuals):
                    surrogate, errors = trial, found
                    break
        return surrogate

    def leapt(self, surrogate: Surrogate, residuals: Residuals) -> Surrogate:
        """The best of some long moves. Deep beats look alike, so no slope leads out of them."""

        def cost(trial: Surrogate) -> float:
            return self._cost(_read(trial.preset), residuals.errors(trial), residuals)

        for parameter in (parameter for parameter in PARAMETERS if parameter.name in _LEAPING):
            moved = (
                (parameter.read(surrogate.preset) + leap).clip(*parameter.bounds) for leap in _LEAPS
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
        self, here: Real, errors: Real, slopes: Real, residuals: Residuals, damping: Real
    ) -> Real:
        weighted = slopes.T * residuals.weights(errors)
        pull = -weighted @ errors - self._stiffness @ (here - self._start)
        curvature = weighted @ slopes + self._stiffness + np.diag(damping)
        low, high = self._bounds
        stuck = np.where(pull < 0, here - low, high - here) < 0.05
        move = np.linalg.solve(curvature + np.diag(_HELD * stuck), pull)
        return np.asarray(np.clip(here + move.clip(-_MOST_MOVE, _MOST_MOVE), low, high))


def on_grid(preset: Preset) -> Preset:
    """The preset with its fitted curves at the parameters' own points."""
    return write(preset, _read(preset))


def calmed(preset: Preset) -> Preset:
    """The preset with slow beats. Slopes lead from these to deeper ones, but not back."""
    for parameter in (parameter for parameter in PARAMETERS if parameter.name in _CALM):
        points = parameter.read(preset)
        shift = np.minimum(parameter.steps(np.array(_CALM[parameter.name])) - points.mean(), 0)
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


def _slopes(surrogate: Surrogate, residuals: Residuals, errors: Real) -> Real:
    """How each error moves with each point of each parameter."""

    def at(parameter: Parameter, points: Real) -> Real:
        return residuals.errors(
            surrogate.changed(parameter.write(surrogate.preset, points), parameter.parts)
        )

    columns = []
    for parameter in PARAMETERS:
        points = parameter.read(surrogate.preset)
        # Each key hears only its own value, so one trial gives a whole curve's slopes.
        for move in [np.ones_like(points)] if parameter.by_key else np.eye(len(points)):
            sides = (points + sign * _NUDGE * move for sign in (1, -1))
            up, down = (side.clip(*parameter.bounds) for side in sides)
            # Levels act nearly in proportion, so one side is enough for them.
            one_sided = not parameter.parts and np.all(up > points, where=move > 0)
            slope = at(parameter, up) - (errors if one_sided else at(parameter, down))
            slope = slope[:, None] / np.mean(up - (points if one_sided else down), where=move > 0)
            columns.append(slope * parameter.shares(residuals.keys) if parameter.by_key else slope)
    return np.hstack(columns)
