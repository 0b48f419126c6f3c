"""A key's strings: stiff, mistuned, and coupled at the bridge in both polarisations."""

from dataclasses import dataclass

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import DB_PER_NEPER, TOP_HZ, Complex, Modes, Real
from gcnsynth.model.soundboard import Soundboard, radiation
from gcnsynth.model.tuning import first_partial_hz
from gcnsynth.preset import Preset

# Each string's share of the blow with the soft pedal down, for keys of one to three strings.
_SHIFTED = {1: [1.0], 2: [0.7, 0.3], 3: [0.5, 0.5, 0.0]}
_MOST_PARTIALS = 320
_UNLEVEL = 0.1  # how much a key's strings differ in the blow that they get
_NODE_FILL = 0.06
_SIDEWAYS_RADIATION = 0.45  # against vertical motion
_TUNER_SPREAD = 0.12  # of a unison's width, from key to key
_WIRE_SPREAD = 0.18  # of a string's mistuning, from partial to partial
_UNLIKE = 0.08, 0.15  # how much a key's strings differ in radiation, low and high
_UNLIKE_HZ = 1500.0  # above it, the strings of a key no longer act as if at one point


@dataclass(frozen=True)
class Unison:
    """The coupled modes of one key. Arrays are (partials, modes of each partial)."""

    key: int
    pole: Complex
    gain: Complex  # radiated sound for a unit impulse from the hammer
    shift: Complex
    read: Complex
    reaction: Complex  # force on the bridge for a unit impulse of force from other strings
    plain_gain: Real  # of each partial, were its strings as one and the bridge without resonances
    plain_decay: Real  # 1/s
    damping: Real
    damper: int
    impedance: float  # of all its strings together, kg/s
    compliance: float  # under a steady force at the hammer, mm/N
    give: float  # how much further they yield at full una corda, relative

    @property
    def hz(self) -> Real:
        """Each partial's frequency."""
        return np.asarray(self.pole.imag.mean(axis=1) / (2 * np.pi))

    def power(self, seconds: Real, partials: int) -> Real:
        """The mean square of the first partials at each time, after a unit impulse."""
        pole = self.pole[:partials] - 2j * np.pi * self.hz[:partials, None]
        motion = self.gain[:partials, None] @ np.exp(pole[:, :, None] * seconds)
        return np.asarray(np.abs(motion[:, 0]) ** 2 / 2)

    def modes(self) -> Modes:
        """Every mode, partial by partial."""
        others = {"shift": self.shift, "read": self.read, "damping": self.damping}
        return Modes.of(self.pole, self.gain, damper=self.damper, **others)


def unison(preset: Preset, board: Soundboard, key: int) -> Unison:
    """Solve one key. Two-stage decay and beating follow from the eigenvalues."""
    strings, hammer, chance = preset.strings, preset.hammer, dice(preset, "strings", key)
    count = 1 + (key >= strings.two_from_key) + (key >= strings.three_from_key)
    stiffness = strings.inharmonicity(key) * np.exp(0.02 * chance.normal())
    f0 = first_partial_hz(preset, key) / np.sqrt(1 + stiffness)
    impedance = float(strings.tension_n(key) / (2 * strings.length_m(key) * f0))

    n = np.arange(1.0, _MOST_PARTIALS + 1)
    hz = n * f0 * np.sqrt(1 + stiffness * n**2)
    detuned = hz[:, None] * 2 ** (_cents(preset, key, count) / 1200)
    # The felt is wide and the string's ends give, so no partial has a perfect node under it.
    node = np.sin(np.pi * n * hammer.strike_point(key))
    node = np.copysign(np.hypot(node, _NODE_FILL), node)
    modal_mass = impedance / (4 * f0)
    compliance = 1000 * np.sum((node / (2 * np.pi * hz)) ** 2) / (count * modal_mass)
    heard = np.logical_and.accumulate(detuned.max(axis=1) < TOP_HZ)
    n, hz, detuned, node = n[heard], hz[heard], detuned[heard], node[heard, None]
    at_bridge, radiated, touch = _directions(preset, key, count, hz)

    khz = hz / 1000
    loss = strings.loss_db_s(key) + khz * (
        strings.friction_db_s(key) + khz * strings.viscosity_db_s(key)
    )
    free = 2j * np.pi * detuned - loss[:, None] / DB_PER_NEPER
    load = 2 * impedance * f0 * board.admittance(key, hz)
    # A load that moved a partial by much of the way to the next would not be a small change.
    load /= np.hypot(1, np.abs(load) * count / (0.3 * f0))
    coupling = load[:, None, None] * at_bridge[:, :, None] * at_bridge[:, None, :]
    pole, shapes = np.linalg.eig(free[:, :, None] * np.eye(2 * count) - coupling)
    weights = np.linalg.inv(shapes)

    def seen(direction: Real | Complex) -> Complex:
        return np.asarray(np.einsum("ps,psm->pm", direction, shapes))

    def driven(direction: Real) -> Complex:
        return np.asarray(np.einsum("pms,ps->pm", weights, direction))

    blow, shifted = touch / count, touch * np.tile(_SHIFTED[count], 2)
    # A mode that cannot be heard still needs a scale for its state.
    sound = seen(radiated)
    sound = np.where(np.abs(sound) < 1e-5, 1e-5, sound)
    level = 4 * f0 * radiation(preset, key, hz)
    out = -1j * (level * (-1) ** n)[:, None] * sound
    displacement = -1000j * node * seen(blow) / (modal_mass * 2 * np.pi * hz[:, None])
    mean_load = 2 * count * impedance * f0 * board.mean_admittance(key, hz)

    damped = key <= preset.dampers.highest_key
    # Felt takes high partials away sooner than low ones.
    damping = 60 / DB_PER_NEPER / preset.dampers.decay_s(key) * np.sqrt(1 + (hz - hz[0]) / 1500)
    return Unison(
        key,
        pole,
        gain=out * node * driven(blow),
        shift=out * node * driven(shifted - blow),
        read=displacement / out,
        reaction=-2 * load[:, None] * seen(at_bridge) * driven(at_bridge),
        plain_gain=level * np.abs(node[:, 0]),
        plain_decay=loss / DB_PER_NEPER + mean_load,
        damping=np.broadcast_to(damped * damping[:, None], pole.shape),
        damper=layout.CHANNEL_KEY + key - layout.LOWEST_KEY if damped else layout.CHANNEL_ZERO,
        impedance=count * impedance,
        compliance=float(compliance),
        give=float(count * np.sum(np.square(_SHIFTED[count])) - 1),
    )


def _cents(preset: Preset, key: int, count: int) -> Real:
    """How far each string lies from each partial: all vertical motions, then all horizontal."""
    chance = dice(preset, "unison", key)
    spread = np.exp(_TUNER_SPREAD * chance.normal()) / max(count - 1, 1)
    tuned = chance.permutation(np.arange(count) + chance.uniform(-0.4, 0.4, count))
    # No two wires are alike, so each partial beats at a rate of its own.
    vertical = tuned - tuned.mean() + _WIRE_SPREAD * chance.normal(size=(_MOST_PARTIALS, count))
    vertical *= spread * preset.tuning.unison_width * preset.tuning.unison_cents(key)
    sideways = preset.strings.sideways_cents * chance.uniform(0.3, 1.7, vertical.shape)
    return np.hstack([vertical, vertical + sideways])


def _directions(preset: Preset, key: int, count: int, hz: Real) -> tuple[Real, Complex, Real]:
    """How much each motion of each string loads the bridge, radiates, and is struck.

    The bridge rocks as well as rises, in another way at each frequency, and the felt does not meet
    all strings alike. So the motions that hardly load the bridge are heard too, as the aftersound.
    """
    draws = dice(preset, "directions", key).normal(size=(len(hz), 5, count))
    rocking, felt, real, imaginary, turn = draws.transpose(1, 0, 2)
    level = np.ones_like(rocking)
    sideways = preset.strings.sideways_coupling * rocking[:, :1] * level
    unlike = np.interp(hz / (hz + _UNLIKE_HZ), [0, 1], _UNLIKE)[:, None] * (count > 1)
    radiated = 1 + unlike * (real + 1j * imaginary)
    radiated = np.hstack([radiated, _SIDEWAYS_RADIATION * np.exp(3j * turn[:, :1]) * level])
    struck = np.exp(_UNLEVEL * felt)
    struck /= struck.mean(axis=1, keepdims=True)
    tilt = preset.hammer.tilt(key)
    return np.hstack([level, sideways]), radiated, np.hstack([struck, tilt * struck])
