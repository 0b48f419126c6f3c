"""The part of a performance that is to be heard, and its messages."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import OptionError
from gcnsynth.layout import BLOCK
from gcnsynth.midi import Performance, protocol
from gcnsynth.midi.keyboard_state import LET_GO

MOST_TAIL_S = 600.0


@dataclass(frozen=True)
class Span:
    """The part of a performance to render, in seconds. No `tail` means until the sound dies."""

    start: float = 0.0
    duration: float | None = None
    tail: float | None = None

    def __post_init__(self) -> None:
        for name, most in ("start", math.inf), ("duration", math.inf), ("tail", MOST_TAIL_S):
            value = getattr(self, name)
            if value is not None and not (0 <= value <= most and math.isfinite(value)):
                limit = f"from 0 to {most:g}" if math.isfinite(most) else "0 or more"
                raise OptionError(f"the {name} must be {limit} seconds, not {value}")

    def end(self, performance: Performance) -> float:
        """Where the music stops, before the tail."""
        whole = performance.end if self.tail is None else performance.duration
        if self.start > whole:
            raise OptionError(
                f"{performance.name}: cannot start at {self.start:g} s, as it ends at {whole:.2f} s"
            )
        asked = math.inf if self.duration is None else self.start + self.duration
        return min(asked, whole)

    def notices(self, performance: Performance) -> list[str]:
        """The performance's notices, and one more if the span stops before the first note."""
        lines = list(performance.notices)
        if self.duration is not None:
            kinds = performance.messages[:, 0] & protocol.KIND_MASK
            strikes = performance.times[kinds == protocol.NOTE_ON]
            if self.duration and len(strikes) and self.start + self.duration <= strikes[0]:
                lines.append(f"the duration is over before the first note, at {strikes[0]:.2f} s")
        return lines


def schedule(
    performance: Performance, rate: int, end_s: float
) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The frames and bytes of the messages to play."""
    cut_short = end_s not in (performance.end, performance.duration)
    count = performance.times.searchsorted(end_s, "left" if cut_short else "right")
    frames = np.rint(performance.times[:count] * rate).astype(np.int64)
    messages = performance.messages[:count].copy()
    if not performance.take:  # One channel's "all sound off" must not cut the others, or the room.
        controls = messages[:, 0] & protocol.KIND_MASK == protocol.CONTROL_CHANGE
        messages[controls & (messages[:, 1] == protocol.ALL_SOUND_OFF), 1] = protocol.ALL_NOTES_OFF
    if cut_short:  # Keys and pedals are released in the first block that is wholly tail.
        messages = np.concatenate([messages, np.array(LET_GO, np.uint8)])
        frames = np.append(frames, [math.ceil(end_s * rate / BLOCK) * BLOCK] * len(LET_GO))
    return frames, messages


def standing(messages: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Those of the messages that still have a say in the state of keys, pedals and volume."""
    status, number, value = messages.T.astype(np.int32)
    controls = status & protocol.KIND_MASK == protocol.CONTROL_CHANGE
    subject = (status & 0x7F) << 8 | number << 1 | (~controls & (value > 0))
    last = np.full(1 << 15, -1, np.int32)
    np.maximum.at(last, subject, np.arange(len(messages), dtype=np.int32))
    kept = np.zeros(len(messages), bool)
    kept[last[last >= 0]] = True
    # What the sostenuto holds depends on the keys that were down as it was pressed, and whether
    # a key goes down at all depends on whether its channel is muted then.
    holds = kept & (number == protocol.SOSTENUTO) & (value >= protocol.PEDAL_ON)
    mutes = ((number == protocol.VOLUME) | (number == protocol.EXPRESSION)) & (value == 0)
    return messages if np.any(controls & (holds | mutes)) else messages[kept]
