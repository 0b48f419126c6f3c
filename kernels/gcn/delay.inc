// A delay: the sum of its terms goes into a ring, and its taps read the ring. Lanes are time.

.macro fetch_tap n
    branch_if le_u32, s[s_taps_left], \n, add_taps
    load_table s_load_dwordx2, s[s_terms+2*\n:s_terms+2*\n+1], s_term_at
    s_waitcnt lgkmcnt(0)
    s_add_u32 s[s_term_at], s[s_term_at], TERM_SIZE
    s_sub_u32 s[s_temp], s[s_newest], s[s_terms+2*\n+TERM_row/WORD]
    s_and_b32 s[s_temp], s[s_temp], s[s_ring_mask]
    locate s_temp, s_ring_at, s[s_temp], WORD
    load_lanes v_temp+\n, s_temp
.endm

.macro add_tap n
    branch_if le_u32, s[s_taps_left], \n, taps_added
    v_madd v[v_block], s[s_terms+2*\n+TERM_weight/WORD], v[v_temp+\n], v[v_block]
.endm

run_delay:
    locate_task_state
    load_same buffer_load_dword, v[v_temp], s_temp, TASK_STATE_awake
    load_task_end 4
    s_waitcnt vmcnt(0) lgkmcnt(0)
    v_readfirstlane_b32 s[s_blocks_left], v[v_temp]
    locate s_ring_at, s_header_history_at, s[s_task_history], WORD
    locate s_ring_end, s_ring_at, s[s_task_length], WORD
    s_add_u32 s[s_ring_end], s[s_ring_end], BLOCK_BYTES
    s_sub_u32 s[s_ring_mask], s[s_task_length], 1
    s_mov_b32 s[s_echoed], 0
delay_block:
    load_channel v_wipe, CHANNEL_CLEAR
    locate_terms
    call gather
    s_waitcnt vmcnt(0)
    branch_if eq_u32, s[s_blocks_left], 0, ring_cleared
    branch_unless_first lt_f32, 0, v[v_wipe], ring_cleared
    v_mov_b32 v[v_wipe], 0
    s_mov_b32 s[s_blocks_left], 0
    s_mov_b32 s[s_temp], s[s_ring_at]
clear_ring:
    store_lanes v_wipe, s_temp
    s_add_u32 s[s_temp], s[s_temp], BLOCK_BYTES
    branch_if lt_u32, s[s_temp], s[s_ring_end], clear_ring
ring_cleared:
    s_lshr_b32 s[s_temp], s[s_task_length], LANE_SHIFT
    s_add_u32 s[s_temp], s[s_temp], 1  // this block, and then a whole ring of zeros
    s_cmp_lg_u32 s[s_gathered], 0
    s_cselect_b32 s[s_blocks_left], s[s_temp], s[s_blocks_left]
    branch_if eq_u32, s[s_blocks_left], 0, delay_next
    s_sub_u32 s[s_blocks_left], s[s_blocks_left], 1

    s_mul_i32 s[s_newest], s[s_now], BLOCK
    s_and_b32 s[s_newest], s[s_newest], s[s_ring_mask]
    locate s_temp, s_ring_at, s[s_newest], WORD
store_ring:  // The first block stands again behind the end.
    store_lanes v_block, s_temp
    locate s_temp+1, s_temp, s[s_task_length], WORD
    s_mov_b32 s[s_temp], s[s_temp+1]
    branch_if lt_u32, s[s_temp], s[s_ring_end], store_ring
    s_waitcnt vmcnt(0)  // A short tap reads what other lanes have just stored.

    s_add_u32 s[s_temp], s[s_task_first_term], s[s_task_terms]
    locate s_term_at, s_header_terms_at, s[s_temp], TERM_SIZE
    s_mov_b32 s[s_taps_left], s[s_task_taps]
    v_mov_b32 v[v_block], 0
fetch_taps:
    each GATHER_BATCH, fetch_tap
add_taps:
    s_waitcnt vmcnt(0)
    each GATHER_BATCH, add_tap
    s_sub_u32 s[s_taps_left], s[s_taps_left], GATHER_BATCH
    s_branch fetch_taps
taps_added:
    write_block v_block, s[s_task_row], s_echoed
delay_next:
    next_block delay_block

    locate_task_state
    v_mov_b32 v[v_temp], s[s_blocks_left]
    s_mov_b64 exec, 1
    store_same buffer_store_dword, v[v_temp], s_temp, TASK_STATE_awake
    s_mov_b64 exec, -1
    write_flags s[s_task_row], s[s_echoed]
    s_branch end_task
