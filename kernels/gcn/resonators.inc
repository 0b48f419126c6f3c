// The inner loops: one block of s_awake tiles, driven as s_drive says, summed into v_block.
// At a lower rate a block has fewer samples, called steps, and each sum fills `stride` lanes.
//
// Every float addition and multiply-add from `run_resonators` to `end_of_resonators` is resonator
// arithmetic, and there is none elsewhere. benchmarks/gcn_load.py counts on that.

.set UNROLL, 16  // samples; all the loops together take under 16 KiB of instruction cache
.set FEWEST_STEPS, 8  // in a block, at the longest stride
.set v_input, v_temp

assert (BLOCK >> 3 == FEWEST_STEPS && UNROLL == 2 * FEWEST_STEPS), "only stride 8 may end within a turn"

// Sample t of a tile. Both lines read the old x and y, so a free tile's y takes turns between two
// registers. A lone tile is its own sum: its x moves through four registers, ready to be stored.
.macro advance drive, tiles, tile, t, input
    .set old_x, v_x + \tile
    .set new_x, old_x
    .if \tiles == 1
        .set old_x, v_trail + (\t + 3) % 4
        .set new_x, v_trail + \t % 4
    .endif
    .set into_x, v_into + \tile
    .set into_y, v_y + \tile
    .set new_y, v_y + \tile
    .if \drive != FREE
        v_madd v[into_x], \input, v[v_push_x+\tile], v[v_y+\tile]
    .elseif \t % 2
        .set into_y, into_x
    .else
        .set new_y, into_x
        .set into_x, into_y
    .endif
    .if \drive == PUSH_XY
        v_madd v[into_y], \input, v[v_push_y+\tile], v[v_y+\tile]
    .endif
    v_madd v[new_y], -v[v_spring+\tile], v[old_x], v[into_y]
    v_madd v[new_x], v[v_keep+\tile], v[old_x], v[into_x]
.endm

// Sample t of all tiles. Every fourth puts the lane's last four sums in its row of LDS.
.macro sample drive, tiles, t, input
    .set sum, v_sum + \t % 4
    .irp tile, 0, 1, 2, 3
        .if \tile < \tiles
            advance \drive, \tiles, \tile, \t, \input
            .if \tile == 1
                v_add_f32 v[sum], v[v_x], v[v_x+1]
            .elseif \tile > 1
                v_add_f32 v[sum], v[sum], v[v_x+\tile]
            .endif
        .endif
    .endr
    .if \t % 4 == 3
        .set sums, v_sum
        .if \tiles == 1
            .set sums, v_trail
        .endif
        ds_write2_b64 v[v_put], v[sums:sums+1], v[sums+2:sums+3] offset0:\t/2-1 offset1:\t/2
    .endif
.endm

.macro aim_at_row
    s_and_b32 s[s_temp], s[s_sample], HALF - 1
    s_mul_i32 s[s_temp], s[s_temp], WORD
    v_add_integer v[v_put], s[s_temp], v[v_lds_row]
.endm

.macro repeat again
    branch_if lt_u32, s[s_sample], s[s_until], \again
    return
.endm

.macro read_inputs quad
    ds_read2_b64 v[v_input+4*\quad:v_input+4*\quad+3], v[v_get] offset0:2*\quad offset1:2*\quad+1
.endm

// A routine for the samples up to s_until, which are at most half a block.
.macro loop drive, tiles
loop_\drive\()_\tiles:
    aim_at_row
    .if \drive != FREE
        s_mul_i32 s[s_temp], s[s_sample], WORD
        s_add_u32 s[s_temp], s[s_temp], LDS_INPUT
        v_mov_b32 v[v_get], s[s_temp]
        each UNROLL/4, read_inputs
    .endif
    .set time, 0
    .rept UNROLL
        .if \drive != PUSH_XY && time == FEWEST_STEPS
            branch_if eq_u32, s[s_until], FEWEST_STEPS, sum_steps
        .endif
        .if \drive != FREE && time % 4 == 0
            s_waitcnt lgkmcnt(UNROLL / 4 - 1)  // the later reads, and the writes since
        .endif
        sample \drive, \tiles, time, v[v_input+time]
        .set time, time + 1
    .endr
    s_add_u32 s[s_sample], s[s_sample], UNROLL
    repeat loop_\drive\()_\tiles
.endm

// Each lane adds up one pair of samples over 16 of the rows.
.macro fold half
    .set ROW_PAIRS, LDS_ROW / (2 * WORD)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        ds_read2_b64 v[v_temp+4*\n:v_temp+4*\n+3], v[v_lds_column] offset0:2*\n*ROW_PAIRS offset1:(2*\n+1)*ROW_PAIRS
    .endr
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        s_waitcnt lgkmcnt(7 - \n)
        .irp odd, 0, 1
            .set part, v_part + 2 * \half + \odd
            .if \n == 0
                v_add_f32 v[part], v[v_temp+\odd], v[v_temp+2+\odd]
            .else
                v_add_f32 v[part], v[part], v[v_temp+4*\n+\odd]
                v_add_f32 v[part], v[part], v[v_temp+4*\n+2+\odd]
            .endif
        .endr
    .endr
.endm

// The four parts of each sample go through LDS once more, to the lane of their time.
.macro total
    ds_write2_b64 v[v_lds_part], v[v_part:v_part+1], v[v_part+2:v_part+3] offset1:HALF/2
    ds_read2_b32 v[v_temp:v_temp+1], v[v_word] offset1:BLOCK
    ds_read2_b32 v[v_temp+2:v_temp+3], v[v_word] offset0:2*BLOCK offset1:3*BLOCK
    s_waitcnt lgkmcnt(0)
    v_add_f32 v[v_temp], v[v_temp], v[v_temp+1]
    v_add_f32 v[v_temp+2], v[v_temp+2], v[v_temp+3]
    v_add_f32 v[v_block], v[v_temp], v[v_temp+2]
.endm

// At a lower rate, the lanes of a step share its column, and take runs of rows in turn.
.macro fold_steps stride
    v_mov_b32 v[v_get], v[v_lds_step]
    .set run, 0
    .rept LANES / \stride / FEWEST_STEPS
        .if run
            v_add_integer v[v_get], \stride*FEWEST_STEPS*LDS_ROW, v[v_get]
        .endif
        .irp n, 0, 2, 4, 6
            ds_read2_b32 v[v_temp+\n:v_temp+\n+1], v[v_get] offset0:\n*LDS_ROW/WORD offset1:(\n+1)*LDS_ROW/WORD
        .endr
        s_waitcnt lgkmcnt(0)
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
            .if run || \n > 1
                v_add_f32 v[v_block], v[v_block], v[v_temp+\n]
            .elseif \n == 1
                v_add_f32 v[v_block], v[v_temp], v[v_temp+1]
            .endif
        .endr
        .set run, run + 1
    .endr
    sum_runs v_block, v_temp, \stride
.endm

.macro each_loop body
    .irp drive, FREE, PUSH_X, PUSH_XY
        .irp tiles, 1, 2, 3, 4
            \body \drive, \tiles
        .endr
    .endr
.endm

.macro branch_to_loop drive, tiles
    s_branch loop_\drive\()_\tiles
.endm

run_resonators:
    point_to s_loop, loop_table
    s_mul_i32 s[s_temp], s[s_drive], BANK_TILES
    s_add_u32 s[s_temp], s[s_temp], s[s_awake]
    s_sub_u32 s[s_temp], s[s_temp], 1
    s_min_u32 s[s_temp], s[s_temp], CONTACT * BANK_TILES
    s_mul_i32 s[s_temp], s[s_temp], WORD
    s_add_u32 s[s_loop], s[s_loop], s[s_temp]
    s_addc_u32 s[s_loop+1], s[s_loop+1], 0
    s_mov_b32 s[s_sample], 0
    s_lshr_b32 s[s_until], BLOCK, s[s_stride_shift]
    s_min_u32 s[s_until], s[s_until], HALF
    s_swappc_b64 s[s_return:s_return+1], s[s_loop:s_loop+1]
    branch_if lg_u32, s[s_stride_shift], 0, sum_steps
    fold 0
    s_mov_b32 s[s_until], BLOCK
    s_swappc_b64 s[s_return:s_return+1], s[s_loop:s_loop+1]
    fold 1
    total
    branch_if eq_u32, s[s_task_resampler], 0, store_output
    s_branch upsample
sum_steps:
    with_stride fold_steps, 3, 2, 1
    s_branch upsample

loop_table:
    each_loop branch_to_loop
loop_contact:
    aim_at_row
    .irp t, 0, 1, 2, 3
        s_swappc_b64 s[s_felt_return:s_felt_return+1], s[s_felt:s_felt+1]
        sample PUSH_XY, HAMMER_TILES, \t, s[s_force]
    .endr
    repeat loop_contact

    each_loop loop
end_of_resonators:
