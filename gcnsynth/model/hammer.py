"""The felt hammer: what it feels of the strings, and what keeps its step stable."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Modes, Real
from gcnsynth.model.strings import Unison
from gcnsynth.preset import Preset
from gcnsynth.tables import LOWEST_MODEL_RATE

_MOST_PARTIALS = 68  # that the hammer feels; the rest of its bank goes to low partials in full
_STRING_MODES = layout.HAMMER_MODES - 1  # the last is the felt's creep
_RECOVERY = -400 + 200j  # 1/s, of felt that has given way
_SILENT = 1e-9  # a gain that no one hears
_STABILITY_MARGIN = 3.0
_HEARD_S = 0.2  # of a note that may be staccato


@dataclass(frozen=True)
class Felt:
    """One key's hammer."""

    mass_kg: float
    stiffness: float  # N at 1 mm
    exponent: float
    hysteresis_s_m: float
    creep_s_kg: float


def felt(preset: Preset, key: int) -> Felt:
    """The hammer of a key."""
    hammer = preset.hammer
    wear = np.exp(hammer.unevenness * dice(preset, "felt", key).normal())
    return Felt(
        float(hammer.mass_g(key)) / 1000,
        float(hammer.hardness * hammer.felt_n(key) * wear),
        float(hammer.felt_exponent(key)),
        float(hammer.hysteresis_s_m(key)),
        float(hammer.creep_s_kg(key)),
    )


def speed_m_s(preset: Preset, velocity: ArrayLike) -> Real:
    """The hammer's speed at the string."""
    shaped = 127 * (np.asarray(velocity) / 127) ** preset.hammer.velocity_curve
    return preset.hammer.speed_m_s(shaped)


def split(strings: Unison, below_hz: float) -> tuple[Modes, Modes]:
    """The modes in the hammer's loop, and those that only follow its force.

    Low partials are felt with all their modes, so a restrike meets the string as it rings. For
    each higher one its strongest mode stands in: during a contact the others keep its phase.
    """
    partials, each = strings.pole.shape
    felt_count = int(
        np.clip(np.sum(strings.pole.imag.max(1) < 2 * np.pi * below_hz), 1, _MOST_PARTIALS)
    )
    whole = min(felt_count, (_STRING_MODES - felt_count) // (each - 1))
    yielding = strings.gain * strings.read
    partial = np.arange(whole, felt_count)
    strongest = np.abs(yielding[partial]).argmax(axis=1)
    read, shift = strings.read.copy(), strings.shift.copy()
    read[partial, strongest] = yielding[partial].sum(axis=1) / strings.gain[partial, strongest]
    shift[whole:] = 0  # or a stand-in would no longer match the modes that it stands for
    is_felt = np.zeros((partials, each), bool)
    is_felt[:whole] = is_felt[partial, strongest] = True
    modes = replace(strings, read=read, shift=shift).modes()
    return modes[is_felt.ravel()], modes[~is_felt.ravel()]


def creep(hammer: Felt, damper: int) -> Modes:
    """A silent mode in which the felt gives way under load, and recovers after the blow.

    It makes the force fall more slowly than it rose. A symmetric pulse has holes in its spectrum,
    and the top keys, whose contact outlasts a period, would drop into them.
    """
    return Modes.of(_RECOVERY, _SILENT + 0j, read=1000 * hammer.creep_s_kg / _SILENT, damper=damper)


def task_fields(hammer: Felt, strings: Unison, felt_modes: Modes, rate: int) -> dict[str, float]:
    """The hammer's constants in a task record."""
    # An explicit step is stable while stiffness times the yield at half the rate is under one.
    z = np.exp(felt_modes.pole / LOWEST_MODEL_RATE)
    each = felt_modes.gain * felt_modes.read * z / (1 + z)
    nyquist_yield = np.abs(each @ np.sin(np.angle(z) / 2)) * (1 + strings.give) / LOWEST_MODEL_RATE
    nyquist_yield += 1000 / (4 * hammer.mass_kg * LOWEST_MODEL_RATE**2)
    nyquist_yield += 1000 * hammer.creep_s_kg / (2 * LOWEST_MODEL_RATE)
    # The partials that the hammer does not feel are too fast to swing, and yield like a spring.
    unfelt = strings.compliance + np.sum(felt_modes.gain * felt_modes.read / felt_modes.pole).real
    return {
        "recoil": 1000 / (hammer.mass_kg * rate**2),
        "exponent": hammer.exponent - 1,
        "hysteresis": hammer.hysteresis_s_m * rate / 1000,
        "slack": float(max(_STABILITY_MARGIN * nyquist_yield, unfelt)),
        "give": strings.give,
    }


def amplitudes(hammer: Felt, modes: Modes, speed: ArrayLike) -> Real:
    """A rough forecast of each mode's amplitude, for each speed in m/s."""
    speed = np.asarray(speed)[..., None]
    power = hammer.exponent + 1
    squeeze_mm = (500 * power * hammer.mass_kg * speed**2 / hammer.stiffness) ** (1 / power)
    contact_s = 3.2e-3 * squeeze_mm / speed
    impulse = 1.7 * hammer.mass_kg * speed / (1 + (1.4 * modes.hz * contact_s) ** 2)
    return np.asarray(impulse * np.abs(modes.gain))


def energy(hammer: Felt, modes: Modes, speed: ArrayLike) -> Real:
    """A rough forecast of the integral of a short note's square, for each speed."""
    lasting = np.minimum(-0.5 / modes.pole.real, _HEARD_S)
    return np.asarray(amplitudes(hammer, modes, speed) ** 2 @ lasting / 2)


def longest_first(hammer: Felt, modes: Modes) -> Modes:
    """Modes in the order in which they fall silent, so that neighbours can sleep together."""
    level = np.log(amplitudes(hammer, modes, 2.5) + 1e-30)
    floor = 0.5 * np.log(energy(hammer, modes, 2.5)) - 12
    over = level - floor
    return modes[np.argsort(np.where(over > 0, over / modes.pole.real, -over), kind="stable")]
