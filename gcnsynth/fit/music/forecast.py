"""How loud each partial of a note will be, from the model's poles and its hammers' forces.

It only has to say which partial owns a cell. Errors are always measured on the engine's own sound.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from gcnsynth.analysis.music import RATE
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.fit import contact, render_notes
from gcnsynth.fit.music.medley import BANDS, BANDS_HZ, FRAME_S, SIZE
from gcnsynth.model.modes import Real, Whole
from gcnsynth.model.piano import strung
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset

FRAMES = 160  # for which a note is followed

_VELOCITIES = 15, 35, 55, 80, 120  # between which the blows' spectra are interpolated
_FORCE_SIZE = 2048
_LANDING_S = 0.02  # of a damper


class Ringing(NamedTuple):
    """One note without the room. Arrays are (times, partials)."""

    partials: slice  # of the forecast's
    free: Real  # its power, were it never damped
    fallen_db: Real  # how far that has fallen since the blow, leaving beats aside
    damped: Real  # the nepers that the damper has taken
    per_velocity_db: Real  # of each partial


class Forecast:
    """For some notes. Arrays run over the audible partials of their keys, key by key."""

    def __init__(self, preset: Preset, notes: PlayedNotes, backend: str) -> None:
        microphones, strings = strung(preset, set(notes.key.astype(int).tolist()))
        heard = np.flatnonzero(strings.hz < BANDS_HZ[-1])
        self.keys: Whole = strings.keys[strings.owner[heard]]
        self.numbers, self.hz = strings.number[heard], strings.hz[heard]
        self.leaks = _leaks(self.hz)
        self.room_db = microphones.room_db
        through = microphones.power(self.keys, self.hz) * microphones.mean_power(self.hz)
        self._free = (
            strings.power(FRAME_S * np.arange(FRAMES, dtype=float), heard).T * through + 1e-30
        )
        fallen = np.maximum.accumulate(self._free[::-1])[::-1]
        self._fallen_db = (10 * np.log10(fallen / fallen[0])).clip(-60)
        self._blows_db = _blows_db(preset, strings, heard, backend)
        self._damping, self._notes = strings.damping[heard], notes

        again = np.full(len(notes.key), np.inf)  # when each note's key is next struck
        for key in strings.keys:
            (own,) = np.nonzero(notes.key == key)
            again[own[:-1]] = notes.start[own[1:]]
        self._again_s = again
        self.ends_s = np.where(
            notes.key > preset.dampers.highest_key, again, np.minimum(again, notes.damped)
        )

    def note(self, note: int, times_s: Real) -> Ringing:
        """The note with this index."""
        notes = self._notes
        key, velocity, start = notes.key[note], notes.velocity[note], notes.start[note]
        own = slice(*np.searchsorted(self.keys, [key, key + 1]))
        age = np.rint((times_s - start) / FRAME_S).astype(int).clip(0, FRAMES - 1)
        within = np.minimum(times_s - start, self._again_s[note] - times_s) / FRAME_S
        step = np.searchsorted(_VELOCITIES[1:-1], velocity)
        (softer, louder), (low, high) = self._blows_db[step:][:2, own], _VELOCITIES[step:][:2]
        slope = (louder - softer) / (high - low)
        blow = 10 ** ((softer + slope * (velocity - low)) / 10)
        free = (within + 0.5).clip(0, 1)[:, None] * self._free[age, own] * blow
        damped = np.outer(times_s - notes.damped[note] - _LANDING_S, self._damping[own])
        return Ringing(own, free, self._fallen_db[age, own], damped.clip(0, 15), slope)


def _blows_db(preset: Preset, strings: Strings, partials: Whole, backend: str) -> Real:
    """The spectrum of the hammer's force at each partial, as (velocities, partials)."""
    strikes = [(key, velocity) for key in strings.keys.tolist() for velocity in _VELOCITIES]
    spectra = fft.rfft(contact.forces(preset, strings, strikes, backend), _FORCE_SIZE)
    spectra = spectra.reshape(len(strings.keys), len(_VELOCITIES), -1) / render_notes.RATE
    bins = np.rint(strings.hz[partials] * _FORCE_SIZE / render_notes.RATE).astype(int)
    return np.asarray(20 * np.log10(np.abs(spectra[strings.owner[partials], :, bins].T) + 1e-12))


def _leaks(hz: Real) -> Real:
    """How much of a steady partial's power shows in each band, through Hann's window."""
    exact = hz * SIZE / RATE
    bins = np.rint(exact).astype(int)[:, None] + np.arange(-2, 3)
    off = bins - exact[:, None]
    lobe = (np.sinc(off) / 2 + np.sinc(off - 1) / 4 + np.sinc(off + 1) / 4) ** 2 / 2
    # Cells are the mean of the two channels, and the microphones' power is their sum.
    return np.asarray(np.sum(lobe[:, :, None] * BANDS[bins], axis=1) / 2)
