"""Threads that share a pass over a large array, for which NumPy releases the GIL."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from numpy.typing import NDArray

from gcnsynth.system.process import cores

T = TypeVar("T")

_PART_BYTES = 2 << 20  # take longer to copy than a thread takes to wake
_MOST_PARTS = 4


@functools.cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_PARTS - 1, "gcnsynth-part")


def in_parts(function: Callable[..., T], *arrays: NDArray[Any]) -> list[T]:
    """Call it on parts of equally long arrays at once. One core cannot keep the memory busy."""
    count = max(min(-(-arrays[0].nbytes // _PART_BYTES), _MOST_PARTS, cores()), 1)
    step = -(-len(arrays[0]) // count)
    own, *others = ([each[n * step :][:step] for each in arrays] for n in range(count))
    futures = [_helpers().submit(function, *parts) for parts in others]
    return [function(*own), *(each.result() for each in futures)]
