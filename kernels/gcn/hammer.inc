// The hammer. Its numbers are right in the first lane only, from where the force is broadcast.

.macro load_reads tile
    locate_tile s_temp, s_header_tiles_at, MODE_TILE_SIZE, \tile
    load_mode v_read_x+\tile, read_x
    load_mode v_read_y+\tile, read_y
.endm

.macro scale_reads tile
    v_mul_f32 v[v_read_x+\tile], v[v_temp], v[v_read_x+\tile]
    v_mul_f32 v[v_read_y+\tile], v[v_temp], v[v_read_y+\tile]
.endm

// Before a block with the hammer in the loop.
raise_hammer:
    each HAMMER_TILES, load_reads
    locate_block s_temp, s[s_input_row]  // stale, and unused, unless the block is flagged
    load_same buffer_load_dwordx2, v[v_strike:v_strike+1], s_temp
    load_same buffer_load_dword, v[v_strike+2], s_temp, 2*WORD
    v_madd v[v_temp], s[s_task_give], v[v_shift], 1.0
    v_mov_b32 v[v_forces], 0
    s_waitcnt vmcnt(0)
    each HAMMER_TILES, scale_reads
    v_cvt_u32_f32 v[v_temp], v[v_strike]
    v_readfirstlane_b32 s[s_onset], v[v_temp]
    s_bitcmp1_b32 s[s_heard], s[s_block]
    s_cselect_b32 s[s_onset], s[s_onset], -1
    s_cselect_b32 s[s_touched], 1, 0
    s_cmp_gt_i32 s[s_task_phantom], 0  // as for the float
    s_cselect_b32 s[s_squaring], 1, 0
    point_to s_felt, felt
    s_mov_b32 s[s_drive], CONTACT
    s_branch ring

// After it. The back check catches a hammer that has been clear for a whole block, and is falling.
check_hammer:
    branch_if eq_u32, s[s_touched], 0, hammer_clear
    s_add_u32 s[s_temp], s[s_task_row], 1
    write_block v_forces, s[s_temp], s_forced
    s_branch hammer_checked
hammer_clear:
    branch_unless_first gt_f32, 0, v[v_state_speed], hammer_checked
    s_mov_b32 s[s_flying], 0
    s_branch hammer_checked

// Moves the hammer on by sample s_sample, and leaves its force in s_force and in v_forces.
felt:
    .set v_string, v_temp
    .set v_squeeze, v_temp + 1
    .set v_felt, v_temp + 2
    .set v_rush, v_temp + 3
    s_mov_b32 s[s_force], 0
    s_cmp_eq_u32 s[s_sample], s[s_onset]
    s_cselect_b32 s[s_flying], 1, s[s_flying]
    branch_if eq_u32, s[s_flying], 0, felt_done
    v_mul_f32 v[v_string], v[v_read_x], v[v_x]
    v_madd v[v_string], v[v_read_y], v[v_y], v[v_string]
    v_madd v[v_string], v[v_read_x+1], v[v_x+1], v[v_string]
    v_madd v[v_string], v[v_read_y+1], v[v_y+1], v[v_string]
    sum_lanes v_string, v_squeeze
    branch_if lg_u32, s[s_sample], s[s_onset], press
    // The felt starts at the string, wherever that has swung to.
    v_max_f32 v[v_state_squeeze], 0, v[v_state_squeeze]
    v_add_f32 v[v_state_position], s[s_temp], v[v_state_squeeze]
    v_mov_b32 v[v_state_speed], v[v_strike+1]
    v_mov_b32 v[v_state_stiffness], v[v_strike+2]
press:
    v_sub_f32 v[v_squeeze], v[v_state_position], s[s_temp]
    branch_unless_first lt_f32, 0, v[v_squeeze], fly
    v_log_f32 v[v_felt], v[v_squeeze]
    v_mul_f32 v[v_felt], s[s_task_exponent], v[v_felt]
    v_exp_f32 v[v_felt], v[v_felt]
    v_mul_f32 v[v_felt], v[v_state_stiffness], v[v_felt]
    v_sub_f32 v[v_rush], v[v_squeeze], v[v_state_squeeze]
    v_madd v[v_rush], s[s_task_hysteresis], v[v_rush], 1.0
    v_max_f32 v[v_rush], 0, v[v_rush]
    v_mul_f32 v[v_felt], v[v_felt], v[v_rush]
    // force = squeeze * felt / (1 + slack * felt)
    v_madd v[v_rush], s[s_task_slack], v[v_felt], 1.0
    v_rcp_f32 v[v_rush], v[v_rush]
    v_mul_f32 v[v_felt], v[v_squeeze], v[v_felt]
    v_mul_f32 v[v_felt], v[v_felt], v[v_rush]
    v_readfirstlane_b32 s[s_force], v[v_felt]
    v_madd v[v_state_speed], s[s_task_recoil], -v[v_felt], v[v_state_speed]
    s_lshl_b64 exec, 1, s[s_sample]
    v_mov_b32 v[v_forces], s[s_force]
    s_mov_b64 exec, -1
    s_mov_b32 s[s_touched], 1
fly:
    v_mov_b32 v[v_state_squeeze], v[v_squeeze]
    v_add_f32 v[v_state_position], v[v_state_position], v[v_state_speed]
felt_done:
    s_add_u32 s[s_sample], s[s_sample], 1
    s_setpc_b64 s[s_felt_return:s_felt_return+1]
