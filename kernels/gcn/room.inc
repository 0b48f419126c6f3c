// The last stage: the room, a feedback delay network, and the stereo output. Lanes are time:
// every line is longer than a block, so the samples of a block do not depend on each other.

.set SIDE_TAPS, ROOM_TAPS - 1
.set LINE_LOADS, 2 * SIDE_TAPS + 1
.set LINE_BATCH, 4  // lines that are loaded before any is waited for

assert (ROOM_TAPS == 4), "a line's taps are loaded together"
assert (ROOM_LINES % LINE_BATCH == 0 && LINE_BATCH * LINE_LOADS <= 32), "a batch must fit v_temp"

.macro load_room op, sgprs, offset
    s_load_at \op, \sgprs, s[s_room_at:s_room_at+1], \offset
.endm

// Loads a line's taps, from the earliest on, and moves s_line_at to the next line.
.macro fetch_line n
    load_room s_load_dword, s[s_temp], ROOM_delay+WORD*\n
    s_mul_i32 s[s_temp+1], s[s_spacing], SIDE_TAPS
    s_mul_i32 s[s_temp+2], s[s_now], BLOCK
    s_sub_u32 s[s_temp+2], s[s_temp+2], s[s_temp+1]
    s_sub_u32 s[s_temp+1], s[s_length], 1
    s_waitcnt lgkmcnt(0)
    s_sub_u32 s[s_temp], s[s_temp+2], s[s_temp]
    s_and_b32 s[s_temp], s[s_temp], s[s_temp+1]
    locate s_temp, s_line_at, s[s_temp], WORD
    s_mul_i32 s[s_temp+1], s[s_spacing], WORD
    .set tap, 0
    .rept LINE_LOADS
        load_lanes v_temp+\n%LINE_BATCH*LINE_LOADS+tap, s_temp
        s_add_u32 s[s_temp], s[s_temp], s[s_temp+1]
        .set tap, tap + 1
    .endr
    s_add_u32 s[s_line_at], s[s_line_at], s[s_line_bytes]
.endm

.macro filter_line n
    load_room s_load_dwordx4, s[s_taps:s_taps+3], ROOM_taps+WORD*ROOM_TAPS*\n
    load_room s_load_dword, s[s_temp], ROOM_left+WORD*\n
    load_room s_load_dword, s[s_temp+1], ROOM_right+WORD*\n
    s_waitcnt vmcnt(0) lgkmcnt(0)
    .set centre, v_temp + \n % LINE_BATCH * LINE_LOADS + SIDE_TAPS
    v_mul_f32 v[centre], s[s_taps], v[centre]
    .irp tap, 1, 2, 3
        v_add_f32 v[centre+\tap], v[centre-\tap], v[centre+\tap]
        v_madd v[centre], s[s_taps+\tap], v[centre+\tap], v[centre]
    .endr
    v_mul_f32 v[v_line+\n], v[v_open], v[centre]
    v_madd v[v_out], s[s_temp], v[v_line+\n], v[v_out]
    v_madd v[v_out+1], s[s_temp+1], v[v_line+\n], v[v_out+1]
.endm

.macro read_lines batch
    each (\batch+1)*LINE_BATCH, fetch_line, (\batch*LINE_BATCH)
    each (\batch+1)*LINE_BATCH, filter_line, (\batch*LINE_BATCH)
.endm

// One level of a Hadamard matrix, whose scale is in the taps.
.macro scatter span, from, to
    .set line, 0
    .rept ROOM_LINES
        .if (line & \span) == 0
            v_add_f32 v[\to+line], v[\from+line], v[\from+line+\span]
            v_sub_f32 v[\to+line+\span], v[\from+line], v[\from+line+\span]
        .endif
        .set line, line + 1
    .endr
.endm

.macro feed_line n
    load_room s_load_dword, s[s_temp], ROOM_feed+WORD*\n
    s_waitcnt lgkmcnt(0)
    v_madd v[v_line+\n], s[s_temp], v[v_dry+\n%2], v[v_line+\n]
.endm

.macro store_line n
    store_lanes v_line+\n, s_line_at
    s_add_u32 s[s_line_at], s[s_line_at], s[s_line_bytes]
.endm

run_output:
    s_add_u32 s[s_room_at], s[s_arena], s[s_header_room_at]
    s_addc_u32 s[s_room_at+1], s[s_arena+1], 0
    load_room s_load_dword, s[s_length], ROOM_length
    load_room s_load_dword, s[s_spacing], ROOM_spacing
    s_waitcnt lgkmcnt(0)
    s_add_u32 s[s_line_bytes], s[s_length], ROOM_MIRROR
    s_mul_i32 s[s_line_bytes], s[s_line_bytes], WORD
output_block:
    .irp side, 0, 1
        locate_terms
        .if \side
            locate s_temp, s_term_at, s[s_task_terms], TERM_SIZE
            s_mov_b32 s[s_term_at], s[s_temp]
        .endif
        call gather
        v_mov_b32 v[v_dry+\side], v[v_block]
        v_mov_b32 v[v_out+\side], v[v_block]
    .endr
    branch_if eq_u32, s[s_length], 0, write_audio

    load_channel v_open, CHANNEL_HUSH
    load_channel v_empty, CHANNEL_CLEAR
    s_waitcnt vmcnt(0)
    branch_unless_first lt_f32, 0, v[v_empty], room_cleared
    v_mov_b32 v[v_empty], 0
    s_mov_b32 s[s_line_at], s[s_header_lines_at]
    locate s_temp, s_line_at, s[s_line_bytes], ROOM_LINES
clear_lines:
    store_lanes v_empty, s_line_at
    s_add_u32 s[s_line_at], s[s_line_at], BLOCK_BYTES
    branch_if lt_u32, s[s_line_at], s[s_temp], clear_lines
    release_store_data
    s_waitcnt vmcnt(0)
room_cleared:
    v_sub_f32 v[v_open], 1.0, v[v_open]
    s_mov_b32 s[s_line_at], s[s_header_lines_at]
    each ROOM_LINES/LINE_BATCH, read_lines
    assert (ROOM_LINES == 16), "four levels scatter every line into all"
    scatter 1, v_line, v_temp
    scatter 2, v_temp, v_line
    scatter 4, v_line, v_temp
    scatter 8, v_temp, v_line
    each ROOM_LINES, feed_line

    .set s_head, s_temp + 2
    s_mul_i32 s[s_head], s[s_now], BLOCK
    s_sub_u32 s[s_temp], s[s_length], 1
    s_and_b32 s[s_head], s[s_head], s[s_temp]
store_lines:  // A line's first samples stand again behind its end.
    locate s_line_at, s_header_lines_at, s[s_head], WORD
    each ROOM_LINES, store_line
    s_mov_b32 s[s_temp], s[s_head]
    s_add_u32 s[s_head], s[s_head], s[s_length]
    branch_if lt_u32, s[s_temp], ROOM_MIRROR, store_lines

write_audio:
    s_sub_u32 s[s_temp], s[s_now], s[s_job_first_block]
    locate s_temp, s_audio_at, s[s_temp], 2*BLOCK_BYTES
    buffer_store_dwordx2 v[v_out:v_out+1], v[v_pair], s[s_mailbox:s_mailbox+3], s[s_temp] offen
    release_store_data
    next_block output_block
    s_branch end_task
