// Weighted sums of bus rows. Lanes are time.

.macro fetch_term n
    s_ff1_i32_b64 s[s_temp+1], s[s_pending:s_pending+1]
    branch_if lt_i32, s[s_temp+1], 0, add_batch
    s_bitset0_b64 s[s_pending:s_pending+1], s[s_temp+1]
    locate s_temp, s_term_at, s[s_temp+1], TERM_SIZE
    load_table s_load_dwordx2, s[s_terms+2*\n:s_terms+2*\n+1], s_temp
    s_waitcnt lgkmcnt(0)
    locate_block s_temp, s[s_terms+2*\n+TERM_row/WORD]
    load_lanes v_temp+\n, s_temp
    s_mov_b32 s[s_batch], \n + 1
.endm

.macro add_term n
    branch_if le_u32, s[s_batch], \n, next_terms
    s_mov_b32 s[s_gathered], 1
    v_madd v[v_block], s[s_terms+2*\n+TERM_weight/WORD], v[v_temp+\n], v[v_block]
.endm

// v_block = the current block of the task's terms from s_term_at on, added in their order.
// s_gathered says whether any of them sounded.
gather:
    v_mov_b32 v[v_block], 0
    s_mov_b32 s[s_gathered], 0
    s_mov_b32 s[s_terms_left], s[s_task_terms]
find_terms:  // Each lane looks up one term's flag.
    branch_if eq_u32, s[s_terms_left], 0, gathered
    s_min_u32 s[s_temp], s[s_terms_left], LANES
    s_sub_u32 s[s_terms_left], s[s_terms_left], s[s_temp]
    s_sub_u32 s[s_temp], LANES, s[s_temp]
    s_lshr_b64 exec, -1, s[s_temp]
    buffer_load_dword v[v_temp], v[v_pair], s[s_arena:s_arena+3], s[s_term_at] offen offset:TERM_row
    locate s_temp, s_flags_at, s[s_block], WORD
    s_waitcnt vmcnt(0)
    v_mul_u32_u24 v[v_temp], s[s_flag_bytes], v[v_temp]
    buffer_load_dword v[v_temp+1], v[v_temp], s[s_arena:s_arena+3], s[s_temp] offen
    s_waitcnt vmcnt(0)
    v_cmp_ne_u32 s[s_pending:s_pending+1], 0, v[v_temp+1]
    s_mov_b64 exec, -1
fetch_batch:
    s_mov_b32 s[s_batch], 0
    each GATHER_BATCH, fetch_term
add_batch:
    s_waitcnt vmcnt(0)
    each GATHER_BATCH, add_term
    s_branch fetch_batch
next_terms:
    s_add_u32 s[s_term_at], s[s_term_at], LANES * TERM_SIZE
    s_branch find_terms
gathered:
    return
