"""The one definition of every constant and record that Python and the kernels share.

Each upper-case integer here reaches both kernels under its own name, and so does each record.
docs/dev/engine.md says how they fit together.
"""

from typing import Any

import numpy as np

BLOCK = 64  # samples: controls change, and banks wake, only between blocks
SLEEP_BLOCKS = 8  # a bank looks for dead modes after every block whose number ends this period
TILE = 64  # modes stored side by side
DAMPER_MODES = 8  # aligned runs of this many modes share one damper
AWAKE_MODES = 8  # modes for each bit of a bank's `awake` mask
BANK_MODES = 256  # the most in one bank
TASK_TERMS = 96  # the most rows that one task reads
HAMMER_MODES = 128  # the modes that a hammer's bank stores, padding included
HUSH_SHIFT = 9  # full hush takes 2 ** -HUSH_SHIFT of every mode's amplitude, each sample
LONGEST_DELAY = 32768  # samples in the ring of a delay

LOWEST_KEY = 21
KEYS = 88

# Control channels. A key's channel holds its lift; in a frame it holds its damper's pressure.
CHANNEL_KEY = 0
CHANNEL_FLOOR = 88  # for each key: the mean square below which its modes sleep
CHANNEL_BODY_FLOOR = 176  # the same for banks that belong to no one key
CHANNEL_SUSTAIN = 177
CHANNEL_SHIFT = 178  # una corda
CHANNEL_HUSH = 179  # 1 silences everything, undamped strings and the room too
CHANNEL_NOISE = 180  # the square root of each noise source's amplitude
CHANNEL_CLEAR = 182  # a block with this above 0 starts with everything at rest
CHANNEL_ZERO = 191  # never moved: the damper of modes that have none
CHANNELS = 192
NOISES = 2  # dampers, pedal
NOISE_SAMPLES = 65536

# Bus rows with a fixed place. The tables number all others.
ROW_STRIKE = 0  # for each key: a flagged block starts with the three numbers of a strike
ROW_NOISE = 88
FIXED_ROWS = 90

BUS_DEPTH = 4  # segments that a row holds, so a reader is at most three stages after the writer
FRAME_DEPTH = 16  # the same for control frames, and so the most stages

ROOM_LINES = 16
ROOM_TAPS = 4  # a line's loss filter is symmetric: the centre tap and three on each side
ROOM_MIRROR = 128  # a line's first samples stand again behind its end, so no read wraps

KIND_CONTROL = 0  # events -> control frames, strike rows, noise rows
KIND_HAMMER = 1  # a bank with a hammer in its loop
KIND_STRUCK = 2  # a bank driven through `push_x` and `push_y`, which the soft pedal shifts
KIND_RESONANT = 3  # a bank driven through `push_x` alone, as far as its dampers are open
KIND_MIX = 4  # the weighted sum of its terms
KIND_OUTPUT = 5  # `terms` terms for the left side, as many for the right, and the room
KIND_DELAY = 6  # the sum of its terms goes into a ring, which its taps read

JOB_SLOTS = 2  # jobs in flight
JOB_EVENTS = 8192  # the most in one job


def record(**fields: Any) -> np.dtype[np.void]:
    """A packed record with these fields, in this order."""
    return np.dtype(list(fields.items()))


U32, F32 = "<u4", "<f4"

# One step of a mode, with u the bank's input and both lines reading the old x and y:
#     x' = keep * x + y + push_x * u
#     y' = y - spring * x + push_y * u
# Its output is x'. In a block, damping * pressure and the hush add up to a loss of amplitude in
# each step. With g = 1 - loss, the mode keeps its pitch if it then steps with
#     spring * g    and    keep - loss * (keep + g * (keep + spring))
MODE_TILE = record(
    keep=(F32, TILE),
    spring=(F32, TILE),
    damping=(F32, TILE),
    damper=(U32, TILE),  # channel
    push_x=(F32, TILE),
    push_y=(F32, TILE),
    shift_x=(F32, TILE),  # what full una corda adds to push_x
    shift_y=(F32, TILE),
    read_x=(F32, TILE),  # the string's next displacement under the hammer, mm
    read_y=(F32, TILE),
)
MODE_STATE = record(x=(F32, TILE), y=(F32, TILE))

TERM = record(row=U32, weight=F32)  # in a delay's taps, `row` is the delay in samples

# A resonant bank with a resampler steps once in `stride` samples. With u the sum of its terms, the
# input of step n is the sum of down[k] * u[(n + 1) * stride - BLOCK + k], and its output adds
# up[BLOCK + k] * x' to sample n * stride + k. While all its dampers are down, u counts as zero.
RESAMPLER = record(
    down=(F32, BLOCK),
    up=(F32, 3 * BLOCK),  # the first and last blocks are zeros
    stride=U32,  # 1, 2, 4 or 8
    spare=(U32, 15),
)
RESAMPLER_HISTORY = 4 * BLOCK  # floats: two blocks of input, and the steps' output in as many

TASK = record(
    kind=U32,
    stage=U32,
    first_term=U32,  # a hammer's one term is its strike row
    terms=U32,
    row=U32,  # output; a hammer also writes its force to row + 1 and its square to row + 2
    first_tile=U32,
    modes=U32,
    floor=U32,  # channel
    part=U32,  # a mix is shared out in time: this task takes that part of so many
    parts=U32,
    recoil=F32,  # what 1 N takes from the hammer's speed in one sample, mm per sample
    exponent=F32,  # of the felt's stiffness: one less than that of its force
    hysteresis=F32,  # relative gain in stiffness per mm per sample of compression speed
    slack=F32,  # a linear spring behind the felt, mm/N: it keeps the explicit step stable
    give=F32,  # how much further the strings yield at full una corda, relative
    phantom=F32,  # the square is written while phantom * power ** 2 is over the floor
    resampler=U32,  # 0 for none
    history=U32,  # the first of the floats in which a resampler or a delay keeps its past
    taps=U32,  # a delay's follow its terms
    length=U32,  # of its ring, a power of two; the first block stands again behind the end
)
TASK_STATE = record(
    awake=U32,  # modes under no set bit are exactly zero; for a delay, the blocks until its ring is
    squaring=U32,
    flying=U32,  # the hammer is near the string
    position=F32,  # mm
    speed=F32,  # mm per sample
    squeeze=F32,  # the last sample's compression, mm; negative when apart
    stiffness=F32,  # N at 1 mm
    heard=U32,  # a resampler had input in the last block
)

# A channel event: the value jumps up to `a` if it is lower, then moves to `b` by `c` a block.
# With `channel` = CHANNELS + key it is a strike: sample in the block, speed and stiffness.
# Events apply in order. A block has at most one strike for a key, and CHANNELS + KEYS events.
EVENT = record(block=U32, channel=U32, a=F32, b=F32, c=F32)
CHANNEL_STATE = record(value=(F32, CHANNELS), target=(F32, CHANNELS), step=(F32, CHANNELS))

ROOM = record(
    delay=(U32, ROOM_LINES),  # of the centre tap
    taps=(F32, ROOM_LINES * ROOM_TAPS),  # for each line, from the centre outwards
    feed=(F32, ROOM_LINES),  # even lines are fed from the left, odd ones from the right
    left=(F32, ROOM_LINES),
    right=(F32, ROOM_LINES),
    length=U32,  # of each line's ring, a power of two; 0 for no room
    spacing=U32,  # samples between taps, at most 5
)

# All device memory is one arena that starts with this record. `_at` fields are byte offsets.
HEADER = record(
    tasks=U32,
    stages=U32,
    segment=U32,  # blocks that a task runs between barriers
    row_floats=U32,  # from one bus row to the next
    row_flags=U32,
    tasks_at=U32,
    terms_at=U32,
    tiles_at=U32,
    resamplers_at=U32,
    noise_at=U32,
    room_at=U32,
    task_states_at=U32,
    mode_states_at=U32,
    channels_at=U32,
    lines_at=U32,
    history_at=U32,
    sync_at=U32,
    flags_at=U32,  # one for each row and block: zero means silent, and the samples are stale
    frames_at=U32,
    events_at=U32,
    bus_at=U32,
)

JOB = record(first_block=U32, blocks=U32, events=U32, slot=U32)

# What the groups of a resident kernel tell each other. Busy words have a cache line each.
SYNC = record(
    arrivals=(U32, 32),
    roll=(U32, 32),
    verdict=(U32, 32),
    job=JOB,  # no blocks means leave
    completed=U32,
)

# Host memory for a resident kernel starts with this. Each word has one writer.
MAILBOX = record(
    submitted=U32,  # host: jobs so far; job n lies in slot n % JOB_SLOTS
    stop=U32,  # host
    slot_bytes=U32,  # host: a slot holds JOB_EVENTS events, then interleaved stereo
    host_spare=(U32, 29),
    completed=U32,  # kernel: jobs so far
    left=U32,  # kernel: launches that have ended
    fault=U32,  # kernel: a barrier timed out, and the state is lost
    kernel_spare=(U32, 29),
    jobs=(JOB, JOB_SLOTS),
    jobs_spare=(U32, 56),
)

CONSTANTS = {name: v for name, v in globals().items() if name.isupper() and type(v) is int}
RECORDS = {name: v for name, v in globals().items() if isinstance(v, np.dtype)}
