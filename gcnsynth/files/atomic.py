"""Output files that appear whole or not at all."""

import errno
import os
import platform
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gcnsynth.errors import OutputError
from gcnsynth.system.process import is_closed_pipe

# A part is the hidden file that an output is written to. Its name holds a checksum of the output's
# name, one of the machine's if its writer keeps it locked to the end, and a random number.
_PART = re.compile(r"\.gcnsynth-(?P<output>\w{8})-((?P<machine>\w{8})-)?\w{16}\.part")
_ABANDONED_AFTER_S = 24 * 3600
_RENAMED_WITHIN_S = 60  # of its closing
_LONGEST_NAME = 255
_PATIENCE_S = 0.02, 0.1, 0.4, 1.5, 0  # after each try


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends without an exception.

    An earlier file stays whole until then, and hands on its permissions. A symbolic link is
    followed, and a device or a pipe is written directly. Any `OSError` in the block becomes an
    `OutputError` that names `path`, except that of a closed pipe.
    """
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def replacing_all(
    paths: Sequence[Path], when_whole: Callable[[], None] = lambda: None
) -> Iterator[list[BinaryIO]]:
    """`replacing` for several files. All are whole before any is put in place, in their order.

    `when_whole` is called in between. An `OSError` in the block is put down to the last path.
    """
    sweep(target_of(path) for path in paths if not is_device(path))
    with ExitStack() as stack:
        files: list[BinaryIO] = []
        parts = {}
        for path in paths:
            stack.enter_context(explained(path))
            if is_device(path):
                files.append(stack.enter_context(path.open("wb")))
            else:
                parts[path], file = stack.enter_context(_part(path, f"{_machine()}-"))
                files.append(file)
        yield files
        for path, file in zip(paths, files, strict=True):
            with explained(path):
                file.close()
        when_whole()
        for path, part in parts.items():
            with explained(path):
                put_in_place(part, path)


def put_in_place(part: Path, path: Path) -> None:
    """Rename a part to the output that it is for."""
    _patiently(Path.replace, part, target_of(path))


def _patiently(rename: Callable[[Path, Path], object], old: Path, new: Path) -> object:
    """Windows refuses for the moment that a virus scanner or a preview has either file open."""
    if sys.platform != "win32":
        return rename(old, new)
    for seconds in _PATIENCE_S:
        with suppress(PermissionError):
            return rename(old, new)
        time.sleep(seconds)
    raise PermissionError(errno.EACCES, "another program has it open, or it is protected")


@contextmanager
def staging(path: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Open a part for `path`, which the caller, or another process, renames after the block."""
    with explained(path):
        if is_device(path):
            raise OutputError(f"{path}: this is a device or a pipe, not a file")
        with _part(path, "") as opened:
            yield opened


@contextmanager
def _part(path: Path, machine: str) -> Iterator[tuple[Path, BinaryIO]]:
    """A new part, which is locked until the block ends, and removed if the block raises."""
    target = target_of(path)
    mode = _mode_of_earlier(target)
    if not target.parent.is_dir():
        raise OutputError(f"{path}: the folder {target.parent} does not exist")
    while True:
        name = f".gcnsynth-{_checksum(target.name)}-{machine}{os.urandom(8).hex()}.part"
        part = target.with_name(name)
        try:
            with part.open("xb") as file, ExitStack() as stack:
                locked = _lock(file)
                if locked is False or not part.exists():  # a sweep came before the lock
                    continue
                if locked:  # the lock must outlast the file's closing, until the rename
                    stack.callback(os.close, os.dup(file.fileno()))
                if mode is not None:
                    with suppress(OSError):  # FAT and some network drives have no permissions
                        part.chmod(mode)
                yield part, file
            return
        except BaseException:
            part.unlink(missing_ok=True)
            raise


def target_of(path: Path) -> Path:
    """The file that writing to `path` replaces, beside which its part lies."""
    return Path(os.path.realpath(path))


def _lock(file: BinaryIO) -> bool | None:
    """Lock a part until it is closed. False if another has it, and none if there are no locks.

    Windows needs none, as it removes no open file. `filelock` would slow each render's start.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # some network file systems
        return None
    return True


@contextmanager
def explained(name: Path | str) -> Iterator[None]:
    """Turn the system's errors into ours. A closed pipe is left to the caller."""
    try:
        yield
    except OSError as error:
        if is_closed_pipe(error):
            raise BrokenPipeError(*error.args) from error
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
    """Remove the parts that killed processes left in the folders of `paths`.

    A part is known to be abandoned if this machine locked it, and the lock is free. Locks may not
    reach other machines, so any other part goes only if it is for one of `paths`, or a day old.
    """
    outputs: dict[Path, set[str]] = {}
    for path in paths:
        outputs.setdefault(path.parent, set()).add(_checksum(path.name))
    for folder, checksums in outputs.items():
        names = []
        with suppress(OSError):
            names = os.listdir(folder)  # noqa: PTH208 (a data set's folder may be huge)
        for match in filter(None, map(_PART.fullmatch, names)):
            part = folder / match[0]
            with suppress(OSError), part.open("r+b") as file:
                free, age = _lock(file), time.time() - part.stat().st_mtime
                stale = free is not False and (
                    age > _ABANDONED_AFTER_S or match["output"] in checksums
                )
                if sys.platform == "win32":  # where removing it fails if its writer has it open
                    file.close()
                    free = age > _RENAMED_WITHIN_S
                if stale or (free and match["machine"] == _machine()):
                    part.unlink()


def _machine() -> str:
    return _checksum(platform.node())


def _checksum(name: str) -> str:
    """It stands for a name, which may itself be as long as names can be."""
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _mode_of_earlier(target: Path) -> int | None:
    """The permissions of the file to be replaced. Raises where writing to it would."""
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        if sys.platform == "win32" and len(target.name) > _LONGEST_NAME:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG)) from None
        return None
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    if sys.platform == "win32":
        _patiently(os.rename, target, target)  # which fails while a player has it open
    return stat.S_IMODE(mode)
