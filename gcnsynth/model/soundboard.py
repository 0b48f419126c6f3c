"""The soundboard: one set of modes gives both the bridge's admittance and the radiated sound."""

from dataclasses import dataclass

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Complex, Modes, Real, amplitude, band_passes, poles
from gcnsynth.model.tuning import first_partial_hz
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import Board

_PER_NEWTON = 0.004
_TOP_HZ = 12000.0
_LEAST = 0.8  # of lowest_mode_hz, however far apart the modes are
_MOST_SPACING = 0.9  # bandwidths between modes, where a real board's are too many to tell apart
_RESONANT = 0.67, 0.15  # the share of the admittance that is in the modes, low and high
_BLEND_HZ = 700.0  # above it, a real board's modes overlap and its admittance evens out
_APART_HZ = 150.0  # longer waves reach both ears alike
_BASS_BRIDGE = 36, 60  # the keys between which its colour fades
_KEYS = np.arange(layout.KEYS) + layout.LOWEST_KEY
_FIRST_LEADING_KEY = 40  # from here up, the first partial is the loudest
_EVEN_RANGE = 0.8, 1.25  # of the board's gain at those partials
_PASSES = 30
_BOOM, _BOOM_PASSES = 1.8, 3
_RIDGE = 0.02
_MOST_SIDE = 0.7  # against the middle, at those partials


@dataclass(frozen=True)
class Soundboard:
    """Each side of the stereo image is `direct` times its bus, plus its modes' answer to it."""

    preset: Preset
    sides: tuple[Modes, Modes]
    direct: float
    share: Real  # each mode's peak, such that together they have a mean response of one

    def mean_admittance(self, key: int, hz: Real) -> Real:
        """The bridge's velocity per force under a key, s/kg, without its resonances."""
        return self.preset.board.admittance_s_kg(hz) * self.preset.board.mobility(key)

    def admittance(self, key: int, hz: Real) -> Complex:
        """The same with them. Its real part is positive."""
        shapes = dice(self.preset, "bridge", key).gamma(1.0, size=len(self.share))
        modal = band_passes(self.sides[0].pole, self.share * shapes).response(hz)
        # A part that does not resonate stands for the modes that the list leaves out.
        resonant = np.interp(hz**2 / (hz**2 + _BLEND_HZ**2), [0, 1], _RESONANT) * (hz < _TOP_HZ)
        return np.asarray(self.mean_admittance(key, hz) * (1 + resonant * (modal - 1)))

    def power(self, key: int, hz: Real) -> Real:
        """What the modes do to the power of a key's steady partials. It is near one on average."""
        gains = [self.direct + side.response(hz) for side in self.sides]
        return np.asarray(np.square(self.pan(key)) @ np.abs(gains) ** 2)

    def pan(self, key: float) -> tuple[float, float]:
        """Left and right gains of constant power, as the player hears them."""
        angle = np.pi / 4 * (1 + 0.8 * self.preset.board.width * (key - 64.5) / 43.5)
        return float(np.cos(angle)), float(np.sin(angle))


def full_scale(preset: Preset) -> float:
    """What a newton on the bridge comes to, before the levels that shape the sound."""
    return float(_PER_NEWTON * amplitude(preset.gain_db))


def radiation(preset: Preset, key: int, hz: Real) -> Real:
    """The smooth part of the way from a key's partials to the listener, which is in their gains."""
    board = preset.board
    slope = board.brightness_db(key) * np.log2(hz / hz[0])
    place = board.voicing_db(key) + np.interp(key, _BASS_BRIDGE, [1, 0]) * board.bass_bridge_db(hz)
    return full_scale(preset) * amplitude(board.radiation_db(hz) + place + slope)


def soundboard(preset: Preset) -> Soundboard:
    """Draw a board."""
    board, chance = preset.board, dice(preset, "board")
    grid = _grid(board)
    spacing = np.gradient(grid)
    hz = grid + spacing * chance.uniform(-0.4, 0.4, len(grid))
    hz = hz.clip(_LEAST * board.lowest_mode_hz)
    pole = poles(hz, board.loss_factor(hz) * np.exp(0.15 * chance.normal(size=len(grid))))
    share = spacing / -pole.real * 2

    # The two sides are the sum and the difference of a middle and a side signal.
    apart = board.width * hz / (hz + _APART_HZ)
    sizes = np.sqrt(share * (1 - board.direct) / (1 + apart**2)) * [np.ones_like(hz), apart]
    direct = float(np.sqrt(board.direct))
    draws = chance.normal(size=sizes.shape)
    pitches = [first_partial_hz(preset, key) for key in _KEYS.tolist()]
    each = band_passes(pole, 1.0).responses(pitches)
    minded = _KEYS >= _FIRST_LEADING_KEY
    # The bass is left as it falls, but for where it would make the thump of every blow boom.
    for _ in range(_BOOM_PASSES):
        middle, side = _evened(each[minded], direct, sizes, draws)
        booms = np.hypot(np.abs(direct + each @ middle), np.abs(each @ side)) > _BOOM
        if not (booms & ~minded).any():
            break
        minded |= booms
    sides = band_passes(pole, middle + side), band_passes(pole, middle - side)
    return Soundboard(preset, sides, direct, share)


def _grid(board: Board) -> Real:
    """Where the modes lie on average: as densely as asked, unless one bank cannot hold them."""
    hz = np.geomspace(board.lowest_mode_hz, _TOP_HZ, 200)
    spacing = np.maximum(1 / board.modes_per_hz, _MOST_SPACING * board.loss_factor(hz) * hz)
    number = np.append(0, np.cumsum(np.diff(hz) / spacing[1:]))
    count = min(int(number[-1]), layout.BANK_MODES)
    return np.interp(np.linspace(0, number[-1], count), number, hz)


def _evened(each: Complex, direct: float, sizes: Real, draws: Real) -> Real:
    """Peaks of the middle and the side, as near the draws as leaves no key with a dead spot.

    `each` is every mode's response at those keys' first partials. There the middle is kept from
    fading, so the mono sum holds. The side is kept at right angles to it, so it widens the note
    without moving it.
    """
    to_middle, to_side = (_mender(each, size) for size in sizes)
    middle, side = sizes * draws
    # Neighbouring keys pull against each other, so the middle takes some passes to settle.
    for _ in range(_PASSES):
        now = direct + each @ middle
        aim = np.exp(1j * np.angle(now)) * np.abs(now).clip(*_EVEN_RANGE)
        middle += (to_middle @ (aim - now)).real
    now = each @ side
    aim *= 1j * (now / aim).imag.clip(-_MOST_SIDE, _MOST_SIDE)
    return np.array([middle, side + (to_side @ (aim - now)).real])


def _mender(each: Complex, size: Real) -> Complex:
    """The real part of this times a change in response is the least change of peaks to give it."""
    effect = np.vstack([each.real, each.imag]) * size
    # The ridge spares the low modes, which are fewer than the keys that they serve.
    inverse = np.linalg.solve(effect @ effect.T + _RIDGE * np.eye(len(effect)), effect) * size
    real, imaginary = np.split(inverse, 2)
    return np.asarray((real - 1j * imaginary).T)
