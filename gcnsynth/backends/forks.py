"""A driver's threads do not survive a fork, and a lock that another thread held stays locked.

So in a child that was forked after gcnsynth began to work, any call could hang.
"""

import functools
import gc
import os
import weakref

from gcnsynth.errors import BackendError

_first_process = functools.cache(os.getpid)
_owners: weakref.WeakSet[object] = weakref.WeakSet()


def forked() -> bool:
    """Whether an ancestor of this process was the first to ask."""
    return _first_process() != os.getpid()


def refuse_forked_child() -> None:
    """Call this as a render begins, and before any use of a driver."""
    if forked():
        raise BackendError(
            "gcnsynth cannot play in a process forked after it has run in the parent: "
            "start workers with the 'spawn' or 'forkserver' method"
        )


def leak_in_children(owner: object) -> None:
    """Keep a child from ever freeing an object's buffers and events, even as it exits."""
    _owners.add(owner)


def _leak() -> None:
    # Python clears globals as it exits, but only the collector frees a cycle, and not a frozen one.
    if cycle := list(_owners):
        cycle.append(cycle)
        gc.freeze()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)
