"""Drives LLVM: the assembler and linker in the `ziglang` package, and `llvm-objdump`."""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gcnsynth.backends.gcn.codeobject import find_target, read_code_object
from gcnsynth.errors import BackendError
from gcnsynth.system import advice


class ToolchainError(BackendError):
    """LLVM is missing, or has refused its input. `log` holds all that it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        if log:
            self.add_note(log)


def assemble(source: Path, target: str, include_dirs: Iterable[Path] = ()) -> bytes:
    """Assemble and link `source` into a code object. `.include` also looks beside the source."""
    processor = find_target(target).name
    if importlib.util.find_spec("ziglang") is None:
        raise ToolchainError(f"assembling needs LLVM: {advice.extra('gcn-build')}")
    zig = [sys.executable, "-m", "ziglang"]
    flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={processor}", "-mcode-object-version=4"]
    flags += [f"-I{folder}" for folder in (source.parent, *include_dirs)]
    with tempfile.TemporaryDirectory() as folder:
        unlinked, linked = Path(folder, "kernel.o"), Path(folder, "kernel.hsaco")
        _run([*zig, "clang", *flags, "-c", source, "-o", unlinked], f"assemble for {target}")
        _run([*zig, "ld.lld", "-shared", unlinked, "-o", linked], f"link for {target}")
        return linked.read_bytes()


def assemble_text(text: str, target: str, include_dirs: Iterable[Path] = ()) -> bytes:
    """Like `assemble`, for source that is not in a file."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.s")
        source.write_text(text + "\n", encoding="utf-8")
        return assemble(source, target, include_dirs)


def disassemble(code_object: bytes) -> str:
    """Return LLVM's listing of a code object for gfx8 or later."""
    target = read_code_object(code_object).target
    if target.generation < 8:
        raise ToolchainError(f"LLVM cannot disassemble {target.name}, only gfx8 and later")
    objdump = shutil.which("llvm-objdump")
    if objdump is None:
        raise ToolchainError("disassembling needs llvm-objdump on the PATH: install LLVM")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.hsaco")
        path.write_bytes(code_object)
        listing = _run([objdump, "-d", f"--mcpu={target.name}", path], "disassemble")
        return listing.replace(str(path), path.name)


def _run(command: list[str | Path], purpose: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        lines = done.stderr.splitlines()
        cause = next((line for line in lines if "error" in line), f"exit status {done.returncode}")
        raise ToolchainError(f"cannot {purpose}: {cause}", done.stderr)
    return done.stdout
