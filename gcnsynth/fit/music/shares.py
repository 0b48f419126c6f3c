"""Which partial of which note owns how much of each cell of a rendering."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from gcnsynth.fit.music.forecast import FRAMES, Forecast
from gcnsynth.fit.music.medley import BANDS_HZ, FRAME_S, Cells, Medley
from gcnsynth.model.modes import DB_PER_NEPER, Real, Whole, amplitude
from gcnsynth.preset import Preset

_EARLY, _TAIL = 2, 24  # the frames of a note before its blow, and after its damper
_WINDOW = np.array([1, 4, 1]) / 6  # the square of Hann's, a frame apart
_NEAREST_BANDS = 3
_LEAST_SHARE = 0.04
_TRUSTED = 0.6  # where the forecast has less than this part of a cell, the rest is noise
_DAMPED = 2.0  # nepers, after which the room is heard by itself
_NUDGE = 0.01


class Shares(NamedTuple):
    """Decibels in each wanted cell, as sparse matrices of (cells, partials) or (cells, notes)."""

    forecast: Forecast
    level: sparse.csr_array  # for a decibel more of each partial
    decay: sparse.csr_array  # for the logarithm of its whole rate of decay
    loss: sparse.csr_array  # for a decibel a second more
    damper: sparse.csr_array  # for the logarithm of the time that its damper takes
    room: sparse.csr_array  # for the logarithm of the room's decay time
    notes: sparse.csr_array  # for a decibel more of each note
    velocity: sparse.csr_array  # for each note's velocity


def shares(
    preset: Preset, medley: Medley, rendered: Cells, wanted: NDArray[np.bool], backend: str
) -> Shares:
    """The shares in the `wanted` cells of the medley, as the preset `rendered` it."""
    forecast = Forecast(preset, medley.notes, backend)
    smear, longer = (_smear(preset.room.decay_s * (1 + n), forecast.room_db) for n in (0, _NUDGE))
    lengthening = 10 / np.log(10) * (longer - smear) / _NUDGE
    bands = np.argsort(-forecast.leaks, axis=1)[:, :_NEAREST_BANDS]
    leaks = np.take_along_axis(forecast.leaks, bands, axis=1)
    place = np.full((medley.frames + FRAMES + _EARLY, len(BANDS_HZ)), -1, np.int32)
    place[medley.counted] = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape) - 1, -1)
    rendered = rendered[wanted]

    causes, amounts = [], []
    for note, (start, end) in enumerate(zip(medley.notes.start, forecast.ends_s, strict=True)):
        first = max(int(start / FRAME_S) - _EARLY, 0)
        count = int(min(FRAMES, (end - start) / FRAME_S + _TAIL))
        times = (first + np.arange(count, dtype=float)) * FRAME_S
        own, free, fallen_db, damped, slope = forecast.note(note, times)
        dry = free * np.exp(-2 * damped)
        changes = 1, fallen_db, (start - times)[:, None].clip(None, 0), DB_PER_NEPER * damped
        heard = [smear[:count, :count] @ (dry * change) for change in changes]
        # While strings ring, a longer room only evens out their beats, which says nothing of it.
        alone = damped > _DAMPED
        parts = np.array([*heard, alone * (lengthening[:count, :count] @ dry)])
        cell = place[first : first + count][:, bands[own]]
        power = parts[0][:, :, None] * leaks[own]
        frame, partial, band = np.nonzero((cell >= 0) & (power > 0.01 * rendered[cell]))
        causes.append([cell[frame, partial, band], own.start + partial, np.full(len(frame), note)])
        slopes = parts[:, frame, partial] / parts[0, frame, partial]
        amounts.append(np.array([power[frame, partial, band], slope[partial], *slopes], np.float32))

    (cell, partial, owner), (power, per_velocity, *slopes) = np.hstack(causes), np.hstack(amounts)
    share = power / np.maximum(np.bincount(cell, power, len(rendered)), _TRUSTED * rendered)[cell]
    use = share > _LEAST_SHARE

    def matrix(values: Real, columns: Whole, count: int) -> sparse.csr_array:
        entries = values[use].astype(np.float32), (cell[use], columns[use])
        return sparse.csr_array(entries, (len(rendered), count))

    return Shares(
        forecast,
        *(matrix(share * each, partial, len(forecast.hz)) for each in slopes),
        *(matrix(share * each, owner, len(forecast.ends_s)) for each in (1.0, per_velocity)),
    )


def _smear(decay_s: float, room_db: float) -> Real:
    """How the window and the room spread each frame's power over the others."""
    tail = 10 ** (-6 * FRAME_S * np.arange(FRAMES) / decay_s)
    response = tail / tail.sum() * amplitude(room_db) ** 2
    response[0] += 1
    response = np.convolve(response, _WINDOW)
    return np.asarray(linalg.toeplitz(response[1:-1], np.pad(response[1::-1], (0, FRAMES - 2))))
