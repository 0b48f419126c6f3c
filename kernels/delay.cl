// A delay: the sum of its terms goes into a ring, and its taps read the ring.

APART void run_delay(const Segment *s, SHARED Work *work)
{
    __global Header *arena = s->arena;
    const uint length = s->task.length, taps = s->task.taps;
    uint blocks_left = s->state->awake;  // until the ring holds only zeros
    silence(s, s->task.row, 0, s->blocks);
    const uint terms = list_terms(s, work, 0, s->blocks);
    if (!(terms | blocks_left)) return;

    __global float *ring = AT(float, history) + s->task.history;
    ROLLED for (uint n = LANE; n < taps; n += THREADS) {
        Term tap = s->terms[s->task.terms + n];
        work->rows[terms + n] = tap.row, work->weights[terms + n] = tap.weight;
    }
    for (uint i = 0; i < s->blocks; i++) {
        group_barrier();
        if (frame(s, i)[CHANNEL_CLEAR] > 0) {
            ROLLED for (uint at = 0; at < length + BLOCK; at += WIDTH) STORE(ring + at, (vec)0);
            blocks_left = 0;
        }
        vec block[VECS];
        if (gather(s, work, 0, terms, i, GPU ? 6 : 1, block)) blocks_left = length / BLOCK + 1;
        if (!blocks_left) continue;
        blocks_left--;
        const uint now = (s->first_block + i) * BLOCK;
        ROLLED for (uint place = now & (length - 1); place < length + BLOCK; place += length)
            EACH_VEC(v) STORE(ring + place + v * WIDTH, block[v]);
        group_barrier();
        EACH_VEC(v) block[v] = 0;
        UNROLL_LOADS for (uint n = terms; n < terms + taps; n++) {
            __global const float *late = ring + ((now - work->rows[n]) & (length - 1));
            EACH_VEC(v) block[v] += work->weights[n] * LOAD(late + v * WIDTH);
        }
        write_block(s, s->task.row, i, block);
    }
    group_barrier();
    s->state->awake = blocks_left;
}
