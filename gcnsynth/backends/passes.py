"""Remembers what has passed its test on this machine, and what has failed.

A verdict is the name of a file, so damage to the text in it does no harm.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gcnsynth.system.resources import cache_folder

_FAILED, _BEGUN = ".failed", ".begun"


@dataclass(frozen=True)
class Passes:
    """One test's verdicts. `tested` is all that one depends on: device, driver and kernel.

    Writing and removing raise `OSError` if the cache does not allow them.
    """

    folder: str

    def any_stored(self) -> bool:
        """Whether it is worth finding out what there is to be asked about."""
        with suppress(OSError):
            return any((cache_folder() / self.folder).iterdir())
        return False

    def holds(self, tested: bytes) -> bool:
        """Whether this has passed."""
        with suppress(OSError):
            return self._path(tested).exists()
        return False

    def failure(self, tested: bytes) -> str | None:
        """The text that was stored, if this has failed."""
        with suppress(OSError):
            return self._path(tested).with_suffix(_FAILED).read_text("utf-8", "replace")
        return None

    def store(self, tested: bytes, text: str, *, failed: bool = False) -> None:
        """Keep a verdict, with a text for people."""
        path = self._path(tested).with_suffix(_FAILED if failed else "")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    @contextmanager
    def marked(self, tested: bytes) -> Iterator[None]:
        """If the process dies within this, the test stays `unfinished`, where the cache allows."""
        with suppress(OSError):
            (path := self._path(tested)).parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(_BEGUN).touch()
        try:
            yield
        finally:
            with suppress(OSError):
                self.finish(tested)

    def unfinished(self, tested: bytes) -> bool:
        """Whether some process has begun a test of this, and has not come to its end."""
        with suppress(OSError):
            return self._path(tested).with_suffix(_BEGUN).exists()
        return False

    def finish(self, tested: bytes) -> None:
        """Remove the mark."""
        self._path(tested).with_suffix(_BEGUN).unlink(missing_ok=True)

    def forget(self, tested: bytes) -> None:
        """Remove a pass."""
        if self.holds(tested):
            self._path(tested).unlink()

    def forget_all(self) -> None:
        """Have everything tested again."""
        for path in (cache_folder() / self.folder).glob("*"):
            path.unlink(missing_ok=True)

    def _path(self, tested: bytes) -> Path:
        return cache_folder() / self.folder / hashlib.sha256(tested).hexdigest()[:32]


GCN, OPENCL = Passes("gcn-passes"), Passes("opencl-passes")
