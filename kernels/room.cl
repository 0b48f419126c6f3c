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

// Adds what the lines give to a vec of each side, and turns it into what they are to be fed.
INLINE void scatter(__global const Room *room, vec *line, vec *left, vec *right)
{
    vec dry[2] = {*left, *right}, wet[2] = {dry[0], dry[1]}, each[ROOM_LINES];
    UNROLL for (int n = 0; n < ROOM_LINES; n++) {
        each[n] = line[n];
        wet[0] += FOURS(float, room->left, n) * each[n];
        wet[1] += FOURS(float, room->right, n) * each[n];
    }
    *left = wet[0], *right = wet[1];
    // A Hadamard matrix scatters every line into all. Its scale is in the taps.
    UNROLL for (int span = 1; span < ROOM_LINES; span *= 2)
        UNROLL for (int n = 0; n < ROOM_LINES; n++)
            if (!(n & span)) {
                vec a = each[n], b = each[n + span];
                each[n] = a + b, each[n + span] = a - b;
            }
    UNROLL for (int n = 0; n < ROOM_LINES; n++)
        line[n] = each[n] + FOURS(float, room->feed, n) * dry[n % 2];
}

// Adds the room to the block that starts at sample `now`.
#if GPU
INLINE void reverberate(__global const Room *room, __global float *lines, SHARED Work *work,
                        uint now, float open, int spacing, vec *left, vec *right)
{
    // All that the taps read goes to the sums first, so that the worker waits for memory only once.
    enum { SPAN = BLOCK + WIDTH };
    SHARED float *heard = (SHARED float *)work + LANE;
    const uint length = room->length, reach = (ROOM_TAPS - 1) * spacing;
    UNROLL for (int n = 0; n < ROOM_LINES; n++) {
        uint oldest = (now - FOURS(uint, room->delay, n) - reach) & (length - 1);
        __global const float *first = lines + (n * (length + ROOM_MIRROR) + oldest);
        UNROLL for (int at = 0; at < SPAN; at += WIDTH) heard[n * SPAN + at] = LOAD(first + at);
    }
    EACH_VEC(v) {
        group_barrier();
        const int apart = ANEW(spacing, room->delay[v]);  // for each vec
        vec line[ROOM_LINES];
        UNROLL for (int n = 0; n < ROOM_LINES; n++) {
            SHARED const float *centre = heard + reach + (n * SPAN + v * WIDTH);
            const float4 taps = ((__global const float4 *)room->taps)[n];
            vec sum = taps.x * *centre;
            UNROLL for (int tap = 1; tap < ROOM_TAPS; tap++)
                sum += pick_float(taps, tap) * (centre[-tap * apart] + centre[tap * apart]);
            line[n] = open * sum;
        }
        scatter(room, line, left + v, right + v);
        ROLLED for (uint place = now & (length - 1); place < length + ROOM_MIRROR; place += length)
            UNROLL for (int n = 0; n < ROOM_LINES; n++)
                STORE(lines + (n * (length + ROOM_MIRROR) + place) + v * WIDTH, line[n]);
    }
}
#else
INLINE void reverberate(__global const Room *room, __global float *lines, SHARED Work *work,
                        uint now, float open, int spacing, vec *left, vec *right)
{
    const uint length = room->length, reach = (ROOM_TAPS - 1) * spacing;
    vec line[VECS][ROOM_LINES];
    UNROLL_LOADS for (int n = 0; n < ROOM_LINES; n++) {
        uint oldest = (now - room->delay[n] - reach) & (length - 1);
        __global const float *centre = lines + (n * (length + ROOM_MIRROR) + oldest + reach);
        float taps[ROOM_TAPS];
        UNROLL for (int tap = 0; tap < ROOM_TAPS; tap++)
            taps[tap] = open * room->taps[n * ROOM_TAPS + tap];
        EACH_VEC(v) {
            __global const float *at = centre + v * WIDTH;
            vec sum = taps[0] * LOAD(at);
            UNROLL for (int tap = 1; tap < ROOM_TAPS; tap++)
                sum += taps[tap] * (LOAD(at - tap * spacing) + LOAD(at + tap * spacing));
            line[v][n] = sum;
        }
    }
    UNROLL_LOADS for (int v = 0; v < VECS; v++) scatter(room, line[v], left + v, right + v);
    for (uint place = now & (length - 1); place < length + ROOM_MIRROR; place += length)
        UNROLL_LOADS for (int n = 0; n < ROOM_LINES; n++)
            EACH_VEC(v) STORE(lines + (n * (length + ROOM_MIRROR) + place) + v * WIDTH, line[v][n]);
}
#endif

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
    ROLLED for (uint n = LANE; n < 2 * s->task.terms; n += THREADS)
        work->rows[n] = s->terms[n].row, work->weights[n] = s->terms[n].weight;
    group_barrier();
    // Two lanes share the prefetch of each line.
    const uint line = LANE / 2 % ROOM_LINES, length = MAX(room->length, 1u);
    const uint ahead = BLOCK + WIDTH + LANE % 2 * BLOCK / 2 - room->delay[line];
    __global const float *own_line = lines + line * (room->length + ROOM_MIRROR);
    for (uint i = 0; i < s->blocks; i++) {
        uint now = (s->first_block + i) * BLOCK;
        vec left[VECS], right[VECS];
        float open = 1 - frame(s, i)[CHANNEL_HUSH];
        if (spacing && frame(s, i)[CHANNEL_CLEAR] > 0) {
            ROLLED for (uint at = 0; at < ROOM_LINES * (length + ROOM_MIRROR); at += WIDTH)
                STORE(lines + at, (vec)0);
            group_barrier();
        }
        gather(s, work, 0, s->task.terms, i, GPU ? 2 : 1, left);
        gather(s, work, s->task.terms, 2 * s->task.terms, i, GPU ? 2 : 1, right);
        float2 fetched = prefetch(s, sector, i + 1);
        __global const float *next = own_line + ((now + ahead) & (length - 1));
        float4 more = 0;
        if (GPU) more = (float4)(next[0], next[SECTOR], next[2 * SECTOR], next[3 * SECTOR]);
        if (spacing)
            reverberate(ANEW(room, i), ANEW(lines, i), work, now, open, spacing, left, right);
        EACH_VEC(v) write_stereo(audio + 2 * (i * BLOCK + v * WIDTH), left[v], right[v]);
        keep_prefetch(work, fetched + more.lo + more.hi);
        group_barrier();
    }
}
