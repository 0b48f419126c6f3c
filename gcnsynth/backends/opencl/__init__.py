"""The back ends that run kernels/piano.cl. This is the only home of pyopencl."""

from gcnsynth.errors import BackendError
from gcnsynth.system.process import environment

try:
    # pyopencl and pytools fail on a cache that is damaged or full. `program.py` keeps our own.
    with environment(PYOPENCL_NO_CACHE="1"):
        import pyopencl  # noqa: F401
except (ImportError, OSError) as error:
    raise BackendError(f"pyopencl cannot be loaded ({error}): install it again") from error
