// The entry, and the loop over jobs. Wave 0 leads: it alone reads the mailbox and the clock, and
// tells the others before a barrier, so all take the same way.

.set ADDRESS_HIGH_MASK, 0xffff  // above these bits a resource has its stride
.set POLL_SLEEP, 8  // times 64 cycles
.set MOST_POLLS, 1 << 20  // under two seconds; it matters only if the clock stands still
.set COPY_BYTES, LANES * 4 * WORD

assert (JOB_EVENTS * EVENT_SIZE % COPY_BYTES == 0), "events are copied in whole steps"

.macro load_launch
    s_load_at s_load_dwordx8, s[s_launch:s_launch+7], s[s_arguments:s_arguments+1], ARGUMENTS_launch
    s_waitcnt lgkmcnt(0)
.endm

.macro finish_resource resource, last_word
    s_and_b32 s[\resource+1], s[\resource+1], ADDRESS_HIGH_MASK
    s_mov_b32 s[\resource+3], \last_word
.endm

// The offset in the mailbox of the job's slot.
.macro locate_slot at
    s_mul_i32 s[\at], s[s_job_slot], s[s_launch_slot_bytes]
    s_add_u32 s[\at], s[\at], MAILBOX_SIZE
.endm

.macro take_job
    s_waitcnt vmcnt(0)
    .irp word, 0, 1, 2, 3
        v_readfirstlane_b32 s[s_job+\word], v[v_temp+\word]
    .endr
.endm

.macro tell_host value, field
    v_mov_b32 v[v_temp], \value
    s_mov_b64 exec, 1
    release_to_host v[v_temp], s[s_mailbox:s_mailbox+3], \field
    s_mov_b64 exec, -1
.endm

    s_load_at s_load_dwordx2, s[s_arena:s_arena+1], s[s_arguments:s_arguments+1], ARGUMENTS_arena
    s_load_at s_load_dwordx2, s[s_mailbox:s_mailbox+1], s[s_arguments:s_arguments+1], ARGUMENTS_mailbox
    load_launch
    s_mov_b32 s[s_waves], s[s_launch_waves]
    s_mov_b32 s[s_arena+2], s[s_launch_arena_bytes]
    s_mul_i32 s[s_mailbox+2], s[s_launch_slot_bytes], JOB_SLOTS
    s_add_u32 s[s_mailbox+2], s[s_mailbox+2], MAILBOX_SIZE
    finish_resource s_arena, DEVICE_RESOURCE
    finish_resource s_mailbox, HOST_RESOURCE
    s_load_at s_load_dwordx16, s[s_header:s_header+15], s[s_arena:s_arena+1], 0
    s_load_at s_load_dwordx4, s[s_header+16:s_header+19], s[s_arena:s_arena+1], 16*WORD
    s_load_at s_load_dword, s[s_header+20], s[s_arena:s_arena+1], 20*WORD
    s_waitcnt lgkmcnt(0)
    s_mul_i32 s[s_row_bytes], s[s_header_row_floats], WORD
    s_mul_i32 s[s_flag_bytes], s[s_header_row_flags], WORD

    s_sub_u32 s[s_temp], s[s_waves], 1
    v_mov_b32 v[v_other_waves], s[s_temp]
    v_mul_u32_u24 v[v_word], WORD, v[v_lane]
    v_mul_u32_u24 v[v_pair], 2 * WORD, v[v_lane]
    // In `fold` a lane takes one pair of samples (lane % 16) from 16 rows (lane / 16).
    v_mul_u32_u24 v[v_lds_row], LDS_ROW, v[v_lane]
    v_and_b32 v[v_temp], HALF * WORD - 1, v[v_pair]
    v_lshrrev_b32 v[v_temp+1], 4, v[v_lane]
    v_mul_u32_u24 v[v_lds_column], 16 * LDS_ROW, v[v_temp+1]
    v_add_integer v[v_lds_column], v[v_lds_column], v[v_temp]
    v_mul_u32_u24 v[v_lds_part], BLOCK_BYTES, v[v_temp+1]
    v_add_integer v[v_lds_part], v[v_lds_part], v[v_temp]

    branch_if lg_u32, s[s_wave], 0, meet_for_job
    read_clock s[s_temp:s_temp+1]
    s_mov_b32 s[s_born], s[s_temp]
    forget_earlier_launches
    load_same buffer_load_dword, v[v_temp], s_header_sync_at, SYNC_completed
    s_waitcnt vmcnt(0)
    v_readfirstlane_b32 s[s_completed], v[v_temp]

await_job:
    read_clock s[s_temp:s_temp+1]
    s_mov_b32 s[s_idle_since], s[s_temp]
    s_mov_b32 s[s_polls], MOST_POLLS
poll:
    read_clock s[s_temp:s_temp+1]
    s_sub_u32 s[s_temp+1], s[s_temp], s[s_idle_since]
    branch_if ge_u32, s[s_temp+1], s[s_launch_idle_ticks], no_job
    s_sub_u32 s[s_temp+1], s[s_temp], s[s_born]
    branch_if ge_u32, s[s_temp+1], s[s_launch_life_ticks], no_job
    acquire_from_host v[v_temp], s[s_mailbox:s_mailbox+3], MAILBOX_submitted
    v_readfirstlane_b32 s[s_temp], v[v_temp]
    branch_if lg_u32, s[s_temp], s[s_completed], fetch_job
    acquire_from_host v[v_temp], s[s_mailbox:s_mailbox+3], MAILBOX_stop
    v_readfirstlane_b32 s[s_temp], v[v_temp]
    branch_if lg_u32, s[s_temp], 0, no_job
    s_sleep POLL_SLEEP
    s_sub_u32 s[s_polls], s[s_polls], 1
    branch_if lg_u32, s[s_polls], 0, poll
no_job:
    .irp word, 0, 1, 2, 3
        v_mov_b32 v[v_temp+\word], 0
    .endr
    s_branch post_job

fetch_job:
    s_and_b32 s[s_temp+1], s[s_completed], JOB_SLOTS - 1
    s_mul_i32 s[s_temp+1], s[s_temp+1], JOB_SIZE
    buffer_load_dwordx4 v[v_temp:v_temp+3], off, s[s_mailbox:s_mailbox+3], s[s_temp+1] offset:MAILBOX_jobs
    take_job
    // The events cross the bus once, into the arena.
    locate_slot s_temp
    s_mov_b32 s[s_temp+1], s[s_header_events_at]
    locate s_temp+2, s_temp+1, s[s_job_events], EVENT_SIZE
    v_mul_u32_u24 v[v_temp+8], 4 * WORD, v[v_lane]
copy_events:
    branch_if ge_u32, s[s_temp+1], s[s_temp+2], post_job
    buffer_load_dwordx4 v[v_temp+4:v_temp+7], v[v_temp+8], s[s_mailbox:s_mailbox+3], s[s_temp] offen
    s_waitcnt vmcnt(0)
    buffer_store_dwordx4 v[v_temp+4:v_temp+7], v[v_temp+8], s[s_arena:s_arena+3], s[s_temp+1] offen
    release_store_data
    s_add_u32 s[s_temp], s[s_temp], COPY_BYTES
    s_add_u32 s[s_temp+1], s[s_temp+1], COPY_BYTES
    s_branch copy_events
post_job:
    s_mov_b64 exec, 1
    store_same buffer_store_dwordx4, v[v_temp:v_temp+3], s_header_sync_at, SYNC_job
    s_mov_b64 exec, -1

meet_for_job:
    global_barrier v[v_other_waves], s[s_temp]
    load_same buffer_load_dwordx4, v[v_temp:v_temp+3], s_header_sync_at, SYNC_job
    take_job
    branch_if eq_u32, s[s_job_blocks], 0, leave
    locate_slot s_audio_at
    s_add_u32 s[s_audio_at], s[s_audio_at], JOB_EVENTS * EVENT_SIZE
    s_mov_b32 s[s_next_event], 0
    s_mov_b32 s[s_round], 0
    s_branch run_round

end_round:
    global_barrier v[v_other_waves], s[s_temp]
    // There is another round if the last stage would have a segment in it, or has yet to start.
    s_add_u32 s[s_round], s[s_round], 1
    s_add_u32 s[s_temp], s[s_round], 1
    s_sub_u32 s[s_temp], s[s_temp], s[s_header_stages]
    s_mul_i32 s[s_temp], s[s_temp], s[s_header_segment]
    branch_if lt_i32, s[s_temp], s[s_job_blocks], run_round

    load_launch
    branch_if lg_u32, s[s_wave], 0, meet_for_job
    s_add_u32 s[s_completed], s[s_completed], 1
    tell_host s[s_completed], MAILBOX_completed
    store_same buffer_store_dword, v[v_temp], s_header_sync_at, SYNC_completed
    s_branch await_job

leave:
    branch_if lg_u32, s[s_wave], 0, end
    tell_host s[s_launch_number], MAILBOX_left
end:
    s_endpgm
