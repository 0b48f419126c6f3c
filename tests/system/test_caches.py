"""Caches that are damaged, full, shared or old."""

import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path

import pytest
from systems import CACHE_VARIABLE, cache_in, not_on_windows

from gcnsynth import preset
from gcnsynth.backends.opencl import program
from gcnsynth.cli import doctor
from gcnsynth.cli.main import main
from gcnsynth.engine import table_cache
from gcnsynth.model.piano import build
from gcnsynth.system import cache, resources
from gcnsynth.system.announce import announce

DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "garbage": lambda data: random.Random(1).randbytes(len(data)),
    "one-bit": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
}
# A tiny kernel stands in for the piano's, which takes seconds to compile.
TINY = '''
from gcnsynth.backends.opencl import program
from gcnsynth.system.announce import announcing_to
from gcnsynth.errors import BackendError
import numpy as np, pyopencl as cl

program.source_for = lambda shape: """
    kernel __attribute__((reqd_work_group_size(1, 1, 1)))
    void run_rounds(global int *out, global int *b, global int *c, uint4 job, uint2 rounds)
    { if (rounds.y) out[get_global_id(0)] = 42; }"""
try:
    with announcing_to(lambda text: print(text.split()[0])):
        device = program.find_devices("cpu")[0]
        built = program.build(device, program.shape_for(device))
except BackendError as error:
    raise SystemExit(print(error))
queue, out = cl.CommandQueue(built.context), np.zeros(8, "i4")
buffer = cl.Buffer(built.context, cl.mem_flags.READ_WRITE, out.nbytes)
cl.Kernel(built, "run_rounds")(queue, (8,), (1,), buffer, None, None, bytes(16), b"\\1" * 8)
cl.enqueue_copy(queue, out, buffer)
print(out[7])
'''
COLD, WARM = "compiling\n42\n", "42\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty folder for all programs' caches."""
    (folder := tmp_path / "my cachés").mkdir()
    monkeypatch.setenv(CACHE_VARIABLE, str(folder))
    return folder


def python(code, *before, **variables):
    command, environment = [*before, sys.executable, "-c", code], os.environ | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def files(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".dll"]
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_tables_are_made_again(home, monkeypatch, damage):
    built = []
    tables = build(piano := preset.load(), 48000, [60])
    monkeypatch.setattr(table_cache, "build_tables", lambda *_: built.append(1) or tables)
    tables_for = table_cache.tables_for.__wrapped__
    tables_for(piano, 48000)
    ((path, data),) = files(home).items()
    path.write_bytes(DAMAGE[damage](data))
    assert tables_for(piano, 48000) is tables
    stored = tables_for(piano, 48000)
    assert len(built) == 2 and astuple(stored)[:3] == astuple(tables)[:3]
    for field in fields(tables)[3:]:
        ours, theirs = getattr(stored, field.name), getattr(tables, field.name)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tobytes() == theirs.tobytes()


def test_the_cache_keeps_only_the_newest_entries(home):
    for number in range(cache.KEPT_ENTRIES + 5):
        cache.write("tables", bytes([number]), b"data")
        for path in files(home):
            os.utime(path, (0, path.stat().st_mtime - 10))
    kept = [number for number in range(50) if cache.read("tables", bytes([number]))]
    assert kept == list(range(5, cache.KEPT_ENTRIES + 5))


def test_a_damaged_kernel_is_compiled_again_by_processes_that_start_at_once(home):
    assert python(TINY) == COLD
    ((path, data),) = files(home).items()
    path.write_bytes(DAMAGE["truncated"](data))
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(python, [TINY] * 3))
    assert COLD in outputs and outputs <= {COLD, WARM}
    assert list(files(home)) == [path]
    # Without a linker, PoCL would abort if anything were left to compile.
    assert python(TINY, PATH="") == WARM


def test_a_binary_that_the_driver_refuses_is_replaced(home):
    refused = "from gcnsynth.system import cache; cache.read = lambda *_: b'from another driver'\n"
    assert python(refused + TINY) == COLD


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the driver PoCL")
def test_other_programs_caches_are_neither_read_nor_changed(home):
    python("import pyopencl; [p.get_devices() for p in pyopencl.get_platforms()]" + TINY)
    shutil.rmtree(home / "gcnsynth")
    for path, data in files(home).items():
        path.write_bytes(DAMAGE["garbage"](data))
    theirs = files(home)
    assert {path.relative_to(home).parts[0] for path in theirs} == {"pocl", "pytools"}
    leaked = "import os; print(*{'POCL_CACHE_DIR', 'PYOPENCL_NO_CACHE'} & set(os.environ), end='')"
    assert python(TINY + leaked) == COLD
    assert files(home / "pocl") | files(home / "pytools") == theirs


@not_on_windows("PoCL, and so no scratch folder")
def test_only_abandoned_scratch_folders_are_removed(home):
    code = (
        "from gcnsynth.system import cache; import os; print(cache.scratch_folder(), flush=True); "
    )
    command = [sys.executable, "-c", code + "input()"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as running:
        in_use = Path(running.stdout.readline().strip())
        abandoned = Path(python(code + "os._exit(0)").strip())
        for path in files(home):
            os.utime(path, (0, 0))
        python(code)
        assert list(abandoned.parent.iterdir()) == [in_use]
        running.communicate("\n")


@pytest.mark.parametrize("options", ["size=4k", "size=700k", "noexec", "ro"])
def test_it_works_without_a_cache_on_a_disk_that_cannot_hold_one(home, options):
    mount = f'mount -t tmpfs -o {options} none "$XDG_CACHE_HOME" && exec "$@"'
    before = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"
    if not shutil.which("unshare") or subprocess.run([*before, "true"]).returncode:
        pytest.skip("needs to mount a small disk of its own")
    assert python(TINY, *before) == COLD


@not_on_windows("PoCL, and so no scratch folder")
def test_with_no_room_anywhere_the_cause_is_named(home):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    said = python(limit + TINY)
    assert "needs 4 MB" in said and f"{home}/gcnsynth/scratch: File too large" in said
    assert not files(home)


def test_the_pianos_binary_needs_no_compiler_and_leaves_no_files(tmp_path, monkeypatch):
    device = program.find_devices("cpu")[0]
    program.build(device, program.shape_for(device))
    shutil.copytree(resources.cache_folder() / "kernels", cache_in(tmp_path) / "kernels")
    code = "import gcnsynth; print(gcnsynth.render([(60, 90, 0, 0.1)], backend='cpu').any())"
    assert python(code, **{CACHE_VARIABLE: str(tmp_path)}, PATH="") == "True\n"
    assert not files(cache_in(tmp_path) / "scratch")


def test_a_command_says_what_is_announced_also_in_a_child_process(capsys, monkeypatch):
    # The check announces, and then fails because it returns no findings.
    monkeypatch.setattr(doctor, "CHECKS", {"cpu": partial(announce, "compiling")})
    main(["doctor"])
    announce("to nobody")
    assert capsys.readouterr().err == "gcnsynth: compiling\n"
