"""A key's strings: stiff, mistuned, and coupled at the bridge in both polarisations."""

from dataclasses import dataclass

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import DB_PER_NEPER, TOP_HZ, Complex, Modes, Real, amplitude
from gcnsynth.model.soundboard import Soundboard
from gcnsynth.model.tuning import first_partial_hz
from gcnsynth.preset import Preset

PASCAL_PER_NEWTON = 0.004  # from bridge force to full scale, before the preset's own levels

# Each string's share of the blow with the soft pedal down, for keys of one to three strings.
_SHIFTED = {1: [1.0], 2: [0.7, 0.3], 3: [0.5, 0.5, 0.0]}
_MOST_PARTIALS = 320


@dataclass(frozen=True)
class Unison:
    """The coupled modes of one key. Arrays are (partials, modes of each partial)."""

    key: int
    pole: Complex
    gain: Complex  # radiated sound for a unit impulse from the hammer
    shift: Complex
    read: Complex
    reaction: Complex  # force on the bridge for a unit impulse of force from other strings
    damping: Real
    damper: int
    impedance: float  # of all its strings together, kg/s
    give: float  # how much further they yield at full una corda, relative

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

    spread = preset.tuning.unison_width * preset.tuning.unison_cents(key)
    cents = chance.permutation(np.arange(count) + chance.uniform(-0.4, 0.4, count))
    cents = spread * np.exp(0.25 * chance.normal()) * (cents - cents.mean()) / max(count - 1, 1)
    cents = np.append(cents, cents + strings.sideways_cents * chance.uniform(0.5, 1.5, count))
    n = np.arange(1.0, _MOST_PARTIALS + 1)
    hz = n * f0 * np.sqrt(1 + stiffness * n**2)
    heard = hz * 2 ** (cents.max() / 1200) < TOP_HZ
    n, hz = n[heard], hz[heard]

    khz = hz / 1000
    loss = strings.loss_db_s(key) + khz * (
        strings.friction_db_s(key) + khz * strings.viscosity_db_s(key)
    )
    free = 2j * np.pi * np.outer(hz, 2 ** (cents / 1200)) - loss[:, None] / DB_PER_NEPER
    at_bridge = np.repeat([1, strings.sideways_coupling], count)
    load = 2 * impedance * f0 * board.admittance(key, hz)
    # A load that moved a partial by much of the way to the next would not be a small change.
    load /= np.hypot(1, np.abs(load) * count / (0.3 * f0))
    matrix = free[:, :, None] * np.eye(2 * count) - load[:, None, None] * np.outer(
        at_bridge, at_bridge
    )
    pole, shapes = np.linalg.eig(matrix)
    weights = np.linalg.inv(shapes)

    blow, shifted = (
        np.kron([1, hammer.tilt], shares) for shares in (np.full(count, 1 / count), _SHIFTED[count])
    )
    # A mode that the bridge cannot hear still needs a scale for its state.
    bridge = at_bridge @ shapes
    bridge = np.where(np.abs(bridge) < 1e-5, 1e-5, bridge)
    # The felt is wide and the string's ends give, so no partial has a perfect node under it.
    node = np.sin(np.pi * n * hammer.strike_point(key))
    node = np.copysign(np.hypot(node, 0.03), node)[:, None]
    level = PASCAL_PER_NEWTON * board.radiation(hz) * amplitude(preset.board.voicing_db(key))
    out = -4j * f0 * (level * (-1) ** n)[:, None] * bridge
    modal_mass = impedance / (4 * f0)
    displacement = -1000j * node * (blow @ shapes) / (modal_mass * 2 * np.pi * hz[:, None])

    damped = key <= preset.dampers.highest_key
    # Felt takes high partials away sooner than low ones.
    damping = 60 / DB_PER_NEPER / preset.dampers.decay_s(key) * np.sqrt(1 + (hz - hz[0]) / 1500)
    return Unison(
        key,
        pole,
        gain=out * node * (weights @ blow),
        shift=out * node * (weights @ (shifted - blow)),
        read=displacement / out,
        reaction=-2 * load[:, None] * bridge * (weights @ at_bridge),
        damping=np.broadcast_to(damped * damping[:, None], pole.shape),
        damper=layout.CHANNEL_KEY + key - layout.LOWEST_KEY if damped else layout.CHANNEL_ZERO,
        impedance=count * impedance,
        give=float(count * np.sum(np.square(_SHIFTED[count])) - 1),
    )
