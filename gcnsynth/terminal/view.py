"""What `play` and `live` show: a panel in a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gcnsynth.live.status import Scene

_LINE_EVERY_S = 10.0


@contextmanager
def showing(scene: Scene, hint: str, say: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Yields the function to call every `status.FRAME_S`. `hint` names the keys that work."""
    try:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from gcnsynth.terminal.panel import panel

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
