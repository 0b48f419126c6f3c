"""Finds a MIDI file's notes in a recording: at any offset, with drift, and at any pitch.

A note's salience is how much its partials rise at one moment, against other keys'. The MIDI is cut
into short chunks, and the lag is the slowly changing path along which their notes are most salient.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gcnsynth.analysis.music import RATE, spectrogram
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.model.modes import Real

CHUNK_S = 2.0

_SIZE, _HOP = 2048, 256
_FRAME_S = _HOP / RATE
_PITCHES = np.arange(-3, 133)  # every key, two octaves either way
# What rises between a key's partials speaks for the key an octave below.
_PARTIALS = np.array([1, 2, 3, 4, 5, 6, 0.5, 1.5, 2.5])
_WEIGHTS = np.array([1, 0.6, 0.5, 0.4, 0.3, 0.3, -0.4, -0.3, -0.2])
_TRANSPOSITIONS = [*range(-12, 13), -24, 24]
_MOST_STEP = 7  # frames from chunk to chunk, which is a drift of 5.6 %
_STEP_COST = 0.3
_FOUND = 1.4  # mean salience: chance gives up to about 1, and the right notes 2 to 10
_OVER_CHANCE = 2.5  # the right notes total over 6 times as much as the median transposition
_NEIGHBOURS = 5  # chunks that are judged, and smoothed, together


@dataclass(frozen=True)
class Alignment:
    """Where the MIDI's chunks lie in the recording."""

    semitones: int  # by which the recording is higher than the MIDI, at A4 = 440 Hz
    cents: float  # and then by these
    times_s: Real  # the middle of each chunk, in the MIDI
    lags_s: Real  # how much later it comes in the recording
    found: NDArray[np.bool]  # whether its notes are heard there


def align(audio: Real, notes: PlayedNotes) -> Alignment:
    """The best match of the notes to audio as `music.prepare` gives it. It may find no chunk."""
    hz, power = spectrogram(audio, _SIZE, _HOP)
    cents = _cents(hz, power[::4])
    salience = _salience(hz, power, cents)
    chunk = ((notes.start - notes.start[0]) // CHUNK_S).astype(int)
    frame = np.rint(notes.start / _FRAME_S).astype(int)
    row = notes.key.astype(int) - _PITCHES[0]
    paths = {by: _path(salience, row + by, frame, chunk) for by in _TRANSPOSITIONS}
    semitones = max(paths, key=lambda by: paths[by][0])
    lags = paths[semitones][1]

    at = frame + lags[chunk]
    inside = (at >= 0) & (at < salience.shape[1])
    heard = np.bincount(chunk, inside * salience[row + semitones, at * inside])
    counts = np.bincount(chunk, inside)
    around = ndimage.uniform_filter1d([heard, counts], _NEIGHBOURS, mode="constant")
    found = around[0] > _FOUND * around[1] + 1e-6
    found &= paths[semitones][0] > _OVER_CHANCE * np.median([total for total, _ in paths.values()])
    times = notes.start[0] + CHUNK_S * (np.arange(len(lags)) + 0.5)
    sure = found & (counts > 0)
    return Alignment(
        semitones, cents, times, _smoothed(times, lags.astype(float) * _FRAME_S, sure), found
    )


def _cents(hz: Real, power: NDArray[np.float32]) -> float:
    """How far the spectrum's peaks are from the semitones of A4 = 440 Hz, from -50 to 50."""
    first, last = np.searchsorted(hz, [200, 1500])
    level = np.log(power[:, first:last] + 1e-20)
    below, middle, above = level[:, :-2], level[:, 1:-1], level[:, 2:]
    peak = (middle > below) & (middle > above)
    below, middle, above = below[peak], middle[peak], above[peak]
    bins = first + 1 + np.nonzero(peak)[1] + (above - below) / (4 * middle - 2 * (above + below))
    turns = np.exp(middle / 2 + 24j * np.pi * np.log2(bins * hz[1] / 440))
    return float(100 * np.angle(turns.sum()) / (2 * np.pi))


def _salience(hz: Real, power: NDArray[np.float32], cents: float) -> NDArray[np.float32]:
    """As (pitches, frames), with a mean square of one over any few seconds."""
    centres = 440 * 2 ** ((_PITCHES[:, None, None] - 69 + cents / 100) / 12) * _PARTIALS[:, None]
    width = np.maximum(0.03 * centres, 1.5 * hz[1])
    combs = _WEIGHTS @ ((1 - np.abs(hz - centres) / width).clip(0) * width[:, :1] / width)
    # Steady noise is kept out by a floor at each bin's median.
    floor = 2 * np.median(power[::8], axis=0) + 1e-5 * np.percentile(power[::8], 99.9) + 1e-20
    level = np.pad(np.log(power + floor), ((2, 2), (0, 0)), "edge")
    rise = combs.astype(np.float32) @ (level[4:] - level[:-4]).clip(0).T
    rise -= ndimage.uniform_filter1d(rise, 7, axis=0)
    square = ndimage.uniform_filter1d(np.mean(rise[24:-24] ** 2, axis=0), round(4 / _FRAME_S))
    return np.asarray(rise / np.sqrt(square.clip(0) + 0.1 * square.mean() + 1e-20), np.float32)


def _path(
    salience: NDArray[np.float32],
    rows: NDArray[np.intp],
    frames: NDArray[np.intp],
    chunks: NDArray[np.intp],
) -> tuple[float, NDArray[np.intp]]:
    """The best total, and each chunk's lag in frames, by Viterbi's method."""
    length, last = salience.shape[1], int(frames.max())
    totals = np.zeros((chunks.max() + 1, last + length), np.float32)
    for row, frame, chunk in zip(rows.tolist(), frames.tolist(), chunks.tolist(), strict=True):
        totals[chunk, last - frame : last - frame + length] += salience[row]
    totals /= np.sqrt(np.bincount(chunks).clip(1), dtype=np.float32)[:, None]
    for before, now in pairwise(totals):
        best = before.copy()
        for _ in range(_MOST_STEP):
            moved = best - np.float32(_STEP_COST)
            np.maximum(best[1:], moved[:-1], out=best[1:])
            np.maximum(best[:-1], moved[1:], out=best[:-1])
        now += best
    path, steps = [int(totals[-1].argmax())], np.arange(-_MOST_STEP, _MOST_STEP + 1)
    for before in totals[-2::-1]:
        near = (path[-1] + steps).clip(0, len(before) - 1)
        path.append(int(near[np.argmax(before[near] - _STEP_COST * np.abs(steps))]))
    return float(totals[-1].max()), np.array(path[::-1]) - last


def _smoothed(times: Real, lags: Real, sure: NDArray[np.bool]) -> Real:
    """A straight line through the sure lags, and what they stray from it for some chunks."""
    if np.count_nonzero(sure) < 2:
        return lags
    line = np.polyval(np.polyfit(times[sure], lags[sure], 1), times)
    stray = np.interp(times, times[sure], (lags - line)[sure])
    stray = ndimage.median_filter(stray, 3, mode="mirror")
    return np.asarray(line + ndimage.gaussian_filter1d(stray, 1, mode="nearest"))
