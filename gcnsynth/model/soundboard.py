"""The soundboard: one set of modes gives both the bridge's admittance and the radiated sound."""

from dataclasses import dataclass

import numpy as np

from gcnsynth import layout
from gcnsynth.model.chance import dice
from gcnsynth.model.modes import Complex, Modes, Real, amplitude, band_passes, poles
from gcnsynth.preset import Preset

_TOP_HZ = 12000.0
_MOST_SPACING = 0.8  # bandwidths between modes, where a real board's are too many to tell apart


@dataclass(frozen=True)
class Soundboard:
    """Each side of the stereo image is `direct` times its bus, plus its modes' answer to it."""

    preset: Preset
    sides: tuple[Modes, Modes]
    direct: float
    share: Real  # each mode's peak, such that together they have a mean response of one

    def admittance(self, key: int, hz: Real) -> Complex:
        """The bridge's velocity per force under a key, s/kg. Its real part is positive."""
        shapes = dice(self.preset, "bridge", key).normal(size=len(self.share)) ** 2
        modal = band_passes(self.sides[0].pole, self.share * shapes).response(hz)
        # A part that does not resonate stands for the modes that the list leaves out.
        ripple = np.where(hz < _TOP_HZ, 0.3 + 0.7 * modal, 1)
        return np.asarray(self.preset.board.admittance_s_kg(hz) * ripple)

    def radiation(self, hz: Real) -> Real:
        """The smooth part of the way to the listener, which goes into each source's gains."""
        return amplitude(self.preset.board.radiation_db(hz) + self.preset.gain_db)

    def pan(self, key: float) -> tuple[float, float]:
        """Left and right gains of constant power, as the player hears them."""
        angle = np.pi / 4 * (1 + 0.8 * self.preset.board.width * (key - 64.5) / 43.5)
        return float(np.cos(angle)), float(np.sin(angle))


def soundboard(preset: Preset) -> Soundboard:
    """Draw a board."""
    board, chance = preset.board, dice(preset, "board")
    grid = [board.lowest_mode_hz]
    while grid[-1] < _TOP_HZ and len(grid) < layout.BANK_MODES:
        grid.append(grid[-1] + max(1 / board.modes_per_hz, _spacing(board.loss_factor) * grid[-1]))
    spacing = np.gradient(grid)
    hz = grid + spacing * chance.uniform(-0.4, 0.4, len(grid))
    pole = poles(hz, board.loss_factor * np.exp(0.15 * chance.normal(size=len(grid))))
    share = spacing / -pole.real * 2
    # The sides have most of each mode in common, so their sum does not cancel.
    middle, side = chance.normal(size=(2, len(grid))) * np.sqrt(share * (1 - board.direct))
    apart = 0.6 * board.width
    left, right = (
        band_passes(pole, np.cos(apart) * middle + s * np.sin(apart) * side) for s in (1, -1)
    )
    return Soundboard(preset, (left, right), float(np.sqrt(board.direct)), share)


def _spacing(loss_factor: float) -> float:
    """Relative spacing of the high modes. The floor lets one bank reach the top."""
    return max(_MOST_SPACING * loss_factor, 0.016)
