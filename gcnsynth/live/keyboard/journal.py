"""Keeps everything that is played, as MIDI takes in the user's data folder."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import OutputError
from gcnsynth.live import stored
from gcnsynth.live.keyboard.takes import MidiTake
from gcnsynth.midi.keyboard_state import Bytes, KeyboardState
from gcnsynth.midi.protocol import (
    CHANNEL_MASK,
    CONTROL_CHANGE,
    KIND_MASK,
    NOTE_OFF,
    NOTE_ON,
    PROGRAM_CHANGE,
    SYSTEM_RESET,
    is_press,
)
from gcnsynth.system.resources import data_folder

SILENCE_S = 20.0  # with no key down for so long, a take ends
NAME = "%Y-%m-%d_%H-%M-%S"

_LEAD_IN_S = 0.25
_NS_PER_S = 10**9
_NO_AUDIO = np.empty((0, 2), np.float32)


def folder() -> Path:
    """Where the takes are. It may not exist yet."""
    return data_folder() / "takes"


def takes() -> list[Path]:
    """All that were kept, the latest first."""
    return sorted(folder().glob("*.mid"), key=lambda path: path.stem, reverse=True)


class Journal:
    """A take begins at a key press, and is a whole file from then on.

    `presets` are those of programs 2 and up, and `unkept` is a channel that nobody plays by hand.
    A failure goes to `say`, and the next key press tries again. Times are nanoseconds of
    `time.perf_counter`, and not the sound's frames, which stand still in a stall.
    """

    def __init__(
        self, presets: Sequence[str], say: Callable[[str], None], unkept: int | None = None
    ) -> None:
        self._presets, self._say, self._unkept = presets, say, unkept
        self._state = KeyboardState()
        self._program: list[Bytes] = []
        self._take: MidiTake | None = None
        self._rows: list[tuple[int, int, int, int]] = []  # for the take, and not yet written
        self._origin = self._last_key = 0
        self._failing = False

    def introduce(self) -> None:
        """Say where the takes will be, if there are none yet."""
        if not any(folder().glob("*.mid")):
            self._say(f"all that you play is kept in {folder()}; --no-journal turns that off")

    def write(self, now: int, played: NDArray[np.int64]) -> None:
        """Add what was played up to now, as rows of a time and three bytes."""
        if len(played) and self._take and not self._take.paths[0].exists():
            self.close()  # the user has deleted it, and plays on
        for stamp, status, number, value in played.tolist():
            if status & CHANNEL_MASK != self._unkept or status == SYSTEM_RESET:
                self._follow(stamp, (status, number, value))
        self._flush()
        self._end_if_silent(now)

    def _follow(self, stamp: int, message: Bytes) -> None:
        kind = message[0] & KIND_MASK
        self._end_if_silent(stamp)
        if not self._take and is_press(message[0], message[2]):
            self._begin(stamp)
        if self._take:
            self._rows.append((stamp - self._origin, *message))
        self._state.follow(*message)
        if kind in (NOTE_ON, NOTE_OFF):
            self._last_key = stamp
        elif kind == PROGRAM_CHANGE:
            self._program = [message] if message[1] else []

    def _end_if_silent(self, now: int) -> None:
        if self._take and now - self._last_key > SILENCE_S * _NS_PER_S and not self._state.keys:
            self.close()

    def _begin(self, stamp: int) -> None:
        try:
            stored.make_folder(folder())
            self._take = MidiTake(folder() / f"{time.strftime(NAME)}.mid", self._presets)
            self._take.start(_NS_PER_S)
        except (OSError, OutputError) as error:
            return self._fail(error)
        self._origin, self._failing = stamp - round(_LEAD_IN_S * _NS_PER_S), False
        controls = [
            each for each in self._state.controls() if each[0] & KIND_MASK == CONTROL_CHANGE
        ]
        self._rows = [(0, *message) for message in (*self._program, *controls)]

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        if self._take and rows:
            try:
                self._take.write(_NO_AUDIO, np.array(rows, np.int64))
            except OSError as error:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._failing:
            self._say(f"the playing is not being kept: {error}")
        self._failing = True
        if take := self._take:
            self._take = None
            with suppress(OSError):
                take.close()
            with suppress(OSError):
                if not take.paths[0].stat().st_size:  # or a full disk would get one for each note
                    take.paths[0].unlink()

    def let_go(self, path: Path) -> None:
        """End the take if this is its file, which Windows cannot delete while it is open."""
        if self._take and self._take.paths[0] == path:
            self.close()

    def close(self) -> None:
        """End the take, if one is under way."""
        self._flush()
        try:
            if self._take:
                self._take.close()
        except OSError as error:
            self._take = None
            self._fail(error)
        self._take = None
