"""Sympathetic resonance: what strings give back when others move the bridge."""

import numpy as np
from numpy.typing import ArrayLike

from gcnsynth import layout
from gcnsynth.model import resampling
from gcnsynth.model.modes import DB_PER_NEPER, Modes, Real, Whole, band_passes
from gcnsynth.model.rng import key_uniforms
from gcnsynth.model.soundboard import full_scale
from gcnsynth.model.strings import MOST_MODES, Strings
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Preset
from gcnsynth.tables import LOWEST_MODEL_RATE, Part

# Keys this close share few low partials, so they can share a bank that none of them drives.
GROUP_KEYS = 8
# The case and frame carry the strings, so their ring shakes them more than it moves the air.
SHAKE = 2.4

_KEPT_SHARE = 0.95
_MOST_MODES = 48
_LEAST_DRAFT_SHARE = 0.8  # of a stride's usual highest partial, that a draft must still reach
_KNEE_HZ = 700.0  # piano music's spectrum falls above this
# The strings answer without taking energy from the source, so their full answer would be too much.
# That goes most for the long strings with their many modes, and for those that are never damped.
_STRENGTH = (48, 72, 84, 96), (0.4, 0.93, 0.8, 0.4)  # keys, and the part that they give
_DUPLEX_KEYS = np.arange(66, 109)
_DUPLEX_LOWEST_HZ = 1200.0
_DUPLEX_CENTS = 60.0  # the most by which a dead end misses the partial that it is cut for


def sympathetic(preset: Preset, strings: Strings, rate: int) -> Modes:
    """Key by key, the modes that hold most of the energy that it would take up from piano music."""
    # A high partial takes up little, and would keep its whole bank from a lower rate.
    first_hz = strings.hz[strings.number == 1][strings.owner]
    top = np.where(2 * first_hz < resampling.top_hz(8), _top_hz(8, rate), _top_hz(4, rate))
    low = np.flatnonzero((strings.number == 1) | (strings.pole.imag.max(axis=1) < 2 * np.pi * top))
    pole, owner = strings.pole[low], strings.owner[low]
    strength = np.interp(strings.keys[owner, None], *_STRENGTH)
    peak = strength * preset.board.resonance * strings.reaction[low].real / (-2 * pole.real)
    damping, damper = strings.damping[low, None], strings.damper[owner, None]
    labels = {"owner": owner[:, None], "identity": strings.identities(Part.SYMPATHY)[low]}
    modes = band_passes(pole, peak, damping=damping, damper=damper, **labels)
    taken = (peak**2 * -pole.real).ravel() / (1 + (modes.hz / _KNEE_HZ) ** 4)
    order = np.lexsort((-taken, modes.owner))
    firsts = MOST_MODES * np.searchsorted(owner, np.arange(len(strings.keys)))
    have, slots = np.diff(firsts, append=len(order))[:, None], np.arange(_MOST_MODES)
    # Silent copies fill the run of modes that shares a key's damper.
    best, silent = order[firsts[:, None] + slots % have], slots >= have
    wanted = _KEPT_SHARE * np.add.reduceat(taken, firsts)[:, None]
    needed = 1 + np.sum(np.cumsum(taken[best], axis=1) < wanted, axis=1, keepdims=True)
    kept = slots // layout.DAMPER_MODES * layout.DAMPER_MODES < needed
    modes, partials = modes[best[kept]], best[kept] // MOST_MODES
    modes.gain[silent[kept]] = 0
    groups = (strings.keys[owner] - layout.LOWEST_KEY) // GROUP_KEYS
    modes.gain[:] *= _signs(np.bincount(partials, modes.gain.real, len(low)), groups)[partials]
    modes.size[:] = modes.gain.real * full_scale(preset)
    return modes


def _top_hz(stride: int, rate: int) -> float:
    """The highest partial for a stride. A draft gives up a few, if that halves its steps."""
    usual = resampling.top_hz(stride)
    if rate >= LOWEST_MODEL_RATE:
        return usual
    tops = [resampling.top_hz(each, rate) for each in resampling.STRIDES[1:]]
    return max((top for top in tops if _LEAST_DRAFT_SHARE * usual < top < usual), default=usual)


def _signs(gains: ArrayLike, groups: Whole) -> Real:
    """A sign for each partial, such that the gains of each group nearly cancel.

    Each key lies elsewhere on the board, so answers come in either sign, and the pedal does not
    make a note softer. A bank whose gains cancel is deaf above its modes, so a lower rate takes
    nothing from it.
    """
    gains, signs = np.asarray(gains), np.ones(len(groups))
    totals, chosen = [0.0] * layout.KEYS, []
    order = np.argsort(-np.abs(gains))[: np.count_nonzero(gains)]
    for gain, group in zip(gains[order].tolist(), groups[order].tolist(), strict=True):
        chosen.append(sign := -1 if gain * totals[group] > 0 else 1)
        totals[group] += sign * gain
    signs[order] = chosen
    return signs


def duplex(preset: Preset) -> Modes:
    """The treble strings' dead ends beyond the bridge. They have no dampers, and every blow rings
    them. Each is cut to sound about the lowest octave of its note that is short enough to ring."""
    pitch = first_partials_hz(preset, _DUPLEX_KEYS)[:, None]
    pitch = pitch * 2 ** np.ceil(np.log2(_DUPLEX_LOWEST_HZ / pitch)).clip(0)
    error, decay, sign = key_uniforms(preset, "duplex", _DUPLEX_KEYS, 3, 3).transpose(1, 0, 2)
    hz = pitch * 2 ** (_DUPLEX_CENTS * error / 1200)
    rate = 60 / DB_PER_NEPER / preset.strings.duplex_decay_s * 1.5**decay * np.sqrt(hz / 2000)
    level = preset.noises.amount * full_scale(preset)
    modes = band_passes(2j * np.pi * hz - rate, level * np.sign(sign) * 2000 / hz * 3 / rate)
    modes = modes.numbered(Part.DUPLEX)[np.argsort(-modes.pole.real.ravel())]
    return modes[modes.hz < resampling.top_hz(4)]
