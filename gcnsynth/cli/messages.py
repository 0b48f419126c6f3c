"""What commands show on standard error: lines, and in a terminal a progress bar."""

import sys
import time
from typing import TYPE_CHECKING, Self

from gcnsynth.midi import plain_text

if TYPE_CHECKING:
    import rich.progress

_AFTER_S = 0.3  # shorter work is over before a bar could be read, and is spared rich's import
_MOST_LETTERS = 40


def say(text: str) -> None:
    """Print one line. Names and titles in it cannot control the terminal."""
    print(f"gcnsynth: {plain_text(text)}", file=sys.stderr, flush=True)


def say_limited(reduction_db: float) -> None:
    """Tell the user if the limiter has acted."""
    if reduction_db > 0:
        say(f"the limiter turned peaks down by up to {reduction_db:.1f} dB; --gain can avoid that")


class ProgressBar:
    """Shows how much of `total` is done, and leaves nothing behind."""

    def __init__(self, label: str, total: float = 0) -> None:
        self.total = total
        self._label = plain_text(label)[-_MOST_LETTERS:]
        self._done = 0.0
        self._due = time.monotonic() + _AFTER_S
        self._bar: rich.progress.Progress | None = None

    def advance(self, amount: float) -> None:
        """Count more work as done."""
        self._done += amount
        if not self._bar and time.monotonic() >= self._due and sys.stderr.isatty():
            self._show()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self.total)

    def _show(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True, markup=False, emoji=False, highlight=False),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._bar.add_task(self._label, total=self.total, completed=int(self._done))
        self._bar.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
