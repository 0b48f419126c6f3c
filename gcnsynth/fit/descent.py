"""Damped Gauss-Newton steps on the sketch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from gcnsynth.fit.knobs import KNOBS, Knob
from gcnsynth.fit.misfit import Misfit
from gcnsynth.fit.sketch import Part, Sketch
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


class Descent:
    """Moves all knobs at once, and holds them near their start where the notes say nothing."""

    def __init__(self, start: Preset, keys: int) -> None:
        self._start = _read(start)
        # Few keys are weak evidence: their accidents must not bend the whole instrument.
        restraint = _RESTRAINT * max(1, _WHOLE_KEYBOARD / keys) ** 0.5
        self._stiffness = restraint * block_diag(*(knob.stiffness() for knob in KNOBS))
        self._bounds = _spread([knob.bounds for knob in KNOBS]).T

    def improved(self, sketch: Sketch, misfit: Misfit) -> Sketch:
        """A sketch that fits better, or else the same."""
        errors = misfit.errors(sketch)
        slopes = _slopes(sketch, misfit, errors)
        # Beats and bouncing hammers make jumps, which must not hold the smooth settings back.
        for parts in _TURNS:
            here = _read(sketch.preset)
            free = _spread([knob.parts in parts for knob in KNOBS])
            for damping in _DAMPINGS:
                there = self._step(here, errors, slopes, misfit, np.where(free, damping, _HELD))
                trial = sketch.changed(write(sketch.preset, there), parts)
                found = misfit.errors(trial)
                if self._cost(there, found, misfit) < self._cost(here, errors, misfit):
                    sketch, errors = trial, found
                    break
        return sketch

    def leapt(self, sketch: Sketch, misfit: Misfit) -> Sketch:
        """The best of some long moves. Deep beats look alike, so no slope leads out of them."""

        def cost(trial: Sketch) -> float:
            return self._cost(_read(trial.preset), misfit.errors(trial), misfit)

        for knob in (knob for knob in KNOBS if knob.name in _LEAPING):
            moved = ((knob.read(sketch.preset) + leap).clip(*knob.bounds) for leap in _LEAPS)
            presets = (knob.write(sketch.preset, points, digits=3) for points in moved)
            sketch = min([sketch, *(sketch.changed(p, knob.parts) for p in presets)], key=cost)
        return sketch

    def _cost(self, steps: Real, errors: Real, misfit: Misfit) -> float:
        away = steps - self._start
        return misfit.cost(errors) + float(away @ self._stiffness @ away) / 2

    def _step(self, here: Real, errors: Real, slopes: Real, misfit: Misfit, damping: Real) -> Real:
        weighted = slopes.T * misfit.weights(errors)
        pull = -weighted @ errors - self._stiffness @ (here - self._start)
        curvature = weighted @ slopes + self._stiffness + np.diag(damping)
        low, high = self._bounds
        stuck = np.where(pull < 0, here - low, high - here) < 0.05
        move = np.linalg.solve(curvature + np.diag(_HELD * stuck), pull)
        return np.asarray(np.clip(here + move.clip(-_MOST_MOVE, _MOST_MOVE), low, high))


def on_grid(preset: Preset) -> Preset:
    """The preset with its fitted curves at the knobs' own points."""
    return write(preset, _read(preset))


def calmed(preset: Preset) -> Preset:
    """The preset with slow beats. Slopes lead from these to deeper ones, but not back."""
    for knob in (knob for knob in KNOBS if knob.name in _CALM):
        points = knob.read(preset)
        shift = np.minimum(knob.steps(np.array(_CALM[knob.name])) - points.mean(), 0)
        preset = knob.write(preset, (points + shift).clip(*knob.bounds), digits=3)
    return preset


def averaged(presets: Sequence[Preset]) -> Preset:
    """The last preset, with each knob at its mean over all of them."""
    return write(presets[-1], np.mean([_read(preset) for preset in presets], axis=0))


def write(preset: Preset, steps: Real) -> Preset:
    """The preset with all knobs set, to three digits."""
    cuts = np.cumsum([knob.size for knob in KNOBS])[:-1]
    for knob, points in zip(KNOBS, np.split(steps, cuts), strict=True):
        preset = knob.write(preset, points, digits=3)
    return preset


def _spread(values: ArrayLike) -> Real:
    """Each knob's value, for each of its points."""
    return np.repeat(np.asarray(values, float), [knob.size for knob in KNOBS], axis=0)


def _read(preset: Preset) -> Real:
    return np.concatenate([knob.read(preset) for knob in KNOBS])


def _slopes(sketch: Sketch, misfit: Misfit, errors: Real) -> Real:
    """How each error moves with each point of each knob."""

    def at(knob: Knob, points: Real) -> Real:
        return misfit.errors(sketch.changed(knob.write(sketch.preset, points), knob.parts))

    columns = []
    for knob in KNOBS:
        points = knob.read(sketch.preset)
        # Each key hears only its own value, so one trial gives a whole curve's slopes.
        for move in [np.ones_like(points)] if knob.by_key else np.eye(len(points)):
            sides = (points + sign * _NUDGE * move for sign in (1, -1))
            up, down = (side.clip(*knob.bounds) for side in sides)
            # Levels act nearly in proportion, so one side is enough for them.
            one_sided = not knob.parts and np.all(up > points, where=move > 0)
            slope = at(knob, up) - (errors if one_sided else at(knob, down))
            slope = slope[:, None] / np.mean(up - (points if one_sided else down), where=move > 0)
            columns.append(slope * knob.shares(misfit.keys) if knob.by_key else slope)
    return np.hstack(columns)
