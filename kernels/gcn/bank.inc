// A bank of resonators. Lanes are modes: each field of a tile is one VGPR, held for the segment.
// Modes are stored in the order in which they fall silent, so the tiles that run are the first few.

.set TILE_AWAKE_BITS, TILE / AWAKE_MODES
.set FREE, 0  // how a block is driven
.set PUSH_X, 1
.set PUSH_XY, 2
.set CONTACT, 3
.set ONE, 0x3f800000
.set EXPONENT_STEP, 1 << 23
.set HUSH_SCALE, ONE - HUSH_SHIFT * EXPONENT_STEP  // 2 ** -HUSH_SHIFT

.macro locate_tile at, base, size, tile
    s_add_u32 s[\at], s[s_task_first_tile], \tile
    locate \at, \base, s[\at], \size
.endm

.macro load_mode vgpr, field
    load_lanes \vgpr, s_temp, MODE_TILE_\field
.endm

.macro move_state move, tile
    locate_tile s_temp+1, s_header_mode_states_at, MODE_STATE_SIZE, \tile
    \move v_x+\tile, s_temp+1, MODE_STATE_x
    \move v_y+\tile, s_temp+1, MODE_STATE_y
.endm

.macro load_tile tile
    locate_tile s_temp, s_header_tiles_at, MODE_TILE_SIZE, \tile
    load_mode v_free_keep+\tile, keep
    load_mode v_free_spring+\tile, spring
    load_mode v_damping+\tile, damping
    load_mode v_damper+\tile, damper
    load_mode v_plain_x+\tile, push_x
    move_state load_lanes, \tile
.endm

.macro scale_damper tile
    v_mul_u32_u24 v[v_damper+\tile], WORD, v[v_damper+\tile]
.endm

.macro store_tile tile
    move_state store_lanes, \tile
.endm

.macro clear_tile tile
    v_mov_b32 v[v_x+\tile], 0
    v_mov_b32 v[v_y+\tile], 0
.endm

.macro count_awake tile
    s_lshr_b32 s[s_temp+1], s[s_temp], \tile * TILE_AWAKE_BITS
    s_addc_u32 s[s_awake], s[s_awake], 0
.endm

.macro load_pressure tile
    buffer_load_dword v[v_pressure+\tile], v[v_damper+\tile], s[s_arena:s_arena+3], s[s_frame_at] offen
.endm

// spring * (1 - loss), and keep - loss * (keep + (1 - loss) * (keep + spring)), hold the pitch.
.macro damp tile
    v_madd v[v_temp], v[v_damping+\tile], v[v_pressure+\tile], v[v_hush]  // the loss
    v_madd v[v_spring+\tile], -v[v_temp], v[v_free_spring+\tile], v[v_free_spring+\tile]
    v_add_f32 v[v_keep+\tile], v[v_free_keep+\tile], v[v_free_spring+\tile]
    v_madd v[v_keep+\tile], -v[v_temp], v[v_keep+\tile], v[v_keep+\tile]
    v_add_f32 v[v_keep+\tile], v[v_free_keep+\tile], v[v_keep+\tile]
    v_madd v[v_keep+\tile], -v[v_temp], v[v_keep+\tile], v[v_free_keep+\tile]
.endm

// A resonant tile is driven as far as its dampers are open.
.macro open_push tile
    v_sub_f32 v[v_temp], 1.0, v[v_pressure+\tile]
    v_mul_f32 v[v_push_x+\tile], v[v_plain_x+\tile], v[v_temp]
    v_cmp_neq_f32 vcc, 0, v[v_temp]
    s_or_b32 s[s_temp], vcc_lo, vcc_hi
    s_cselect_b32 s[s_driven], \tile + 1, s[s_driven]
.endm

.macro load_shifts tile
    locate_tile s_temp, s_header_tiles_at, MODE_TILE_SIZE, \tile
    load_mode v_push_x+\tile, shift_x
    load_mode v_push_y+\tile, shift_y
    load_mode v_into+\tile, push_y
.endm

.macro shift_pushes tile
    v_madd v[v_push_x+\tile], v[v_shift], v[v_push_x+\tile], v[v_plain_x+\tile]
    v_madd v[v_push_y+\tile], v[v_shift], v[v_push_y+\tile], v[v_into+\tile]
.endm

.macro move_task_state move, op
    locate_task_state
    \move \op, v[v_state:v_state+3], s_temp
    \move \op, v[v_state+4:v_state+7], s_temp, 4*WORD
.endm

run_bank:
    move_task_state load_same, buffer_load_dwordx4
    load_task_end 2
    .irp mask, s_heard, s_sounded, s_forced, s_squared
        s_mov_b32 s[\mask], 0
    .endr
    locate_terms
    s_mov_b32 s[s_terms_left], s[s_task_terms]
    s_mov_b32 s[s_input_row], 0
    s_mov_b64 exec, s[s_segment_lanes:s_segment_lanes+1]
find_inputs:  // Each lane looks at one block's flag.
    branch_if eq_u32, s[s_terms_left], 0, inputs_found
    s_add_u32 s[s_temp], s[s_term_at], TERM_row
    load_table s_load_dword, s[s_input_row], s_temp
    s_waitcnt lgkmcnt(0)
    locate_flags s_temp, s[s_input_row]
    load_lanes v_temp, s_temp
    s_waitcnt vmcnt(0)
    v_cmp_ne_u32 vcc, 0, v[v_temp]
    s_or_b32 s[s_heard], s[s_heard], vcc_lo
    s_add_u32 s[s_term_at], s[s_term_at], TERM_SIZE
    s_sub_u32 s[s_terms_left], s[s_terms_left], 1
    s_branch find_inputs
inputs_found:
    s_mov_b64 exec, -1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    v_readfirstlane_b32 s[s_temp], v[v_state_awake]
    v_readfirstlane_b32 s[s_flying], v[v_state_flying]
    s_or_b32 s[s_temp+1], s[s_temp], s[s_flying]
    s_or_b32 s[s_temp+1], s[s_temp+1], s[s_heard]
    s_cbranch_scc0 flag_bank

    s_mov_b32 s[s_awake], 0
    each BANK_TILES, count_awake
    v_readfirstlane_b32 s[s_squaring], v[v_state_squaring]
    s_add_u32 s[s_tiles], s[s_task_modes], TILE - 1
    s_lshr_b32 s[s_tiles], s[s_tiles], LANE_SHIFT
    s_cmp_eq_u32 s[s_task_kind], KIND_HAMMER
    s_cselect_b32 s[s_tiles], HAMMER_TILES, s[s_tiles]
    each_tile s_tiles, load_tile
    s_waitcnt vmcnt(0)
    each_tile s_tiles, scale_damper
    s_mov_b32 s[s_stride_shift], 0
    branch_if lg_u32, s[s_task_resampler], 0, find_resampler

bank_block:
    .set s_busy, s_temp + 2  // there is input, a hammer in flight, or input in a resampler
    .set s_drive, s_temp + 3
    s_mov_b32 s[s_driven], 0
    s_bitcmp1_b32 s[s_heard], s[s_block]
    s_cselect_b32 s[s_busy], 1, s[s_flying]
    s_cmp_lg_u32 s[s_busy], 0
    s_cselect_b32 s[s_temp], s[s_tiles], s[s_awake]
    branch_if eq_u32, s[s_temp], 0, bank_next
    load_channel v_hush, CHANNEL_HUSH
    load_channel v_clear, CHANNEL_CLEAR
    each_tile s_temp, load_pressure
    s_waitcnt vmcnt(0)
    branch_unless_first lt_f32, 0, v[v_clear], bank_cleared
    each BANK_TILES, clear_tile
    v_mov_b32 v[v_state_squeeze], 0
    .irp count, s_awake, s_flying, s_squaring
        s_mov_b32 s[\count], 0
    .endr
    s_bitcmp1_b32 s[s_heard], s[s_block]
    s_cselect_b32 s[s_busy], 1, 0
bank_cleared:
    branch_if eq_u32, s[s_busy], 0, ring_freely
    branch_if eq_u32, s[s_task_kind], KIND_RESONANT, resonate

    load_channel v_shift, CHANNEL_SHIFT
    each_tile s_tiles, load_shifts
    s_waitcnt vmcnt(0)
    each_tile s_tiles, shift_pushes
    s_mov_b32 s[s_driven], s[s_tiles]
    branch_if eq_u32, s[s_task_kind], KIND_HAMMER, raise_hammer
    s_branch take_input
resonate:
    each_tile s_tiles, open_push
    branch_if lg_u32, s[s_driven], 0, take_input
    s_mov_b32 s[s_fed], 0  // While all dampers are down, the input counts as zero.
    s_branch ring_freely
take_input:
    locate_terms
    call gather
    ds_write_b32 v[v_word], v[v_block] offset:LDS_INPUT
    branch_if lg_u32, s[s_task_resampler], 0, downsample
input_taken:
    s_cmp_eq_u32 s[s_task_kind], KIND_RESONANT
    s_cselect_b32 s[s_drive], PUSH_X, PUSH_XY
    s_branch ring
ring_freely:
    branch_if eq_u32, s[s_awake], 0, bank_next
    s_mov_b32 s[s_drive], FREE
ring:
    s_mov_b32 s[s_was_awake], s[s_awake]
    s_max_u32 s[s_awake], s[s_awake], s[s_driven]
    s_mul_i32 s[s_temp], s[s_stride_shift], EXPONENT_STEP
    s_add_u32 s[s_temp], s[s_temp], HUSH_SCALE  // times the stride
    v_mul_f32 v[v_hush], s[s_temp], v[v_hush]
    each_tile s_awake, damp
    s_branch run_resonators
store_output:
    write_block v_block, s[s_task_row], s_sounded
    branch_if lg_u32, s[s_task_kind], KIND_HAMMER, bank_written
    branch_if lg_u32, s[s_driven], 0, check_hammer
hammer_checked:
    branch_if eq_u32, s[s_squaring], 0, bank_written
    v_mul_f32 v[v_block], v[v_block], v[v_block]
    s_add_u32 s[s_temp], s[s_task_row], 2
    write_block v_block, s[s_temp], s_squared
bank_written:
    s_add_u32 s[s_temp], s[s_now], 1
    s_and_b32 s[s_temp], s[s_temp], SLEEP_BLOCKS - 1
    s_cbranch_scc0 cull
bank_next:
    next_block bank_block

    each_tile s_tiles, store_tile
    s_mul_i32 s[s_temp], s[s_awake], TILE_AWAKE_BITS
    s_add_u32 s[s_temp+1], s[s_task_modes], AWAKE_MODES - 1
    s_lshr_b32 s[s_temp+1], s[s_temp+1], AWAKE_SHIFT
    s_min_u32 s[s_temp], s[s_temp], s[s_temp+1]  // Padding is never awake.
    s_lshl_b64 s[s_temp:s_temp+1], 1, s[s_temp]
    s_sub_u32 s[s_temp], s[s_temp], 1
    s_mov_b64 exec, 1
    v_mov_b32 v[v_state_awake], s[s_temp]
    v_mov_b32 v[v_state_squaring], s[s_squaring]
    s_cmp_eq_u32 s[s_task_resampler], 0
    s_cselect_b32 s[s_temp], s[s_flying], 0
    s_cselect_b32 s[s_temp+1], 0, s[s_fed]
    v_mov_b32 v[v_state_flying], s[s_temp]
    v_mov_b32 v[v_state_heard], s[s_temp+1]
    move_task_state store_same, buffer_store_dwordx4
    s_mov_b64 exec, -1

flag_bank:
    write_flags s[s_task_row], s[s_sounded]
    branch_if lg_u32, s[s_task_kind], KIND_HAMMER, end_task
    s_add_u32 s[s_temp], s[s_task_row], 1
    write_flags s[s_temp], s[s_forced]
    s_add_u32 s[s_temp], s[s_task_row], 2
    write_flags s[s_temp], s[s_squared]
    branch_if eq_u32, s[s_heard], 0, end_task
    write_flags s[s_input_row], 0  // Nothing else clears a strike row.
    s_branch end_task
