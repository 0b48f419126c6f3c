// The way down to a bank's lower rate, and up again. layout.py gives the sums that these work out.
// Lanes are time. The `stride` lanes of a step each take their own phase of a filter's taps, so
// either way costs as many multiply-adds as a block has steps.

// Where the OpenCL kernel too looks for the last block. The rest of the history is its scratch.
.set HISTORY_INPUT, BLOCK_BYTES
.set HISTORY_OUTPUT, 3 * BLOCK_BYTES
.set TAP_BATCH, FEWEST_STEPS  // taps that are read before any is waited for
.set v_last, v_temp
.set v_filter, v_temp + 1
.set v_weights, v_temp + 2
.set v_samples, v_weights + TAP_BATCH

assert (RESAMPLER_HISTORY == 4 * BLOCK), "the history has two blocks for each way"
assert (TAP_BATCH == 8), "`convolve` lists a batch's taps"

// Puts v_last, v_block and a block of the resampler's taps into LDS.
.macro fill_window taps
    locate s_temp, s_header_resamplers_at, s[s_task_resampler], RESAMPLER_SIZE
    load_lanes v_filter, s_temp, \taps
    ds_write_b32 v[v_word], v[v_block] offset:LDS_WINDOW+BLOCK_BYTES
    s_waitcnt vmcnt(0)
    ds_write_b32 v[v_word], v[v_last] offset:LDS_WINDOW
    ds_write_b32 v[v_word], v[v_filter] offset:LDS_FILTER
.endm

// v_block = the sum over all steps n of filter[phase + n * stride] * window[lane + first + n * hop]
.macro convolve stride, first, hop
    .set tap, 0
    .rept BLOCK / \stride / TAP_BATCH
        .irp n, 0, 2, 4, 6
            .set weight, LDS_FILTER / WORD + (tap + \n) * \stride
            .set place, LDS_WINDOW / WORD + \first + (tap + \n) * \hop
            ds_read2_b32 v[v_weights+\n:v_weights+\n+1], v[v_phase_word] offset0:weight offset1:weight+\stride
            ds_read2_b32 v[v_samples+\n:v_samples+\n+1], v[v_word] offset0:place offset1:place+\hop
        .endr
        s_waitcnt lgkmcnt(0)  // for the taps
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
            .if tap + \n
                v_madd v[v_block], v[v_weights+\n], v[v_samples+\n], v[v_block]
            .else
                v_mul_f32 v[v_block], v[v_weights], v[v_samples]
            .endif
        .endr
        .set tap, tap + TAP_BATCH
    .endr
.endm

.macro filter_down stride
    convolve \stride, \stride, \stride
    sum_runs v_block, v_temp, \stride
.endm

.macro filter_up stride
    convolve \stride, BLOCK, (-\stride)
.endm

// The lanes of a step all move the same word.
.macro move_outputs op, vgpr
    \op v[\vgpr], v[v_step_word], s[s_arena:s_arena+3], s[s_history_at] offen offset:HISTORY_OUTPUT
.endm

// Before a segment's first block.
find_resampler:
    locate s_temp, s_header_resamplers_at, s[s_task_resampler], RESAMPLER_SIZE
    s_add_u32 s[s_temp], s[s_temp], RESAMPLER_stride
    load_table s_load_dwordx2, s[s_temp+2:s_temp+3], s_temp
    locate s_history_at, s_header_history_at, s[s_task_history], WORD
    v_readfirstlane_b32 s[s_fed], v[v_state_heard]
    s_waitcnt lgkmcnt(0)
    s_ff1_i32_b64 s[s_stride_shift], s[s_temp+2:s_temp+3]
    s_sub_u32 s[s_temp], s[s_temp+2], 1
    v_lshrrev_b32 v[v_temp], s[s_stride_shift], v[v_lane]
    v_and_b32 v[v_temp+1], s[s_temp], v[v_lane]
    v_mul_u32_u24 v[v_step_word], WORD, v[v_temp]
    v_mul_u32_u24 v[v_phase_word], WORD, v[v_temp+1]
    v_mul_u32_u24 v[v_lds_step], FEWEST_STEPS * LDS_ROW, v[v_temp+1]
    v_add_integer v[v_lds_step], v[v_lds_step], v[v_step_word]
    s_branch bank_block

// Turns the block of input in v_block into the steps' inputs, at the start of LDS_INPUT.
downsample:
    v_mov_b32 v[v_last], 0
    branch_if eq_u32, s[s_fed], 0, last_input_found
    load_lanes v_last, s_history_at, HISTORY_INPUT
last_input_found:
    fill_window RESAMPLER_down
    store_lanes v_block, s_history_at, HISTORY_INPUT
    s_mov_b32 s[s_fed], s[s_gathered]
    with_stride filter_down, 3, 2, 1, 0
    ds_write_b32 v[v_step_word], v[v_block] offset:LDS_INPUT
    s_branch input_taken

// Turns the steps' outputs in v_block into a block.
upsample:
    v_mov_b32 v[v_last], 0
    branch_if eq_u32, s[s_was_awake], 0, last_output_found
    move_outputs buffer_load_dword, v_last
last_output_found:
    fill_window RESAMPLER_up+BLOCK_BYTES
    move_outputs buffer_store_dword, v_block
    release_store_data
    with_stride filter_up, 3, 2, 1, 0
    s_branch store_output
