// Everything that differs between the targets. The barrier and the fences are those that clang
// emits (before gfx9, for Mesa), and tests/backends/gcn/test_objects.py compares them.

.set GENERATION, .amdgcn.gfx_generation_number
.set GFX90A, GENERATION == 9 && .amdgcn.gfx_generation_stepping == 10

.if GENERATION < 6 || GENERATION > 9 || (GENERATION == 9 && .amdgcn.gfx_generation_minor != 0)
    .error "this kernel is for gfx6 to gfx90c"
.endif

// SGPRs above the kernel's own: VCC, from gfx7 on FLAT_SCRATCH, and from gfx8 on XNACK_MASK.
.if GENERATION >= 8
    .set SPECIAL_SGPRS, 6
.elseif GENERATION == 7
    .set SPECIAL_SGPRS, 4
.else
    .set SPECIAL_SGPRS, 2
.endif

// result = a * b + c. Before gfx9, most cards run the fused form at a fraction of the speed.
.macro v_madd result, a, b, c
    .if GENERATION == 9
        v_fma_f32 \result, \a, \b, \c
    .else
        v_mad_f32 \result, \a, \b, \c
    .endif
.endm

// Overwrites VCC before gfx9.
.macro v_add_integer result, a, b
    .if GENERATION == 9
        v_add_u32 \result, \a, \b
    .elseif GENERATION == 8
        v_add_u32 \result, vcc, \a, \b
    .else
        v_add_i32 \result, vcc, \a, \b
    .endif
.endm

// A scalar load at a constant offset, which gfx6 and gfx7 count in words.
.macro s_load_at op, result, base, bytes
    .if GENERATION < 8
        \op \result, \base, (\bytes) / 4
    .else
        \op \result, \base, \bytes
    .endif
.endm

// Follows a store whose data may be overwritten at once. gfx6 reads that data late.
.macro release_store_data
    .if GENERATION == 6
        s_waitcnt expcnt(0)
    .endif
.endm

// The real-time counter, or before gfx8 the shader clock. The host knows its rate.
.macro read_clock pair
    .if GENERATION < 8
        s_memtime \pair
    .else
        s_memrealtime \pair
    .endif
    s_waitcnt lgkmcnt(0)
.endm

// Before gfx9, M0 limits LDS addresses.
.macro open_lds
    .if GENERATION < 9
        s_mov_b32 m0, -1
    .endif
.endm

// The last word of a buffer resource. On gfx7 and gfx8 it also has the memory type, MTYPE, and only
// the uncached type gets past the L2 to the host. On gfx9 the page tables hold the type.
.set HAS_MTYPE, GENERATION == 7 || GENERATION == 8
.set MTYPE_UNCACHED, 3 << 27
.set DEVICE_RESOURCE, 7 << 12 | 4 << 15  // NUM_FORMAT float, DATA_FORMAT 32; never 0 (invalid)
.if HAS_MTYPE
    .set HOST_RESOURCE, DEVICE_RESOURCE | MTYPE_UNCACHED
.else
    .set HOST_RESOURCE, DEVICE_RESOURCE
.endif

// The second form drops only volatile lines. Those of MTYPE 0, which the arena has, are not.
.macro invalidate_l1
    .if GENERATION < 9
        buffer_wbinvl1
    .else
        buffer_wbinvl1_vol
    .endif
.endm

// Comes before a vector load that no barrier precedes. A launch may drop only volatile lines.
.macro forget_earlier_launches
    .if HAS_MTYPE
        invalidate_l1
    .endif
.endm

// Waits for all waves, and makes their earlier stores visible. `others` holds waves - 1.
.macro global_barrier others, scratch
    s_mov_b32 m0, 0  // GWS resource 0; the wait below is also the wait state that M0 needs
    s_waitcnt vmcnt(0)  // release
    .if GENERATION == 9
        ds_gws_barrier \others gds
        s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
    .else
        .set MEM_VIOL_BIT, 8  // set if the hardware has refused the instruction
.Lretry\@:
        s_setreg_imm32_b32 hwreg(HW_REG_TRAPSTS, MEM_VIOL_BIT, 1), 0
        ds_gws_barrier \others gds
        s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)
        s_getreg_b32 \scratch, hwreg(HW_REG_TRAPSTS, MEM_VIOL_BIT, 1)
        s_cmp_lg_u32 \scratch, 0
        s_cbranch_scc1 .Lretry\@
    .endif
    invalidate_l1  // acquire
    open_lds
.endm

// Reads a word of the host's, so that later loads see all that the host wrote before it.
.macro acquire_from_host result, resource, offset
    buffer_load_dword \result, off, \resource, 0 offset:\offset glc
    s_waitcnt vmcnt(0)
    .if GFX90A
        buffer_invl2
    .endif
    invalidate_l1
.endm

// Writes a word that the host sees only after all stores before the last barrier.
.macro release_to_host value, resource, offset
    .if GFX90A
        buffer_wbl2
    .endif
    s_waitcnt vmcnt(0)
    buffer_store_dword \value, off, \resource, 0 offset:\offset
    s_waitcnt vmcnt(0)  // the host is waiting, and this wave may now poll for long
.endm

// Calls `describe` with the line that only some targets' descriptors have.
.macro with_descriptor_line describe
    .if GFX90A
        \describe ".amdhsa_accum_offset (VGPRS + 3) / 4 * 4"
    .else
        \describe ""
    .endif
.endm
