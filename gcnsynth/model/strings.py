"""The strings: stiff, mistuned, and coupled at the bridge in both polarisations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.model import corrections
from gcnsynth.model.coupling import coupled
from gcnsynth.model.modes import (
    DB_PER_NEPER,
    TOP_HZ,
    Complex,
    Gains,
    Modes,
    Real,
    Whole,
    identities,
    phasors,
)
from gcnsynth.model.rng import key_normals, key_uniforms, partial_normals
from gcnsynth.model.soundboard import Soundboard, radiation
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Preset
from gcnsynth.tables import MOST_PARTIALS, Part

MOST_MODES = 6  # of one partial: three strings, each moving vertically and sideways

_MODES = np.arange(MOST_MODES)[:, None]
# Each string's share of the blow with the soft pedal down, for keys of one to three strings.
_SHIFTED = np.array([[1.0, 0.0, 0.0], [0.7, 0.3, 0.0], [0.5, 0.5, 0.0]])
# The sideways motions are faint and last long, so they would be most of what is computed. Above
# this partial one string's stands for all, with their power.
_LAST_IN_FULL = 8
_UNLEVEL = 0.1  # how much a key's strings differ in the blow that they get
_NODE_FILL = 0.06
_SIDEWAYS_RADIATION = 0.45  # against vertical motion
_TUNER_SPREAD = 0.12  # of a unison's width, from key to key
_WIRE_SPREAD = 0.08  # of a string's mistuning, from partial to partial
_SIDEWAYS_SPREAD = 0.2  # of the polarisations' distance, in the same way
# Wound strings are less round than plain wire, so their polarisations lie further apart.
_WOUND_KEYS, _WOUND_SIDEWAYS = (42, 54), 1.7
_NARROWEST_CENTS = 1e-3  # no tuner does better, and the solver needs the strings apart
_LEAST_ROCKING = 0.02
_UNLIKE = 0.08, 0.15  # how much a key's strings differ in radiation, low and high
_UNLIKE_HZ = 1500.0  # above it, the strings of a key no longer act as if at one point


@dataclass(frozen=True)
class Strings:
    """The coupled modes of some keys. Partials lie key by key, each key's in rising order."""

    # For each key:
    keys: Whole
    count: Whole  # of its strings
    damper: Whole  # channel
    compliance: Real  # under a steady force at the hammer, mm/N
    give: Real  # how much further they yield at full una corda, relative
    # For each partial:
    owner: Whole  # the place of its key in `keys`
    number: Whole  # from 1
    hz: Real
    motions: Whole  # how many modes it has
    plain_gain: Real  # were its strings as one and the bridge without resonances
    plain_decay: Real  # 1/s
    damping: Real
    heard: Real  # its gain from the bridge to the output, once it is voiced
    # For each partial and each of `MOST_MODES`. Modes that a key lacks have no gain. These lie in
    # memory column by column, since NumPy is slow along short rows.
    pole: Complex
    gain: Gains  # radiated sound for a unit impulse from the hammer
    shift: Gains
    read: Gains
    reaction: Gains  # force on the bridge for a unit impulse of force from other strings
    rank: Whole  # by decay, slowest first: the solver's order changes with the settings

    @property
    def present(self) -> NDArray[np.bool]:
        """Which modes of each partial exist."""
        return (self.motions > _MODES).T

    def power(self, seconds: Real, partials: Whole) -> Real:
        """The mean square of these partials at each time, after a unit impulse."""
        pole = self.pole[partials] - 2j * np.pi * self.hz[partials, None]
        motion = self.gain[partials, None] @ np.exp(pole[:, :, None] * seconds)
        return np.asarray(np.abs(motion[:, 0]) ** 2 / 2)

    @cached_property
    def size(self) -> Real:
        """Of each partial. Its modes may nearly cancel, so they are scaled together."""
        return np.asarray(np.sqrt(np.sum(np.abs(self.gain) ** 2, axis=1, dtype=float)))

    def identities(self, part: Part) -> Whole:
        """Of each partial's modes."""
        return identities(part, self.keys[self.owner], self.number, self.rank.T).T

    def modes(self, chosen: NDArray[np.bool] | None = None) -> Modes:
        """The chosen modes, or all that exist, partial by partial."""
        places = np.flatnonzero(self.present if chosen is None else chosen)
        partial = places // MOST_MODES
        owner, places = (
            self.owner[partial],
            (places - MOST_MODES * partial) * len(self.hz) + partial,
        )
        gain, shift, read = (each.T.take(places) for each in (self.gain, self.shift, self.read))
        pole, identity = self.pole.T.take(places), self.identities(Part.STRING).T.take(places)
        damping, damper = self.damping[partial], self.damper[owner]
        return Modes(pole, gain, shift, read, damping, damper, owner, identity, self.size[partial])


def solve(board: Soundboard, keys: Whole) -> Strings:
    """Solve these rising keys. Two-stage decay and beating follow from the eigenvalues."""
    preset = board.preset
    strings = preset.strings
    count = 1 + (keys >= strings.two_from_key) + (keys >= strings.three_from_key)
    stiffness = strings.inharmonicity(keys) * np.exp(0.02 * key_normals(preset, "wire", keys))
    stiffness *= corrections.of_keys(preset, "inharmonicity", keys)
    f0 = first_partials_hz(preset, keys) / np.sqrt(1 + stiffness)
    impedance = strings.tension_n(keys) / (2 * strings.length_m(keys) * f0)
    modal_mass = impedance / (4 * f0)

    n = np.arange(1, MOST_PARTIALS + 1)
    hz = n * f0[:, None] * np.sqrt(1 + stiffness[:, None] * n**2)
    # The felt is wide and the string's ends give, so no partial has a perfect node under it.
    node = np.sin(np.pi * n * preset.hammer.strike_point(keys)[:, None])
    node = np.copysign(np.sqrt(node**2 + _NODE_FILL**2), node)
    compliance = 1000 * np.sum((node / (2 * np.pi * hz)) ** 2, axis=1) / (count * modal_mass)
    steps, spread = _unisons(preset, keys, count)
    heard = hz * 2 ** ((2 * spread[:, None] + 4 * strings.sideways_cents) / 1200) < TOP_HZ
    heard[:, 0] = True
    owner, number = np.nonzero(heard)
    number, hz, node, key = number + 1, hz[heard], node[heard], keys[owner]

    khz = hz / 1000
    loss = strings.friction_db_s(keys)[owner] + khz * strings.viscosity_db_s(keys)[owner]
    haste = corrections.of_partials(preset, "partials_decay", key, number)
    loss = haste * (strings.loss_db_s(keys)[owner] + khz * loss) / DB_PER_NEPER
    wire, oval = partial_normals(preset, "wire", key, number, 6).reshape(2, 3, -1)
    # No two wires are alike, so each partial beats at a rate of its own.
    cents = spread[owner] * (steps.T.take(owner, axis=1) + _WIRE_SPREAD * wire)
    apart = strings.sideways_cents * (1 + _SIDEWAYS_SPREAD * oval.clip(-2, 2))
    apart *= np.interp(key, _WOUND_KEYS, [_WOUND_SIDEWAYS, 1])
    free = np.empty((2, *cents.shape), complex)
    free.real, free.imag = -loss, 2 * np.pi * hz * np.exp2(np.array([cents, cents + apart]) / 1200)
    per_admittance = haste * 2 * (impedance * f0)[owner]
    load = per_admittance * board.admittance(key, hz)
    # A load that moved a partial by much of the way to the next would not be a small change.
    load /= np.hypot(1, np.abs(load) * (count / (0.3 * f0))[owner])
    directions = _directions(preset, key, number, count[owner], hz)
    vertical = count[owner]
    sideways = np.where(number > _LAST_IN_FULL, 1, vertical)
    directions[2:, 1] *= np.sqrt(vertical / sideways, dtype=np.float32)
    pole, (at_bridge, sound, blow, shifted) = _project(free, load, directions, vertical, sideways)

    # A mode that cannot be heard still needs a scale for its state.
    present = vertical + sideways > _MODES
    sound[np.abs(sound) < 1e-5] = 1e-5
    level = 4 * f0[owner] * radiation(preset, key, hz, hz[number == 1][owner])
    out = sound * (-1j * level * (1 - 2 * (number & 1)) * node).astype(np.complex64)
    displacement = -1j * (1000 * node**2 / (modal_mass[owner] * 2 * np.pi * hz)).astype(np.float32)
    damped = keys <= preset.dampers.highest_key
    damped_s = preset.dampers.decay_s(keys) * corrections.of_keys(preset, "damper", keys)
    # Felt takes high partials away sooner than low ones.
    damping = (damped * 60 / DB_PER_NEPER / damped_s)[owner]
    damping *= np.sqrt(1 + (hz - hz[number == 1][owner]) / 1500)
    return Strings(
        keys,
        count,
        np.where(damped, layout.CHANNEL_KEY + keys - layout.LOWEST_KEY, layout.CHANNEL_ZERO),
        compliance,
        give=count * np.sum(_SHIFTED**2, axis=1)[count - 1] - 1,
        owner=owner,
        number=number,
        hz=hz,
        motions=vertical + sideways,
        plain_gain=level * np.abs(node),
        plain_decay=loss + count[owner] * per_admittance * board.mean_admittance(key, hz),
        damping=damping,
        heard=np.ones(len(hz)),
        pole=np.where(present, pole, pole[0]).T,
        gain=(out * blow).T,
        shift=(out * (shifted - blow)).T,
        read=(displacement * blow / out).T,
        reaction=(-2 * load.astype(np.complex64) * at_bridge * at_bridge).T,
        rank=_ranks(np.where(present, -pole.real, np.inf)).T,
    )


def _ranks(values: Real) -> Whole:
    """The place of each value in its column, were that sorted."""
    ranks = np.zeros(values.shape, np.int8)
    for row, own in enumerate(values):
        ranks[:row] += own < values[:row]
        ranks[row + 1 :] += own <= values[row + 1 :]
    return ranks.astype(np.int64)


def _unisons(preset: Preset, keys: Whole, count: Whole) -> tuple[Real, Real]:
    """Where the tuner has left each of three strings, in steps, and each key's step in cents."""
    exists = np.arange(3) < count[:, None]
    order, error = key_uniforms(preset, "unison", keys, 2, 3).transpose(1, 0, 2)
    tuned = (np.argsort(order - 3 * exists, axis=1) + 0.4 * error) * exists
    cents = preset.tuning.unison_width * preset.tuning.unison_cents(keys)
    cents = cents * np.exp(_TUNER_SPREAD * key_normals(preset, "tuner", keys))
    step = np.maximum(cents, _NARROWEST_CENTS) / np.maximum(count - 1, 1)
    return tuned - (tuned.sum(axis=1) / count)[:, None], step


def _directions(preset: Preset, key: Whole, number: Whole, count: Whole, hz: Real) -> Gains:
    """How much each motion loads the bridge, radiates, is struck, and is struck una corda.

    The bridge rocks as well as rises, in another way at each frequency, and the felt does not meet
    all strings alike. So the motions that hardly load the bridge are heard too, as the aftersound.
    The result is (those four, polarisations, strings, partials).
    """
    draws = partial_normals(preset, "directions", key, number, 11)
    felt, real, imaginary, (rocking, turn) = np.split(draws, [3, 6, 9])
    directions = np.empty((4, 2, 3, len(hz)), np.complex64)
    at_bridge, radiated, blow, shifted = directions
    rocking = np.sign(rocking) * np.sqrt(rocking**2 + _LEAST_ROCKING**2)
    at_bridge[0], at_bridge[1] = 1, preset.strings.sideways_coupling * rocking
    unlike = np.interp(hz / (hz + _UNLIKE_HZ), [0, 1], _UNLIKE) * (count > 1)
    radiated[0].real, radiated[0].imag = 1 + unlike * real, unlike * imaginary
    radiated[1] = _SIDEWAYS_RADIATION * phasors(3 * turn / (2 * np.pi))
    struck = np.exp(_UNLEVEL * felt) * (_MODES[:3] < count)
    struck /= struck.sum(axis=0)
    tilt = preset.hammer.tilt(key)
    blow[:] = struck, struck * tilt
    struck *= count * _SHIFTED.T.take(count - 1, axis=1)
    shifted[:] = struck, struck * tilt
    return directions


def _project(
    free: Complex, load: Complex, directions: Gains, vertical: Whole, sideways: Whole
) -> tuple[Complex, Gains]:
    """The poles, and each direction as the modes see it: (directions, modes, partials).

    Each partial has so many motions in the two polarisations.
    """
    pole = np.zeros((MOST_MODES, len(load)), complex)
    seen = np.zeros((4, MOST_MODES, len(load)), np.complex64)
    for strings, swaying in (1, 1), (2, 1), (2, 2), (3, 1), (3, 3):
        own = np.flatnonzero((vertical == strings) & (sideways == swaying))
        motions = strings + swaying
        if len(own):
            along = directions[:, :, :strings].take(own, 3).reshape(4, 2 * strings, -1)[:, :motions]
            poles = free[:, :strings].take(own, 2).reshape(2 * strings, -1)[:motions]
            poles, shapes = coupled(poles.T, load[own], along[0].real.T)
            pole[:motions, own], shapes = poles.T, shapes.transpose(1, 2, 0)
            for direction, into in zip(along, seen, strict=True):
                into[:motions, own] = sum(map(np.multiply, direction, shapes))
    return pole, seen
