"""Small JSON files in the user's data folder. Each has a format version."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from gcnsynth.errors import GcnsynthError
from gcnsynth.system.resources import data_folder

T = TypeVar("T")


class StoredError(GcnsynthError):
    """A stored file cannot be used. It is left as it is."""


def read(name: str, version: int, parse: Callable[[dict[str, Any]], T]) -> T:
    """What `parse` makes of a file's fields, or of none if there is no such file."""
    path = data_folder() / name
    try:
        fields = json.loads(path.read_bytes())
        if (found := fields.pop("format")) != version:
            raise StoredError(f"its format is {found!r}, and this gcnsynth reads {version}")
        return parse(fields)
    except (FileNotFoundError, NotADirectoryError):
        return parse({})
    except OSError as error:
        raise StoredError(f"{path}: {error.strerror}") from error
    except (GcnsynthError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise StoredError(
            f"{path} cannot be read ({cause}): move it away to start afresh"
        ) from error


def write(name: str, version: int, fields: Mapping[str, object]) -> None:
    """Replace a file, whole or not at all."""
    with replacing(data_folder() / name) as file:
        file.write(json.dumps({"format": version, **fields}, indent=1).encode() + b"\n")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`atomic.replacing` for a file within the data folder."""
    from gcnsynth.files import atomic  # `live` only reads

    with atomic.explained(path.parent):
        make_folder(path.parent)
    with atomic.replacing(path) as file:
        yield file


def make_folder(folder: Path) -> None:
    """Make a folder within the data folder, which only its owner may enter."""
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
