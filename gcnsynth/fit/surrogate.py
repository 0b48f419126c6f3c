"""A note's features, worked out from its modes without rendering it.

It is hundreds of times faster than rendering and measuring, and tells well how a feature moves
when a setting does. The fit takes the features' true values from renders.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Flag, auto
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from gcnsynth.analysis.features import DECAY_PARTIALS, LEVEL_PARTIALS, TIME_EDGES_S, band_gains
from gcnsynth.analysis.note_table import Strike
from gcnsynth.analysis.partials import frame_s, nominal_hz, partial_count, span_s
from gcnsynth.analysis.spectra import FLOOR_DB, decibels, noise_window_s
from gcnsynth.fit import contact
from gcnsynth.fit.render_notes import RATE
from gcnsynth.model import noises, sympathy
from gcnsynth.model.microphones import Pickup
from gcnsynth.model.modes import Modes, Real, mean_decay
from gcnsynth.model.piano import strung
from gcnsynth.model.soundboard import radiation
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset

Features = dict[str, Real]  # each has a row for every velocity of one key

_CELLS = len(TIME_EDGES_S) - 1
_FIRST_HALF_SECOND = np.diff(np.minimum(TIME_EDGES_S, 0.5)) / 0.5
_SPECTRUM_SIZE = 4096
_SLOW_ATTACK_MS = 9.0  # of a board that is heard only through its modes

_MOST_PARTIALS = 160
_FRAMES = 64
_RANGE = 1e-7  # of power, over which a track is followed


class Part(Flag):
    """What has to be worked out again after a change, besides the levels."""

    LEVELS = 0
    STRINGS = auto()
    HAMMER = auto()


@dataclass(frozen=True)
class Ringing:
    """Powers of each partial, through the board's modes but without the smooth radiation."""

    key: int
    hz: Real
    course: Real  # in each of the `time_windows`
    start: Real  # where the partials' levels are measured
    times: Real  # in spans of early decay
    tracks: Real  # at those times
    each: dict[str, Real]  # the features of decay that do not depend on the blow

    def decays(self, power: Real) -> dict[str, Real]:
        """All features of decay, for each row of the partials' powers."""
        whole = power[:, : len(self.tracks)] @ self.tracks
        early, late = _slopes(self.times, whole, span_s(self.key))
        each = {name: np.repeat([value], len(power), axis=0) for name, value in self.each.items()}
        return each | {"early_db_s": early, "late_db_s": late}


def time_windows(key: int) -> Real:
    """Starts and ends of the envelope's cells, of the two centroids, and of the noise's window."""
    noise = np.multiply([0.3, 0.7], noise_window_s(nominal_hz(key)))
    return np.transpose([*pairwise(TIME_EDGES_S), (0.03, 0.07), (0.98, 1.02), noise])


def ringing(microphones: Pickup, strings: Strings, key: int) -> Ringing:
    """How a key's partials rise and fall after a unit impulse."""
    span, nominal = span_s(key), nominal_hz(key)
    partials = np.flatnonzero(strings.keys[strings.owner] == key)[:_MOST_PARTIALS]
    hz, keys = strings.hz[partials], np.full(len(partials), key)
    through = microphones.power(keys, hz) * microphones.mean_power(hz)
    scale = (through / radiation(microphones.board.preset, keys, hz, hz[:1]) ** 2)[:, None]
    starts, ends = time_windows(key)
    within = (starts + np.outer([0.25, 0.75], ends - starts)).ravel()
    course = (scale * strings.power(within, partials)).reshape(len(hz), 2, -1).mean(axis=1)

    count = min(partial_count(nominal), LEVEL_PARTIALS)
    times = np.linspace(frame_s(nominal) / 2 / span, 4, _FRAMES)
    tracks = scale[:count] * strings.power(times * span, partials[:count])
    start = np.resize(tracks[:, times <= times[0] + 0.2].mean(axis=1), len(hz))
    early, late = _slopes(times, tracks[:DECAY_PARTIALS], span)
    each = {
        "partial_early_db_s": early,
        "partial_late_db_s": late,
        "decay_ripple_db_s": np.abs(np.diff(late)).mean(),
        "beat_db": _beats(times, tracks[:DECAY_PARTIALS]).mean(),
    }
    return Ringing(key, hz, course, start, times, tracks, each)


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


@dataclass(frozen=True)
class Surrogate:
    """Some notes of one preset."""

    preset: Preset
    velocities: dict[int, list[int]]  # of each key
    backend: str
    microphones: Pickup
    strings: Strings
    ringing: dict[int, Ringing]
    blows: dict[int, Real]  # power spectra of each key's forces
    contact_ms: dict[int, Real]

    @classmethod
    def of(cls, preset: Preset, strikes: Iterable[Strike], backend: str) -> Self:
        """Work everything out. The notes are taken in order of key and velocity."""
        velocities: dict[int, list[int]] = {}
        for key, velocity in sorted(set(strikes)):
            velocities.setdefault(key, []).append(velocity)
        empty = cls(preset, velocities, backend, *strung(preset, velocities), {}, {}, {})
        return empty.changed(preset, ~Part.LEVELS)

    @property
    def strikes(self) -> list[Strike]:
        """The notes, in order."""
        return [(key, velocity) for key, some in self.velocities.items() for velocity in some]

    def changed(self, preset: Preset, parts: Part) -> Self:
        """The surrogate of a preset that differs only in these parts."""
        new = replace(self, preset=preset)
        if Part.STRINGS in parts:
            microphones, strings = strung(preset, self.velocities)
            rings = {key: ringing(microphones, strings, key) for key in self.velocities}
            new = replace(new, microphones=microphones, strings=strings, ringing=rings)
        if Part.HAMMER in parts:
            force = contact.forces(preset, new.strings, self.strikes, self.backend)
            cuts = np.cumsum([len(some) for some in self.velocities.values()])[:-1]
            spectra = np.abs(fft.rfft(force, _SPECTRUM_SIZE) / RATE) ** 2
            blows, times = (
                dict(zip(self.velocities, np.split(rows, cuts), strict=True))
                for rows in (spectra, contact.contact_ms(force))
            )
            new = replace(new, blows=blows, contact_ms=times)
        return new

    def features(self) -> list[Features]:
        """Those of each key. Levels have no floor."""
        preset, keys = self.preset, self.strings.keys
        body = *noises.body(preset), sympathy.duplex(preset)
        knocks, features = noises.knock(preset, keys).by_owner(len(keys)), []
        drives = noises.body_drives(preset, keys).T
        for key, knock, own in zip(self.velocities, knocks, drives, strict=True):
            driven = (replace(m, gain=m.gain * drive) for m, drive in zip(body, own, strict=True))
            features.append(self._key(key, Modes.join(knock, *driven)))
        return features

    def _key(self, key: int, noise: Modes) -> Features:
        preset, rings, nominal = self.preset, self.ringing[key], nominal_hz(key)
        partials, hz = len(rings.hz), np.append(rings.hz, noise.hz)
        radiated = radiation(preset, np.array([key]), rings.hz, rings.hz[:1])
        heard = np.abs(noise.gain) * np.sqrt(self.microphones.mean_power(noise.hz) / 2)
        gain = np.append(radiated, heard)
        power = self._blow(key, hz) * gain**2
        course = np.vstack(
            [rings.course, mean_decay(-2 * noise.pole.real[:, None], *time_windows(key))]
        )

        cells = (power[:, None] * course[:, :_CELLS].T) @ (band_gains(hz) ** 2).T
        level = decibels(cells.sum(axis=2) @ _FIRST_HALF_SECOND)
        onset, second, gaps = (power * column for column in course[:, _CELLS:].T)
        count = min(partial_count(nominal), partials)
        band = hz < rings.hz[count - 1] + nominal / 2
        above = (hz > 0.7 * nominal) * 1.0
        levels = decibels(power[:, :count] * rings.start[:count])[:, :LEVEL_PARTIALS]
        levels -= levels.max(axis=1, keepdims=True)
        ripple = np.abs(np.diff(levels.clip(FLOOR_DB), 2, axis=1))
        return rings.decays(power) | {
            "partials_db": levels,
            "level_ripple_db": ripple.mean(axis=1),
            "attack_ms": np.full(len(power), _SLOW_ATTACK_MS * (1 - preset.board.direct) ** 2),
            "centroid_hz": onset @ (above * hz) / (onset @ above),
            "centroid_1s_hz": second @ (above * hz) / (second @ above),
            "noise_db": decibels(gaps[:, partials:] @ band[partials:] / (gaps @ band)),
            "envelope_db": decibels(cells) - level[:, None, None],
            "level_db": level,
            "contact_ms": self.contact_ms[key],
        }

    def _blow(self, key: int, hz: Real) -> Real:
        at = hz * _SPECTRUM_SIZE / RATE
        below = at.astype(int)
        spectra = self.blows[key]
        return np.asarray(
            spectra[:, below] * (below + 1 - at) + spectra[:, below + 1] * (at - below)
        )
