"""NVIDIA's OpenCL runs on its CUDA driver, which takes a quarter of a second to start."""

import ctypes
import threading


def wake_driver() -> None:
    """Have it start while Python imports. pyopencl would start it with the GIL held."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    threading.Thread(target=driver.cuInit, args=(0,), name="gcnsynth-driver").start()
