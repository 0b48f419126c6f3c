"""What `play` and `live` show: a panel in a terminal, and plain lines anywhere else."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from gcnsynth.live.meters import Meters
from gcnsynth.midi.keyboard_state import KeyboardState

FRAME_S = 0.05

_LINE_EVERY_S = 10.0
_FALL_DB_PER_S = 30.0


@dataclass
class Scene:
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
        return " / ".join(f"{int(s) // 60}:{int(s) % 60:02}" for s in times) + (
            " paused" if self.paused else ""
        )

    def figures(self) -> str:
        """The back end, its load, the latency and the dropouts."""
        meters = self.meters
        return (
            f"{self.backend or 'starting'}, load {meters.load:.0%}, "
            f"latency {meters.latency_s * 1000:.1f} ms, dropouts {meters.dropouts}"
        )


@contextmanager
def showing(scene: Scene, hint: str, say: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Yields the function to call every `FRAME_S`. `hint` names the keys that work."""
    try:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from gcnsynth.live.panel import panel

            with panel(scene, hint) as draw:
                yield draw
        else:
            yield _Lines(scene, say).draw
    finally:
        if scene.backend:
            say(f"stopped; dropouts {scene.meters.dropouts}")


class _Lines:
    """A line now and then for a file's progress, and for new dropouts."""

    def __init__(self, scene: Scene, say: Callable[[str], None]) -> None:
        self._scene, self._say = scene, say
        self._said, self._next = (scene.progress(), 0), 0.0

    def draw(self) -> None:
        scene = self._scene
        state = scene.progress(), scene.meters.dropouts
        if scene.backend and state != self._said and time.monotonic() >= self._next:
            self._said, self._next = state, time.monotonic() + _LINE_EVERY_S
            self._say(f"{scene.title} {scene.progress()}".strip() + f": {scene.figures()}")
