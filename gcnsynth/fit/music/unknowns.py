"""What a fit to music moves, as one vector: settings, corrections, and the level of each take."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import attrgetter

import numpy as np
from scipy import linalg

from gcnsynth.fit.music.medley import BANDS_HZ
from gcnsynth.fit.parameters import Parameter
from gcnsynth.model.modes import Real, Whole
from gcnsynth.model.piano import strung
from gcnsynth.preset import Preset
from gcnsynth.preset.corrections import FIELDS, Correction
from gcnsynth.preset.schema import RULES


class Reach(Enum):
    """Which cells a point of a setting's curve has a say in."""

    ALL = auto()  # a plain number, or a curve that moves as a whole
    STRINGS = auto()  # those that its keys' or its velocities' partials own
    BLOWS = auto()  # those that follow its keys' blows
    BANDS = auto()  # those near its frequency
    KNOWN = auto()  # the slope needs no rendering
    ROOM = auto()  # nor does this, but a change redraws the echoes, so the last passes keep it


@dataclass(frozen=True)
class Setting:
    """A step is a change that is just worth making, of the logarithm if it cannot be zero."""

    name: str
    step: float
    reach: Reach
    span: tuple[float, float]  # the most steps down and up from the start
    like: tuple[str, ...] = ()  # the settings whose trials give this one's slope too


# The distance rewards a sound that is smooth, and full between its partials, more than the ear
# does. So the spans are short towards fewer beats, less aftersound and more noise.
SETTINGS = (
    Setting("board.voicing_db", 2.0, Reach.KNOWN, (8, 8)),
    Setting("board.radiation_db", 2.5, Reach.KNOWN, (10, 6)),
    Setting("board.bass_bridge_db", 1.5, Reach.KNOWN, (6, 6)),
    Setting("board.brightness_db", 0.7, Reach.KNOWN, (6, 6)),
    Setting("hammer.speed_m_s", 0.1, Reach.STRINGS, (7, 7)),
    Setting("hammer.felt_n", 0.3, Reach.STRINGS, (6, 6)),
    Setting("hammer.felt_exponent", 0.05, Reach.STRINGS, (2, 5)),
    Setting("hammer.mass_g", 0.1, Reach.STRINGS, (4, 3)),
    Setting("hammer.strike_point", 0.02, Reach.STRINGS, (6, 6)),
    Setting("hammer.tilt", 0.2, Reach.STRINGS, (1, 2)),
    Setting("tuning.unison_cents", 0.3, Reach.STRINGS, (0.5, 8)),
    Setting("strings.loss_db_s", 0.12, Reach.KNOWN, (4, 4)),
    Setting("strings.friction_db_s", 0.2, Reach.KNOWN, (3, 5)),
    Setting("strings.viscosity_db_s", 0.25, Reach.KNOWN, (2, 5)),
    Setting("strings.phantom_db", 2.0, Reach.BLOWS, (4, 2)),
    Setting("board.admittance_s_kg", 0.12, Reach.KNOWN, (3, 6)),
    Setting("board.mobility", 0.12, Reach.KNOWN, (2, 6)),
    Setting("board.ripple", 0.15, Reach.STRINGS, (1.5, 2)),
    Setting("board.resonance", 0.25, Reach.ALL, (1.5, 2)),
    Setting("dampers.decay_s", 0.3, Reach.KNOWN, (2, 5)),
    Setting("dampers.fall_s", 0.4, Reach.ALL, (2, 3)),
    Setting("noises.knock_db", 2.5, Reach.BLOWS, (4, 2.5)),
    Setting("noises.knock_shape_db", 2.5, Reach.BANDS, (4, 2), ("noises.knock_db",)),
    Setting("noises.body_db", 2.5, Reach.BLOWS, (4, 2)),
    Setting("noises.frame_db", 2.5, Reach.BLOWS, (4, 2)),
    Setting(
        "noises.body_shape_db", 2.5, Reach.BANDS, (4, 2), ("noises.body_db", "noises.frame_db")
    ),
    Setting("noises.body_decay_s", 0.25, Reach.BANDS, (5, 0.5)),
    Setting("noises.damper_db", 3.0, Reach.ALL, (4, 2)),
    Setting("room.decay_s", 0.2, Reach.ROOM, (10, 2)),
    Setting("room.air_db_s", 2.0, Reach.ALL, (1.5, 8)),
    Setting("room.level_db", 2.5, Reach.ALL, (8, 8)),
)
LEVELS, DECAYS = 32, 12  # the partials of a key that get corrections

_REGISTERS = 21, 45, 66, 87, 108
_SIXTHS_HZ = np.rint(100 * 2 ** (np.arange(37) / 6)).astype(int).tolist()
_SLOWEST_RISE = 0.01  # of the hammer's speed with each step of velocity
_STAYING, _LEVELLING = 2.0, 2.0
_HEARD_HZ, _STAYING_UNHEARD = (50, 7500), 4.0
_TAILS = {"dampers.decay_s": 1.5, "dampers.fall_s": 1.0, "room.decay_s": 0.0, "room.level_db": 1.0}
_DISTRUST = 10.0
_ROOM_M_PER_S = 11.0
# How far real keys stray: all partials of a key together, neighbouring ones, and each alone.
_LEVEL_DB = 1.5, 2.0, 3.0
_LOG_DECAY = 0.12, 0.1, 0.25
_LOG_DAMPER = 0.25


class Unknowns:
    """Settings are counted in steps, levels in decibels, and factors by their logarithms."""

    def __init__(self, start: Preset, keys: Real, takes: int, kept: Collection[str]) -> None:
        self._start, self._kept = start, kept
        self.settings = {s: _parameter(s, start) for s in SETTINGS if s.name not in kept}
        sizes = [parameter.size for parameter in self.settings.values()]
        ends = np.cumsum([0, *sizes]).tolist()
        self.places = {s: slice(*ends[n : n + 2]) for n, s in enumerate(self.settings)}
        self.gains = slice(ends[-1], ends[-1] + takes)
        self.smooth = self.gains.stop  # how many come before the corrections

        # For each MIDI key and partial, the place of its correction, or -1.
        strings = strung(start, set(keys.astype(int).tolist()))[1]
        heard = np.bincount(strings.owner, strings.hz < BANDS_HZ[-1]).astype(int)
        self.level, self.decay, self.damper = np.full((3, 128, LEVELS + 1), -1)
        blocks = [*map(_tension, self.settings.values()), 1e-4 * np.eye(takes)]
        self.size = self.smooth
        for key, count in zip(strings.keys.tolist(), heard.tolist(), strict=True):
            for places, block in (
                (self.level, _pull(min(count, LEVELS), *_LEVEL_DB)),
                (self.decay, _pull(min(count, DECAYS), *_LOG_DECAY)),
                (self.damper, _pull(1, 0, 0, _LOG_DAMPER)),
            ):
                places[key, : len(block)] = self.size + np.arange(len(block))
                self.size += len(block)
                blocks.append(block)
        self.damper[:] = self.damper[:, :1]
        self.stiffness: Real = linalg.block_diag(*blocks)  # of the pull towards `origin`

        self.origin = np.zeros(self.size)
        self.bounds = np.outer([-np.inf, np.inf], np.ones(self.smooth))
        for setting, parameter in self.settings.items():
            self.origin[self.places[setting]] = steps = parameter.read(start)
            ends = np.array([steps - setting.span[0], steps + setting.span[1]])
            self.bounds[:, self.places[setting]] = ends.clip(*parameter.bounds)

    def preset(self, values: Real) -> Preset:
        """The instrument that these values stand for, rounded as it will be written."""
        preset = self._start
        for setting, parameter in self.settings.items():
            steps = values[self.places[setting]]
            if RULES[setting.name].axis == "velocity" and setting.reach is Reach.STRINGS:
                rise = _SLOWEST_RISE * np.array(parameter.places) / parameter.step
                steps = np.minimum.accumulate((steps - rise)[::-1])[::-1] + rise
            preset = parameter.write(preset, steps.clip(*self.bounds[:, self.places[setting]]), 3)
        return replace(preset, corrections=tuple(self._corrections(values)))

    def distrust_tails(self) -> None:
        """Where the pedal is a guess, what it misses would pass for slow dampers and a hall."""
        for setting, place in self.places.items():
            if setting.name in _TAILS:
                most = self.origin[place] + _TAILS[setting.name]
                self.bounds[1, place] = np.minimum(self.bounds[1, place], most)
        dampers = np.unique(self.damper[self.damper >= 0])
        self.stiffness[dampers, dampers] *= _DISTRUST

    def resize_room(self, values: Real) -> None:
        """Give the room the size that goes with its decay. Its echoes have no slope to follow."""
        if "room.size_m" not in self._kept:
            size = round(max(_ROOM_M_PER_S * self.preset(values).room.decay_s, 4), 1)
            self._start = replace(
                self._start, room=replace(self._start.room, size_m=min(size, 60.0))
            )

    def set_width(self, width: float) -> None:
        """The width is found by other means, as it hardly shows in the power."""
        self._start = replace(self._start, board=replace(self._start.board, width=width))

    def _corrections(self, values: Real) -> Iterator[Correction]:
        tuned = {each.key: each for each in self._start.corrections}

        def field(name: str, places: Whole) -> tuple[float, ...]:
            own, rule = values[places[places >= 0]], FIELDS[name]
            own = np.exp(own).round(2) if rule.low > 0 else own.round(1) + 0.0
            stray = np.flatnonzero(own != (rule.low > 0))
            return tuple(own[: stray.max(initial=-1) + 1].clip(rule.low, rule.high).tolist())

        for key in np.flatnonzero(self.level[:, 0] >= 0).tolist():
            correction = replace(
                tuned.get(key, Correction(key)),
                damper=(*field("damper", self.damper[key, :1]), 1.0)[0],
                partials_db=field("partials_db", self.level[key]),
                partials_decay=field("partials_decay", self.decay[key]),
            )
            if correction != Correction(key):
                yield correction


def _parameter(setting: Setting, start: Preset) -> Parameter:
    """A curve keeps its own points, so that the fit starts from the very preset."""
    axis, places = RULES[setting.name].axis, set()
    if axis:
        places = {at for at, _ in attrgetter(setting.name)(start).points}
    if axis == "key" and len(places) < len(_REGISTERS):
        places |= set(_REGISTERS)
    if setting.name == "board.radiation_db":
        places |= {hz for hz in _SIXTHS_HZ if min(abs(np.log2(hz / at)) for at in places) > 1 / 12}
    return Parameter(setting.name, tuple(sorted(places)), setting.step)


def _tension(parameter: Parameter) -> Real:
    """The cost of moving a curve. Where the music is silent, a change fades and never grows."""
    slopes = np.diff(np.eye(parameter.size), axis=0)
    staying = np.full(parameter.size, _STAYING / parameter.size)
    if RULES[parameter.name].axis == "hertz":
        hz = np.array(parameter.places)
        staying[(hz < _HEARD_HZ[0]) | (hz > _HEARD_HZ[1])] = _STAYING_UNHEARD
    return np.asarray(np.diag(staying) + _LEVELLING * slopes.T @ slopes)


def _pull(count: int, together: float, neighbours: float, alone: float) -> Real:
    """The inverse of the covariance that one key's corrections are expected to have."""
    octaves = np.log2(np.arange(1, count + 1))
    near = np.exp(-np.abs(octaves - octaves[:, None]))
    return np.linalg.inv(together**2 + neighbours**2 * near + alone**2 * np.eye(count))
