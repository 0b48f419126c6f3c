"""The settings that the fit moves, as curves with few points."""

from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from gcnsynth.fit.surrogate import Part
from gcnsynth.model.modes import Real
from gcnsynth.preset import Curve, Preset
from gcnsynth.preset.schema import RULES

_OCTAVES = 21, 33, 45, 57, 69, 81, 93, 108
_REGISTERS = 21, 45, 66, 87, 108
_NOISE_HZ = 60, 150, 400, 1000, 2500, 6000
_RADIATION_HZ = 30, 62, 80, 140, 280, 560, 1100, 2200, 4400, 8800, 16000


@dataclass(frozen=True)
class Parameter:
    """One setting. Its values are counted in steps, each a change that is just worth making."""

    name: str
    places: tuple[int, ...]  # none for a plain number
    step: float  # of the logarithm, for a setting that cannot be zero
    parts: Part = Part.LEVELS
    limits: tuple[float, float] | None = None  # what pianos have, if the preset allows far more

    @property
    def size(self) -> int:
        """How many points it has."""
        return max(1, len(self.places))

    @property
    def by_key(self) -> bool:
        """Whether it runs along the keyboard, so that a key depends only on its own value."""
        return RULES[self.name].axis == "key"

    @property
    def bounds(self) -> Real:
        """The least and the most, in steps."""
        rule = RULES[self.name]
        return self.steps(np.array(self.limits or (rule.low, rule.high), float))

    def read(self, preset: Preset) -> Real:
        """Its points, in steps."""
        value = attrgetter(self.name)(preset)
        return self.steps(value(self.places) if self.places else np.array([value]))

    def write(self, preset: Preset, steps: Real, digits: int = 12) -> Preset:
        """The preset with these points."""
        rule, (section, name) = RULES[self.name], self.name.split(".")
        values = np.exp(steps * self.step) if rule.low > 0 else steps * self.step
        rounded = [float(f"{value:.{digits}g}") for value in values]
        setting: object = rounded[0]
        if rule.axis:
            setting = Curve(tuple(zip(self.places, rounded, strict=True)), rule.axis, rule.low > 0)
        return replace(preset, **{section: replace(getattr(preset, section), **{name: setting})})

    def shares(self, keys: Real) -> Real:
        """How much each point counts at each key, as (keys, points)."""
        return np.transpose([np.interp(keys, self.places, one) for one in np.eye(len(self.places))])

    def stiffness(self) -> Real:
        """The quadratic cost of moving its points: little for a shift, and most for a kink."""
        points = np.eye(self.size)
        slopes, bends = np.diff(points, axis=0), np.diff(points, 2, axis=0)
        return np.asarray(0.1 * points + slopes.T @ slopes + bends.T @ bends)

    def steps(self, values: Real) -> Real:
        """Values of the setting, in steps."""
        return np.asarray((np.log(values) if RULES[self.name].low > 0 else values) / self.step)


PARAMETERS = (
    Parameter("tuning.unison_cents", _REGISTERS, 0.4, Part.STRINGS, (0.15, 3)),
    Parameter("strings.loss_db_s", _REGISTERS, 0.25, Part.STRINGS, (0.6, 40)),
    Parameter("strings.friction_db_s", _REGISTERS, 0.25, Part.STRINGS),
    Parameter("strings.viscosity_db_s", _REGISTERS, 0.25, Part.STRINGS, (0.1, 20)),
    Parameter("strings.sideways_cents", (), 0.3, Part.STRINGS, (0.1, 0.5)),
    Parameter("strings.sideways_coupling", (), 0.25, Part.STRINGS, (0.05, 0.35)),
    Parameter("hammer.tilt", _REGISTERS, 0.3, Part.STRINGS, (0.02, 0.3)),
    Parameter("hammer.strike_point", _REGISTERS, 0.015, Part.STRINGS | Part.HAMMER, (0.05, 0.16)),
    Parameter("hammer.mass_g", _REGISTERS, 0.08, Part.HAMMER),
    Parameter("hammer.felt_n", _OCTAVES, 0.3, Part.HAMMER),
    Parameter("hammer.felt_exponent", _REGISTERS, 0.08, Part.HAMMER, (2, 4.5)),
    Parameter("board.admittance_s_kg", (60, 150, 400, 1000, 2500, 6000), 0.2, Part.STRINGS),
    Parameter("board.mobility", _OCTAVES, 0.15, Part.STRINGS),
    Parameter("board.direct", (), 0.05, Part.STRINGS, (0.06, 0.9)),
    Parameter("board.ripple", _REGISTERS, 0.15, Part.STRINGS, (0.45, 1.5)),
    Parameter("board.radiation_db", _RADIATION_HZ, 1.5),
    Parameter("board.bass_bridge_db", (80, 200, 500, 1200, 2500, 7000), 2.0),
    Parameter("board.brightness_db", _OCTAVES, 0.7),
    Parameter("board.voicing_db", _OCTAVES, 2.5),
    Parameter("noises.knock_db", _REGISTERS, 2.5),
    Parameter("noises.knock_shape_db", _NOISE_HZ, 2.5),
    Parameter("noises.knock_brightness_db", _REGISTERS, 1.0),
    Parameter("noises.body_db", _REGISTERS, 2.5),
    Parameter("noises.frame_db", _REGISTERS, 2.5),
    Parameter("noises.body_shape_db", _NOISE_HZ, 2.5),
    Parameter("noises.body_decay_s", (100, 600, 4000), 0.15, limits=(0.1, 2.3)),
)
