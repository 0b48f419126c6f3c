"""The portable GPU build without a GPU: on other drivers, and in AMD's and Intel's compilers."""

import os
import re
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from gcnsynth.backends.opencl.program import Shape, source_for

NARROW, WIDE = Shape(32, 8, gpu=True), Shape(64, 4, gpu=True)
AMD_LIBRARY = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)
RUSTICL = find_library("RusticlOpenCL")

ON_ANOTHER_DRIVER = """
import sys
import pyopencl as cl
from gcnsynth.backends import trial
from gcnsynth.backends.interface import Request
from gcnsynth.backends.opencl import launches, program
from gcnsynth.backends.opencl.program import Shape

platform, shape, trial.JOBS, segment = sys.argv[1], *map(eval, sys.argv[2:])
device = next(p for p in cl.get_platforms() if p.name == platform).get_devices()[0]
assert program.portable_shape(device).width == 32
assert program.find_devices("cpu")[0].name[:8] != "llvmpipe"
engine = launches.LaunchEngine(device, shape, trial.tables(), Request(segment=segment))
print(trial.fault(trial.play(engine)))
"""


def run(*command, **variables):
    done = subprocess.run(
        list(map(str, command)), env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def try_on(library, folder, *arguments, **variables):
    (folder / "driver.icd").write_text(library)
    variables["OCL_ICD_VENDORS"] = str(folder)
    return run(sys.executable, "-c", ON_ANOTHER_DRIVER, *arguments, **variables)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_it_stays_in_bounds_and_its_lanes_never_race_on_a_simulator(tmp_path):
    library = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
    done = try_on(library, tmp_path, "Oclgrind", NARROW, (1, 2, 8), 8, OCLGRIND_DATA_RACES="1")
    assert (done.stdout, done.stderr) == ("None\n", "")


@pytest.mark.skipif(not RUSTICL, reason="needs Mesa's OpenCL")
def test_it_passes_the_trial_on_mesas_rusticl(tmp_path):
    """The last job has several segments."""
    quick = {"RUSTICL_ENABLE": "llvmpipe", "GALLIVM_PERF": "nopt", "XDG_CACHE_HOME": str(tmp_path)}
    done = try_on(RUSTICL, tmp_path, "rusticl", WIDE, (2, 32), 16, **quick)
    assert done.stdout == "None\n"


@pytest.mark.skipif(not (AMD_LIBRARY and shutil.which("clang-15")), reason="needs AMD's compiler")
@pytest.mark.parametrize(("target", "shape"), [("gfx900", WIDE), ("gfx1030", NARROW)])
def test_it_fits_amds_registers_and_every_gpus_local_memory(target, shape, tmp_path):
    (source := tmp_path / "piano.cl").write_text(source_for(shape))
    options = "-cl-std=CL1.2", "-O3", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-S", "-o-"
    code = run("clang-15", *options, f"--rocm-device-lib-path={AMD_LIBRARY}", source).stdout
    needs = {name: int(number) for name, number in re.findall(r"\.(\w+): +(\d+)\n", code)}
    assert needs["wavefront_size"] == needs["max_flat_workgroup_size"] == shape.width
    assert needs["private_segment_fixed_size"] == needs["vgpr_spill_count"] == 0
    assert needs["group_segment_fixed_size"] <= 32 * 1024


@pytest.mark.skipif(not shutil.which("ocloc"), reason="needs Intel's compiler")
def test_it_fits_intels_registers(tmp_path):
    (source := tmp_path / "piano.cl").write_text(source_for(Shape(32, 8, gpu=True, sub_group=8)))
    done = run("ocloc", "compile", "-file", source, "-device", "tgllp", "-out_dir", tmp_path)
    assert (done.stdout + done.stderr).split() == ["Build", "succeeded."]  # it warns of spills
