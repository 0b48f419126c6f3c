"""Labels as files: JSON, and MIDI."""

import io
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gcnsynth.errors import OptionError
from gcnsynth.files.export import FileSpec
from gcnsynth.files.sounded import CHANGE, NOTE, Labels, offsets, sounded
from gcnsynth.midi import Performance
from gcnsynth.midi.protocol import CONTROL_CHANGE, DATA_MAX, NOTE_OFF, NOTE_ON, PEDAL_NAMES
from gcnsynth.tables import Records, Tables

FORMAT = 1  # new fields leave it as it is
SUFFIX = ".json"  # after the audio file's whole name

_NUMBERS = {"i": "%d", "f": "%.6f"}  # a microsecond is less than half a frame at any rate
# At a MIDI file's default tempo. pretty_midi refuses files of over ten million ticks.
_TICKS_PER_S = 1920
_MOST_S = 24 * 3600


def labels_of(performance: Performance, spec: FileSpec, tables: Tables) -> Labels:
    """What is heard in an export."""
    return sounded(performance, spec.sound, spec.span, tables)


def to_json(labels: Labels) -> bytes:
    """The contents of a labels file."""
    pedals = ", ".join(f'"{name}": {_listed(changes)}' for name, changes in labels.pedals.items())
    notes = _listed(labels.notes)
    return f'{{"format": {FORMAT}, "notes": {notes}, "pedals": {{{pedals}}}}}\n'.encode()


def _listed(records: Records) -> str:
    """One pass over all the numbers holds the GIL for a fifth of the time that `json` would."""
    names = records.dtype.names or ()
    row = ", ".join(f'"{name}": {_NUMBERS[records.dtype[name].kind]}' for name in names)
    numbers: list[float] = [0] * (len(records) * len(names))
    for column, name in enumerate(names):
        numbers[column :: len(names)] = records[name].tolist()
    text = ", ".join([f"{{{row}}}"] * len(records)) % tuple(numbers)
    return f"[{text.replace('inf', 'null')}]"


def holds_labels(path: Path) -> bool:
    """Whether a file has labels in it, edited or not, and is not some other program's."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return path.is_file() and {"format", "notes"} <= set(json.loads(path.read_bytes()))
    return False


def read(path: Path) -> Labels:
    """The labels in a JSON file."""
    try:
        return from_document(json.loads(path.read_bytes()))
    except OSError as error:
        raise OptionError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{path}: {error}") from error


def from_document(document: Mapping[str, Any]) -> Labels:
    """Labels from their plain data. Notes that have no `offset`, as those of 0.1.0, get one."""
    try:
        if document["format"] != FORMAT:
            raise ValueError(f"the format is {document['format']!r}, and not {FORMAT}")
        notes = _records([{"offset": None, **note} for note in document["notes"]], NOTE, "onset")
        pedals = {n: _records(document["pedals"][n], CHANGE, "time") for n in PEDAL_NAMES.values()}
    except KeyError as error:
        raise OptionError(f"these are not whole labels: {error} is missing") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise OptionError(f"these are not labels that can be read: {error}") from error
    times = np.concatenate([notes[name] for name in ("onset", "release", "damper")])
    found = offsets(notes, pedals["sustain"], times[np.isfinite(times)].max(initial=0))
    notes["offset"] = np.where(np.isfinite(notes["offset"]), notes["offset"], found)
    return Labels(notes, pedals)


def _records(rows: list[dict[str, Any]], kind: np.dtype[np.void], order: str) -> Records:
    records = np.empty(len(rows), kind)
    for name in kind.names or ():
        column = np.array([math.inf if row[name] is None else row[name] for row in rows], float)
        if kind[name].kind == "i":
            if not np.isin(column, range(DATA_MAX + 1)).all():
                raise ValueError(f"each {name} must be a whole number from 0 to 127")
        elif not ((abs(column) <= _MOST_S) | ((column == math.inf) & (name != order))).all():
            raise ValueError(f"each {name} must be a time in seconds, within a day of the start")
        records[name] = column
    return records[np.argsort(records[order], kind="stable")]


def encoded(labels: Labels, path: Path) -> bytes:
    """The contents of a file of this name."""
    if path.suffix.lower() in (".mid", ".midi"):
        return to_midi(labels)
    if path.suffix.lower() != SUFFIX:
        raise OptionError(f"{path}: the name of labels must end in {SUFFIX} or .mid")
    return to_json(labels)


def to_midi(labels: Labels) -> bytes:
    """A file like MAESTRO's: notes last until their keys come up, and the pedals are controllers.

    It has no way to hold a note that was struck before the start.
    """
    import mido

    def tick(seconds: float) -> int:
        return max(round(seconds * _TICKS_PER_S), 0)

    events = [  # Within a tick, pedals come first, then releases, then strikes.
        (tick(time), 0, (CONTROL_CHANGE, number, value))
        for number, name in PEDAL_NAMES.items()
        for time, value in labels.pedals[name].tolist()
    ]
    for key, velocity, onset, release, _, offset in labels.notes.tolist():
        if onset >= 0:
            end = max(tick(min(release, offset)), tick(onset) + 1)
            events += [(tick(onset), 2, (NOTE_ON, key, velocity)), (end, 1, (NOTE_OFF, key, 0))]
    track, now = mido.MidiTrack(), 0
    for at, _, message in sorted(events, key=lambda event: event[:2]):
        track.append(mido.Message.from_bytes(message, time=at - now))
        now = at
    file = io.BytesIO()
    mido.MidiFile(type=0, ticks_per_beat=_TICKS_PER_S // 2, tracks=[track]).save(file=file)
    return file.getvalue()
