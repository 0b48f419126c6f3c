// The last stage: the room, a feedback delay network, and the stereo output.
// Every line is longer than a block, so the samples of a block do not depend on each other.

// Element n of an aligned array, read so that four neighbours cost a GPU one load.
#define FOURS(type, array, n) \
    (GPU ? PASTE(pick_, type)(((__global const type##4 *)(array))[(n) / 4], (n) % 4) : (array)[n])
#define PICK(type) \
    INLINE type pick_##type(type##4 v, int n) \
    { return n == 0 ? v.x : n == 1 ? v.y : n == 2 ? v.z : v.w; }
PICK(float)
PICK(uint)

// Only NVIDIA's GPUs have the registers for all lines at once, and for all their loads.
#if GPU && !NVIDIA
#define LINE(v, n) SUM(work, (n) * VECS + (v))
#define UNROLL_LINES _Pragma("unroll 4")
#else
#define LINE(v, n) line[v][n]
#define UNROLL_LINES UNROLL_LOADS
#endif

// Adds the room to the block that starts at sample `now`.
INLINE void reverberate(__global const Room *room, __global float *lines, SHARED Work *work,
                        uint now, float open, const int spacing, vec *left, vec *right)
{
    const uint length = room->length, reach = (ROOM_TAPS - 1) * spacing;
    vec line[VECS][ROOM_LINES];
    UNROLL_LINES for (int n = 0; n < ROOM_LINES; n++) {
        uint oldest = (now - FOURS(uint, room->delay, n) - reach) & (length - 1);
        __global const float *centre = lines + (n * (length + ROOM_MIRROR) + oldest + reach);
        float taps[ROOM_TAPS];
        UNROLL for (int tap = 0; tap < ROOM_TAPS; tap++)
            taps[tap] = open * FOURS(float, room->taps, n * ROOM_TAPS + tap);
        EACH_VEC(v) {
            __global const float *at = centre + v * WIDTH;
            vec sum = taps[0] * LOAD(at);
            UNROLL for (int tap = 1; tap < ROOM_TAPS; tap++)
                sum += taps[tap] * (LOAD(at - tap * spacing) + LOAD(at + tap * spacing));
            LINE(v, n) = sum;
        }
    }
    UNROLL_LOADS for (int v = 0; v < VECS; v++) {
        vec dry[2] = {left[v], right[v]}, wet[2] = {dry[0], dry[1]}, each[ROOM_LINES];
        UNROLL for (int n = 0; n < ROOM_LINES; n++) {
            each[n] = LINE(v, n);
            wet[0] += FOURS(float, room->left, n) * each[n];
            wet[1] += FOURS(float, room->right, n) * each[n];
        }
        left[v] = wet[0], right[v] = wet[1];
        // A Hadamard matrix scatters every line into all. Its scale is in the taps.
        UNROLL for (int span = 1; span < ROOM_LINES; span *= 2)
            UNROLL for (int n = 0; n < ROOM_LINES; n++)
                if (!(n & span)) {
                    vec a = each[n], b = each[n + span];
                    each[n] = a + b, each[n + span] = a - b;
                }
        UNROLL for (int n = 0; n < ROOM_LINES; n++)
            LINE(v, n) = each[n] + FOURS(float, room->feed, n) * dry[n % 2];
    }
    for (uint place = now & (length - 1); place < length + ROOM_MIRROR; place += length)
        UNROLL_LINES for (int n = 0; n < ROOM_LINES; n++)
            EACH_VEC(v) STORE(lines + (n * (length + ROOM_MIRROR) + place) + v * WIDTH, LINE(v, n));
}

INLINE void write_stereo(__global float *audio, vec left, vec right)
{
#if GPU
    ((__global float2 *)audio)[LANE] = (float2)(left, right);
#else
    vec first, second;
    first.even = left.lo, first.odd = right.lo, second.even = left.hi, second.odd = right.hi;
    STORE(audio, first);
    STORE(audio + WIDTH, second);
#endif
}

APART void run_output(const Segment *s, SHARED Work *work, __global float *audio)
{
    __global Header *arena = s->arena;
    __global const Room *room = AT(Room, room);
    __global float *lines = AT(float, lines);
    const uint spacing = room->length ? room->spacing : 0;
    __global const float *sector = input_sector(s, 2 * s->task.terms);
    for (uint n = LANE; n < 2 * s->task.terms; n += THREADS)
        work->rows[n] = s->terms[n].row, work->weights[n] = s->terms[n].weight;
    group_barrier();
    // Two lanes share the prefetch of each line.
    const uint line = LANE / 2 % ROOM_LINES, length = MAX(room->length, 1u);
    const uint ahead = BLOCK + LANE % 2 * BLOCK / 2 + 2 * SECTOR - room->delay[line];
    __global const float *own_line = lines + line * (room->length + ROOM_MIRROR);
    for (uint i = 0; i < s->blocks; i++) {
        uint now = (s->first_block + i) * BLOCK;
        vec left[VECS], right[VECS];
        float open = 1 - frame(s, i)[CHANNEL_HUSH];
        if (spacing && frame(s, i)[CHANNEL_CLEAR] > 0) {
            for (uint at = 0; at < ROOM_LINES * (length + ROOM_MIRROR); at += WIDTH)
                STORE(lines + at, (vec)0);
            group_barrier();
        }
        gather(s, work, 0, s->task.terms, i, 1, left);
        gather(s, work, s->task.terms, 2 * s->task.terms, i, 1, right);
        float2 fetched = prefetch(s, sector, i + 1);
        __global const float *next = own_line + ((now + ahead) & (length - 1));
        float4 more = 0;
        if (GPU) more = (float4)(next[0], next[SECTOR], next[2 * SECTOR], next[3 * SECTOR]);
        // On a GPU the usual rates get a copy in which the taps' addresses are constants.
        __global const Room *walls = ANEW(room, i);
        __global float *rings = ANEW(lines, i);
        if (GPU && spacing == 1) reverberate(walls, rings, work, now, open, 1, left, right);
        else if (spacing) reverberate(walls, rings, work, now, open, spacing, left, right);
        EACH_VEC(v) write_stereo(audio + 2 * (i * BLOCK + v * WIDTH), left[v], right[v]);
        keep_prefetch(work, fetched + more.lo + more.hi);
        group_barrier();
    }
}
