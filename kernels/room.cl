// The last stage: the room, a feedback delay network, and the stereo output.
// Every line is longer than a block, so the samples of a block do not depend on each other.

// Adds the room to one vec of samples from time `now` on.
INLINE void reverberate(__global const Room *room, __global float *lines, uint now, float open,
                        vec *left, vec *right)
{
    const uint length = room->length, spacing = room->spacing, reach = (ROOM_TAPS - 1) * spacing;
    const vec dry[2] = {*left, *right};
    vec line[ROOM_LINES];
    UNROLL for (int n = 0; n < ROOM_LINES; n++) {
        __global const float *taps = room->taps + n * ROOM_TAPS;
        __global const float *centre = lines + n * (length + ROOM_MIRROR) + reach
                                     + ((now - room->delay[n] - reach) & (length - 1));
        vec sum = taps[0] * LOAD(centre);
        UNROLL for (int tap = 1; tap < ROOM_TAPS; tap++)
            sum += taps[tap] * (LOAD(centre - tap * spacing) + LOAD(centre + tap * spacing));
        line[n] = open * sum;
        *left += room->left[n] * line[n];
        *right += room->right[n] * line[n];
    }
    // A Hadamard matrix scatters every line into all. Its scale is in the taps.
    UNROLL for (int span = 1; span < ROOM_LINES; span *= 2)
        UNROLL for (int n = 0; n < ROOM_LINES; n++)
            if (!(n & span)) {
                vec a = line[n], b = line[n + span];
                line[n] = a + b, line[n + span] = a - b;
            }
    UNROLL for (int n = 0; n < ROOM_LINES; n++) line[n] += room->feed[n] * dry[n % 2];
    const uint place = now & (length - 1);
    UNROLL for (int n = 0; n < ROOM_LINES; n++) {
        __global float *head = lines + n * (length + ROOM_MIRROR) + place;
        STORE(head, line[n]);
        if (place < ROOM_MIRROR) STORE(head + length, line[n]);
    }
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

INLINE void run_output(const Stretch *s, __global float *audio)
{
    __global Header *arena = s->arena;
    __global const Room *room = AT(Room, room);
    __global float *lines = AT(float, lines);
    const bool wet = room->length;
    for (uint i = 0; i < s->blocks; i++) {
        vec left[VECS], right[VECS];
        float open = 1 - frame(s, i)[CHANNEL_HUSH];
        gather(s, s->terms, s->task.terms, i, left);
        gather(s, s->terms + s->task.terms, s->task.terms, i, right);
        EACH_VEC(v) {
            uint now = (s->first_block + i) * BLOCK + v * WIDTH;
            if (wet) reverberate(room, lines, now, open, &left[v], &right[v]);
            write_stereo(audio + 2 * (i * BLOCK + v * WIDTH), left[v], right[v]);
        }
        meet();
    }
}
