"""What a view shows: the meters that the audio processes write, and the state of the playing."""

import ctypes
import math
from dataclasses import dataclass, field
from multiprocessing.sharedctypes import RawValue

from gcnsynth.midi.keyboard_state import KeyboardState

FRAME_S = 0.05  # between two updates of a view

_FALL_DB_PER_S = 30.0


class Meters(ctypes.Structure):
    """The view sets `peak` back to 0 when it has read it."""

    _fields_ = (
        ("peak", ctypes.c_double),
        ("load", ctypes.c_double),  # computing time over playing time
        ("latency_s", ctypes.c_double),
        ("limited_db", ctypes.c_double),
        ("dropouts", ctypes.c_int64),
        ("unrecorded", ctypes.c_int64),  # frames and messages that the recorder was too late for
    )


def shared_meters() -> Meters:
    """Meters to pass to a child process."""
    return RawValue(Meters)


def minutes(seconds: float) -> str:
    """Like "1:05"."""
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


@dataclass
class Status:
    """Everything that is shown. Only a file has a position."""

    meters: Meters
    keyboard: KeyboardState = field(default_factory=KeyboardState)
    title: str = ""
    backend: str = ""
    position_s: float | None = None
    length_s: float = 0.0
    paused: bool = False
    level_db: float = -math.inf

    def read_level(self) -> None:
        """Follow the peak since the last frame, and fall slowly enough to be read."""
        peak, self.meters.peak = self.meters.peak, 0
        peak_db = 20 * math.log10(peak) if peak else -math.inf
        self.level_db = max(peak_db, self.level_db - _FALL_DB_PER_S * FRAME_S)

    def progress(self) -> str:
        """Like "1:05 / 6:30"."""
        if self.position_s is None:
            return ""
        times = min(self.position_s, self.length_s), self.length_s
        return " / ".join(map(minutes, times)) + (" paused" if self.paused else "")

    def figures(self) -> str:
        """The back end, its load, the latency and the dropouts."""
        meters = self.meters
        return (
            f"{self.backend or 'starting'}, load {meters.load:.0%}, "
            f"latency {meters.latency_s * 1000:.1f} ms, dropouts {meters.dropouts}"
        )
