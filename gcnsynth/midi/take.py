"""The mark of a MIDI file that `live` recorded, which is to be played as it stands.

It is a sequencer-specific event at the start of the first track: the ID for non-commercial use,
a signature, and the presets of programs 2 and up, each after a null byte.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gcnsynth.midi.performance import Performance, Recording
from gcnsynth.midi.protocol import KIND_MASK, PROGRAM_CHANGE

RELATIVE = "./"  # starts the way to a preset file from the take's folder

_SIGNATURE = b"\x7dgcnsynth take"
_END = b"\x00\x00"
_MARK = re.compile(
    rb"MThd.{10}MTrk.{4}\x00\xff\x7f.{1,4}?%b((?:\x00[^\x00]+)*)%b" % (_SIGNATURE, _END), re.DOTALL
)


def mark(presets: Sequence[str]) -> bytes:
    """The event's data."""
    return _SIGNATURE + b"".join(b"\x00" + os.fsencode(name) for name in presets) + _END


def marked_presets(file: bytes) -> tuple[str, ...] | None:
    """The presets that a file's mark names, or None if it is no take."""
    found = _MARK.match(file)
    return tuple(map(os.fsdecode, found[1].split(b"\x00")[1:])) if found else None


def preset_sources(names: Sequence[str], take: Path) -> list[str]:
    """The presets of a take's mark, with the paths of files as seen from the current folder."""
    return [str(take.parent / name) if name.startswith(RELATIVE) else name for name in names]


def as_played(performance: Performance, recording: Recording) -> Performance:
    """Mark a take's performance as one, and give it the changes of piano."""
    presets = [None, *preset_sources(recording.take or (), Path(performance.name))]
    rows = recording.messages[:, 0] & KIND_MASK == PROGRAM_CHANGE
    changes = zip(recording.times[rows].tolist(), recording.messages[rows, 1].tolist(), strict=True)
    programs = tuple((time, presets[number]) for time, number in changes if number < len(presets))
    return replace(performance, take=True, programs=programs)
