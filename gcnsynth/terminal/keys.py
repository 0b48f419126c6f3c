"""Key presses and signals, for a loop that polls."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from gcnsynth.system.process import on_termination

LEFT, RIGHT, UP, DOWN = "\x1b[D", "\x1b[C", "\x1b[A", "\x1b[B"

_KEY = re.compile(r"\x1b\[[0-9;]*.|.", re.DOTALL)


@contextmanager
def controls() -> Iterator[Callable[[], list[str]]]:
    """Yields a function that returns the keys pressed since its last call.

    Ctrl-C, SIGTERM and SIGHUP raise `KeyboardInterrupt` from that function, and so never in the
    middle of a write. A second signal raises it at once.
    """
    signalled = False

    def note(_number: int) -> None:
        nonlocal signalled
        if signalled:
            raise KeyboardInterrupt
        signalled = True

    def keys() -> list[str]:
        if signalled:
            raise KeyboardInterrupt
        return _KEY.findall(typed().replace("\x1bO", "\x1b["))

    with ExitStack() as stack:
        stack.enter_context(on_termination(note, ctrl_c=True))
        typed = stack.enter_context(_typing()) if os.isatty(0) else str
        yield keys


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _typing() -> Iterator[Callable[[], str]]:
        def typed() -> str:
            text = ""
            while msvcrt.kbhit():
                text += msvcrt.getwch()
            for code, key in zip("KMHP", (LEFT, RIGHT, UP, DOWN), strict=True):
                text = re.sub(f"[\0\xe0]{code}", key, text)  # from the number pad, or the arrows
            return text

        yield typed

else:
    import select
    import termios
    import tty

    @contextmanager
    def _typing() -> Iterator[Callable[[], str]]:
        saved = None

        def typed() -> str:
            nonlocal saved
            with suppress(OSError, termios.error):
                if _in_foreground():
                    # The shell puts its own mode back whenever the job is suspended.
                    if (mode := termios.tcgetattr(0))[tty.LFLAG] & termios.ICANON:
                        saved = mode
                        tty.setcbreak(0, termios.TCSANOW)
                    if select.select([0], [], [], 0)[0]:
                        return os.read(0, 1024).decode(errors="ignore")
            return ""

        try:
            yield typed
        finally:
            with suppress(OSError, termios.error):
                if saved and _in_foreground():
                    termios.tcsetattr(0, termios.TCSANOW, saved)

    def _in_foreground() -> bool:
        """A background job that touches its terminal is stopped."""
        return os.tcgetpgrp(0) == os.getpgrp()
