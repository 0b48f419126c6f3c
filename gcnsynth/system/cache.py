"""What is kept on disk because making it is slow. Nothing here is needed, and nothing is trusted.

An entry is one file: a checksum, and then the data. It is written whole and never changed, so
processes need no lock. A damaged entry reads as a missing one, and its maker then replaces it.
"""

import atexit
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

from gcnsynth.errors import BackendError
from gcnsynth.system.resources import cache_folder

KEPT_ENTRIES = 24  # of each kind
_CHECKSUM_BYTES = 4
_SCRATCH_BYTES = 4 << 20  # twice what PoCL needs to compile the kernel
_IN_USE = "gcnsynth.lock"
_GRACE_S = 300  # longer than a build, for file systems whose locks do not reach other hosts


def read(kind: str, key: bytes) -> bytes | None:
    """The data that was written under a key, if it is there and intact."""
    with suppress(OSError), _path(kind, key).open("rb", buffering=0) as file:
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == _checksum(key, data):
            return data
    return None


def write(kind: str, key: bytes, data: bytes) -> None:
    """Keep the data if the disk allows, and drop the oldest entries of its kind."""
    path = _path(kind, key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines([_checksum(key, data), data])
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-KEPT_ENTRIES]:
            old.unlink(missing_ok=True)


def _path(kind: str, key: bytes) -> Path:
    return cache_folder() / kind / hashlib.sha256(key).hexdigest()[:32]


def _checksum(key: bytes, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key)).to_bytes(_CHECKSUM_BYTES)


@functools.cache
def scratch_folder() -> Path:
    """This process's own folder, in which a driver has room to write code and may run it."""
    ours = cache_folder() / "scratch"
    with suppress(OSError):
        ours.mkdir(parents=True, exist_ok=True)
    causes = []
    for parent in ours, None, Path("/dev/shm"):
        try:
            _probe(parent)
            return _claim(Path(tempfile.mkdtemp(prefix="gcnsynth-", dir=parent)))
        except OSError as error:
            causes.append(f"{parent or 'the temporary folder'}: {error.strerror}")
    raise BackendError(
        f"OpenCL needs {_SCRATCH_BYTES >> 20} MB for the kernel's code ({'; '.join(causes)}): "
        "make room, or set TMPDIR to a folder that has some"
    )


def _claim(folder: Path) -> Path:
    """Hold a folder until this process ends, and remove those that others have left beside it."""
    owner = os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
    if sys.platform == "win32":
        return folder
    import fcntl

    with suppress(OSError):
        fcntl.flock(os.open(folder / _IN_USE, os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
        # Workers and killed processes leave without running their exit handlers.
        for lock in list(folder.parent.glob(f"gcnsynth-*/{_IN_USE}")):
            with suppress(OSError), lock.open("r+b") as file:
                if time.time() - lock.stat().st_mtime > _GRACE_S:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock.parent)
    return folder


def _probe(folder: Path | None) -> None:
    """Only a real write shows a quota. PoCL aborts the process when one of its own fails."""
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.writelines([bytes(_SCRATCH_BYTES // 32)] * 32)
        file.flush()
        Path(file.name).chmod(0o700)
        if not os.access(file.name, os.X_OK):
            raise OSError(0, "Programs may not run from there")
