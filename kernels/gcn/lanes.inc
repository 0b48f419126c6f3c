// Small macros that all tasks use. Arguments called `at` are SGPRs with offsets into the arena.

.macro load_lanes vgpr, at, offset=0
    buffer_load_dword v[\vgpr], v[v_word], s[s_arena:s_arena+3], s[\at] offen offset:\offset
.endm

.macro store_lanes vgpr, at, offset=0
    buffer_store_dword v[\vgpr], v[v_word], s[s_arena:s_arena+3], s[\at] offen offset:\offset
    release_store_data
.endm

// The same words for every lane. Unlike a scalar load, this sees what other waves have written.
.macro load_same op, vgprs, at, offset=0
    \op \vgprs, off, s[s_arena:s_arena+3], s[\at] offset:\offset
.endm

.macro store_same op, vgprs, at, offset=0
    \op \vgprs, off, s[s_arena:s_arena+3], s[\at] offset:\offset
    release_store_data
.endm

.macro load_table op, sgprs, at
    \op \sgprs, s[s_arena:s_arena+1], s[\at]
.endm

.macro load_channel vgpr, channel
    load_same buffer_load_dword, v[\vgpr], s_frame_at, WORD*\channel
.endm

// at = base + index * size
.macro locate at, base, index, size
    s_mul_i32 s[\at], \index, \size
    s_add_u32 s[\at], s[\at], s[\base]
.endm

.macro locate_block at, row
    locate \at, s_bus_at, \row, s[s_row_bytes]
.endm

.macro locate_flags at, row
    locate \at, s_flags_at, \row, s[s_flag_bytes]
.endm

.macro locate_terms
    locate s_term_at, s_header_terms_at, s[s_task_first_term], TERM_SIZE
.endm

// Loads the first `words` of the task's last four.
.macro load_task_end words
    locate s_temp, s_header_tasks_at, s[s_index], TASK_SIZE
    s_add_u32 s[s_temp], s[s_temp], TASK_resampler
    load_table s_load_dwordx\words, s[s_task_resampler:s_task_resampler+\words-1], s_temp
.endm

.macro locate_task_state
    locate s_temp, s_header_task_states_at, s[s_index], TASK_STATE_SIZE
.endm

// Stores the current block of a row, and notes that in a mask for `write_flags`.
.macro write_block vgpr, row, mask
    locate_block s_temp, \row
    store_lanes \vgpr, s_temp
    s_lshl_b32 s[s_temp], 1, s[s_block]
    s_or_b32 s[\mask], s[\mask], s[s_temp]
.endm

// Flags each of a row's blocks in `lanes` as sounding or silent.
.macro write_flags row, mask, lanes=s_segment_lanes
    locate_flags s_temp, \row
    s_mov_b32 vcc_lo, \mask
    s_mov_b32 vcc_hi, 0
    v_cndmask_b32 v[v_temp], 0, 1, vcc
    s_mov_b64 exec, s[\lanes:\lanes+1]
    store_lanes v_temp, s_temp
    s_mov_b64 exec, -1
.endm

// Goes back to `again` until the segment is done.
.macro next_block again
    s_add_u32 s[s_now], s[s_now], 1
    s_add_u32 s[s_bus_at], s[s_bus_at], BLOCK_BYTES
    s_add_u32 s[s_frame_at], s[s_frame_at], FRAME_BYTES
    s_add_u32 s[s_block], s[s_block], 1
    branch_if lt_u32, s[s_block], s[s_blocks], \again
.endm

.macro branch_if relation, a, b, label
    s_cmp_\relation \a, \b
    s_cbranch_scc1 \label
.endm

// Branches on the first lane of a vector comparison.
.macro branch_unless_first relation, a, b, label
    v_cmp_\relation vcc, \a, \b
    s_bitcmp1_b32 vcc_lo, 0
    s_cbranch_scc0 \label
.endm

.macro point_to pair, label
    s_getpc_b64 s[\pair:\pair+1]
.Lhere\@:
    s_add_u32 s[\pair], s[\pair], \label - .Lhere\@
    s_addc_u32 s[\pair+1], s[\pair+1], 0
.endm

// Routines lie after their callers, since `point_to` adds no negative distance.
.macro call label
    point_to s_return, \label
    s_swappc_b64 s[s_return:s_return+1], s[s_return:s_return+1]
.endm

.macro return
    s_setpc_b64 s[s_return:s_return+1]
.endm

// Expands `body n` for n from 0 up to a constant.
.macro each count, body, first=0
    .if \first < \count
        \body (\first)
        each \count, \body, (\first+1)
    .endif
.endm

// Runs `body tile` for tiles from 0 up to an SGPR.
.macro each_tile count, body
    .irp tile, 0, 1, 2, 3
        branch_if le_u32, s[\count], \tile, .Ldone\@
        \body \tile
    .endr
.Ldone\@:
.endm

// Runs `body stride` for the bank's stride, which must be one of these.
.macro with_stride body, shifts:vararg
    .irp shift, \shifts
        branch_if lg_u32, s[s_stride_shift], \shift, .Lother\@_\shift
        \body (1<<\shift)
        s_branch .Ldone\@
.Lother\@_\shift:
    .endr
.Ldone\@:
.endm

// Leaves the sum of each aligned run of `count` lanes in all of them. Overwrites `other`.
.macro sum_runs vgpr, other, count
    .irp reach, 1, 2, 4, 8, 16
        .if \reach < \count
            ds_swizzle_b32 v[\other], v[\vgpr] offset:swizzle(SWAP, \reach)
            s_waitcnt lgkmcnt(0)
            v_add_f32 v[\vgpr], v[\vgpr], v[\other]
        .endif
    .endr
.endm

// Leaves the sum over all lanes in s_temp, and overwrites both VGPRs. From gfx8 on, an addition
// can read another lane, which spares the hammer five trips through LDS for each sample.
.macro sum_lanes vgpr, other
    .if GENERATION < 8
        sum_runs \vgpr, \other, LANES/2
        v_readlane_b32 s[s_temp], v[\vgpr], 0
        v_add_f32 v[\vgpr], s[s_temp], v[\vgpr]
    .else
        .irp reach, 1, 2, 4, 8
            add_from_lane \vgpr, row_shr:\reach bound_ctrl:0
        .endr
        add_from_lane \vgpr, row_bcast:15 row_mask:0xa
        add_from_lane \vgpr, row_bcast:31 row_mask:0xc
    .endif
    v_readlane_b32 s[s_temp], v[\vgpr], LANES - 1
.endm

.macro add_from_lane vgpr, control:vararg
    s_nop 1  // DPP reads a VGPR two wait states after it was written
    v_add_f32 v[\vgpr], v[\vgpr], v[\vgpr] \control
.endm
