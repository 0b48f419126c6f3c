"""The whole fit: tune, then alternate between rendering and optimising the surrogate."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from gcnsynth import preset as presets
from gcnsynth.analysis.note_table import Notes, Report, quiet
from gcnsynth.analysis.score import Comparison, compare
from gcnsynth.fit.optimizer import Optimizer, averaged, on_grid, with_narrow_unisons
from gcnsynth.fit.render_notes import matched, measured
from gcnsynth.fit.residuals import Residuals, probes
from gcnsynth.fit.surrogate import Part, Surrogate
from gcnsynth.fit.tuning import tuned
from gcnsynth.preset import Preset

_DESCENTS = 4  # in each round
_SETTLING = 1  # the first descents, which are left out of the round's mean


@dataclass(frozen=True)
class Trial:
    """A preset, its notes, and how they compare with the goal."""

    preset: Preset
    notes: Notes
    comparison: Comparison


def fit(
    goal: Notes,
    start: Preset,
    *,
    rounds: int,
    brightening: float | None = None,
    kept: Collection[str] = (),
    backend: str = "auto",
    report: Report = quiet,
) -> tuple[Trial, Trial]:
    """The start and the result, which is as loud as the default preset.

    `brightening` is the least factor by which the centroid of the bass and tenor is to rise from
    velocity 45 to 120, whatever it does in the goal. `kept` names settings that are to stay as they
    are; with any, the unisons start as they are too.
    """

    def trial(preset: Preset, doing: str) -> Trial:
        notes = measured(preset, goal, backend, lambda done: report(doing, done))
        return Trial(preset, notes, compare(notes, goal))

    before = trial(start, "playing the starting preset")
    in_tune = on_grid(tuned(start, goal))
    trials = [trial(in_tune, "tuning")]  # for a piano much like the start, this may stay the best
    if rounds and not kept:
        trials.append(trial(with_narrow_unisons(in_tune), "narrowing the unisons"))
    surrogate = Surrogate.of(trials[-1].preset, probes(goal, brightening), backend)
    optimizer = Optimizer(surrogate.preset, len(surrogate.velocities), kept)
    for number in range(1, rounds + 1):
        residuals = Residuals(goal, surrogate, trials[-1].notes, brightening)
        found = []
        for done in range(_DESCENTS):
            report(f"round {number} of {rounds}: adjusting", done / _DESCENTS)
            # Each descent overfits one seed's random detail, which cancels in the mean.
            surrogate = _with_seed(
                surrogate, surrogate.preset, start.seed ^ (number * _DESCENTS + done)
            )
            if done == 1:
                surrogate = optimizer.scanned(surrogate, residuals)
            surrogate = optimizer.improved(surrogate, residuals)
            found.append(surrogate.preset)
        surrogate = _with_seed(surrogate, averaged(found[_SETTLING:]), start.seed)
        trials.append(trial(surrogate.preset, f"round {number} of {rounds}: playing"))

    # Brightening makes the score worse on purpose, so with it the last round is taken.
    best = trials[-1] if brightening else min([before, *trials], key=lambda t: t.comparison.score)
    report("matching loudness", 0)
    return before, Trial(matched(best.preset, presets.load(), backend), best.notes, best.comparison)


def _with_seed(surrogate: Surrogate, preset: Preset, seed: int) -> Surrogate:
    return surrogate.changed(replace(preset, seed=seed), ~Part.LEVELS)
