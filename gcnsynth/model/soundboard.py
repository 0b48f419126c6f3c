"""The soundboard: a plate with two bridges, whose modes give the admittance and the sound.

Places are in metres: x along the keyboard from its bass end, y from its front towards the tail,
and z up from the floor.
"""

from dataclasses import dataclass

import numpy as np

from gcnsynth import layout
from gcnsynth.model.modes import Complex, Real, Whole, amplitude, band_pass_responses, poles
from gcnsynth.model.rng import rng
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import Board

WIDTH_M, HEIGHT_M = 1.45, 0.8

_PER_NEWTON = 0.004
_TOP_HZ = 12000.0
_LEAST = 0.8  # of lowest_mode_hz, however far apart the modes are
_MOST_SPACING = 0.9  # bandwidths between modes, where a real board's are too many to tell apart
_RESONANT = 0.67, 0.15  # the share of the admittance that is in the modes, low and high
_BLEND_HZ = 700.0  # above it, a real board's modes overlap and its admittance evens out
_BASS_BRIDGE = 36, 60  # the keys between which its colour fades
_HAMMER_LINE_M = 0.35
_MARGIN_M = 0.2  # of board beyond the bridges
# Keys, and x under them. The bass strings cross over the tenor's to a bridge of their own.
_BRIDGES = (21, 40, 41, 108), (0.3, 0.6, 0.35, 1.35)
_PATCHES = 48


@dataclass(frozen=True)
class Soundboard:
    """The plate radiates from patches, each of which moves with every mode in its own way."""

    preset: Preset
    pole: Complex
    share: Real  # each mode's peak, such that together they have a mean response of one
    patches: Real  # (patches, 3)
    shapes: Real  # (modes, patches), of unit mean square

    def mean_admittance(self, keys: Whole, hz: Real) -> Real:
        """The bridge's velocity per force under each key, s/kg, without its resonances."""
        return self.preset.board.admittance_s_kg(hz) * self.preset.board.mobility(keys)

    def admittance(self, keys: Whole, hz: Real) -> Complex:
        """The same with them. Its real part is positive."""
        squares = rng(self.preset, "bridge").gamma(1.0, size=(layout.KEYS, len(self.share)))
        peaks, own = (self.share * squares).astype(np.float32), keys - layout.LOWEST_KEY
        low, modal = np.flatnonzero(hz < _TOP_HZ), np.ones(len(hz), complex)
        for some, responses in band_pass_responses(self.pole, hz[low]):
            real, imaginary = np.vecdot(responses, peaks[own[low[some]]])
            modal[low[some]] = real + 1j * imaginary
        # A part that does not resonate stands for the modes that the list leaves out.
        resonant = np.interp(hz**2 / (hz**2 + _BLEND_HZ**2), [0, 1], _RESONANT)
        return np.asarray(self.mean_admittance(keys, hz) * (1 + resonant * (modal - 1)))


def bridge_places(preset: Preset, keys: Real | Whole) -> Real:
    """Where each key's strings bear on the board, as (keys, 3)."""
    beyond_hammer = preset.strings.length_m(keys) * (1 - preset.hammer.strike_point(keys))
    x, z = np.interp(keys, *_BRIDGES), np.full(len(keys), HEIGHT_M)
    return np.column_stack([x, _HAMMER_LINE_M + beyond_hammer, z])


def full_scale(preset: Preset) -> float:
    """What a newton on the bridge comes to, before the levels that shape the sound."""
    return float(_PER_NEWTON * amplitude(preset.gain_db))


def bass_bridge_share(keys: Whole) -> Real:
    """How much of `board.bass_bridge_db` each key gets."""
    return np.interp(keys, _BASS_BRIDGE, [1, 0])


def radiation(preset: Preset, keys: Whole, hz: Real, first_hz: Real) -> Real:
    """The smooth part of the way from partials into the air, which is in their gains."""
    board = preset.board
    slope = board.brightness_db(keys) * np.log2(hz / first_hz)
    bass = bass_bridge_share(keys) * board.bass_bridge_db(hz)
    level = board.radiation_db(hz) + board.voicing_db(keys) + bass + slope
    return full_scale(preset) * amplitude(level)


def soundboard(preset: Preset) -> Soundboard:
    """Draw a board."""
    board, generator = preset.board, rng(preset, "board")
    grid = _grid(board)
    spacing = np.gradient(grid)
    jitter, loss = generator.uniform(-1, 1, (layout.BANK_MODES, 2))[: len(grid)].T
    hz = (grid + 0.4 * spacing * jitter).clip(_LEAST * board.lowest_mode_hz)
    pole = poles(hz, board.loss_factor(hz) * np.exp(0.26 * loss))
    # Ribs and bridges scatter the plate's waves, so a mode's shape is as good as random.
    shapes = generator.normal(size=(len(grid), _PATCHES))
    return Soundboard(preset, pole, spacing / -pole.real * 2, _patches(preset), shapes)


def _patches(preset: Preset) -> Real:
    """Points spread evenly over the plate, whose outline follows the strings' ends."""
    keys = np.arange(layout.KEYS) + layout.LOWEST_KEY
    ends, x = bridge_places(preset, keys), np.linspace(0, WIDTH_M, 30)
    behind = ends[:, 0] >= np.minimum(x, ends[:, 0].max())[:, None]
    depth = np.max(ends[:, 1] * behind, axis=1) + _MARGIN_M - _HAMMER_LINE_M
    area, steps = np.cumsum(depth), np.arange(_PATCHES) + 0.5
    across = np.interp(steps / _PATCHES * area[-1], area, x)
    along = _HAMMER_LINE_M + (0.618034 * steps) % 1 * np.interp(across, x, depth)
    return np.column_stack([across, along, np.full(_PATCHES, HEIGHT_M)])


def _grid(board: Board) -> Real:
    """Where the modes lie on average: as densely as asked, unless one bank cannot hold them."""
    hz = np.geomspace(board.lowest_mode_hz, _TOP_HZ, 200)
    spacing = np.maximum(1 / board.modes_per_hz, _MOST_SPACING * board.loss_factor(hz) * hz)
    number = np.append(0, np.cumsum(np.diff(hz) / spacing[1:]))
    count = min(int(number[-1]), layout.BANK_MODES)
    return np.interp(np.linspace(0, number[-1], count), number, hz)
