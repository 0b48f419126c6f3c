// One round: a wave runs tasks `wave`, `wave + waves`, ..., each on segment `round - stage`.
// A task ends by branching to `end_task`.

run_round:
    s_mov_b32 s[s_index], s[s_wave]
    s_branch start_task
end_task:
    s_add_u32 s[s_index], s[s_index], s[s_waves]
start_task:
    branch_if ge_u32, s[s_index], s[s_header_tasks], end_round
    locate s_temp, s_header_tasks_at, s[s_index], TASK_SIZE
    load_table s_load_dwordx16, s[s_task:s_task+15], s_temp
    s_waitcnt lgkmcnt(0)
    .set s_number, s_temp  // of the segment
    .set s_done, s_temp + 1  // blocks before it
    .set s_place, s_temp + 2  // in a ring, in blocks
    branch_if lt_u32, s[s_round], s[s_task_stage], end_task
    s_sub_u32 s[s_number], s[s_round], s[s_task_stage]
    s_mul_i32 s[s_done], s[s_number], s[s_header_segment]
    branch_if ge_u32, s[s_done], s[s_job_blocks], end_task

    s_mov_b32 s[s_block], 0
    s_add_u32 s[s_now], s[s_job_first_block], s[s_done]
    s_sub_u32 s[s_blocks], s[s_job_blocks], s[s_done]
    s_min_u32 s[s_blocks], s[s_blocks], s[s_header_segment]
    s_sub_u32 s[s_place], LANES, s[s_blocks]
    s_lshr_b64 s[s_segment_lanes:s_segment_lanes+1], -1, s[s_place]
    s_and_b32 s[s_place], s[s_number], BUS_DEPTH - 1
    s_mul_i32 s[s_place], s[s_place], s[s_header_segment]
    locate s_bus_at, s_header_bus_at, s[s_place], BLOCK_BYTES
    locate s_flags_at, s_header_flags_at, s[s_place], WORD
    s_and_b32 s[s_place], s[s_number], FRAME_DEPTH - 1
    s_mul_i32 s[s_place], s[s_place], s[s_header_segment]
    locate s_frame_at, s_header_frames_at, s[s_place], FRAME_BYTES

    branch_if eq_u32, s[s_task_kind], KIND_CONTROL, run_control
    branch_if eq_u32, s[s_task_kind], KIND_MIX, run_mix
    branch_if eq_u32, s[s_task_kind], KIND_DELAY, run_delay
    branch_if eq_u32, s[s_task_kind], KIND_OUTPUT, run_output
    s_branch run_bank
