"""Small kernels on the emulator: what they compute, and where it stops them."""

import struct
from functools import cache

import numpy as np
import pytest

from gcnsynth.backends.gcn.codeobject import TARGETS
from gcnsynth.backends.gcn.emulator import EmulatorError, KernelFault, Machine, Unit
from gcnsynth.backends.gcn.toolchain import assemble_text

GENERATIONS = ["gfx601", "gfx701", "gfx803", "gfx900", "gfx90a"]
BUFFER_BYTES = 16384
LANE = np.arange(64, dtype=np.uint32)

# The body gets a buffer in s[4:7], its group in s2, its lane in v0 and four times that in v1.
KERNEL = """
.macro barrier count
  v_mov_b32 v2, \\count
  s_mov_b32 m0, 0
retry\\@:
  s_setreg_imm32_b32 hwreg(HW_REG_TRAPSTS, 8, 1), 0
  ds_gws_barrier v2 gds
  s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
  s_getreg_b32 s3, hwreg(HW_REG_TRAPSTS, 8, 1)
  s_cmp_lg_u32 s3, 0
  s_cbranch_scc1 retry\\@
.endm
.macro put register, row
  s_mov_b32 s3, 256 * \\row
  buffer_store_dword \\register, v1, s[4:7], s3 offen
  s_waitcnt vmcnt(0)
.endm
.text
.globl k
.p2align 8
k:
  s_load_dwordx4 s[4:7], s[0:1], 0
  v_mul_u32_u24 v1, 4, v0
  s_waitcnt lgkmcnt(0)
body:
  {body}
finish:
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_group_segment_fixed_size 1024
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 24
  .amdhsa_next_free_sgpr 40
  .amdhsa_float_denorm_mode_32 {denormals}
  {extra}
.end_amdhsa_kernel
"""


@cache
def build(body, target, denormals=0):
    extra = ".amdhsa_accum_offset 24" if target == "gfx90a" else ""
    source = KERNEL.format(body=body.replace(";", "\n"), denormals=denormals, extra=extra)
    return assemble_text(source, target)


def start(
    body,
    target="gfx900",
    groups=1,
    data=(),
    host=False,
    denormals=0,
    mtype=0,
    launches=1,
    **options,
):
    """Launch a body, and return the machine and the buffer as rows of 64 words.

    `mtype` goes into bits 27 to 29 of the resource's last word, where gfx9 has NV.
    """
    machine = Machine(target, **options)
    address = machine.allocate(BUFFER_BYTES, host)
    rows = machine.view(address).view(np.uint32).reshape(-1, 64)
    rows[:] = 0
    for row, values in zip(rows, data, strict=False):
        row[:] = values.view(np.uint32)
    resource = struct.pack("<QII", address, BUFFER_BYTES, 0x27000 | mtype << 27)
    for _ in range(launches):
        machine.launch(build(body, target, denormals), "k", groups, resource)
    return machine, rows


def run(*arguments, **options):
    machine, rows = start(*arguments, **options)
    assert not machine.run(1_000_000)
    return rows


def evaluate(lines, inputs, target, **options):
    """Run each line on inputs in v4, v5 and v6, and return what each leaves in v8."""
    body = "".join(f"buffer_load_dword v{4 + n}, v1, s[4:7], 0 offen offset:{256 * n};"
                   for n in range(3))  # fmt: skip
    body += "s_waitcnt vmcnt(0);"
    body += "".join(f"{line}; put v8, {row};" for row, line in enumerate(lines))
    return dict(zip(lines, run(body, target, data=inputs, **options), strict=False))


SCALAR_CASES = {  # line: s[10:11] and SCC afterwards, from 0 and 1
    "s_add_u32 s10, -1, 3": (2, 1),
    "s_addc_u32 s10, 4, 5": (10, 0),
    "s_sub_u32 s10, 1, 2": (0xFFFFFFFF, 1),
    "s_mul_i32 s10, -3, 5": (2**32 - 15, 1),
    "s_min_u32 s10, -1, 2": (2, 0),
    "s_max_u32 s10, -1, 2": (0xFFFFFFFF, 1),
    "s_mov_b32 s10, 1.0": (0x3F800000, 1),
    "s_and_b32 s10, 12, 3": (0, 0),
    "s_or_b32 s10, 12, 6": (14, 1),
    "s_lshl_b32 s10, 2, 63": (0, 0),
    "s_lshl_b64 s[10:11], 3, 31": (3 << 31, 1),
    "s_lshr_b32 s10, -1, 60": (15, 1),
    "s_lshr_b64 s[10:11], -1, 28": (2**36 - 1, 1),
    "s_cselect_b32 s10, -2, 7": (2**32 - 2, 1),
    "s_ff1_i32_b64 s10, 40": (3, 1),
    "s_ff1_i32_b64 s10, 0": (0xFFFFFFFF, 1),
    "s_mov_b64 s[10:11], -1; s_bitset0_b64 s[10:11], 40": (2**64 - 1 - 2**40, 1),
    "s_cmp_lt_i32 -1, 0": (0, 1),
    "s_cmp_lt_u32 -1, 0": (0, 0),
    "s_cmp_gt_u32 4, 4": (0, 0),
    "s_cmp_le_i32 4, 4": (0, 1),
    "s_bitcmp1_b32 4, 34": (0, 1),
}


@pytest.mark.parametrize("target", ["gfx601", "gfx900"])
def test_scalar_results_and_condition_codes(target):
    body = "".join(
        f"s_mov_b64 s[10:11], 0; s_cmp_eq_u32 0, 0; {line}; s_cselect_b32 s12, 1, 0;"
        f"v_mov_b32 v8, s12; s_mov_b64 exec, 3; v_mov_b32 v8, s11; s_mov_b64 exec, 1;"
        f"v_mov_b32 v8, s10; s_mov_b64 exec, -1; put v8, {row};"
        for row, line in enumerate(SCALAR_CASES)
    )
    found = [(row[0] | row[1] << 32, row[2]) for row in run(body, target).tolist()]
    assert dict(zip(SCALAR_CASES, found, strict=False)) == SCALAR_CASES


@pytest.mark.parametrize("target", GENERATIONS)
def test_float_instructions(target):
    a, b, c = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32)
    wide = a.astype(float)
    fused = wide * b + c
    expected = {
        "v_add_f32 v8, v4, v5": a + b,
        "v_sub_f32 v8, -|v4|, v5": -abs(a) - b,
        "v_mul_f32 v8, 0x40400000, v5": 3 * b,
        "v_mad_f32 v8, v4, v5, -v6": a * b - c,
        "v_fma_f32 v8, v4, v5, v6": fused,
        "v_min_f32 v8, 0x7fc00000, v5": b,
        "v_max_f32 v8, v4, v5": np.maximum(a, b),
        "v_rcp_f32 v8, v4": 1 / a,
        "v_exp_f32 v8, v4": 2**wide,
        "v_log_f32 v8, |v4|": np.log2(abs(wide)),
        "v_mul_f32 v8, 4.0, v4; v_cvt_u32_f32 v8, v8": (4 * a).clip(0).astype("u4").view("f4"),
        "v_cmp_lt_f32 vcc, v4, v5; v_cndmask_b32 v8, v6, -v4, vcc": np.where(a < b, -a, c),
        "v_readlane_b32 s9, v5, 7; v_mul_f32 v8, s9, v4": a * b[7],
        "v_mov_b32 v8, v6; v_cmp_le_f32 s[10:11], 0, v4; s_mov_b64 exec, s[10:11];"
        "v_readfirstlane_b32 s9, v5; v_add_f32 v8, s9, v4; s_mov_b64 exec, -1": np.where(
            a >= 0, a + b[a >= 0][0], c
        ),
    }
    assert (fused.astype(np.float32) != a * b + c).any()
    for line, found in evaluate(list(expected), (a, b, c), target).items():
        assert (found.view(np.float32) == expected[line].astype(np.float32)).all(), line


@pytest.mark.parametrize("target", GENERATIONS)
def test_integer_instructions(target):
    a, b, c = np.random.default_rng(2).integers(2**32, size=(3, 64), dtype=np.uint32)
    if (generation := TARGETS[target].generation) == 9:
        expected = {"v_add_u32 v8, v4, v5": a + b}
    else:
        expected = {
            f"v_add_{'u32' if generation == 8 else 'i32'} v8, vcc, v4, v5": a + b,
            "v_cndmask_b32 v8, 0, 1, vcc": a + b < a,
        }
    expected |= {
        "v_and_b32 v8, v4, v6": a & c,
        "v_lshrrev_b32 v8, 35, v5": b >> 3,
        "v_mul_u32_u24 v8, v4, v5": (a % 2**24) * (b % 2**24),
        "v_cmp_gt_u32 vcc, v4, v5; v_cndmask_b32 v8, v4, v5, vcc": np.minimum(a, b),
        "v_cvt_u32_f32 v8, 0x7f800000": 0xFFFFFFFF,
    }
    for line, found in evaluate(list(expected), (a, b, c), target).items():
        assert (found == expected[line]).all(), line


@pytest.mark.parametrize("denormals", [0, 3])
def test_denormal_mode(denormals):
    tiny = np.full(64, 2.0**-126, np.float32)
    lines = ["v_mul_f32 v8, 0.5, v4", "v_fma_f32 v8, v4, 0.5, 0", "v_mad_f32 v8, v4, 0.5, 0"]
    found = evaluate([*lines, "v_mul_f32 v8, 1.0, v4"], [tiny], "gfx900", denormals=denormals)
    half = 0x400000 if denormals else 0
    assert [row[0] for row in found.values()] == [half, half, 0, 0x800000]


@pytest.mark.parametrize("target", GENERATIONS)
def test_lds_and_swizzles(target):
    a, b, c = np.random.default_rng(3).integers(2**32, size=(3, 64), dtype=np.uint32)
    wait = "; s_waitcnt lgkmcnt(0)"
    expected = {
        "s_mov_b32 m0, -1; v_mul_u32_u24 v3, 8, v0; ds_write2_b64 v3, v[4:5], v[4:5] offset1:64;"
        "ds_write_b32 v1, v6 offset:512; ds_write_b32 v1, v4 offset:768;"
        "ds_read2_b32 v[8:9], v1 offset0:128" + wait: c,
        "ds_read2_b32 v[8:9], v1 offset1:1" + wait: np.column_stack([a, b]).ravel()[:64],
        "ds_read2_b32 v[8:9], v3 offset0:1" + wait: b,
        "ds_read2_b64 v[10:13], v3 offset1:64" + wait + "; v_mov_b32 v8, v13": np.r_[c, a][1::2],
        "ds_swizzle_b32 v8, v4 offset:swizzle(SWAP, 16)" + wait: a[LANE ^ 16],
        "ds_swizzle_b32 v8, v4 offset:swizzle(BROADCAST, 8, 3)" + wait: a[LANE // 8 * 8 + 3],
        "ds_swizzle_b32 v8, v4 offset:swizzle(QUAD_PERM, 3, 2, 1, 0)" + wait: a[LANE ^ 3],
        "v_mov_b32 v8, 0; s_mov_b64 exec, 7; ds_swizzle_b32 v8, v4 offset:swizzle(SWAP, 1);"
        "s_mov_b64 exec, -1" + wait: a[LANE ^ 1] * (LANE < 2),
    }
    for line, found in evaluate(list(expected), (a, b, c), target).items():
        assert (found == expected[line]).all(), line


@pytest.mark.parametrize("target", GENERATIONS)
def test_wide_accesses_scalar_loads_and_calls(target):
    data = np.arange(256, dtype=np.uint32).reshape(4, 64)
    rows = run(
        """v_mul_u32_u24 v3, 16, v0; buffer_load_dwordx4 v[4:7], v3, s[4:7], 0 offen
        s_mov_b32 s8, 40; s_nop 3; s_load_dwordx16 s[16:31], s[4:5], s8; s_waitcnt 0
        buffer_store_dwordx4 v[4:7], v3, s[4:7], 0 offen offset:1024
        buffer_load_dwordx2 v[8:9], off, s[4:7], 0 offset:1044; s_waitcnt vmcnt(0); put v9, 8
        s_getpc_b64 s[10:11]; here: s_add_u32 s10, s10, routine - here; s_addc_u32 s11, s11, 0
        s_swappc_b64 s[10:11], s[10:11]; put v8, 9; s_branch finish
        routine: v_mov_b32 v8, s31; s_setpc_b64 s[10:11]""",
        target,
        data=data,
    )
    assert (rows[4:8] == data).all()
    assert (rows[8] == 6).all() and (rows[9] == 25).all()


LOAD = "buffer_load_dword v4, v1, s[4:7], 0 offen"
STORE = "buffer_store_dword v0, v1, s[4:7], 0 offen"
SWIZZLE = "ds_swizzle_b32 v4, v0"
GWS = "v_mov_b32 v2, 0; s_mov_b32 m0, 0; {}; ds_gws_barrier v2 gds; s_waitcnt 0"
# Target, a body with a gap, what fills it wrongly, what fills it rightly, and the cause.
MISTAKES = [
    ("gfx900", "{}", "v_sin_f32 v4, v0", "", "unknown opcode"),
    ("gfx900", "{}", "s_branch 1000", "", "left the code"),
    ("gfx900", LOAD + "; {}; v_mov_b32 v5, v4", "", "s_waitcnt vmcnt(0)", r"v4 is read.*vmcnt\(0"),
    ("gfx803", LOAD + ";" + STORE + "; s_waitcnt vmcnt({}); v_mov_b32 v4, 0", "2", "1",
     r"v4 is overwritten before its s_waitcnt vmcnt\(1\)"),
    ("gfx900", SWIZZLE + "; ds_swizzle_b32 v5, v0; s_waitcnt lgkmcnt(1); v_mov_b32 v6, {}",
     "v5", "v4", "v5 is read before its s_waitcnt lgkmcnt"),
    ("gfx900", "s_load_dword s8, s[0:1], 0;" + SWIZZLE + "; s_waitcnt {}; s_mov_b32 s9, s8",
     "lgkmcnt(1)", "lgkmcnt(0)", r"s8 is read before its s_waitcnt lgkmcnt\(0\)"),
    ("gfx601", STORE + "; {}; v_mov_b32 v0, 0", "", "s_waitcnt expcnt(0)", "v0 .* expcnt"),
    ("gfx803", "v_readlane_b32 s8, v0, 0; s_nop {}; buffer_load_dword v4, off, s[4:7], s8",
     "3", "4", "s8 .* vector memory read: 4 of 5"),
    ("gfx701", "v_readlane_b32 s8, v0, 0; s_nop {}; v_readlane_b32 s9, v0, s8",
     "2", "3", "lane select: 3 of 4"),
    ("gfx601", "v_readlane_b32 s8, v0, 0; s_nop {}; s_load_dword s9, s[0:1], s8",
     "2", "3", "scalar memory read"),
    ("gfx900", GWS, "", "s_nop 0", "m0 .* GDS"),
    ("gfx701", "v_mov_b32 v2, 0; v_mov_b32 v3, 0; buffer_store_dwordx4 v[0:3], off, s[4:7], {};"
     "v_mov_b32 v3, 1", "0", "s2", "wide store"),
    ("gfx601", "s_setreg_imm32_b32 hwreg(3), 0; s_nop {}; s_getreg_b32 s8, hwreg(3)",
     "0", "1", "s_getreg"),
    ("gfx803", "s_setreg_imm32_b32 hwreg(3), 0; s_nop {}; s_setreg_imm32_b32 hwreg(3), 0",
     "0", "1", "s_setreg and s_setreg"),
    ("gfx900", LOAD + "; {}; buffer_load_dword v1, off, s[4:7], 0", "", "s_nop 0", "XNACK"),
    ("gfx900", "s_mov_b32 s8, {}", "s9", "s2", "s9 is uninitialised"),
    ("gfx900", "{}; s_cbranch_scc0 finish", "", "s_cmp_eq_u32 0, 0", "scc is uninitialised"),
    ("gfx900", "s_mov_b64 exec, 7; v_mov_b32 v4, 0; s_mov_b64 exec, {}; v_add_f32 v4, v4, v0",
     "15", "5", "v4 is uninitialised in lane 3"),
    ("gfx900", "v_mov_b32 {}, 0", "v24", "v23", "v24 is beyond"),
    ("gfx601", "s_mov_b32 {}, 0", "s46", "s45", "s46 is beyond"),
    ("gfx900", "ds_write_b32 v1, v0; ds_read2_b32 v[4:5], v1 offset1:{}", "1", "0",
     "256 is uninit"),
    ("gfx900", "ds_write_b32 v1, v0 offset:{}", "772", "768", "1028, of 1024 declared"),
    ("gfx900", "ds_write_b32 v1, v0 offset:{}", "2", "4", "multiple of 4"),
    ("gfx803", "{}; ds_write_b32 v1, v0", "", "s_mov_b32 m0, -1", "m0 is uninitialised"),
    ("gfx601", "s_mov_b32 m0, {}; ds_write_b32 v1, v0", "0", "256", "past M0"),
    ("gfx900", "s_mov_b32 s6, {};" + LOAD, "252", "256", "outside a buffer of 252"),
    ("gfx900", "s_add_u32 s4, s4, {}; s_addc_u32 s5, s5, 0;" + STORE, "16132", "16128",
     "outside any one allocation"),
    ("gfx900", "s_load_dword s8, s[0:1], {}", "16", "12", "outside any one allocation"),
    ("gfx900", "{};" + LOAD, "s_mov_b32 s7, 0", "", "DATA_FORMAT"),
    ("gfx900", "{};" + LOAD, "s_or_b32 s5, s5, 0x40000", "", "not a raw buffer"),
    ("gfx900", "barrier {}", "1", "0", "wrong barrier count: 1"),
    ("gfx701", GWS, "s_mov_b32 m0, -1", "", "resource 63"),
    ("gfx701", GWS.format("") + "{}", "x7f", "", "must follow ds_gws_barrier"),
]  # fmt: skip


@pytest.mark.parametrize(("target", "body", "wrong", "right", "cause"), MISTAKES)
def test_a_mistake_stops_the_kernel_and_its_repair_runs(target, body, wrong, right, cause):
    with pytest.raises(KernelFault, match=cause):
        run(body.format(wrong), target)
    run(body.format(right), target)


def test_a_fault_names_its_place_and_stays():
    machine, _ = start("s_cmp_eq_u32 s2, 2; s_cbranch_scc0 finish; v_mov_b32 v4, v5", groups=4)
    for _ in range(2):
        with pytest.raises(KernelFault) as caught:
            machine.run(1000)
    place = f"wave 2 at {machine.symbols['body'] + 8:#x} (body+0x8)"
    assert str(caught.value) == f"{place}, `v_mov_b32_e32 v4, v5`: v5 is uninitialised in lane 0"


def test_a_wave_that_leaves_early_is_a_deadlock():
    for seed in range(4):
        with pytest.raises(KernelFault, match="deadlock: wave 1 has ended"):
            run("s_cmp_eq_u32 s2, 1; s_cbranch_scc1 finish; barrier 2", groups=3, seed=seed)


def relay(target, seed, wait="s_waitcnt vmcnt(0)", sync="barrier 3", fence="", flags="", mtype=0):
    """Four waves each take their neighbour's count and add one, eight times."""
    body = f"""
        s_lshl_b32 s8, s2, 8; s_add_u32 s9, s8, 256; s_and_b32 s9, s9, 0x300; s_mov_b32 s10, 8
        again: buffer_load_dword v4, v1, s[4:7], s9 offen {flags}; s_waitcnt vmcnt(0)
        v_add_f32 v4, 1.0, v4; barrier 3
        buffer_store_dword v4, v1, s[4:7], s8 offen; {wait}; {sync}; {fence}
        s_sub_u32 s10, s10, 1; s_cmp_lg_u32 s10, 0; s_cbranch_scc1 again"""
    return run(body, target, groups=4, seed=seed, mtype=mtype)[:4].view(np.float32)


@pytest.mark.parametrize("target", TARGETS)
def test_waves_exchange_data_through_a_fenced_barrier(target):
    for seed in range(3):
        assert (relay(target, seed, fence="buffer_wbinvl1") == 8).all()
        assert (relay(target, seed, flags="glc") == 8).all()


@pytest.mark.parametrize(
    "mistake", [{}, {"flags": "glc", "wait": ""}, {"flags": "glc", "sync": ""}], ids=str
)
def test_a_missing_invalidation_wait_or_barrier_changes_the_result(mistake):
    for seed in range(5):
        assert (relay("gfx900", seed, **mistake) != 8).any()


# Target, and bits 27 to 29 of a resource whose lines are not volatile and of one whose lines are.
LINE_KINDS = [("gfx701", 0, 1), ("gfx803", 0, 1), ("gfx900", 1, 0), ("gfx90a", 1, 0)]
VOL = "buffer_wbinvl1_vol"


@pytest.mark.parametrize(("target", "lasting", "volatile"), LINE_KINDS)
def test_wbinvl1_vol_drops_only_volatile_lines_and_wbinvl1_drops_all(target, lasting, volatile):
    cause = "NV set" if lasting else "MTYPE 0"
    with pytest.raises(KernelFault, match=f"stale read .* loaded with {cause}.* {VOL}"):
        relay(target, 0, fence=VOL, mtype=lasting)
    assert (relay(target, 0, fence=VOL, mtype=volatile) == 8).all()
    assert (relay(target, 0, fence=VOL, mtype=lasting, flags="glc") == 8).all()
    assert (relay(target, 0, fence=f"{VOL}; buffer_wbinvl1; {VOL}", mtype=lasting) == 8).all()


def reload(target, mtype, between, launches=1):
    """Load row 0, let it change to ones below the L1, and load it again into row 1."""
    body = f"""{LOAD}; s_waitcnt vmcnt(0)
        poll: {LOAD} glc; s_waitcnt vmcnt(0); {FIRST}; s_cmp_eq_u32 s8, 0; s_cbranch_scc1 poll
        {between}; {LOAD}; s_waitcnt vmcnt(0); put v4, 1"""
    machine, rows = start(body, target, mtype=mtype, launches=launches)
    assert machine.run(100)
    rows[0] = 1
    assert not machine.run(1000)
    return rows[1]


@pytest.mark.parametrize(("target", "lasting", "volatile"), LINE_KINDS)
def test_the_load_that_fills_a_line_decides_whether_it_is_volatile(target, lasting, volatile):
    def switch(mtype):
        return f"s_mov_b32 s7, {0x27000 | mtype << 27}; {LOAD}; s_waitcnt vmcnt(0); {VOL}"

    with pytest.raises(KernelFault, match="stale read"):
        reload(target, lasting, switch(volatile))
    assert (reload(target, volatile, switch(lasting)) == 1).all()


@pytest.mark.parametrize(("target", "lasting", "volatile"), LINE_KINDS)
def test_a_launch_drops_only_volatile_lines(target, lasting, volatile):
    with pytest.raises(KernelFault, match=r"stale read .* start of a launch"):
        reload(target, lasting, "", launches=2)
    assert (reload(target, volatile, "", launches=2) == 1).all()


@pytest.mark.parametrize("mtype", [0, 1])
def test_on_gfx6_a_launch_drops_every_line(mtype):
    assert (reload("gfx601", mtype, "", launches=2) == 1).all()


@pytest.mark.parametrize("wait", ["", "s_waitcnt vmcnt(0)"])
def test_a_line_that_is_not_volatile_may_hold_constants_and_the_waves_own_stores(wait):
    constant = f"{LOAD}; s_waitcnt vmcnt(0); {VOL}; {LOAD}; s_waitcnt vmcnt(0); put v4, 1"
    assert (run(constant, "gfx803", data=[LANE])[1] == LANE).all()
    assert (reload("gfx803", 0, f"{VOL}; {STORE}; {wait}") == LANE).all()


def test_the_seed_alone_decides_the_interleaving():
    races = [relay("gfx900", seed, flags="glc", sync="").tobytes() for seed in (0, 0, 1, 2, 3, 4)]
    assert races[0] == races[1]
    assert len(set(races)) > 1


@pytest.mark.parametrize(("target", "retries"), [("gfx803", True), ("gfx900", False)])
def test_old_generations_have_to_retry_the_barrier(target, retries):
    machine, _ = start(".rept 40; barrier 1; .endr", target, groups=2)
    assert not machine.run(100_000)
    tries = sum(each.count for each in machine.profile() if each.mnemonic == "ds_gws_barrier")
    assert tries > 80 if retries else tries == 80


POLL = "poll: {}; s_waitcnt 0; {}; s_cmp_eq_u32 s8, 0; s_cbranch_scc1 poll"
FIRST = "v_readfirstlane_b32 s8, v4"


@pytest.mark.parametrize(
    ("target", "load", "after", "sees"),
    [
        ("gfx900", LOAD, FIRST, False),
        ("gfx900", LOAD + " glc", FIRST, True),
        ("gfx900", LOAD, FIRST + "; buffer_wbinvl1_vol", True),
        ("gfx900", "s_load_dword s8, s[4:5], 0", "buffer_wbinvl1", False),
        ("gfx90a", LOAD + " glc", FIRST, True),
        ("gfx90a", LOAD, FIRST + "; buffer_wbinvl1_vol", False),
        ("gfx90a", LOAD, FIRST + "; buffer_invl2; buffer_wbinvl1_vol", True),
    ],
)
def test_which_loads_see_the_hosts_writes(target, load, after, sees):
    machine, rows = start(POLL.format(load, after), target, host=True)
    assert machine.run(200)
    rows[0] = 1
    assert machine.run(200) != sees


@pytest.mark.parametrize("target", ["gfx701", "gfx803"])
@pytest.mark.parametrize("access", [LOAD, LOAD + " glc slc", STORE, STORE + " glc slc"])
def test_on_gfx7_and_gfx8_host_memory_needs_the_uncached_mtype(target, access):
    for mtype in (0, 1):
        with pytest.raises(KernelFault, match=f"host memory needs MTYPE 3 .* with MTYPE {mtype}"):
            run(access, target, host=True, mtype=mtype)
        run(access, target, mtype=mtype)
    run(access, target, host=True, mtype=3)


@pytest.mark.parametrize("target", ["gfx701", "gfx803"])
def test_on_gfx7_and_gfx8_a_scalar_load_may_not_read_host_memory(target):
    with pytest.raises(KernelFault, match=r"host memory needs MTYPE 3 .* scalar load"):
        run("s_load_dword s8, s[4:5], 0", target, host=True, mtype=3)


@pytest.mark.parametrize(
    ("target", "mtype"), [("gfx601", 0), ("gfx701", 3), ("gfx803", 3), ("gfx900", 0)]
)
def test_a_running_kernel_answers_the_host_if_it_also_gets_past_the_l1(target, mtype):
    fence = "buffer_wbinvl1" if target == "gfx601" else VOL
    for flags, after, answers in [("glc", "", True), ("", fence, True), ("", "", False)]:
        poll = POLL.format(f"{LOAD} {flags}", f"{FIRST}; {after}")
        body = f"{poll}; put v4, 1; spin: s_branch spin"
        machine, rows = start(body, target, host=True, mtype=mtype)
        assert machine.run(200)
        rows[0] = 7
        assert machine.run(200) and (rows[1] == 7 * answers).all()


@pytest.mark.parametrize(
    ("target", "mtype", "cause"),
    [
        ("gfx701", 2, "MTYPE 2; this card has only"),
        ("gfx803", 2, "MTYPE 2; this card has only"),
        ("gfx803", 7, "MTYPE 7; this card has only"),
        ("gfx900", 3, "gfx9 reserves"),
    ],
)
def test_a_memory_type_that_the_card_lacks_is_refused(target, mtype, cause):
    with pytest.raises(KernelFault, match=cause):
        run(LOAD, target, mtype=mtype)


def test_a_store_reaches_the_host_late_unless_waited_for():
    machine, rows = start(STORE + "; spin: .rept 100; s_nop 0; .endr; s_branch spin", host=True)
    assert machine.run(10_000) and not rows.any()
    assert machine.run(200_000) and (rows[0] == LANE).all()


@pytest.mark.parametrize("write_back", ["", "buffer_wbl2"])
def test_on_gfx90a_a_flag_overtakes_data_that_was_not_written_back(write_back):
    body = f"{STORE}; {write_back}; s_waitcnt vmcnt(0); put v0, 1; spin: s_branch spin"
    machine, rows = start(body, "gfx90a", host=True)
    assert machine.run(100) and (rows[1] == LANE).all()
    assert (rows[0] == LANE).all() == bool(write_back)


@pytest.mark.parametrize(("clock", "ticks"), [("s_memtime", 6400), ("s_memrealtime", 640)])
def test_the_clock_follows_sleep_and_its_rate(clock, ticks):
    body = f"""{clock} s[8:9]; s_sleep 100; {clock} s[10:11]; s_waitcnt lgkmcnt(0)
        s_sub_u32 s8, s10, s8; v_mov_b32 v4, s8; put v4, 0"""
    for rate in (1, 1000):
        assert int(run(body, clock_rate=rate)[0, 0]) == pytest.approx(ticks * rate, rel=0.01)


def test_launches_queue_in_order_and_the_profile_counts_a_region():
    def kernel(line):
        return f"{LOAD}; s_waitcnt vmcnt(0); work: {line}; {line}; rest: put v4, 0"

    machine = Machine("gfx900")
    address = machine.allocate(256)
    values = machine.view(address).view(np.float32)
    assert np.isnan(values).all()
    values[:] = 0
    add, double = kernel("v_add_f32 v4, 1.0, v4"), kernel("v_mul_f32 v4, 2.0, v4")
    for body in (add, double, add):
        machine.launch(build(body, "gfx900"), "k", 1, struct.pack("<QII", address, 256, 0x27000))
    while machine.run(1):
        pass
    assert (values == 10).all()
    region = [(each.mnemonic, each.unit, each.count) for each in machine.profile("work", "rest")]
    assert region == [("v_add_f32", Unit.VALU, 2)] * 2
    assert machine.executed == 3 * len(machine.profile())


def test_misuse_of_the_machine_is_an_error():
    machine = Machine("gfx900")
    address = machine.allocate(4)
    machine.free(address)
    for call, message in [
        (lambda: machine.view(address), "no allocation"),
        (lambda: machine.allocate(0), "cannot allocate"),
        (lambda: machine.launch(build("", "gfx803"), "k", 1, b""), "for gfx803, not gfx900"),
        (lambda: machine.launch(build("", "gfx900"), "k", 0, b""), "needs a work-group"),
        (lambda: machine.profile("nowhere"), "no label"),
    ]:
        with pytest.raises(EmulatorError, match=message):
            call()


DPP_TARGETS = ["gfx803", "gfx900", "gfx90a"]
DPP_ORIGINS = {  # control: the lane that lane n reads, or None
    "quad_perm:[2,0,3,3]": lambda n: n - n % 4 + (2, 0, 3, 3)[n % 4],
    "row_shl:3": lambda n: n + 3 if n % 16 < 13 else None,
    "row_shr:5": lambda n: n - 5 if n % 16 > 4 else None,
    "row_ror:3": lambda n: n - 3 if n % 16 > 2 else n + 13,
    "row_mirror": lambda n: n - n % 16 + 15 - n % 16,
    "row_half_mirror": lambda n: n - n % 8 + 7 - n % 8,
    "row_bcast:15": lambda n: (None, 15, 31, 47)[n // 16],
    "row_bcast:31": lambda n: 31,
}


@pytest.mark.parametrize("target", DPP_TARGETS)
@pytest.mark.parametrize("mask", [2**64 - 1, 0xF0FF7FFE_BDEF9BF7])
def test_dpp_takes_the_first_source_from_another_lane(target, mask):
    a, b, old = np.random.default_rng(1).normal(size=(3, 64)).astype(np.float32)
    expected = {}
    for control, origin in DPP_ORIGINS.items():
        fed = {"row_bcast:15": 0xE, "row_bcast:31": 0xC}.get(control, 0xF)
        for rows, banks, zero in [(fed, 15, 0), (fed, 15, 1), (fed & 5, 11, 0), (fed & 10, 6, 1)]:
            line = (
                f"v_mov_b32 v8, v6; s_mov_b32 exec_lo, {mask % 2**32};"
                f"s_mov_b32 exec_hi, {mask >> 32}; v_sub_f32 v8, v4, v5 {control} "
                f"row_mask:{rows} bank_mask:{banks} {'bound_ctrl:1' * zero}; s_mov_b64 exec, -1"
            )
            expected[line] = old.copy()
            for n in range(64):
                valid = origin(n) is not None and mask >> origin(n) & 1
                if mask >> n & rows >> n // 16 & banks >> n % 16 // 4 & 1 and (valid or zero):
                    expected[line][n] = (a[origin(n)] if valid else 0) - b[n]
    for line, row in evaluate(expected, [a, b, old], target).items():
        assert row.view(np.float32).tolist() == expected[line].tolist(), line


def test_dpp_works_on_integers():
    lines = ["v_add_u32 v8, v4, v0 row_mirror"]
    (row,) = evaluate(lines, [0xFF000000 + LANE], "gfx900").values()
    assert row.tolist() == (0xFF000000 + LANE // 16 * 32 + 15).tolist()


DPP_SUMS = {
    "scan": [f"row_shr:{n} bound_ctrl:1" for n in (1, 2, 4, 8)],
    "scan that skips lanes": [f"row_shr:{n}" for n in (1, 2, 4, 8)],
    "butterfly": ["quad_perm:[1,0,3,2]", "quad_perm:[2,3,0,1]", "row_half_mirror", "row_mirror"],
    "rotations": [f"row_ror:{n}" for n in (8, 4, 2, 1)],
}


@pytest.mark.parametrize("target", DPP_TARGETS)
@pytest.mark.parametrize("name", DPP_SUMS)
def test_six_dpp_adds_leave_the_sum_of_all_lanes_in_lane_63(target, name):
    values = np.random.default_rng(2).integers(1, 2**17, 64).astype(np.float32)  # exact sums
    controls = [*DPP_SUMS[name], "row_bcast:15 row_mask:0xa", "row_bcast:31 row_mask:0xc"]
    adds = "".join(f"s_nop 1; v_add_f32 v8, v8, v8 {control};" for control in controls)
    lines = [f"v_mov_b32 v8, v4; {adds} v_readlane_b32 s10, v8, 63", "v_mov_b32 v8, s10"]
    lanes, read = (row.view(np.float32) for row in evaluate(lines, [values], target).values())
    assert lanes[63] == read[0] == values.sum()
    if "scan" in name:
        assert lanes.tolist() == values.cumsum().tolist()


@pytest.mark.parametrize("target", DPP_TARGETS)
@pytest.mark.parametrize(
    ("write", "register", "needed"),
    [
        ("v_mov_b32 v4, 0", "v4", 2),
        ("v_mov_b32 v5, 0", "v5", 2),
        ("v_mov_b32 v8, 0", "v8", 2),
        ("v_add_f32 v4, v0, v0 row_mirror", "v4", 2),
        ("v_cmp_gt_u32 exec, 9, v0", "exec_lo", 5),
    ],
)
def test_dpp_needs_wait_states_after_a_valu_write(target, write, register, needed):
    def body(filler):
        before = "v_mov_b32 v4, 0; v_mov_b32 v5, 0; s_nop 1"
        return f"{before}; {write}; {filler}; v_add_f32 v8, v4, v5 row_shr:1"

    run(body(f"s_nop {needed - 1}"), target)
    run(body("v_mov_b32 v9, 0;" * needed), target)
    with pytest.raises(KernelFault, match=f"on {register} .* DPP .*: {needed - 1} of {needed} "):
        run(body(f"s_nop {needed - 2}"), target)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("v0, v0 row_shr:1 bound_ctrl:1", "v0, v0 row_shr:1", "v8 is uninitialised in lane 0"),
        ("v0, v0 row_mirror", "v0, v0 row_mirror bank_mask:0xd", "v8 is uninitialised in lane 4"),
        ("v4, v0 row_shr:1 bound_ctrl:1", "v4, v0 row_ror:1", "v4 is uninitialised in lane 63"),
        ("v0, v0 row_ror:1", "v4, v4 row_shr:1", "v4 is uninitialised in lane 63"),
    ],
)
def test_dpp_tracks_the_lanes_that_it_really_reads_and_writes(good, bad, cause):
    body = (
        "s_bitset0_b64 exec, 63; v_mov_b32 v4, 0; s_mov_b64 exec, -1; s_nop 0;"
        "v_add_f32 v8, {}; put v8, 0"
    )
    run(body.format(good))
    with pytest.raises(KernelFault, match=cause):
        run(body.format(bad))
