"""The strings: stiff, mistuned, and coupled at the bridge in both polarisations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.model import corrections
from gcnsynth.model.coupling import coupled
from gcnsynth.model.modes import DB_PER_NEPER, TOP_HZ, Complex, Modes, Real, Whole, identities
from gcnsynth.model.rng import key_normals, key_uniforms, partial_normals
from gcnsynth.model.soundboard import Soundboard, radiation
from gcnsynth.model.tuning import first_partials_hz
from gcnsynth.preset import Preset
from gcnsynth.tables import Part

MOST_MODES = 6  # of one partial: three strings, each moving vertically and sideways

# Each string's share of the blow with the soft pedal down, for keys of one to three strings.
_SHIFTED = np.array([[1.0, 0.0, 0.0], [0.7, 0.3, 0.0], [0.5, 0.5, 0.0]])
_MOST_PARTIALS = 320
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
    plain_gain: Real  # were its strings as one and the bridge without resonances
    plain_decay: Real  # 1/s
    damping: Real
    # For each partial and each of `MOST_MODES`. Modes that a key lacks have no gain.
    pole: Complex
    gain: Complex  # radiated sound for a unit impulse from the hammer
    shift: Complex
    read: Complex
    reaction: Complex  # force on the bridge for a unit impulse of force from other strings
    rank: Whole  # by decay, slowest first: the solver's order changes with the settings

    @property
    def present(self) -> NDArray[np.bool]:
        """Which modes of each partial exist."""
        return np.arange(MOST_MODES) < 2 * self.count[self.owner, None]

    def power(self, seconds: Real, partials: Whole) -> Real:
        """The mean square of these partials at each time, after a unit impulse."""
        pole = self.pole[partials] - 2j * np.pi * self.hz[partials, None]
        motion = self.gain[partials, None] @ np.exp(pole[:, :, None] * seconds)
        return np.asarray(np.abs(motion[:, 0]) ** 2 / 2)

    def identities(self, part: Part) -> Whole:
        """Of each partial's modes."""
        return identities(part, self.keys[self.owner, None], self.number[:, None], self.rank)

    def modes(self, chosen: NDArray[np.bool] | None = None) -> Modes:
        """The chosen modes, or all that exist, partial by partial."""
        places = np.flatnonzero(self.present if chosen is None else chosen)
        partial = places // MOST_MODES
        owner = self.owner[partial]
        each = (array.take(places) for array in (self.pole, self.gain, self.shift, self.read))
        pole, gain, shift, read = each
        damping, damper = self.damping[partial], self.damper[owner]
        # A partial's modes may nearly cancel, so they are scaled together.
        size = np.sqrt(np.vecdot(self.gain, self.gain).real)[partial]
        identity = self.identities(Part.STRING).take(places)
        return Modes(pole, gain, shift, read, damping, damper, owner, identity, size)


def solve(board: Soundboard, keys: Whole) -> Strings:
    """Solve these keys. Two-stage decay and beating follow from the eigenvalues."""
    preset = board.preset
    strings = preset.strings
    count = 1 + (keys >= strings.two_from_key) + (keys >= strings.three_from_key)
    stiffness = strings.inharmonicity(keys) * np.exp(0.02 * key_normals(preset, "wire", keys))
    stiffness *= corrections.of_keys(preset, "inharmonicity", keys)
    f0 = first_partials_hz(preset, keys) / np.sqrt(1 + stiffness)
    impedance = strings.tension_n(keys) / (2 * strings.length_m(keys) * f0)
    modal_mass = impedance / (4 * f0)

    n = np.arange(1, _MOST_PARTIALS + 1)
    hz = n * f0[:, None] * np.sqrt(1 + stiffness[:, None] * n**2)
    # The felt is wide and the string's ends give, so no partial has a perfect node under it.
    node = np.sin(np.pi * n * preset.hammer.strike_point(keys)[:, None])
    node = np.copysign(np.hypot(node, _NODE_FILL), node)
    compliance = 1000 * np.sum((node / (2 * np.pi * hz)) ** 2, axis=1) / (count * modal_mass)
    vertical, spread = _unisons(preset, keys, count)
    heard = hz * 2 ** ((2 * spread[:, None] + 4 * strings.sideways_cents) / 1200) < TOP_HZ
    heard[:, 0] = True
    owner, number = np.nonzero(heard)
    number, hz, node, key = number + 1, hz[heard], node[heard], keys[owner]

    khz = hz / 1000
    loss = strings.friction_db_s(keys)[owner] + khz * strings.viscosity_db_s(keys)[owner]
    haste = corrections.of_partials(preset, "partials_decay", key, number)
    loss = haste * (strings.loss_db_s(keys)[owner] + khz * loss) / DB_PER_NEPER
    wire, sideways = partial_normals(preset, "wire", key, number, 2, 3).transpose(1, 2, 0)
    # No two wires are alike, so each partial beats at a rate of its own.
    cents = spread[owner] * (vertical[owner].T + _WIRE_SPREAD * wire)
    apart = strings.sideways_cents * (1 + _SIDEWAYS_SPREAD * sideways.clip(-2, 2))
    apart *= np.interp(key, _WOUND_KEYS, [_WOUND_SIDEWAYS, 1])
    cents = np.array([cents, cents + apart]).transpose(2, 0, 1)
    free = 2j * np.pi * hz[:, None, None] * np.exp2(cents / 1200) - loss[:, None, None]
    per_admittance = haste * 2 * (impedance * f0)[owner]
    load = per_admittance * board.admittance(key, hz)
    # A load that moved a partial by much of the way to the next would not be a small change.
    load /= np.hypot(1, np.abs(load) * (count / (0.3 * f0))[owner])
    directions = _directions(preset, key, number, count[owner], hz)
    pole, (at_bridge, sound, blow, shifted) = _project(free, load, directions, count[owner])

    # A mode that cannot be heard still needs a scale for its state.
    present = np.arange(MOST_MODES) < 2 * count[owner, None]
    sound = np.where(np.abs(sound) < 1e-5, 1e-5, sound)
    level = 4 * f0[owner] * radiation(preset, key, hz, hz[number == 1][owner])
    out = sound * (-1j * level * (1 - 2 * (number % 2)))[:, None]
    displacement = -1000j * node / (modal_mass[owner] * 2 * np.pi * hz)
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
        plain_gain=level * np.abs(node),
        plain_decay=loss + count[owner] * per_admittance * board.mean_admittance(key, hz),
        damping=damping,
        pole=np.where(present, pole, pole[:, :1]),
        gain=out * blow * node[:, None],
        shift=out * (shifted - blow) * node[:, None],
        read=displacement[:, None] * blow / out,
        reaction=-2 * load[:, None] * at_bridge**2,
        rank=np.where(present, -pole.real, np.inf).argsort(axis=1).argsort(axis=1),
    )


def _unisons(preset: Preset, keys: Whole, count: Whole) -> tuple[Real, Real]:
    """Where the tuner has left each of three strings, in steps, and each key's step in cents."""
    exists = np.arange(3) < count[:, None]
    order, error = key_uniforms(preset, "unison", keys, 2, 3).transpose(1, 0, 2)
    tuned = (np.argsort(order - 3 * exists, axis=1) + 0.4 * error) * exists
    cents = preset.tuning.unison_width * preset.tuning.unison_cents(keys)
    cents = cents * np.exp(_TUNER_SPREAD * key_normals(preset, "tuner", keys))
    step = np.maximum(cents, _NARROWEST_CENTS) / np.maximum(count - 1, 1)
    return tuned - (tuned.sum(axis=1) / count)[:, None], step


def _directions(preset: Preset, key: Whole, number: Whole, count: Whole, hz: Real) -> Complex:
    """How much each motion loads the bridge, radiates, is struck, and is struck una corda.

    The bridge rocks as well as rises, in another way at each frequency, and the felt does not meet
    all strings alike. So the motions that hardly load the bridge are heard too, as the aftersound.
    The result is (partials, those four, polarisations, strings).
    """
    draws = partial_normals(preset, "directions", key, number, 11)
    felt, real, imaginary, (rocking, turn) = *np.split(draws[:, :9], 3, axis=1), draws[:, 9:].T
    directions = np.ones((len(hz), 4, 2, 3), complex)
    at_bridge, radiated, blow, shifted = directions.transpose(1, 2, 0, 3)
    at_bridge[1] = preset.strings.sideways_coupling * np.hypot(rocking, _LEAST_ROCKING)[:, None]
    at_bridge[1] *= np.sign(rocking)[:, None]
    unlike = np.interp(hz / (hz + _UNLIKE_HZ), [0, 1], _UNLIKE) * (count > 1)
    radiated[0] += unlike[:, None] * (real + 1j * imaginary)
    radiated[1] = _SIDEWAYS_RADIATION * np.exp(3j * turn)[:, None]
    struck = np.exp(_UNLEVEL * felt) * (np.arange(3) < count[:, None])
    struck /= struck.sum(axis=1, keepdims=True)
    blow[0], shifted[0] = struck, struck * count[:, None] * _SHIFTED[count - 1]
    directions[:, 2:, 1] = directions[:, 2:, 0] * preset.hammer.tilt(key)[:, None, None]
    return directions


def _project(
    free: Complex, load: Complex, directions: Complex, count: Whole
) -> tuple[Complex, Complex]:
    """The poles, and each direction as the modes see it: (directions, partials, modes)."""
    pole = np.zeros((len(load), MOST_MODES), complex)
    seen = np.zeros((len(load), 4, MOST_MODES), complex)
    for strings in set(count.tolist()):
        own, motions = np.flatnonzero(count == strings), 2 * strings
        along = directions[own, :, :, :strings].reshape(-1, 4, motions)
        poles = free[own, :, :strings].reshape(-1, motions)
        pole[own, :motions], shapes = coupled(poles, load[own], along[:, 0].real)
        seen[own, :, :motions] = along @ shapes
    return pole, seen.transpose(1, 0, 2)
