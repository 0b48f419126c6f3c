"""Renders a piece to an audio file in a process of its own, which gives way to the live piano."""

from multiprocessing.connection import Connection
from pathlib import Path

from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.span import Span
from gcnsynth.files import atomic
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.export import FileSpec, Watcher, export
from gcnsynth.midi import Performance
from gcnsynth.realtime.child import Child
from gcnsynth.realtime.scheduling import lower_priority


class Export:
    """Call `finished` until it is true, and then `close`. The path's suffix gives the type."""

    def __init__(self, performance: Performance, sound: Sound, path: Path) -> None:
        self.path, self.progress = path, 0.0
        spec = FileSpec(sound, Span(), Encoding(type=path.suffix[1:]))
        self._child = Child("rendering", _render, performance, spec, path)

    def finished(self) -> bool:
        """Bring `progress` up to date. Raises whatever has gone wrong."""
        for message in self._child.receive():
            if not isinstance(message, float):
                return True
            self.progress = message
        return False

    def close(self) -> None:
        """Stop. A file that is not finished does not appear."""
        self._child.close()


class _Stopped(Exception):
    pass


class _Progress(Watcher):
    def __init__(self, link: Connection) -> None:
        self._link, self._done, self._frames = link, 0, 1

    def opened(self, rendering: Rendering) -> None:
        self._frames = max(rendering.frames, 1)

    def rendered(self, frames: int) -> None:
        if self._link.poll():
            raise _Stopped
        self._done += frames
        self._link.send(min(self._done / self._frames, 1.0))


def _render(link: Connection, performance: Performance, spec: FileSpec, path: Path) -> None:
    lower_priority(19)
    rendering = Rendering(spec.score(performance), mono=spec.encoding.mono)
    with rendering, atomic.replacing(path) as file:
        export(rendering, spec, file, _Progress(link), folder=path.parent)
    link.send(path)
