// Every register and every byte of LDS, by name.

.macro assert condition, message
    .if (\condition) == 0
        .error "\message"
    .endif
.endm

.set LANE_SHIFT, 6
.set LANES, 1 << LANE_SHIFT
.set AWAKE_SHIFT, 3
.set WORD, 4
.set BLOCK_BYTES, BLOCK * WORD
.set FRAME_BYTES, CHANNELS * WORD
.set BANK_TILES, BANK_MODES / TILE
.set HAMMER_TILES, HAMMER_MODES / TILE
.set CHANNEL_ROWS, CHANNELS / LANES
.set GATHER_BATCH, 4  // rows that are loaded before any is waited for

assert (BLOCK == LANES && TILE == LANES), "a block and a tile must each fill one VGPR"
assert (SEGMENT <= 32), "one SGPR must hold a bit for each block of a segment"
assert (CHANNELS % LANES == 0), "the channels must fill whole VGPRs"
assert (AWAKE_MODES == 1 << AWAKE_SHIFT && BANK_MODES / AWAKE_MODES == 32), "the awake mask must fill one word"
assert (HAMMER_TILES == 2 && BANK_TILES == 4), "resonators.inc lists a loop for each count"
assert (TASK_SIZE == 20 * WORD && TASK_STATE_SIZE == 8 * WORD), "loads of tasks have these widths"
assert (HEADER_SIZE == 21 * WORD && LAUNCH_SIZE <= 8 * WORD), "loads at entry have these widths"
assert (JOB_SIZE == 4 * WORD && TERM_SIZE == 2 * WORD), "loads of jobs and terms have these widths"

.macro assert_power_of_two names:vararg
    .irp name, \names
        assert ((\name & (\name - 1)) == 0), "\name must be a power of two"
    .endr
.endm
assert_power_of_two BUS_DEPTH, FRAME_DEPTH, JOB_SLOTS, SLEEP_BLOCKS, NOISE_SAMPLES, ROOM_LINES

// LDS. Each lane has a row for its sums over half a block; a whole block would leave a compute
// unit three waves. The padding spreads 16 lanes' pairs of samples over all 32 banks.
.set HALF, BLOCK / 2
.set LDS_ROW, (HALF + 2) * WORD
.set LDS_INPUT, LANES * LDS_ROW
.set LDS_BYTES, LDS_INPUT + BLOCK_BYTES
.set LDS_WINDOW, 0  // a resampler's last block and this one, while the rows hold no sums
.set LDS_FILTER, LDS_WINDOW + 2 * BLOCK_BYTES

.set SGPRS, 0
.set VGPRS, 0
.set next_sgpr, 0
.set next_vgpr, 0

.macro allocate name, count, alignment, next, most
    .set \name, (\next + \alignment - 1) / \alignment * \alignment
    .set \next, \name + (\count)
    .if \next > \most
        .set \most, \next
    .endif
.endm
.macro sgpr name, count=1, alignment=1
    allocate \name, \count, \alignment, next_sgpr, SGPRS
.endm
.macro vgpr name, count=1, alignment=1
    allocate \name, \count, \alignment, next_vgpr, VGPRS
.endm

// For the whole launch. The hardware fills the first two SGPR names and the first VGPR.
sgpr s_arguments, 2
sgpr s_wave
sgpr s_waves
sgpr s_arena, 4, 4  // buffer resources; the first two words are also a pointer
sgpr s_mailbox, 4, 4
sgpr s_header, HEADER_SIZE / WORD, 4
name_HEADER_fields s_header
.set s_row_bytes, s_header_row_floats  // both are scaled at entry
.set s_flag_bytes, s_header_row_flags
sgpr s_born  // the leader's
sgpr s_return, 2, 2
sgpr s_temp, 4, 4
sgpr s_completed

vgpr v_lane
vgpr v_word  // the lane's offset in a block or a tile
vgpr v_other_waves, 1, 2
vgpr v_pair  // twice v_word
vgpr v_lds_row  // see `fold` and `total` for these three
vgpr v_lds_column
vgpr v_lds_part
vgpr v_block  // lanes are time
vgpr v_temp, 32, 4

// For a job.
sgpr s_audio_at  // in the mailbox
sgpr s_next_event
sgpr s_round
sgpr s_job, 4, 4
name_JOB_fields s_job
sgpr s_index  // of the task

// Between jobs, in place of all that follows.
.set task_sgprs, next_sgpr
sgpr s_launch, 8, 4
name_LAUNCH_fields s_launch
sgpr s_idle_since
sgpr s_polls
.set next_sgpr, task_sgprs

// For a task.
sgpr s_blocks
sgpr s_segment_lanes, 2, 2  // a lane for each block
sgpr s_task, 16, 4
name_TASK_fields s_task
// There is no room for a task's last four words. A bank loads two of them over a mix's fields, and
// a delay all four, over a hammer's too.
assert (TASK_resampler == 16 * WORD && TASK_part % (4 * WORD) == 0), "the last words are loaded together"
assert (TASK_parts == TASK_part + WORD && TASK_recoil == TASK_part + 2 * WORD), "they must replace these fields"
assert (TASK_history == TASK_resampler + WORD), "a bank loads these two"
.irp field, resampler, history, taps, length
    .set s_task_\field, s_task_part + (TASK_\field - TASK_resampler) / WORD
.endr
sgpr s_flags_at  // of row 0, at the start of the segment
sgpr s_block  // in the segment; `next_block` moves these four together
sgpr s_now  // in the performance
sgpr s_bus_at  // of row 0
sgpr s_frame_at

// `gather`, or in its place a bank's block, once that has its input.
sgpr s_term_at
sgpr s_terms, 2 * GATHER_BATCH, 2
sgpr s_pending, 2, 2  // a bit for each sounding term
sgpr s_terms_left
sgpr s_batch
sgpr s_gathered
.set kind_sgprs, next_sgpr
.set kind_vgprs, next_vgpr

.set next_sgpr, s_terms
sgpr s_felt, 2, 2
sgpr s_felt_return, 2, 2
sgpr s_onset
sgpr s_force
sgpr s_touched
sgpr s_until  // the step before which an inner loop returns
sgpr s_was_awake
assert (next_sgpr <= kind_sgprs), "a block's registers must fit in those of gather"

// Each kind of task has the rest to itself.
.macro next_kind
    .set next_sgpr, kind_sgprs
    .set next_vgpr, kind_vgprs
.endm

next_kind  // control
sgpr s_noisy, NOISES  // a bit for each block, as in all masks below
vgpr v_value, CHANNEL_ROWS
vgpr v_target, CHANNEL_ROWS
vgpr v_step, CHANNEL_ROWS
vgpr v_event, EVENT_SIZE / WORD, 2
name_EVENT_fields v_event

next_kind  // mix
sgpr s_own, 2, 2
sgpr s_mixed
sgpr s_turn

next_kind  // delay
sgpr s_ring_at
sgpr s_ring_end  // behind the copy of its first block
sgpr s_ring_mask
sgpr s_newest  // the block's first sample, in the ring
sgpr s_blocks_left  // until the ring holds only zeros
sgpr s_taps_left
sgpr s_echoed
vgpr v_wipe

next_kind  // output
sgpr s_taps, ROOM_TAPS, 4
sgpr s_room_at, 2, 2  // a pointer
sgpr s_length
sgpr s_spacing
sgpr s_line_bytes
sgpr s_line_at
vgpr v_out, 2, 2
vgpr v_dry, 2
vgpr v_open
vgpr v_empty
vgpr v_line, ROOM_LINES

next_kind  // bank
.set s_stride_shift, s_task_stage  // which is spent once the task has started
.set s_history_at, s_task_history  // scaled by `find_resampler`
sgpr s_tiles  // all that the bank has
sgpr s_loop, 2, 2
sgpr s_awake  // how many of them run; the rest are exactly zero
sgpr s_driven  // how many take input in this block
sgpr s_sample
sgpr s_flying
.set s_fed, s_flying  // A resampler's input, like a hammer in flight, also drives the next block.
sgpr s_squaring
sgpr s_input_row  // the last term's
sgpr s_heard  // masks: of the inputs, then of the three output rows
sgpr s_sounded
sgpr s_forced
sgpr s_squared
vgpr v_state, TASK_STATE_SIZE / WORD, 4
name_TASK_STATE_fields v_state
vgpr v_sum, 4, 2
vgpr v_part, 4, 2
vgpr v_trail, 3, 2  // with the first tile's x, four samples in a row
vgpr v_x, BANK_TILES
.irp name, y, into, keep, spring, push_x, push_y, free_keep, free_spring, damping, damper, pressure, plain_x
    vgpr v_\name, BANK_TILES
.endr
vgpr v_hush
vgpr v_clear
vgpr v_shift
vgpr v_put  // LDS addresses
vgpr v_get
.set hammer_vgprs, next_vgpr
vgpr v_forces  // lanes are time
vgpr v_strike, 3, 2
vgpr v_read_x, HAMMER_TILES
vgpr v_read_y, HAMMER_TILES
.set next_vgpr, hammer_vgprs  // A bank with a resampler has no hammer.
vgpr v_step_word  // lane / stride and lane % stride, in bytes
vgpr v_phase_word
vgpr v_lds_step  // see `sum_steps`

assert (SGPRS <= 102), "gfx8 and gfx9 have 102 SGPRs"
assert (GENERATION >= 8 || SGPRS + SPECIAL_SGPRS <= 104), "gfx6 and gfx7 have 104 in all"
assert (VGPRS <= 128), "two waves must fit on a SIMD"
