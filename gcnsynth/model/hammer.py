"""The felt hammers: what they feel of the strings, and what keeps their step stable."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gcnsynth import layout
from gcnsynth.model.modes import Complex, Modes, Real, Whole, identities
from gcnsynth.model.rng import key_normals
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset
from gcnsynth.tables import LOWEST_MODEL_RATE, Part

_MOST_PARTIALS = 68  # that the hammer feels; the rest of its bank goes to low partials in full
_STRING_MODES = layout.HAMMER_MODES - 1  # the last is the felt's creep
_RECOVERY = -400 + 200j  # 1/s, of felt that has given way
_SILENT = 1e-9  # a gain that no one hears
_STABILITY_MARGIN = 3.0
_HEARD_S = 0.2  # of a note that may be staccato
_MEZZO_FORTE_M_S = 2.5
_PLACE_BITS = 18  # more than any instrument's modes need


@dataclass(frozen=True)
class Felt:
    """The hammer of each key."""

    mass_kg: Real
    stiffness: Real  # N at 1 mm
    exponent: Real
    hysteresis_s_m: Real
    creep_s_kg: Real


def felt(preset: Preset, keys: Whole) -> Felt:
    """The hammers of these keys."""
    hammer = preset.hammer
    wear = np.exp(hammer.unevenness * key_normals(preset, "felt", keys))
    return Felt(
        hammer.mass_g(keys) / 1000,
        hammer.hardness * hammer.felt_n(keys) * wear,
        hammer.felt_exponent(keys),
        hammer.hysteresis_s_m(keys),
        hammer.creep_s_kg(keys),
    )


def speed_m_s(preset: Preset, velocity: ArrayLike) -> Real:
    """The hammer's speed at the string."""
    shaped = 127 * (np.asarray(velocity) / 127) ** preset.hammer.velocity_curve
    return preset.hammer.speed_m_s(shaped)


def split(strings: Strings, below_hz: float) -> tuple[Modes, Modes]:
    """The modes in the hammers' loops, and those that only follow their force.

    Low partials are felt with all their modes, so a restrike meets the string as it rings. For
    each higher one its strongest mode stands in: during a contact the others keep its phase.
    """
    owner, present = strings.owner, strings.present
    low = strings.pole.imag.max(axis=1) < 2 * np.pi * below_hz
    felt_count = np.bincount(owner, low).clip(1, _MOST_PARTIALS)
    felt = strings.number <= felt_count[owner]
    others = np.append(0, np.cumsum(strings.motions - 1))  # the modes that are no stand-ins
    so_far = others[1:] - others[:-1][strings.number == 1][owner]
    whole = felt & (so_far <= _STRING_MODES - felt_count[owner])
    partial = np.flatnonzero(felt & ~whole)
    yielding = strings.gain[partial] * strings.read[partial]
    strongest = np.abs(yielding).argmax(axis=1)
    read = strings.read.copy("K")
    read[partial, strongest] = yielding.sum(axis=1) / strings.gain[partial, strongest]
    is_felt = (present.T & whole).T
    is_felt[partial, strongest] = True
    # Without its shift, a stand-in still matches the modes that it stands for.
    strings = replace(strings, read=read, shift=strings.shift * whole[:, None])
    return strings.modes(is_felt), strings.modes(present & ~is_felt)


def creep(hammers: Felt, strings: Strings) -> Modes:
    """For each key, a silent mode in which the felt gives way under load, and then recovers.

    It makes the force fall more slowly than it rose. A symmetric pulse has holes in its spectrum,
    and the top keys, whose contact outlasts a period, would drop into them.
    """
    read, owner = 1000 * hammers.creep_s_kg / _SILENT, np.arange(len(strings.keys))
    labels = {"owner": owner, "identity": identities(Part.CREEP, strings.keys, 0)}
    return Modes.of(_RECOVERY, _SILENT + 0j, read=read, damper=strings.damper, **labels)


def task_fields(hammers: Felt, strings: Strings, felt_modes: Modes, rate: int) -> dict[str, Real]:
    """Each hammer's constants in its task record."""
    # An explicit step is stable while stiffness times the yield at half the rate is under one.
    lowest = min(rate, LOWEST_MODEL_RATE)
    z, yielding = np.exp(felt_modes.pole / lowest), felt_modes.gain * felt_modes.read
    starts = np.searchsorted(felt_modes.owner, np.arange(len(strings.keys)))
    each = yielding * z / (1 + z) * np.sin(np.angle(z) / 2)
    nyquist_yield = np.abs(np.add.reduceat(each, starts)) * (1 + strings.give) / lowest
    nyquist_yield += 1000 / (4 * hammers.mass_kg * lowest**2)
    nyquist_yield += 1000 * hammers.creep_s_kg / (2 * lowest)
    # The partials that the hammer does not feel are too fast to swing, and yield like a spring.
    unfelt = strings.compliance + np.add.reduceat(yielding / felt_modes.pole, starts).real
    return {
        "recoil": 1000 / (hammers.mass_kg * rate**2),
        "exponent": hammers.exponent - 1,
        "hysteresis": hammers.hysteresis_s_m * rate / 1000,
        "slack": np.maximum(_STABILITY_MARGIN * nyquist_yield, unfelt),
        "give": strings.give,
    }


def spectrum(hammers: Felt, owner: Whole, hz: Real, speed: float) -> Real:
    """A rough forecast of these keys' blows at these frequencies, for a speed in m/s."""
    power = hammers.exponent + 1
    squeeze_mm = (500 * power * hammers.mass_kg * speed**2 / hammers.stiffness) ** (1 / power)
    contact_s, impulse = 3.2e-3 * squeeze_mm / speed, 1.7 * hammers.mass_kg * speed
    return np.asarray(impulse[owner] / (1 + (hz * (1.4 * contact_s)[owner]) ** 2))


def amplitudes(hammers: Felt, modes: Modes, speed: float) -> Real:
    """The same of each mode's amplitude."""
    return np.asarray(spectrum(hammers, modes.owner, modes.hz, speed) * np.abs(modes.gain))


def energies(pole: Complex, amplitude: Real) -> Real:
    """The integral of each mode's square over a short note."""
    return np.asarray(amplitude**2 * np.minimum(-0.25 / pole.real, _HEARD_S / 2))


def longest_first(hammers: Felt, modes: Modes) -> Modes:
    """Each key's modes in the order in which they fall silent, so neighbours sleep together."""
    level = amplitudes(hammers, modes, _MEZZO_FORTE_M_S)
    energy = np.bincount(modes.owner, energies(modes.pole, level))
    level, floor = np.log(level + 1e-30), 0.5 * np.log(energy + 1e-60) - 12
    over = level - floor[modes.owner]
    ending = np.where(over > 0, over / modes.pole.real, -over)
    fraction = (ending / (1 + np.abs(ending)) + 1) / 2
    # NumPy sorts several times faster than it finds an order.
    ranks = ((modes.owner + fraction) * 2.0**36).astype(np.int64)
    return modes[np.sort(ranks << _PLACE_BITS | np.arange(len(ranks))) & (1 << _PLACE_BITS) - 1]
