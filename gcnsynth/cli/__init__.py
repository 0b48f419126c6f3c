"""The `gcnsynth` command: thin commands over the library."""

import os

# Our matrices are small. BLAS threads would only spin on the cores that the kernel needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
