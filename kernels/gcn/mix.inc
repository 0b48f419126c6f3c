// A mix: the weighted sum of its terms. Its parts take the blocks in turn.

run_mix:
    branch_if ge_u32, s[s_task_part], s[s_blocks], end_task
    s_mov_b64 s[s_own:s_own+1], 0
    s_mov_b32 s[s_mixed], 0
    s_mov_b32 s[s_turn], s[s_task_part]
mix_block:
    branch_if lg_u32, s[s_block], s[s_turn], mix_next
    s_add_u32 s[s_turn], s[s_turn], s[s_task_parts]
    s_lshl_b32 s[s_temp], 1, s[s_block]
    s_or_b32 s[s_own], s[s_own], s[s_temp]
    locate_terms
    call gather
    branch_if eq_u32, s[s_gathered], 0, mix_next
    write_block v_block, s[s_task_row], s_mixed
mix_next:
    next_block mix_block
    write_flags s[s_task_row], s[s_mixed], s_own
    s_branch end_task
