"""What a take's MIDI may lack, found with a rendering: its exact timing, and the sustain pedal."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from gcnsynth.analysis import music
from gcnsynth.fit.music import medley as medleys
from gcnsynth.fit.music.forecast import Forecast
from gcnsynth.fit.music.medley import BANDS_HZ, FRAME_S, HOP, Cells, Medley, Passage
from gcnsynth.fit.music.takes import Take
from gcnsynth.midi import protocol
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset

_WINDOW_S = 4.0  # over which a lag is measured
_MOST_LAG_S = 0.06  # a larger one has met the next note
_STEP = 3  # frames between the moments at which the pedal may move
_AGES = 40  # steps for which a note rings on under the pedal
_RANGE_DB = 30.0  # under the loudest band. Lower down, a room sounds much like a pedal
# In decibels, summed over the bands: what a press, and each step with the pedal down, must gain.
_PRESS_COST, _DOWN_COST = 30.0, 3.0
_DYING_S = 0.08  # from a lift until its effect shows


def completed(take: Take, preset: Preset, backend: str) -> Take:
    """The take in step to 5 ms, and with the pedal that is heard if its MIDI has none."""
    medley = Medley([Passage(take, 0, take.audio.shape[1] // HOP)])
    ((real, ours),) = medley.beside(preset, backend)
    ours = music.unit(ours)
    edges = np.linspace(0, real.shape[1], round(real.shape[1] / music.RATE / _WINDOW_S) + 1)
    lags = {
        (a + b) / 2 / music.RATE: music.Recording(real[:, a:b]).lag_s(ours[:, a:b], _MOST_LAG_S)
        for a, b in pairwise(edges.astype(int))
        if np.any(np.abs(take.notes.start * music.RATE - (a + b) / 2) < (b - a) / 2)
    }
    steady = ndimage.median_filter(list(lags.values()), 3, mode="mirror")
    take = take.delayed(np.array(list(lags)), steady)
    status, number, value = take.performance.messages.T
    controls = status & protocol.KIND_MASK == protocol.CONTROL_CHANGE
    if np.any(controls & (number == protocol.SUSTAIN) & (value > 0)):
        return take
    return take.pedalled(_presses(take, preset, backend))


def _presses(take: Take, preset: Preset, backend: str) -> Real:
    """Rows of the times of a press and its lift."""
    medley = Medley([Passage(take, 0, take.audio.shape[1] // HOP)])
    dry = medley.cells(preset, backend)[_STEP - 1 :: _STEP]
    real = medleys.cells(take.audio)[_STEP - 1 :: _STEP][: len(dry)]
    forecast, notes, lead_s = (
        Forecast(preset, medley.notes, backend),
        medley.notes,
        medley.firsts[0] * FRAME_S,
    )
    # What the pedal would keep of the notes that are let go in each step, in the steps after it.
    tails = np.zeros((len(dry), _AGES, len(BANDS_HZ)), np.float32)
    for note, step in enumerate(((notes.end - lead_s) // (_STEP * FRAME_S)).astype(int)):
        if 0 <= step < len(dry):
            times = lead_s + (_STEP * (step + 1 + np.arange(_AGES)) - 1) * FRAME_S
            own, free, _, damped, _ = forecast.note(note, times)
            tails[step] += (free * -np.expm1(-2 * damped)) @ forecast.leaks[own]

    # The preset is not fitted yet, so it is given the recording's spectrum, judged by the attacks.
    loud = (ndimage.gaussian_filter1d(np.percentile(x, 95, axis=0), 3) for x in (real, dry))
    gain = next(loud) / next(loud)
    loudest = ndimage.maximum_filter1d(real.max(axis=1), 5)[:, None]
    floor = np.maximum(medleys.floor(take), loudest * 10 ** (-_RANGE_DB / 10))
    ages = _ages(real + floor, dry * gain + floor, tails * gain)

    firsts = np.flatnonzero(ages == 1)
    ends = np.flatnonzero((ages > 0) & (np.append(ages[1:], 0) <= 1)) + 1
    pressed = firsts * _STEP * FRAME_S
    return np.column_stack([pressed, np.maximum(ends * _STEP * FRAME_S - _DYING_S, pressed + 0.01)])


def _ages(real: Cells, dry: Cells, tails: Cells) -> Real:
    """For how many steps the pedal has been down at each, along the path that errs least."""
    costs, befores = np.append(0, np.full(_AGES, np.inf)), []
    for step in range(len(real)):
        ages = np.arange(min(step + 1, _AGES))
        kept = np.zeros((_AGES + 1, real.shape[1]), np.float32)
        kept[ages + 1] = tails[step - ages, ages]
        errors = 10 * np.abs(np.log10((dry[step] + kept.cumsum(axis=0)) / real[step])).sum(axis=1)
        before = np.arange(-1, _AGES)
        before[:2] = costs.argmin()
        before[-1] += costs[-1] < costs[-2]  # the oldest age stands for all that are older
        costs = costs[before] + errors + _DOWN_COST * (np.arange(_AGES + 1) > 0)
        costs[1] += _PRESS_COST
        befores.append(before)
    path = [costs.argmin()]
    for before in befores[:0:-1]:
        path.append(before[path[-1]])
    return np.array(path[::-1])
