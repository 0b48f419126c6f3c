"""Figures that the sound's processes write and the view reads."""

import ctypes
from multiprocessing.sharedctypes import RawValue


class Meters(ctypes.Structure):
    """The view sets `peak` back to 0 when it has read it."""

    _fields_ = (
        ("peak", ctypes.c_double),
        ("load", ctypes.c_double),  # computing time over playing time
        ("latency_s", ctypes.c_double),
        ("limited_db", ctypes.c_double),
        ("dropouts", ctypes.c_int64),
        ("unrecorded", ctypes.c_int64),  # frames and messages that the recorder was too late for
    )


def shared_meters() -> Meters:
    """Meters to pass to a child process."""
    return RawValue(Meters)
