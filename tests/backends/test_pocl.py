"""The name that we write into PoCL's record of a processor that it does not know."""

import ctypes
import platform
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from gcnsynth.backends.opencl import pocl

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="as is pip's PoCL"
)


@pytest.mark.parametrize(
    ("driver", "version", "processor", "patched"),
    [
        ("Portable Computing Language", "3.0-rc2", "generic", True),
        ("Portable Computing Language", "3.0-rc2", "znver3", False),
        ("Portable Computing Language", "3.1+debian", "generic", False),
        ("Portable Computing Language", "7.0", "generic", False),
        ("Another", "3.0-rc2", "generic", False),
    ],
)
def test_only_one_name_in_one_version_is_replaced(driver, version, processor, patched):
    words = [1, 2**64 - 1, b"generic-too", b"generic"]
    record = (ctypes.c_char_p * 128)(*words)
    before = bytes(record)
    device = SimpleNamespace(
        platform=SimpleNamespace(name=driver),
        driver_version=version,
        version=f"OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-{processor}",
        int_ptr=ctypes.addressof(record),
    )
    pocl.name_processor(device)
    assert record[3] in (pocl._MODELS if patched else [b"generic"])
    assert bytes(record)[:24] + bytes(record)[32:] == before[:24] + before[32:]


UNKNOWN_PROCESSOR = """
from types import SimpleNamespace
from gcnsynth.backends.opencl import pocl, program
import pyopencl as cl

devices = [d for d in program.find_devices("cpu") if d.driver_version == pocl._PIPS_VERSION]
name = devices[0].version.partition("linux-gnu-")[2]
pocl._replace_name(devices[0].int_ptr, name.encode(), b"generic")
facts = {fact: getattr(devices[0], fact) for fact in ("platform", "driver_version", "int_ptr")}
unknown = SimpleNamespace(version=devices[0].version.replace(name, "generic"), **facts)
for _ in range(2):
    try:
        cl.Program(cl.Context(devices[:1]), "kernel void nothing() {}").build()
        print("built")
    except cl.Error as error:
        print("unknown target CPU 'generic'" in str(error))
    pocl.name_processor(unknown)
"""


@pytest.mark.skipif(not find_spec("pocl_binary_distribution"), reason="needs pip's PoCL")
def test_pips_pocl_refuses_an_unknown_processor_until_it_is_named():
    done = subprocess.run([sys.executable, "-c", UNKNOWN_PROCESSOR], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "built"], done.stderr
