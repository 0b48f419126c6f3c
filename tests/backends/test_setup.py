"""The kernel where it is hard to build."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import files
from importlib.util import find_spec

import pytest

from gcnsynth.backends.opencl.program import Shape, source_for

needs_pips_pocl = pytest.mark.skipif(
    not find_spec("pocl_binary_distribution"), reason="pip has no PoCL for this machine"
)


@needs_pips_pocl
@pytest.mark.parametrize(
    "shape",
    [Shape(32, 8, True), Shape(32, 8, True, True), Shape(32, 8, True, True, True)],
    ids=["any-gpu", "nvidia", "resident"],
)
def test_the_gpu_builds_pass_a_compiler_without_a_gpu(shape, tmp_path):
    pytest.importorskip("ziglang")
    header = next(f for f in files("pocl-binary-distribution") if f.name == "opencl-c-base.h")
    (tmp_path / "piano.cl").write_text(source_for(shape))
    options = [
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-target",
        "nvptx64-nvidia-nvcl",
        "-fsyntax-only",
        "-Werror",
    ]
    command = [sys.executable, "-m", "ziglang", "clang", *options, "-I", header.locate().parent]
    done = subprocess.run([*command, tmp_path / "piano.cl"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@needs_pips_pocl
def test_a_first_run_needs_no_c_compiler_and_no_cache(tmp_path):
    # This linker sees none of the system's libraries, as where only binutils is installed.
    (tmp_path / "ld").write_text(
        "#!/bin/bash\n"
        'for a; do [[ $a == -L/usr* || $a == -L/lib* ]] || kept+=("$a"); done\n'
        f'exec {shutil.which("ld")} -nostdlib "${{kept[@]}}"\n'
    )
    (tmp_path / "ld").chmod(0o755)
    (scratch := tmp_path / "scratch").mkdir()
    # Not even root can write under /proc.
    changes = {"PATH": tmp_path, "XDG_CACHE_HOME": "/proc/self/cache", "TMPDIR": scratch}
    code = "import gcnsynth; print(gcnsynth.render([(60, 90, 0, 0.1)], backend='cpu').any())"
    environment = os.environ | {name: str(value) for name, value in changes.items()}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("True\n", "")
    assert not any(scratch.iterdir())


@pytest.mark.skipif(sys.platform == "darwin", reason="there is no NVIDIA driver")
def test_the_loader_that_pyopencl_uses_can_be_asked_for_extensions():
    from gcnsynth.backends.opencl.program import opencl_loader

    assert hasattr(opencl_loader(), "clGetExtensionFunctionAddressForPlatform")
