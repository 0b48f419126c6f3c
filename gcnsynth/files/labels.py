"""Labels as files: JSON, and MIDI."""

import json
from contextlib import suppress
from pathlib import Path

from gcnsynth.files.export import FileSpec
from gcnsynth.files.sounded import Labels, sounded
from gcnsynth.midi import Performance
from gcnsynth.tables import Records, Tables

FORMAT = 1  # new fields leave it as it is
SUFFIX = ".json"  # after the audio file's whole name

_NUMBERS = {"i": "%d", "f": "%.6f"}  # a microsecond is less than half a frame at any rate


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
