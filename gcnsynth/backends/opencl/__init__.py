"""The back ends that run kernels/piano.cl. This is the only home of pyopencl."""

import os

from gcnsynth.errors import BackendError
from gcnsynth.resources import cache_folder, scratch_folder


def _can_cache() -> bool:
    caches = cache_folder().parent
    return os.access(next(p for p in (caches, *caches.parents) if os.path.exists(p)), os.W_OK)  # noqa: PTH110


# pyopencl and PoCL both fail without a cache that they can write, and read these as they load.
if not _can_cache():
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    os.environ.setdefault("POCL_CACHE_DIR", str(scratch_folder()))

try:
    import pyopencl  # noqa: F401
except (ImportError, OSError) as error:
    raise BackendError(f"pyopencl cannot be loaded ({error}): install it again") from error
