"""What microphones hear of the soundboard from where they stand: level, delay and colour.

Each hears every patch of the plate straight, off the lid, and from underneath off the floor. That
gives it a gain of its own for each mode, so two that stand apart agree only on long waves. A key's
sound also comes from around its place on the bridge, which sets its level and delay in each.
"""

from dataclasses import dataclass, replace

import numpy as np

from gcnsynth import layout
from gcnsynth.model.modes import (
    Complex,
    Modes,
    Real,
    Whole,
    amplitude,
    band_pass_responses,
    band_passes,
    phasors,
)
from gcnsynth.model.soundboard import WIDTH_M, Soundboard, bridge_places, full_scale
from gcnsynth.preset import Preset
from gcnsynth.tables import Part

SOUND_M_S = 343.0
ZONE_KEYS = 24  # so many neighbours share their delays
REFERENCE_M = 1.25  # one that hears all round has as much room here as the `recording` pair

_SPREAD_M = 0.3  # a key sounds from this far around its place on the bridge
_HINGE_M = 1.0  # the lid's height at the bass side
_LID_OFF_DEG = 60.0, 90.0  # between these it stops counting
_LID_EDGE_M = 0.15  # sound bends round the lid's edges
_LID_HZ = 250.0  # longer waves pass round it, and it hardly reflects them
_LID_REFLECTION = 0.8
_LID_LEAK = 0.3  # of the shortest waves' amplitude, past a lid that is in their way
_FLOOR_REFLECTION = -0.35  # the underside moves the air the other way
# Low modes push air between their own lobes, so much of their sound stays near the plate.
_NEAR_FIELD_DB_OCTAVE, _NEAR_FIELD_HZ, _NEAR_FIELD_M = 11.0, 280.0, 0.6
# So does the part of the highest sound that comes straight from strings and hammers.
_PRESENCE_DB, _PRESENCE_HZ = 6.0, 1400.0
_CLOSE_M = 0.45  # `board.radiation_db` is the sound within this distance
_MUSIC_HZ, _MUSIC_OCTAVES = 300.0, 1.2  # where most of piano music's power lies
# A microphone hardly hears the modes whose lobes cancel at its place, so only this many are
# computed. They hold about nineteen twentieths of the power. The low ones go last.
_HEARD_MODES = 96
_NEIGHBOURS = np.hanning(9)  # the modes over which their random gains are evened out


@dataclass(frozen=True)
class Pickup:
    """The microphones on one board. Arrays have a row for each microphone."""

    board: Soundboard
    places: Real
    direct: Real  # the gain without the modes' ringing
    peaks: Real  # of each mode; zero if it is not heard
    colour: Real  # the mean power that each mode's frequency has in the stereo mix
    levels: Real  # of each key
    delays_s: Real  # of each key, after the first microphone that hears it
    mix: Real  # into left and right
    room_db: float  # the room's energy against the direct sound

    def modes(self, microphone: int) -> Modes:
        """The board as one microphone hears it."""
        peaks, scale = self.peaks[microphone], full_scale(self.board.preset)
        modes = band_passes(self.board.pole, peaks).numbered(Part.BOARD, microphone, scale)
        return modes[peaks != 0]

    def at_room_level(self, preset: Preset) -> "Pickup":
        """The same for a preset that differs only in `room.level_db`."""
        was, now = self.board.preset.room.level_db, preset.room.level_db
        room_db, board = self.room_db + now - was, replace(self.board, preset=preset)
        power = _making_up(now, room_db) / _making_up(was, self.room_db)
        mix, colour = self.mix * np.sqrt(power), self.colour * power
        return replace(self, board=board, colour=colour, mix=mix, room_db=room_db)

    def mean_power(self, hz: Real) -> Real:
        """The smooth part of the power gain into the stereo mix."""
        return np.interp(hz, np.sort(self.board.pole.imag) / (2 * np.pi), self.colour)

    def power(self, keys: Whole, hz: Real) -> Real:
        """What becomes of the power of steady partials of these keys, against `mean_power`."""
        peaks, own = self.peaks.T.astype(np.float32), keys - layout.LOWEST_KEY
        rings = np.hstack([each @ peaks for _, each in band_pass_responses(self.board.pole, hz)])
        real, imaginary = rings.transpose(0, 2, 1).copy()
        arrival = self.levels.take(own, 1) * phasors(-hz * self.delays_s.take(own, 1))
        stereo = self.mix.T @ ((self.direct[:, None] + real + 1j * imaginary) * arrival)
        return np.asarray(np.sum(np.abs(stereo) ** 2, axis=0) / self.mean_power(hz))


def pickup(board: Soundboard) -> Pickup:
    """Set up the preset's microphones. Wherever they stand, the piano is about as loud."""
    preset = board.preset
    microphones = preset.mics.microphones
    places = np.array([(each.x, each.y, each.z) for each in microphones])
    hearing = _Hearing(preset, board, places)
    hz = board.pole.imag / (2 * np.pi)
    paths, colour = hearing.paths(hz)
    gains = np.sum(paths.real * board.shapes, axis=2)

    angle = np.pi / 4 * (1 + np.array([each.pan for each in microphones]))
    faders = amplitude([each.gain_db for each in microphones])
    mix = faders[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    side = np.sqrt(preset.board.width)
    mix = mix @ [[1 + side, 1 - side], [1 - side, 1 + side]] / np.sqrt(2 + 2 * side**2)
    weights = np.sum(mix**2, axis=1) / np.sum(mix**2)

    # The shapes are random, but a band of modes is as loud as it is on average.
    evened = np.convolve(weights @ (gains**2 / colour), _NEIGHBOURS, "same")
    gains /= np.sqrt(evened / np.convolve(np.ones(len(hz)), _NEIGHBOURS, "same"))
    direct = np.sqrt(preset.board.direct * colour)
    # Modes that all pull one way add up to a smooth response, which colours the direct sound.
    peaks = gains * np.sqrt(board.share * (1 - preset.board.direct))
    peaks += board.share * (direct - direct[:, -1:])
    faintest_first = np.argsort(peaks**2 / (colour * board.share * np.sqrt(hz)))
    np.put_along_axis(peaks, faintest_first[:, :-_HEARD_MODES], 0, axis=1)

    levels, delays_s = hearing.keys()
    levels /= np.sqrt(weights @ levels**2)
    room_db = preset.room.level_db + 10 * np.log10(weights @ hearing.remoteness())
    usual = _making_up(preset.room.level_db, room_db)
    music = np.exp(-0.5 * np.log2(hz / _MUSIC_HZ) ** 2 / _MUSIC_OCTAVES**2) * np.abs(
        np.gradient(hz) / hz
    )
    mix *= np.sqrt(usual / len(places) / np.average(colour.mean(axis=0), weights=music))
    mean = np.sum(mix**2, axis=1) @ colour[:, np.argsort(hz)]
    return Pickup(board, places, direct[:, -1], peaks, mean, levels, delays_s, mix, float(room_db))


def _making_up(level_db: float, room_db: float) -> Real:
    """The power gain that makes microphones with more or less room as loud as the usual ones."""
    return (1 + amplitude(level_db) ** 2) / (1 + amplitude(room_db) ** 2)


class _Hearing:
    """The ways from the plate to each microphone."""

    def __init__(self, preset: Preset, board: Soundboard, places: Real) -> None:
        self._preset, self._patches, self._places = preset, board.patches, places[:, None]
        self._centre = board.patches.mean(axis=0)
        microphones = preset.mics.microphones
        self._patterns = np.array([[each.pattern] for each in microphones])
        # Each points at the middle of the board, and is then turned about the vertical.
        x, y, z = (self._centre - places).T
        level = (x + 1j * y) * np.exp(-1j * np.radians([each.turn_deg for each in microphones]))
        aims = np.column_stack([level.real, level.imag, z])
        self._aims = (aims / np.linalg.norm(aims, axis=1, keepdims=True).clip(1e-9))[:, None]
        tilt = np.radians(preset.board.lid_deg)
        self._lid_slope = np.array([np.cos(tilt), 0, np.sin(tilt)])
        self._lid_normal = np.array([-np.sin(tilt), 0, np.cos(tilt)])
        self._hinge = np.array([0, 0, _HINGE_M])

    def _from(self, sources: Real) -> tuple[Real, Real]:
        """The gain and the distance from each source, as (microphones, sources)."""
        way = sources - self._places
        metres = np.linalg.norm(way, axis=2)
        facing = np.sum(way * self._aims, axis=2) / metres.clip(1e-9)
        return (1 - self._patterns * (1 - facing)) / np.hypot(metres, _SPREAD_M), metres

    def _meets_lid(self, sources: Real) -> Real:
        """How squarely the line from each source to each microphone crosses the lid, 0 to 1."""
        start, end = ((p - self._hinge) @ self._lid_normal for p in (sources, self._places))
        crosses = start * end < 0
        part = start / np.where(crosses, start - end, 1)
        point = sources + part[:, :, None] * (self._places - sources) - self._hinge
        up, back = point @ self._lid_slope, point[:, :, 1]
        tail = self._patches[:, 1].max() + _LID_EDGE_M
        inside = np.min([WIDTH_M + _LID_EDGE_M - up, back, tail + _LID_EDGE_M - back], axis=0)
        there = np.interp(self._preset.board.lid_deg, _LID_OFF_DEG, [1, 0])
        return np.asarray(there * crosses * np.clip(inside / (2 * _LID_EDGE_M), 0, 1))

    def paths(self, hz: Real) -> tuple[Complex, Real]:
        """Gains as (microphones, frequencies, patches), and the mean power that they give."""
        patches, short = self._patches, (hz**2 / (hz**2 + _LID_HZ**2))[:, None]
        over_lid = patches - 2 * np.outer(
            (patches - self._hinge) @ self._lid_normal, self._lid_normal
        )
        under_floor = patches * [1, 1, -1]
        straight, nearest = self._from(patches)
        shade = (1 - _LID_LEAK) * (hz / (hz + 4 * _LID_HZ))[:, None]
        kept = [
            (patches, 1 - shade * self._meets_lid(patches)[:, None]),
            (over_lid, _LID_REFLECTION * short * self._meets_lid(over_lid)[:, None]),
            (under_floor, _FLOOR_REFLECTION * (1 - short / 2)),
        ]
        nearest = nearest.min(axis=1, keepdims=True)
        total = np.zeros((len(nearest), len(hz), len(patches)), complex)
        for sources, part in kept:
            gain, metres = self._from(sources)
            late_s = (metres - nearest)[:, None] / SOUND_M_S
            total += gain[:, None] * part * phasors(-hz[:, None] * late_s)
        near = np.exp(-nearest / _NEAR_FIELD_M) / np.exp(-_CLOSE_M / _NEAR_FIELD_M) - 1
        low = _NEAR_FIELD_DB_OCTAVE * np.log2(1 + (_NEAR_FIELD_HZ / hz) ** 3) / 3
        high = _PRESENCE_DB / (1 + (_PRESENCE_HZ / hz) ** 2)
        trim = amplitude(np.minimum(near, 0) * (low + high))
        # Each microphone's preamplifier makes up for its distance.
        total *= (trim / np.linalg.norm(straight, axis=1, keepdims=True).clip(1e-9))[:, :, None]
        power = np.sum(np.abs(total) ** 2, axis=2).clip(1e-12)
        # The kernels' modes have real peaks, which keep half of the power unless made up for.
        total *= np.sqrt(power / np.sum(total.real**2, axis=2).clip(1e-12))[:, :, None]
        return total, power

    def keys(self) -> tuple[Real, Real]:
        """Each key's level and delay."""
        index = np.arange(layout.KEYS)
        zone = index // ZONE_KEYS
        middles = np.bincount(zone, index) / np.bincount(zone)
        gain = self._from(bridge_places(self._preset, index + layout.LOWEST_KEY))[0]
        metres = self._from(bridge_places(self._preset, middles + layout.LOWEST_KEY))[1][:, zone]
        # A plate is never wholly in a microphone's dead spot.
        power = gain**2 + 0.01 * np.mean(gain**2, axis=1, keepdims=True) + 1e-12
        levels = np.sqrt(power / power.mean(axis=1, keepdims=True))
        return levels, (metres - metres.min(axis=0)) / SOUND_M_S

    def remoteness(self) -> Real:
        """The room's power over the plate's in each microphone, against that at `REFERENCE_M`."""
        patterns, straight = self._patterns[:, 0], self._from(self._patches)[0]
        all_round = (1 - patterns) ** 2 + patterns**2 / 3
        return np.asarray(all_round / np.mean(straight**2, axis=1).clip(1e-4) / REFERENCE_M**2)
