"""The decoder against LLVM, and the code object reader and assembler driver that it rests on."""

import itertools
import re
import shutil

import pytest

from gcnsynth.backends.gcn.codeobject import TARGETS, Argument, CodeObjectError, read_code_object
from gcnsynth.backends.gcn.emulator import EmulatorError, check_decoding, decode_all, isa
from gcnsynth.backends.gcn.toolchain import ToolchainError, assemble, assemble_text, disassemble

SCALARS = ["s7", "vcc_hi", "m0", "exec_lo", "64", "-16", "0.5", "-4.0", "0x12345678"]
PAIRS = ["s[6:7]", "vcc", "exec", "-1", "0x12345"]
DPP_CONTROLS = [
    "quad_perm:[1,3,0,2] row_mask:0xf bank_mask:0xf",
    "row_mirror row_mask:0x1 bank_mask:0x8 bound_ctrl:1",
    "row_half_mirror row_mask:0x0 bank_mask:0x6",
    "row_bcast:15 row_mask:0xa bank_mask:0xf",
    "row_bcast:31 row_mask:0xc bank_mask:0x3 bound_ctrl:1",
]
DPP_SHIFTS = [
    f"row_{way}:{n} row_mask:0xf bank_mask:0xf"
    for way in ("shl", "shr", "ror")
    for n in range(1, 16)
]


def scalar_forms(op, target):
    special = {
        "wait": ["vmcnt(3)", "expcnt(2)", "lgkmcnt(9)", "vmcnt(0) expcnt(0) lgkmcnt(0)"]
        + ["vmcnt(37)"] * (target.generation == 9),
        "getreg": ["s5, hwreg(3, 8, 1)"],
        "setreg": ["hwreg(3, 2, 7), 0x5"],
    }
    if op.kind in special:
        return special[op.kind]
    results, sources = op.signature.split(":")
    choices = {"u": SCALARS, "i": SCALARS, "q": PAIRS, "k": ["0x3", "0xfffd"]}
    outputs = [["s[10:11]", "exec"] if x == "q" else ["s11", "m0"] for x in results]
    inputs = [choices[x] for x in sources if x in choices]
    if op.name in ("s_setpc_b64", "s_swappc_b64"):
        inputs = [PAIRS[:2]]
    forms = itertools.product(*outputs, *inputs)
    # An instruction holds one literal.
    return [", ".join(form) for form in forms if len({x for x in form if "0x" in x}) < 2]


def vector_forms(op, target):
    lane_forms = {
        "v_readfirstlane_b32": [" s9, v200", " vcc_lo, v3"],
        "v_readlane_b32": [" s9, v200, s3", " s9, v1, 63", " s9, v1, m0"],
    }
    if op.name in lane_forms:
        return lane_forms[op.name]
    results, sources = op.signature.split(":")

    def line(suffix, mask, position=0, operand="v130"):
        inputs = [mask if x == "m" else f"v{130 + n}" for n, x in enumerate(sources)]
        inputs[position] = operand
        return f"{suffix} " + ", ".join([mask if x == "m" else "v201" for x in results] + inputs)

    constants = ["64", "-16", "-4.0"] + ["0.15915494"] * (target.generation >= 8)
    on_bus = [] if "m" in sources else ["s7", "vcc_hi", "m0", "0x12345678"]
    forms = []
    if op.encoding != "VOP3":
        forms += [line("_e32", "vcc", 0, x) for x in ["v130", *constants, *on_bus]]
    suffix = "" if op.encoding == "VOP3" else "_e64"
    for position, letter in enumerate(sources.replace("m", "")):
        modified = ["-v9", "|v9|", "-|v9|", "neg(2.0)"] if letter in "fb" else []
        operands = ["v9", *constants, *on_bus[:-1], *modified]
        forms += [line(suffix, "s[20:21]", position, x) for x in operands]
    if op.encoding == "VOP2" and op.kind != "carry" and target.generation >= 8:
        controls = DPP_CONTROLS + DPP_SHIFTS * (op.name == "v_add_f32")
        forms += [f"{line('_dpp', 'vcc')} {control}" for control in controls]
    return forms


def registers(file, first, count):
    return f"{file}{first}" if count == 1 else f"{file}[{first}:{first + count - 1}]"


def memory_forms(op, target):
    if op.encoding == "SMEM":
        result = registers("s", 32, op.dwords)
        if op.kind == "clock":
            return [result]
        offsets = ["0x0", "0xfc", "s5", "m0"] + ["0x12344"] * (target.generation > 6)
        return [f"{result}, s[6:7], {offset}" for offset in offsets]
    if op.encoding == "MUBUF":
        data = registers("v", 132, op.dwords)
        tails = ["off, s[8:11], 0", "v7, s[96:99], s3 offen offset:4092 glc"]
        tails += ["off, s[8:11], m0 offset:4 slc", "v255, s[4:7], 64 offen glc slc"]
        return [f"{data}, {tail}" for tail in tails] if op.dwords else [""]
    if op.kind == "barrier":
        return ["v6 gds", "v130 offset:3 gds"]
    if op.kind == "lds_write":
        data = [registers("v", 132 + 10 * n, op.dwords) for n in range(op.accesses)]
        operands = ", ".join(["v7", *data])
    else:
        operands = registers("v", 132, op.dwords * op.accesses) + ", v7"
    return [operands, operands + (" offset0:3 offset1:255" if op.accesses == 2 else " offset:4660")]


def every_form(target):
    lines = []
    for op in dict.fromkeys(isa.opcodes(target).values()):
        if op.unit == isa.Unit.VALU:
            lines += [op.name + form for form in vector_forms(op, target)]
        else:
            forms = scalar_forms if op.unit == isa.Unit.SALU else memory_forms
            lines += [f"{op.name} {form}".strip() for form in forms(op, target)]
    return lines


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_decodes_to_the_text_that_llvm_assembled(target):
    lines = every_form(TARGETS[target])
    decoded = decode_all(assemble_text("\n".join(lines), target))
    assert [str(instruction) for instruction in decoded] == lines


def test_every_row_of_the_table_belongs_to_some_target():
    used = {op for target in TARGETS.values() for op in isa.opcodes(target).values()}
    assert used == set(isa.OPS)


@pytest.mark.parametrize("target", ["gfx601", "gfx900"])
def test_check_decoding_keeps_a_literal_that_could_have_been_inline(target):
    source = "a: s_add_u32 s0, s0, b - a\nv_mov_b32 v0, b - a\nb: s_branch a"
    sizes = [instruction.size for instruction in check_decoding(assemble_text(source, target))]
    assert sizes == [8, 8, 4]


def test_check_decoding_catches_a_wrong_table(monkeypatch):
    table = isa.opcodes(TARGETS["gfx701"])
    monkeypatch.setitem(table, ("VOP2", 3), table["VOP2", 4])
    with pytest.raises(EmulatorError, match="decodes as `v_sub_f32_e32 v0, v1, v2`"):
        check_decoding(assemble_text("v_add_f32 v0, v1, v2", "gfx701"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v_sin_f32 v0, v1", "unknown opcode: VOP1"),
        ("global_load_dword v0, v[0:1], off", "unknown opcode"),
        ("v_add_f32 v0, v1, v2 clamp", "modifier"),
        ("v_mov_b32 v0, v1 row_shl:1", "DPP is not modelled on v_mov_b32"),
        ("v_add_f32 v0, v1, v2 wave_shr:1", "DPP control 0x138"),
        (".long 0x020004fa, 0xff010001", "DPP control 0x100"),  # a shift by no lanes
        ("v_add_f32 v0, -v1, v2 row_shl:1", "modifier"),
        ("v_add_f32 v0, v1, |v2| row_shl:1", "modifier"),
        ("v_add_f32 v0, v1, v2 row_bcast:15", "a row that row_bcast:15 does not feed"),
        ("v_add_f32 v0, v1, v2 row_bcast:31 row_mask:0xe", "a row that row_bcast:31 does not"),
        ("v_add_f32_sdwa v0, v1, v2 src0_sel:WORD_1", "unsupported operand"),
        ("buffer_load_dword v0, v1, s[0:3], 0 idxen", "modifier"),
        ("s_mov_b32 s0, ttmp0", "unsupported operand"),
        (".long 0xd1010000, 0x00000401", "constant bus"),  # v_add_f32 v0, s1, s2
    ],
)
def test_what_is_not_modelled_is_refused(line, cause):
    with pytest.raises(EmulatorError, match=cause):
        decode_all(assemble_text(line, "gfx900"))


@pytest.mark.parametrize(
    ("target", "line", "cause"),
    [
        ("gfx601", ".long 0x060004fa, 0xff011101", "gfx601 has no DPP"),
        ("gfx701", ".long 0x060004fa, 0xff011101", "gfx701 has no DPP"),
        ("gfx803", "v_add_u32 v0, vcc, v1, v2 row_shr:1", "DPP is not modelled on v_add_u32"),
        ("gfx90a", "v_add_f32 v0, v1, v2 row_newbcast:1", "DPP control 0x151"),
    ],
)
def test_dpp_is_refused_by_target(target, line, cause):
    with pytest.raises(EmulatorError, match=cause):
        decode_all(assemble_text(line, target))


DESCRIBED = """
.include "size.inc"
.text
.globl k
.p2align 8
k: s_nop 0
inner: s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_group_segment_fixed_size LDS
  .amdhsa_user_sgpr_private_segment_buffer 1
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_sgpr_workgroup_id_z 1
  .amdhsa_next_free_vgpr 18
  .amdhsa_next_free_sgpr 20
  .amdhsa_accum_offset 20
  .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 768, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 26, .vgpr_count: 18, .max_flat_workgroup_size: 64,
     .args: [{.name: out, .offset: 0, .size: 8, .value_kind: global_buffer}]}
.end_amdgpu_metadata
"""


def test_code_object_gives_descriptor_symbols_and_arguments(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/size.inc").write_text(".set LDS, 768\n")
    (tmp_path / "k.s").write_text(DESCRIBED)
    code = read_code_object(assemble(tmp_path / "k.s", "gfx90a", [tmp_path / "include"]))
    kernel = code.kernel("k")
    assert (code.target.name, code.xnack, len(code.text)) == ("gfx90a", True, 8)
    assert code.labels == {"k": kernel.entry, "inner": kernel.entry + 4}
    assert (kernel.lds_bytes, kernel.vgprs, kernel.sgprs, kernel.denormal_mode) == (768, 20, 32, 3)
    assert (kernel.kernarg_sgpr, kernel.group_id_sgprs) == (4, (6, None, 7))
    assert kernel.args == (Argument("out", 0, 8, "global_buffer"),)
    with pytest.raises(CodeObjectError, match="no kernel 'other'"):
        code.kernel("other")


def test_bad_input_gives_the_packages_errors():
    whole = assemble_text("s_endpgm", "gfx900")
    for data in (b"", b"not an ELF file at all", whole[:200]):
        with pytest.raises(CodeObjectError):
            read_code_object(data)
    with pytest.raises(CodeObjectError, match="unknown GCN target"):
        assemble_text("s_endpgm", "gfx1100")
    with pytest.raises(ToolchainError, match=r"kernel\.s:2:1: error: invalid instruction"):
        assemble_text("s_nop 0\nnonsense", "gfx900")
    with pytest.raises(ToolchainError, match="cannot disassemble gfx601"):
        disassemble(assemble_text("s_endpgm", "gfx601"))


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs llvm-objdump")
def test_llvms_listing_has_the_same_mnemonics_at_the_same_addresses():
    code = assemble_text("\n".join(every_form(TARGETS["gfx803"])), "gfx803")
    listed = re.findall(r"^\t(\w+).*// ([0-9A-F]+):", disassemble(code), re.MULTILINE)
    decoded = [(each.op.name + each.suffix, f"{each.pc:012X}") for each in decode_all(code)]
    assert listed == decoded


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs llvm-objdump")
@pytest.mark.parametrize("target", ["gfx803", "gfx900", "gfx90a"])
def test_llvms_listing_has_the_same_dpp_operands_and_controls(target):
    lines = [line for line in every_form(TARGETS[target]) if "_dpp" in line]
    code = assemble_text("\n".join(lines), target)
    listed = re.findall(r"^\t(\w+_dpp.*?) *//", disassemble(code), re.MULTILINE)
    assert len(listed) > len(DPP_SHIFTS)
    assert listed == [str(each) for each in check_decoding(code)]
