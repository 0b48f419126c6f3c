"""The instruction table: the opcodes that the kernel uses, and `s_nop`, which cures hazards.

A row gives the name, the encoding, the opcode on gfx6-7 and on gfx8-9, and a signature of the
form `results:sources` with one letter an operand:

    u, i, f  32 bits, unsigned, signed or float     b  32 bits that take neg and abs
    q        64 bits                                m  a lane mask: VCC, or any pair in VOP3
    s        a scalar operand of a vector opcode    k  the signed 16-bit immediate
    c        SCC, implied                           d  the result's old value, implied

Scalar functions take and return Python integers. Vector functions take NumPy rows, then the
row to write. `kind` picks the code that runs the instruction.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth.backends.gcn.codeobject import TARGETS, Target

Row = NDArray[Any]


class Unit(StrEnum):
    """The class of an instruction: the part of the compute unit that runs it."""

    SALU = "salu"
    SMEM = "smem"
    VALU = "valu"
    LDS = "lds"
    VMEM = "vmem"


def _generations(*wanted: int) -> frozenset[str]:
    return frozenset(name for name, target in TARGETS.items() if target.generation in wanted)


def _no_function(*operands: object) -> None:
    """Stands in where the kind alone says what an instruction does."""


@dataclass(frozen=True, eq=False)
class Op:
    """One row of the table."""

    kind: str
    encoding: str
    name: str
    gfx6: int | None
    gfx8: int | None
    signature: str = ":"
    function: Callable[..., Any] = _no_function
    scc: Callable[..., bool] | None = None  # from the unwrapped result, then the sources
    dwords: int = 0  # of one memory access
    accesses: int = 1  # 2 for ds_read2 and ds_write2
    always_flushes: bool = False  # whatever the denormal mode
    targets: Iterable[str] = frozenset(TARGETS)

    @property
    def unit(self) -> Unit:
        by_encoding = {"SMEM": Unit.SMEM, "DS": Unit.LDS, "MUBUF": Unit.VMEM}
        return by_encoding.get(self.encoding, Unit.VALU if "VOP" in self.encoding else Unit.SALU)


def _nonzero(result: int, *sources: int) -> bool:
    return result != 0


def _carry(result: int, *sources: int) -> bool:
    return not 0 <= result < 1 << 32


def _first_won(result: int, first: int, second: int) -> bool:
    return result != second


def _lowest_one(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _move(a: Row, out: Row) -> None:
    out[...] = a


def _mad(a: Row, b: Row, c: Row, out: Row) -> None:
    np.add(a * b, c, out)


def _fma(a: Row, b: Row, c: Row, out: Row) -> None:
    out[...] = a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)


def _rounded(function: np.ufunc) -> Callable[[Row, Row], None]:
    """Work in float64, so that the result does not depend on the CPU's float32 library."""
    return lambda a, out: _move(function(a.astype(np.float64)), out)


def _to_unsigned(a: Row, out: Row) -> None:
    out[...] = np.fmin(np.fmax(a.astype(np.float64), 0), 0xFFFFFFFF)


def _select(a: Row, b: Row, mask: Row, out: Row) -> None:
    out[...] = np.where(mask, b, a)


def _shift(function: np.ufunc) -> Callable[[Row, Row, Row], Any]:
    return lambda count, a, out: function(a, count & 31, out)


def _mul24(a: Row, b: Row, out: Row) -> None:
    np.multiply(a & 0xFFFFFF, b & 0xFFFFFF, out)


_sop1 = partial(Op, "scalar", "SOP1")
_sop2 = partial(Op, "scalar", "SOP2")
_sopc = partial(Op, "scalar", "SOPC", scc=_nonzero)
_branch = partial(Op, "branch", "SOPP")
_smem = partial(Op, "scalar_load", "SMEM")
_vop1 = partial(Op, "vector", "VOP1")
_vop2 = partial(Op, "vector", "VOP2")
_arithmetic = partial(Op, "arithmetic")
_with_carry = partial(Op, "carry", "VOP2", signature="um:uu")
_vopc = partial(Op, "compare", "VOPC")
_ds_read = partial(Op, "lds_read", "DS")
_ds_write = partial(Op, "lds_write", "DS")
_load = partial(Op, "load", "MUBUF")
_store = partial(Op, "store", "MUBUF")

_GFX8, _GFX9, _GFX7_UP = _generations(8), _generations(9), _generations(7, 8, 9)

OPS = (
    _sop1("s_mov_b32", 3, 0, "u:u", int),
    _sop1("s_mov_b64", 4, 1, "q:q", int),
    _sop1("s_ff1_i32_b64", 20, 17, "u:q", _lowest_one),
    _sop1("s_bitset0_b64", 28, 25, "q:ud", lambda bit, old: old & ~(1 << (bit & 63))),
    Op("jump", "SOP1", "s_getpc_b64", 31, 28, "q:"),
    Op("jump", "SOP1", "s_setpc_b64", 32, 29, ":q"),
    Op("jump", "SOP1", "s_swappc_b64", 33, 30, "q:q"),
    _sop2("s_add_u32", 0, 0, "u:uu", operator.add, _carry),
    _sop2("s_sub_u32", 1, 1, "u:uu", operator.sub, _carry),
    _sop2("s_addc_u32", 4, 4, "u:uuc", lambda a, b, carry: a + b + carry, _carry),
    _sop2("s_min_u32", 7, 7, "u:uu", min, _first_won),
    _sop2("s_max_u32", 9, 9, "u:uu", max, _first_won),
    _sop2("s_cselect_b32", 10, 10, "u:uuc", lambda a, b, scc: a if scc else b),
    _sop2("s_and_b32", 14, 12, "u:uu", operator.and_, _nonzero),
    _sop2("s_or_b32", 16, 14, "u:uu", operator.or_, _nonzero),
    _sop2("s_lshl_b32", 30, 28, "u:uu", lambda a, n: (a << (n & 31)) % 2**32, _nonzero),
    _sop2("s_lshl_b64", 31, 29, "q:qu", lambda a, n: (a << (n & 63)) % 2**64, _nonzero),
    _sop2("s_lshr_b32", 32, 30, "u:uu", lambda a, n: a >> (n & 31), _nonzero),
    _sop2("s_lshr_b64", 33, 31, "q:qu", lambda a, n: a >> (n & 63), _nonzero),
    _sop2("s_mul_i32", 38, 36, "i:ii", operator.mul),
    _sopc("s_cmp_gt_i32", 2, 2, ":ii", operator.gt),
    _sopc("s_cmp_lt_i32", 4, 4, ":ii", operator.lt),
    _sopc("s_cmp_le_i32", 5, 5, ":ii", operator.le),
    _sopc("s_cmp_eq_u32", 6, 6, ":uu", operator.eq),
    _sopc("s_cmp_lg_u32", 7, 7, ":uu", operator.ne),
    _sopc("s_cmp_gt_u32", 8, 8, ":uu", operator.gt),
    _sopc("s_cmp_ge_u32", 9, 9, ":uu", operator.ge),
    _sopc("s_cmp_lt_u32", 10, 10, ":uu", operator.lt),
    _sopc("s_cmp_le_u32", 11, 11, ":uu", operator.le),
    _sopc("s_bitcmp1_b32", 13, 13, ":uu", lambda a, bit: a >> (bit & 31) & 1),
    Op("getreg", "SOPK", "s_getreg_b32", 18, 17, "u:"),
    Op("setreg", "SOPK", "s_setreg_imm32_b32", 21, 20),
    Op("nop", "SOPP", "s_nop", 0, 0, ":k"),
    Op("end", "SOPP", "s_endpgm", 1, 1),
    _branch("s_branch", 2, 2, ":k", lambda: True),
    _branch("s_cbranch_scc0", 4, 4, ":kc", operator.not_),
    _branch("s_cbranch_scc1", 5, 5, ":kc", bool),
    Op("wait", "SOPP", "s_waitcnt", 12, 12),
    Op("sleep", "SOPP", "s_sleep", 14, 14, ":k"),
    _smem("s_load_dword", 0, 0, dwords=1),
    _smem("s_load_dwordx2", 1, 1, dwords=2),
    _smem("s_load_dwordx4", 2, 2, dwords=4),
    _smem("s_load_dwordx8", 3, 3, dwords=8),
    _smem("s_load_dwordx16", 4, 4, dwords=16),
    # From the cycles of a 1 GHz shader clock; the real-time counter runs at 100 MHz.
    Op("clock", "SMEM", "s_memtime", 30, 36, function=int, dwords=2),
    Op("clock", "SMEM", "s_memrealtime", None, 37, function=lambda t: int(t / 10), dwords=2),
    _vop1("v_mov_b32", 1, 1, "u:u", _move),
    _vop1("v_cvt_u32_f32", 7, 7, "u:f", _to_unsigned),
    _vop1("v_exp_f32", 37, 32, "f:f", _rounded(np.exp2), always_flushes=True),
    _vop1("v_log_f32", 39, 33, "f:f", _rounded(np.log2), always_flushes=True),
    _vop1("v_rcp_f32", 42, 34, "f:f", np.reciprocal, always_flushes=True),
    _arithmetic("VOP2", "v_add_f32", 3, 1, "f:ff", np.add),
    _arithmetic("VOP2", "v_sub_f32", 4, 2, "f:ff", np.subtract),
    _arithmetic("VOP2", "v_mul_f32", 8, 5, "f:ff", np.multiply),
    _arithmetic("VOP3", "v_mad_f32", 0x141, 0x1C1, "f:fff", _mad, always_flushes=True),
    _arithmetic("VOP3", "v_fma_f32", 0x14B, 0x1CB, "f:fff", _fma),
    _vop2("v_cndmask_b32", 0, 0, "b:bbm", _select),
    _vop2("v_mul_u32_u24", 11, 8, "u:uu", _mul24),
    _vop2("v_min_f32", 15, 10, "f:ff", lambda a, b, out: np.fmin(a, b, out=out)),
    _vop2("v_max_f32", 16, 11, "f:ff", lambda a, b, out: np.fmax(a, b, out=out)),
    _vop2("v_lshrrev_b32", 22, 16, "u:uu", _shift(np.right_shift)),
    _vop2("v_and_b32", 27, 19, "u:uu", np.bitwise_and),
    _with_carry("v_add_i32", 37, None, function=np.add),
    _with_carry("v_add_u32", None, 25, function=np.add, targets=_GFX8),
    _vop2("v_add_u32", None, 52, "u:uu", np.add, targets=_GFX9),
    _vopc("v_cmp_lt_f32", 0x01, 0x41, "m:ff", np.less),
    _vopc("v_cmp_le_f32", 0x03, 0x43, "m:ff", np.less_equal),
    _vopc("v_cmp_gt_f32", 0x04, 0x44, "m:ff", np.greater),
    _vopc("v_cmp_neq_f32", 0x0D, 0x4D, "m:ff", np.not_equal),
    _vopc("v_cmp_gt_u32", 0xC4, 0xCC, "m:uu", np.greater),
    _vopc("v_cmp_ne_u32", 0xC5, 0xCD, "m:uu", np.not_equal),
    Op("readlane", "VOP1", "v_readfirstlane_b32", 2, 2, "s:u"),
    Op("readlane", "VOP2", "v_readlane_b32", 1, None, "s:us"),
    Op("readlane", "VOP3", "v_readlane_b32", None, 0x289, "s:us"),
    _ds_read("ds_read2_b32", 55, 55, dwords=1, accesses=2),
    _ds_read("ds_read2_b64", 119, 119, dwords=2, accesses=2),
    _ds_write("ds_write_b32", 13, 13, dwords=1),
    _ds_write("ds_write2_b64", 78, 78, dwords=2, accesses=2),
    Op("swizzle", "DS", "ds_swizzle_b32", 53, 61, dwords=1),
    Op("barrier", "DS", "ds_gws_barrier", 29, 157),
    _load("buffer_load_dword", 12, 20, dwords=1),
    _load("buffer_load_dwordx2", 13, 21, dwords=2),
    _load("buffer_load_dwordx4", 14, 23, dwords=4),
    _store("buffer_store_dword", 28, 28, dwords=1),
    _store("buffer_store_dwordx2", 29, 29, dwords=2),
    _store("buffer_store_dwordx4", 30, 31, dwords=4),
    Op("invalidate_l1", "MUBUF", "buffer_wbinvl1", 113, 62),
    Op("invalidate_volatile", "MUBUF", "buffer_wbinvl1_vol", 112, 63, targets=_GFX7_UP),
    Op("invalidate_l2", "MUBUF", "buffer_invl2", None, 41, targets=("gfx90a",)),
    Op("write_back_l2", "MUBUF", "buffer_wbl2", None, 40, targets=("gfx90a",)),
)


@cache
def opcodes(target: Target) -> dict[tuple[str, int], Op]:
    """The rows that `target` has, by encoding and opcode, with the 64-bit forms under VOP3."""
    old = target.generation < 8
    vop3_base = {"VOPC": 0, "VOP2": 0x100, "VOP1": 0x180 if old else 0x140}
    table = {}
    for op in OPS:
        opcode = op.gfx6 if old else op.gfx8
        if opcode is None or target.name not in op.targets:
            continue
        table[op.encoding, opcode] = op
        if op.encoding in vop3_base and "s" not in op.signature:
            table["VOP3", vop3_base[op.encoding] + opcode] = op
    return table
