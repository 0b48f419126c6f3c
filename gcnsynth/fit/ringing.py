"""How a key's partials rise and fall after a unit impulse, for the sketch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gcnsynth.fit.envelope import TIME_EDGES_S
from gcnsynth.fit.measure import DECAY_PARTIALS, LEVEL_PARTIALS
from gcnsynth.fit.partials import frame_s, nominal_hz, partial_count, span_s
from gcnsynth.fit.spectra import decibels, noise_window_s
from gcnsynth.model.modes import Real
from gcnsynth.model.soundboard import Soundboard, radiation
from gcnsynth.model.strings import Unison
from gcnsynth.model.voicing import voiced

_MOST_PARTIALS = 160
_FRAMES = 64
_RANGE = 1e-7  # of power, over which a track is followed


@dataclass(frozen=True)
class Ringing:
    """Powers of each partial, through the board's modes but without the smooth radiation."""

    strings: Unison
    hz: Real
    course: Real  # in each of the `glimpses`
    start: Real  # where the partials' levels are measured
    times: Real  # in spans of early decay
    tracks: Real  # at those times
    each: dict[str, Real]  # the features of decay that the blow has no say in

    def decays(self, power: Real) -> dict[str, Real]:
        """All features of decay, for each row of the partials' powers."""
        whole = power[:, : len(self.tracks)] @ self.tracks
        early, late = _slopes(self.times, whole, span_s(self.strings.key))
        each = {name: np.repeat([value], len(power), axis=0) for name, value in self.each.items()}
        return each | {"early_db_s": early, "late_db_s": late}


def glimpses(key: int) -> Real:
    """Starts and ends of the envelope's cells, of the two centroids, and of the noise's window."""
    noise = np.multiply([0.3, 0.7], noise_window_s(nominal_hz(key)))
    return np.transpose([*pairwise(TIME_EDGES_S), (0.03, 0.07), (0.98, 1.02), noise])


def ringing(board: Soundboard, key: int) -> Ringing:
    """Solve one key."""
    strings, span, nominal = voiced(board, key), span_s(key), nominal_hz(key)
    hz = strings.hz[:_MOST_PARTIALS]
    scale = (board.power(key, hz) / radiation(board.preset, key, hz) ** 2)[:, None]
    starts, ends = glimpses(key)
    within = (starts + np.outer([0.25, 0.75], ends - starts)).ravel()
    course = (scale * strings.power(within, len(hz))).reshape(len(hz), 2, -1).mean(axis=1)

    count = min(partial_count(nominal), LEVEL_PARTIALS)
    times = np.linspace(frame_s(nominal) / 2 / span, 4, _FRAMES)
    tracks = scale[:count] * strings.power(times * span, count)
    start = np.resize(tracks[:, times <= times[0] + 0.2].mean(axis=1), len(hz))
    early, late = _slopes(times, tracks[:DECAY_PARTIALS], span)
    each = {
        "partial_early_db_s": early,
        "partial_late_db_s": late,
        "decay_ripple_db_s": np.abs(np.diff(late)).mean(),
        "beat_db": _beats(times, tracks[:DECAY_PARTIALS]).mean(),
    }
    return Ringing(strings, hz, course, start, times, tracks, each)


def _slopes(times: Real, tracks: Real, span: float) -> tuple[Real, Real]:
    """Early and late decay in dB/s."""
    level = decibels(tracks)

    def slope(use: NDArray[np.bool]) -> Real:
        apart = use * (times - np.average(times, weights=use))
        return np.asarray(-level @ apart / (apart @ apart) / span)

    return slope(times <= 1), slope(times >= 1.5)


def _beats(times: Real, tracks: Real) -> Real:
    level = decibels(tracks + _RANGE * tracks.max(axis=1, keepdims=True))[:, times >= 0.1]
    basis = np.linalg.qr(np.vander(times[times >= 0.1], 4))[0]
    ripple = np.sort(level - level @ basis @ basis.T, axis=1)
    return np.asarray(ripple[:, -3:].mean(axis=1) - ripple[:, :3].mean(axis=1))
