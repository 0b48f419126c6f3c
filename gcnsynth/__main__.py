"""The `gcnsynth` command, and `python -m gcnsynth`."""

import gc
import os
import sys

_GC_AFTER = 200_000  # new objects; more than all the imports make, none of which is garbage


def run() -> int:
    """Run the command in a process of its own, without collections at its start and end."""
    gc.set_threshold(_GC_AFTER)
    if sys.argv[1:2] == ["render"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones spin, and none has work
        from gcnsynth.backends.cuda import wake_driver

        wake_driver()
    from gcnsynth.cli.main import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
