// The first stage: sparse events become a frame of controls for every block. Lanes are channels.

assert (EVENT_block == 0 && EVENT_channel == WORD && EVENT_a == 2 * WORD && EVENT_b == 3 * WORD), "an event's first four words are loaded together"

.macro move_channels move, row
    \move v_value+\row, s_header_channels_at, CHANNEL_STATE_value+\row*LANES*WORD
    \move v_target+\row, s_header_channels_at, CHANNEL_STATE_target+\row*LANES*WORD
    \move v_step+\row, s_header_channels_at, CHANNEL_STATE_step+\row*LANES*WORD
.endm
.macro load_channels row
    move_channels load_lanes, \row
.endm
.macro store_channels row
    move_channels store_lanes, \row
.endm

// Applies the event, in the one active lane, if s_temp names this row of channels.
.macro set_channel row
    branch_if lg_u32, s[s_temp], \row, .Lother\@
    v_max_f32 v[v_value+\row], v[v_value+\row], v[v_event_a]
    v_mov_b32 v[v_target+\row], v[v_event_b]
    v_mov_b32 v[v_step+\row], v[v_event_c]
.Lother\@:
.endm

.macro glide row
    v_sub_f32 v[v_temp], v[v_value+\row], v[v_step+\row]
    v_add_f32 v[v_temp+1], v[v_value+\row], v[v_step+\row]
    v_max_f32 v[v_temp], v[v_target+\row], v[v_temp]
    v_min_f32 v[v_value+\row], v[v_temp], v[v_temp+1]
.endm

.macro read_channel sgpr, channel
    v_readlane_b32 s[\sgpr], v[v_value+(\channel)/LANES], (\channel) % LANES
.endm

// Felt bites gradually: pressure is the cube of how far the damper has come down.
assert (CHANNEL_KEY == 0), "the keys must be the first channels"
.macro write_frame row
    .if \row * LANES < KEYS
        v_max_f32 v[v_temp], s[s_temp], v[v_value+\row]
        v_sub_f32 v[v_temp], 1.0, v[v_temp]
        v_mul_f32 v[v_temp+1], v[v_temp], v[v_temp]
        v_mul_f32 v[v_temp], v[v_temp+1], v[v_temp]
        v_cmp_gt_u32 vcc, KEYS - \row * LANES, v[v_lane]
        v_cndmask_b32 v[v_temp], v[v_value+\row], v[v_temp], vcc
        store_lanes v_temp, s_frame_at, \row*LANES*WORD
    .else
        store_lanes v_value+\row, s_frame_at, \row*LANES*WORD
    .endif
.endm

.macro clear_noise n
    s_mov_b32 s[s_noisy+\n], 0
.endm

.macro write_noise n
    read_channel s_temp+1, CHANNEL_NOISE+\n
    branch_if le_i32, s[s_temp+1], 0, .Lquiet\@  // as for the float
    s_mul_i32 s[s_temp], s[s_now], BLOCK
    s_add_u32 s[s_temp], s[s_temp], \n * NOISE_SAMPLES / NOISES
    s_and_b32 s[s_temp], s[s_temp], NOISE_SAMPLES - 1
    locate s_temp, s_header_noise_at, s[s_temp], WORD
    load_lanes v_block, s_temp
    s_waitcnt vmcnt(0)
    v_mul_f32 v[v_block], s[s_temp+1], v[v_block]
    v_mul_f32 v[v_block], s[s_temp+1], v[v_block]
    write_block v_block, ROW_NOISE+\n, s_noisy+\n
.Lquiet\@:
.endm

.macro flag_noise n
    write_flags ROW_NOISE+\n, s[s_noisy+\n]
.endm

run_control:
    each CHANNEL_ROWS, load_channels
    each NOISES, clear_noise
    s_waitcnt vmcnt(0)

// The one control task always falls to the same wave, which keeps its place among the events.
next_event:
    .set s_channel, s_temp + 2
    branch_if ge_u32, s[s_next_event], s[s_job_events], make_frame
    locate s_temp, s_header_events_at, s[s_next_event], EVENT_SIZE
    load_same buffer_load_dwordx4, v[v_event:v_event+3], s_temp
    load_same buffer_load_dword, v[v_event_c], s_temp, EVENT_c
    s_waitcnt vmcnt(0)
    v_readfirstlane_b32 s[s_temp+1], v[v_event_block]
    v_readfirstlane_b32 s[s_channel], v[v_event_channel]
    s_sub_u32 s[s_temp+1], s[s_temp+1], s[s_now]  // block numbers wrap
    branch_if gt_i32, s[s_temp+1], 0, make_frame
    s_add_u32 s[s_next_event], s[s_next_event], 1
    branch_if lt_i32, s[s_temp+1], 0, next_event
    s_lshl_b64 exec, 1, s[s_channel]
    branch_if ge_u32, s[s_channel], CHANNELS, post_strike
    s_lshr_b32 s[s_temp], s[s_channel], LANE_SHIFT
    each CHANNEL_ROWS, set_channel
    s_branch end_event
post_strike:
    s_add_u32 s[s_channel], s[s_channel], ROW_STRIKE - CHANNELS
    locate_block s_temp, s[s_channel]
    store_same buffer_store_dwordx2, v[v_event_a:v_event_b], s_temp
    store_same buffer_store_dword, v[v_event_c], s_temp, 2*WORD
    locate_flags s_temp+1, s[s_channel]
    locate s_temp, s_temp+1, s[s_block], WORD
    v_mov_b32 v[v_temp], 1
    store_same buffer_store_dword, v[v_temp], s_temp
end_event:
    s_mov_b64 exec, -1
    s_branch next_event

make_frame:
    each CHANNEL_ROWS, glide
    read_channel s_temp, CHANNEL_SUSTAIN
    each CHANNEL_ROWS, write_frame
    each NOISES, write_noise
    next_block next_event

    each CHANNEL_ROWS, store_channels
    each NOISES, flag_noise
    s_branch end_task
