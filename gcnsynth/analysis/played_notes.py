"""Measures of single notes within music: their stereo image, their level and their release.

The MIDI tells when a partial is clear of every other note's, and only then is it measured. Audio
is as `music.prepare` gives it, and `lag_s` is how much later its notes come than the MIDI's.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from gcnsynth.analysis.music import RATE
from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.spectra import decibels
from gcnsynth.midi import Performance, protocol
from gcnsynth.model.modes import Real

RELEASE_TIMES_S = np.arange(-4, 61) * 0.005  # from the note-off

_SUSTAIN, _PEDAL_DOWN = protocol.PEDALS[0], 64
_PARTIALS = 1, 2, 3
_RINGS_ON_S = 0.1  # how long a damped note still disturbs the others
_HELD_FROM_S, _HELD_WINDOW_S = 0.03, 0.15  # after the knock
_RELEASE_WINDOW_S = 0.03
_LEFT_AT_S = 0.2
_LEAST_RELEASED_S = 0.1  # a shorter note is still in its attack
_LEAST_NOTES = 3  # of a key, for its level to count
_TREND_DEGREE = 5  # follows the soundboard's roll-off in the bass, but no single key
_ONSET_TOLERANCE_S = 0.05


class Release(NamedTuple):
    """How the median partial dies after its note-off. All is NaN if no note could be measured."""

    fall_ms: float  # until it is 10 dB down; infinite if that takes over 300 ms
    left_db: float  # after 200 ms
    curve_db: Real  # at `RELEASE_TIMES_S`


class _Partials(NamedTuple):
    """Rows of a note's index and the number of one of its partials."""

    note: NDArray[np.intp]
    number: NDArray[np.intp]


class PlayedNotes:
    """The notes of a performance as arrays, in order of onset. Keep one for many renderings."""

    def __init__(self, performance: Performance) -> None:
        rows: list[list[float]] = []
        held: dict[int, list[float]] = {}
        ringing: list[list[float]] = []
        pedal = False
        messages = performance.messages.tolist()
        for time, (status, number, value) in zip(performance.times, messages, strict=True):
            kind = status & protocol.KIND_MASK
            if kind in (protocol.NOTE_ON, protocol.NOTE_OFF) and number in held:
                ringing.append(held.pop(number))
                ringing[-1][3] = time
            if kind == protocol.NOTE_ON and value:
                held[number] = [number, value, time, performance.duration, performance.duration]
                rows.append(held[number])
            if kind == protocol.CONTROL_CHANGE and number == _SUSTAIN:
                pedal = value >= _PEDAL_DOWN
            while ringing and not pedal:
                ringing.pop()[4] = time
        # A key rises at `end`, and the sustain pedal lets its damper fall at `damped`.
        self.key, self.velocity, self.start, self.end, self.damped = np.reshape(rows, (-1, 5)).T
        self._hz = np.array([nominal_hz(key) for key in self.key])

    def opposed_share(self, audio: Real, lag_s: float = 0.0) -> float:
        """The share of partials 1 to 3 whose phases in the two channels are over 90° apart."""
        left, right = self._held_amplitudes(audio, lag_s)
        known = np.isfinite(left)
        return float(np.mean((left * right.conj())[known].real < 0)) if known.any() else np.nan

    def first_partial_scatter(self, audio: Real, lag_s: float = 0.0) -> float:
        """The standard deviation in dB of the keys' first partials about a smooth curve.

        The effect of velocity is taken out first. It is NaN if too few keys were played.
        """
        levels = decibels(np.sum(np.abs(self._held_amplitudes(audio, lag_s)) ** 2, axis=0))
        use = (self._held.number == 1) & np.isfinite(levels)
        key, velocity = self.key[self._held.note[use]], self.velocity[self._held.note[use]]
        keys, counts = np.unique(key, return_counts=True)
        if np.count_nonzero(often := counts >= _LEAST_NOTES) < 2 * _TREND_DEGREE:
            return np.nan
        causes = np.column_stack([key[:, None] == keys, velocity])
        keys, by_key = keys[often], np.linalg.lstsq(causes, levels[use])[0][:-1][often]
        trend = np.polynomial.Polynomial.fit(keys, by_key, _TREND_DEGREE)
        return float(np.std(by_key - trend(keys)))

    def release(self, audio: Real, lag_s: float = 0.0, keys: range = range(60, 109)) -> Release:
        """The fall of partials 1 to 3 of these keys, where they are let go without the pedal."""
        note, number = self._released
        use = np.isin(self.key[note], keys)
        times = self.end[note[use], None] + RELEASE_TIMES_S + lag_s
        amplitudes = _amplitudes(audio, (self._hz[note] * number)[use], times, _RELEASE_WINDOW_S)
        levels = decibels(np.sum(np.abs(amplitudes) ** 2, axis=0))
        levels = levels[np.isfinite(levels).all(axis=1)]
        if not len(levels):
            return Release(np.nan, np.nan, np.full_like(RELEASE_TIMES_S, np.nan))
        curve = np.median(levels - levels[:, :1], axis=0)
        fall = np.inf
        if down := int(np.argmax(curve < -10)):
            fall = 1000 * np.interp(-10, curve[[down, down - 1]], RELEASE_TIMES_S[[down, down - 1]])
        return Release(float(fall), float(np.interp(_LEFT_AT_S, RELEASE_TIMES_S, curve)), curve)

    def velocity_errors(self, heard: "PlayedNotes", lag_s: float = 0.0) -> Real:
        """For each note, a transcription's velocity less the played one, or NaN if it is missed."""
        errors = np.full(len(self.key), np.nan)
        for key, velocity, start in zip(heard.key, heard.velocity, heard.start, strict=True):
            same = (self.key == key) & (np.abs(self.start + lag_s - start) < _ONSET_TOLERANCE_S)
            errors[same] = velocity - self.velocity[same]
        return errors

    @cached_property
    def _held(self) -> _Partials:
        long = self.damped - self.start >= _HELD_WINDOW_S
        until = self.start + _HELD_FROM_S + _HELD_WINDOW_S
        return self._clear(long, self.start, until, _HELD_WINDOW_S)

    @cached_property
    def _released(self) -> _Partials:
        plain = (self.damped == self.end) & (self.end - self.start >= _LEAST_RELEASED_S)
        until = self.end + _LEFT_AT_S + _RELEASE_WINDOW_S
        return self._clear(plain, self.end - 0.05, until, _RELEASE_WINDOW_S)

    def _clear(self, use: NDArray[np.bool], since: Real, until: Real, window_s: float) -> _Partials:
        """The partials with no other note's in the window's main lobe, between two times."""
        rows = []
        for note in np.flatnonzero(use):
            sounding = (self.start < until[note]) & (self.damped + _RINGS_ON_S > since[note])
            sounding[note] = False
            others = self._hz[sounding]
            for number in _PARTIALS:
                hz = number * self._hz[note]
                nearest = np.rint(hz / others).clip(1) * others
                if hz < 0.45 * RATE and np.all(np.abs(nearest - hz) >= 2 / window_s):
                    rows.append((note, number))
        return _Partials(*np.array(rows, np.intp).reshape(-1, 2).T)

    def _held_amplitudes(self, audio: Real, lag_s: float) -> NDArray[np.complex128]:
        note, number = self._held
        times = self.start[note, None] + _HELD_FROM_S + _HELD_WINDOW_S / 2 + lag_s
        return _amplitudes(audio, self._hz[note] * number, times, _HELD_WINDOW_S)[..., 0]


def _amplitudes(audio: Real, hz: Real, times: Real, window_s: float) -> NDArray[np.complex128]:
    """Each frequency at its row of times, as (channels, rows, times). NaN outside the audio."""
    size = round(window_s * RATE)
    frames = np.lib.stride_tricks.sliding_window_view(audio, size, axis=1)
    window, turn = signal.get_window("hann", size), -2j * np.pi * np.arange(size) / RATE
    probes = {each: window * np.exp(turn * each) for each in np.unique(hz)}
    found = np.full((len(audio), *times.shape), np.nan, complex)
    for row, starts in enumerate(np.rint(times * RATE).astype(int) - size // 2):
        if starts.min() >= 0 and starts.max() < frames.shape[1]:
            found[:, row] = frames[:, starts] @ probes[hz[row]]
    return found
