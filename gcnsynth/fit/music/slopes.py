"""How many decibels each cell of a rendering gains for a step of each unknown."""

from collections.abc import Mapping
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gcnsynth.fit.music.medley import BANDS_HZ, FRAME_S, Medley
from gcnsynth.fit.music.shares import Shares
from gcnsynth.fit.music.unknowns import LEVELS, Reach, Setting, Unknowns
from gcnsynth.fit.parameters import Parameter
from gcnsynth.model import corrections
from gcnsynth.model.modes import Real, Whole
from gcnsynth.model.soundboard import bass_bridge_share
from gcnsynth.preset import Preset

_BLOW_S = 0.25  # for which a blow's noises last
# The strings' own losses, and the power of the frequency in kHz with which each grows.
_LOSSES = {"strings.loss_db_s": 0, "strings.friction_db_s": 1, "strings.viscosity_db_s": 2}


class Slopes:
    """For the cells with these frames, among those that count, and these bands."""

    def __init__(
        self, preset: Preset, medley: Medley, owners: Shares, frame: Whole, band: Whole
    ) -> None:
        self._notes, self._owners, self._frame, self._band = medley.notes, owners, frame, band
        age = medley.counted[:, None] * FRAME_S - medley.notes.start + 2 * FRAME_S
        blows = np.exp(-age.clip(0, 10) / _BLOW_S) * (age > 0) * medley.notes.velocity**2 + 1e-20
        self._blows = (blows / blows.sum(axis=1, keepdims=True)).astype(np.float32)
        keys, numbers, hz = owners.forecast.keys, owners.forecast.numbers, owners.forecast.hz
        haste = corrections.of_partials(preset, "partials_decay", keys, numbers)
        self._losses_db_s = {
            name: haste * attrgetter(name)(preset)(keys) * (hz / 1000) ** power
            for name, power in _LOSSES.items()
        }

    def of(
        self, setting: Setting, parameter: Parameter, trials: Mapping[str, NDArray[np.float32]]
    ) -> Real:
        """As (cells, points). A trial moved a whole curve, and is shared out among its points."""
        if setting.reach in (Reach.KNOWN, Reach.ROOM):
            return parameter.step * self._known(parameter)
        names = [setting.name] if setting.name in trials else setting.like
        whole = np.sum([trials[name] for name in names], axis=0)
        return np.asarray(whole[:, None] * self._parts(setting.reach, parameter))

    def of_corrections(self, unknowns: Unknowns) -> sparse.csr_array:
        """As (cells, corrections)."""
        owners, parts = self._owners, []
        for places in unknowns.level, unknowns.decay, unknowns.damper:
            place = places[owners.forecast.keys, np.minimum(owners.forecast.numbers - 1, LEVELS)]
            (has,) = np.nonzero(place >= 0)
            entries = np.ones(len(has), np.float32), (has, place[has] - unknowns.smooth)
            parts.append(sparse.csr_array(entries, (len(place), unknowns.size - unknowns.smooth)))
        return owners.level @ parts[0] + owners.decay @ parts[1] + owners.damper @ parts[2]

    def _known(self, parameter: Parameter) -> Real:
        owners, name = self._owners, parameter.name
        keys, numbers, hz = owners.forecast.keys, owners.forecast.numbers, owners.forecast.hz

        def summed(cells: sparse.csr_array, amounts: Real | float = 1.0) -> Real:
            points = (
                parameter.shares(keys.astype(float)) if parameter.by_key else _by_hz(parameter, hz)
            )
            return np.asarray(cells @ (points.T * amounts).T.astype(np.float32))

        match name:
            case "room.decay_s":
                return np.asarray(owners.room.sum(axis=1))[:, None]
            case "board.voicing_db":
                return self._parts(Reach.STRINGS, parameter)
            case "board.radiation_db":
                return summed(owners.level)
            case "board.bass_bridge_db":
                return summed(owners.level, bass_bridge_share(keys))
            case "board.brightness_db":
                return summed(owners.level, np.log2(hz / hz[np.arange(len(hz)) - numbers + 1]))
            case "dampers.decay_s":
                return summed(owners.damper)
            case "board.admittance_s_kg" | "board.mobility":  # the bridge takes the rest
                return summed(owners.decay) - summed(owners.loss, sum(self._losses_db_s.values()))
            case _:
                return summed(owners.loss, self._losses_db_s[name])

    def _parts(self, reach: Reach, parameter: Parameter) -> Real:
        if reach is Reach.ALL:
            return np.full(parameter.size, 1 / parameter.size)
        if reach is Reach.BANDS:
            return np.asarray(_by_hz(parameter, BANDS_HZ).astype(np.float32)[self._band])
        along = self._notes.key if parameter.by_key else self._notes.velocity
        points = parameter.shares(along).astype(np.float32)
        parts = (self._blows @ points)[self._frame]
        if reach is Reach.STRINGS:
            owned = self._owners.notes @ points
            parts = owned + parts * (1 - owned.sum(axis=1, keepdims=True))
        return np.asarray(parts)


def _by_hz(parameter: Parameter, hz: Real) -> Real:
    places = np.log(parameter.places)
    return np.transpose([np.interp(np.log(hz), places, one) for one in np.eye(len(places))])
