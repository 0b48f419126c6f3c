"""OpenCL's threads do not survive a fork, so in the child any call into it could hang."""

import ctypes
import functools
import os
import weakref

from gcnsynth.errors import BackendError

_first_process = functools.cache(os.getpid)
_owners: weakref.WeakSet[object] = weakref.WeakSet()


def forked() -> bool:
    """Whether an ancestor of this process was the first to use OpenCL."""
    return _first_process() != os.getpid()


def refuse_forked_child() -> None:
    """Call this before any use of OpenCL."""
    if forked():
        raise BackendError(
            "OpenCL cannot be used in a process forked after gcnsynth has run in its parent: "
            "start workers with the 'spawn' or 'forkserver' method"
        )


def leak_in_children(owner: object) -> None:
    """Keep a child from ever freeing an object's buffers and events, even as it exits."""
    _owners.add(owner)


def _leak() -> None:
    for owner in _owners:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)
