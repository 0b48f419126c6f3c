"""What a medley says about the unknowns: its errors and their slopes, as normal equations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse

from gcnsynth.fit.music import medley as medleys
from gcnsynth.fit.music.medley import Cells, Medley
from gcnsynth.fit.music.shares import shares
from gcnsynth.fit.music.slopes import Slopes
from gcnsynth.fit.music.takes import Take
from gcnsynth.fit.music.unknowns import Reach, Unknowns
from gcnsynth.model.modes import Real

_CELL_WEIGHT = 0.03  # a partial of one note fills dozens of cells, which all err together
_SMALL_ERROR_DB = 2.5  # larger errors count by their size, not by its square
_TOTAL_WEIGHT = 0.5  # of a take's whole power, against all its cells
_VELOCITY_ERROR = 5.0
_FLAT_VELOCITY_ERROR = 15.0  # where the MIDI has no dynamics
_DAMPING = 0.5  # Levenberg's, for the settings
_MOST_STEPS = 2.5  # in one move of a setting


@dataclass(frozen=True)
class Evidence:
    """The cost of values x is x'Ax / 2 - b'x, where A is `curvature` and b is `pull`."""

    curvature: Real
    pull: Real

    def plus(self, other: "Evidence", weight: float = 1.0) -> "Evidence":
        """Both together."""
        return Evidence(self.curvature + weight * other.curvature, self.pull + weight * other.pull)


class Judge:
    """Compares renderings with the recordings."""

    def __init__(self, takes: list[Take], unknowns: Unknowns, backend: str) -> None:
        self._unknowns, self._backend = unknowns, backend
        self._number = {take: number for number, take in enumerate(takes)}
        self._cells = {take: medleys.cells(take.audio) for take in takes}
        self._floors = np.array([medleys.floor(take) for take in takes])
        flat = all(np.ptp(take.notes.velocity) == 0 for take in takes)
        self._velocity_error = _FLAT_VELOCITY_ERROR if flat else _VELOCITY_ERROR

    def evidence(
        self,
        medley: Medley,
        values: Real,
        way: int = 0,
        advance: Callable[[float], None] = lambda done: None,
    ) -> Evidence:
        """With `way` at 1 or -1, each setting is moved that way and rendered, to find its slope."""
        unknowns, preset = self._unknowns, self._unknowns.preset(values)
        real = np.concatenate(
            [self._cells[take][first:end] for take, first, end in medley.passages]
        )
        takes = np.concatenate([np.full(b - a, self._number[t]) for t, a, b in medley.passages])
        rendered, floor = medley.cells(preset, self._backend), self._floors[takes]
        ours = rendered * 10 ** (values[unknowns.gains][takes, None] / 10).astype(np.float32)
        wanted = np.maximum(real, ours) > floor
        frame, band = np.nonzero(wanted)
        real, ours, floor = real[wanted], ours[wanted], floor[wanted]
        error = 10 * np.log10(np.maximum(real, floor) / np.maximum(ours, floor))
        weight = _CELL_WEIGHT / np.hypot(error, _SMALL_ERROR_DB)

        owners = shares(preset, medley, rendered, wanted, self._backend)
        slopes = Slopes(preset, medley, owners, frame, band)
        changes = {}
        if way:
            changes = self._changes(medley, values, rendered, wanted, way, advance)
        smooth = np.zeros((len(error), unknowns.smooth), np.float32, order="F")
        for setting, parameter in unknowns.settings.items():
            if way or setting.reach is Reach.KNOWN:
                smooth[:, unknowns.places[setting]] = slopes.of(setting, parameter, changes)
        smooth[np.arange(len(error)), unknowns.gains.start + takes[frame]] = 1
        fine = sparse.hstack([slopes.of_corrections(unknowns), owners.velocity], format="csr")

        root = np.sqrt(weight)[:, None]
        curvature, pull = _normal(smooth * root, sparse.csr_array(fine * root), error * root[:, 0])
        # Recordings are compared at equal power, which their few loudest cells decide.
        for number in np.unique(takes[frame]):
            own = takes[frame] == number
            part = own * ours / ours[own].sum()
            row, whole = np.append(part @ smooth, part @ fine), _TOTAL_WEIGHT * weight[own].sum()
            curvature += np.outer(whole * row, row)
            pull += whole * row * 10 * np.log10(real[own].sum() / ours[own].sum())
        curvature, pull = _without_notes(curvature, pull, unknowns.size, self._velocity_error)
        return Evidence(curvature, pull + curvature @ values)

    def _changes(
        self,
        medley: Medley,
        values: Real,
        rendered: Cells,
        wanted: NDArray[np.bool],
        way: int,
        advance: Callable[[float], None],
    ) -> dict[str, NDArray[np.float32]]:
        """For each setting, the decibels that one step of its whole curve adds to each cell."""
        unknowns, changes = self._unknowns, {}
        preset, names = unknowns.preset(values), {each.name for each in unknowns.settings}
        for done, (setting, parameter) in enumerate(unknowns.settings.items()):
            advance(done / len(unknowns.settings))
            known = setting.reach in (Reach.KNOWN, Reach.ROOM)
            if known or (setting.like and names.issuperset(setting.like)):
                continue
            steps = parameter.read(preset)
            moves = [(steps + each).clip(*parameter.bounds) - steps for each in (way, -way)]
            move = max(moves, key=lambda each: min(abs(each.mean()), 0.7))
            moved = medley.cells(parameter.write(preset, steps + move), self._backend)
            ratio = (moved[wanted] + 1e-20) / (rendered[wanted] + 1e-20)
            changes[setting.name] = (10 * np.log10(ratio) / move.mean()).astype(np.float32)
        return changes


def _normal(dense: Real, thin: sparse.csr_array, error: Real) -> tuple[Real, Real]:
    """J'J and J'error, where J is the two side by side."""
    across = thin.T @ np.ascontiguousarray(dense)
    square = np.block([[dense.T @ dense, across.T], [across, (thin.T @ thin).toarray()]])
    return square.astype(float), np.append(error @ dense, error @ thin).astype(float)


def _without_notes(curvature: Real, pull: Real, size: int, spread: float) -> tuple[Real, Real]:
    """The equations if the notes' velocities, which follow `size`, may be off by `spread`."""
    own = curvature[size:, size:] + np.eye(len(pull) - size) / spread**2
    both = np.column_stack([curvature[size:, :size], pull[size:]])
    half = linalg.solve_triangular(np.linalg.cholesky(own), both, lower=True)
    taken = half.T @ half
    return curvature[:size, :size] - taken[:-1, :-1], pull[:size] - taken[-1, :-1]


def best(evidence: Evidence, unknowns: Unknowns, values: Real, tried: bool) -> Real:
    """The values that the evidence and the pull towards the start agree on, not far from these.

    Unless the settings were `tried`, only those move whose slopes are known.
    """
    curvature = evidence.curvature + unknowns.stiffness
    pull = evidence.pull + unknowns.stiffness @ unknowns.origin - curvature @ values
    count = unknowns.smooth
    # The corrections have no bounds, so they are solved in terms of the rest.
    factor = linalg.cho_factor(curvature[count:, count:], check_finite=False)
    fine = linalg.cho_solve(factor, np.column_stack([curvature[count:, :count], pull[count:]]))
    reduced = (
        np.column_stack([curvature[:count, :count], pull[:count]])
        - curvature[:count, count:] @ fine
    )

    most = np.full(count, _MOST_STEPS)
    most[unknowns.gains] = np.inf
    for setting, place in unknowns.places.items():
        if not tried and setting.reach is not Reach.KNOWN:
            most[place] = 1e-9
    low, high = unknowns.bounds - values[:count]
    bounds = np.maximum(low, -most) - 1e-9, np.minimum(high, most) + 1e-9
    root = linalg.cholesky(reduced[:, :-1] + _DAMPING * np.eye(count))
    target = linalg.solve_triangular(root, reduced[:, -1], trans="T")
    move = optimize.lsq_linear(root, target, bounds, "bvls").x
    return np.asarray(values + np.append(move, fine[:, -1] - fine[:, :-1] @ move))
