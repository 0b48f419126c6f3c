// Zeroes the undriven tiles whose modes have a mean square under the floor, each on average.

.set v_floor, v_temp
.set v_tile_floor, v_temp + 1
.set v_power, v_temp + 2
.set v_square, v_temp + 3
.set v_factor, v_temp + 4
.set s_alive, s_temp + 1

.macro cull_tile tile
    branch_if gt_u32, s[s_driven], \tile, .Ldone\@
    // (spring * x * (x - y) + y * y) / (spring * (2 - spring / 2))
    v_sub_f32 v[v_square], v[v_x+\tile], v[v_y+\tile]
    v_mul_f32 v[v_factor], v[v_spring+\tile], v[v_x+\tile]
    v_mul_f32 v[v_square], v[v_factor], v[v_square]
    v_madd v[v_square], v[v_y+\tile], v[v_y+\tile], v[v_square]
    v_madd v[v_factor], -0.5, v[v_spring+\tile], 2.0
    v_mul_f32 v[v_factor], v[v_spring+\tile], v[v_factor]
    v_max_f32 v[v_factor], 1e-30, v[v_factor]  // padding may have no spring
    v_rcp_f32 v[v_factor], v[v_factor]
    v_mul_f32 v[v_square], v[v_square], v[v_factor]
    sum_lanes v_square, v_factor
    branch_unless_first gt_f32, s[s_temp], v[v_tile_floor], .Ldead\@
    v_add_f32 v[v_power], s[s_temp], v[v_power]
    s_mov_b32 s[s_alive], \tile + 1
    s_branch .Ldone\@
.Ldead\@:
    v_mov_b32 v[v_x+\tile], 0
    v_mov_b32 v[v_y+\tile], 0
.Ldone\@:
.endm

cull:
    branch_if eq_u32, s[s_driven], s[s_awake], bank_next
    locate s_temp, s_frame_at, s[s_task_floor], WORD
    load_same buffer_load_dword, v[v_floor], s_temp
    v_mov_b32 v[v_power], 0
    s_mov_b32 s[s_alive], s[s_driven]
    s_waitcnt vmcnt(0)
    v_mul_f32 v[v_tile_floor], ONE + LANE_SHIFT * EXPONENT_STEP, v[v_floor]  // times TILE
    each_tile s_awake, cull_tile
    s_mov_b32 s[s_awake], s[s_alive]
    // The square is written while it could still be heard.
    branch_if eq_u32, s[s_squaring], 0, bank_next
    v_mul_f32 v[v_factor], s[s_task_phantom], v[v_power]
    v_mul_f32 v[v_factor], v[v_factor], v[v_power]
    branch_unless_first le_f32, v[v_factor], v[v_floor], bank_next
    s_mov_b32 s[s_squaring], 0
    s_branch bank_next
