"""The shipped code objects against their source, LLVM, clang's fences and AMD's comgr."""

import ctypes
import functools
import re
import shutil
import subprocess
import sys

import pytest

from gcnsynth.backends.gcn import contract, hip
from gcnsynth.backends.gcn.codeobject import TARGETS, read_code_object
from gcnsynth.backends.gcn.emulator import check_decoding, decode_all, isa
from gcnsynth.cli.main import main


def shipped(target):
    return contract.object_path(target).read_bytes()


@functools.cache
def instructions(target):
    return decode_all(shipped(target))


@pytest.mark.parametrize("target", TARGETS)
def test_the_shipped_object_is_not_stale(target, tmp_path):
    assert main(["gcn", "build", "--target", target, "-o", str(tmp_path / "k.hsaco")]) == 0
    fresh = (tmp_path / "k.hsaco").read_bytes() == shipped(target)
    assert fresh, "run `gcnsynth gcn build --update`"


@pytest.mark.parametrize("target", TARGETS)
def test_llvm_agrees_with_the_emulator_on_every_instruction(target):
    assert len(check_decoding(shipped(target))) > 3000


def test_the_other_vega_targets_have_the_instructions_of_gfx900():
    others = ["gfx902", "gfx904", "gfx906", "gfx908", "gfx90c"]
    assert len({read_code_object(shipped(name)).text for name in ["gfx900", *others]}) == 1


def test_the_emulator_knows_only_what_the_kernel_uses():
    targets = "gfx601", "gfx701", "gfx803", "gfx900", "gfx90a"
    used = {each.op for target in targets for each in instructions(target)}
    assert [op.name for op in isa.OPS if op not in used] == []


@pytest.mark.parametrize("target", TARGETS)
def test_the_metadata_matches_the_descriptor_and_the_hosts_arguments(target):
    code = read_code_object(shipped(target))
    kernel, (said,) = code.kernel(contract.KERNEL), code.metadata["amdhsa.kernels"]
    assert code.metadata["amdhsa.target"] == f"amdgcn-amd-amdhsa--{target}"
    places = [(offset, kind.itemsize) for kind, offset in contract.ARGUMENTS.fields.values()]
    assert [(arg.offset, arg.size) for arg in kernel.args] == places
    assert said[".kernarg_segment_size"] == kernel.kernarg_bytes == contract.ARGUMENTS.itemsize
    assert said[".group_segment_fixed_size"] == kernel.lds_bytes
    assert 0 <= kernel.vgprs - said[".vgpr_count"] < 4
    assert 0 <= kernel.sgprs - said[".sgpr_count"] < 8
    assert (kernel.kernarg_sgpr, kernel.group_id_sgprs) == (0, (2, None, None))


FENCES = """
#define WORDS __attribute__((address_space(1))) unsigned *
void barrier(WORDS p, unsigned n) {
    p[0] = 1;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    __builtin_amdgcn_ds_gws_barrier(n, 0);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    p[1] = 2;
}
void acquire(WORDS p) { p[1] = __atomic_load_n(p, __ATOMIC_ACQUIRE); }
void release(WORDS p) { p[1] = 1; __atomic_store_n(p, 2, __ATOMIC_RELEASE); }
"""


def skeleton(lines):
    """Memory accesses, waits, fences and the barrier with its retry, as one string."""
    kept = []
    for line in map(str.strip, lines):
        if access := re.match(r"(?:buffer|flat|global)_(load|store)_", line):
            kept.append(access[1] + "_glc" * ("glc" in line))
        elif line.startswith("s_waitcnt"):
            kept += [line] * (line != "s_waitcnt expcnt(0)")  # That one only frees a register.
        elif re.match("buffer_|ds_gws|s_[gs]etreg|s_cmp|s_cbranch", line):
            kept.append(line.split()[0])
    return "; ".join(kept)


@pytest.mark.parametrize("target", TARGETS)
def test_the_barrier_and_the_fences_are_those_that_clang_emits(target):
    """Before gfx9, HSA's fences count on its own memory type. Mesa's are for the arena's."""
    system = "amdhsa" if TARGETS[target].generation == 9 else "mesa3d"
    command = [sys.executable, "-m", "ziglang", "clang", "-target", f"amdgcn-amd-{system}"]
    command += [f"-mcpu={target}", "-nogpulib", "-O2", "-S", "-x", "c", "-", "-o", "-"]
    listing = subprocess.run(command, input=FENCES, capture_output=True, text=True, check=True)

    def clangs(name, pattern):
        body = re.search(rf"^{name}:(.*?)s_setpc", listing.stdout, re.DOTALL | re.MULTILINE)[1]
        return re.search(pattern, skeleton(body.splitlines()))[1]

    lines = list(map(str, instructions(target)))
    ours = skeleton(lines)
    assert ours.count(clangs("barrier", "store; (.*); store")) == ours.count("ds_gws_barrier") == 2
    assert ours.count(clangs("acquire", "(load_glc.*); store")) == ours.count("load_glc") == 2
    labels = read_code_object(shipped(target)).labels
    for start, end in ("end_round", "leave"), ("leave", "end"):
        part = [str(i) for i in instructions(target) if labels[start] <= i.pc < labels[end]]
        assert clangs("release", "store; (.*store)") in skeleton(part)
    assert "s_mov_b32 m0, 0" in listing.stdout
    assert lines.count("s_mov_b32 m0, 0") == 2


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs llvm-objdump")
def test_the_command_lists_the_kernel(capsys):
    assert main(["gcn", "build", "--target", "gfx906", "--disassemble"]) == 0
    assert len(re.findall(r"ds_gws_barrier v\d+ gds", capsys.readouterr().out)) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "say what to do"),
        (["--update", "--target", "gfx900"], "no other option"),
        (["--target", "gfx601", "--disassemble"], "cannot disassemble gfx601"),
        (["-o", "no-such-folder/k.hsaco"], "does not exist"),
    ],
)
def test_the_command_explains_what_it_cannot_do(words, message, capsys):
    assert main(["gcn", "build", *words]) == 1
    assert message in capsys.readouterr().err


class Comgr:
    """AMD's code object manager, with which HIP reads an object. Handles are 64-bit integers."""

    EXECUTABLE, SYMBOL_SIZE = 8, 3

    def __init__(self, library):
        self.library = library

    def call(self, name, *arguments):
        wide = [ctypes.c_uint64(x) if isinstance(x, int) else x for x in arguments]
        assert getattr(self.library, f"amd_comgr_{name}")(*wide) == 0, name

    def get(self, name, *arguments):
        result = ctypes.c_uint64()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value

    def text(self, name, handle):
        size = ctypes.c_size_t()
        self.call(name, handle, ctypes.byref(size), None)
        text = ctypes.create_string_buffer(size.value)
        self.call(name, handle, ctypes.byref(size), text)
        return text.value.decode()

    def metadata(self, node, *path):
        for step in path:
            lookup = "metadata_lookup" if isinstance(step, bytes) else "index_list_metadata"
            node = self.get(lookup, node, step)
        return self.text("get_metadata_string", node)


@pytest.mark.parametrize("target", TARGETS)
def test_amds_comgr_reads_the_object(target):
    try:
        comgr = Comgr(hip.open_library("libamd_comgr.so.3", "libamd_comgr.so.2"))
    except OSError as error:
        pytest.skip(f"needs comgr (Debian: libamd-comgr2): {error}")
    data = comgr.get("create_data", Comgr.EXECUTABLE)
    comgr.call("set_data", data, len(shipped(target)), shipped(target))
    assert comgr.text("get_data_isa_name", data) == f"amdgcn-amd-amdhsa--{target}"
    kernel = functools.partial(
        comgr.metadata, comgr.get("get_data_metadata", data), b"amdhsa.kernels", 0
    )
    assert kernel(b".name") == contract.KERNEL
    assert int(kernel(b".args", 2, b".size")) == contract.LAUNCH.itemsize
    descriptor = comgr.get("symbol_lookup", data, kernel(b".symbol").encode())
    assert comgr.get("symbol_get_info", descriptor, Comgr.SYMBOL_SIZE) == 64
