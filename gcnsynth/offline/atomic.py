"""Output files that appear whole or not at all."""

import errno
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gcnsynth.errors import OutputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends without an exception.

    An earlier file stays whole until then, and hands on its permissions. A symbolic link is
    followed, and a device or a pipe is written directly. Any `OSError` in the block becomes an
    `OutputError` that names `path`, except that of a closed pipe.
    """
    with explained(path):
        if is_device(path):
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        mode = _mode_of_earlier(target)
        if not target.parent.is_dir():
            raise OutputError(f"{path}: the folder {target.parent} does not exist")
        part = target.with_name(f"{_part_stem(target)}-{os.urandom(8).hex()}.part")
        try:
            with part.open("xb") as file:
                if mode is not None:
                    with suppress(OSError):  # FAT and some network drives have no permissions
                        part.chmod(mode)
                yield file
            part.replace(target)
        finally:
            part.unlink(missing_ok=True)


@contextmanager
def explained(name: Path | str) -> Iterator[None]:
    """Turn the system's errors into ours. A closed pipe is left to the caller."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"{name}: {error.strerror or error}") from error


def is_device(path: Path) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor, which no rename can replace."""
    if path == Path("/dev/stdout") or path.parent == Path("/dev/fd"):
        return True
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def refuse_inputs(output: Path, inputs: Iterable[Path | int]) -> None:
    """Raise if `output` is one of these files or descriptors, under any name or link."""
    for source in inputs:
        with suppress(OSError):
            if output.is_file() and os.path.samestat(output.stat(), os.stat(source)):  # noqa: PTH116
                raise OutputError(f"{output}: this is the input, so it will not be replaced")


def sweep(paths: Iterable[Path]) -> None:
    """Remove the hidden files that killed processes left while they wrote any of `paths`."""
    stems = {path.with_name(_part_stem(path)) for path in paths}
    for folder in {stem.parent for stem in stems}:
        with suppress(OSError):
            for part in folder.glob(".*.part"):
                if folder / part.name.rpartition("-")[0] in stems:
                    part.unlink()


def _part_stem(target: Path) -> str:
    """It is short, since the target's own name may be as long as names can be."""
    return f".gcnsynth-{zlib.crc32(os.fsencode(target.name)):08x}"


def _mode_of_earlier(target: Path) -> int | None:
    """The permissions of the file to be replaced. Raises where writing to it would."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return stat.S_IMODE(mode)
