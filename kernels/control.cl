// The first stage: sparse events become a frame of controls for every block.

// Applies the events from `next` on that belong to block i, and returns the first that does not.
INLINE uint apply_events(const Segment *s, __global ChannelState *channels,
                         __global const Event *events, uint next, uint count, uint i)
{
    for (; next < count && events[next].block == s->first_block + i; next++) {
        Event event = events[next];
        if (event.channel >= CHANNELS) {
            uint row = ROW_STRIKE + event.channel - CHANNELS;
            __global float *strike = samples(s, row, i);
            strike[0] = event.a, strike[1] = event.b, strike[2] = event.c;
            *flag(s, row, i) = 1;
        } else if (event.channel % THREADS == LANE) {
            channels->value[event.channel] = MAX(channels->value[event.channel], event.a);
            channels->target[event.channel] = event.b;
            channels->step[event.channel] = event.c;
        }
    }
    return next;
}

// The first event that is not before this segment. Block numbers wrap.
INLINE uint first_event(const Segment *s, __global const Event *events, uint count)
{
    uint low = 0, high = count;
    while (low < high) {
        uint middle = (low + high) / 2;
        if ((int)(events[middle].block - s->first_block) < 0) low = middle + 1;
        else high = middle;
    }
    return low;
}

APART void run_control(const Segment *s, __global const Event *events, uint count)
{
    __global Header *arena = s->arena;
    __global ChannelState *channels = AT(ChannelState, channels);
    __global const float *noise = AT(float, noise);
    uint next = first_event(s, events, count);
    ROLLED for (int n = 0; n < NOISES; n++) silence(s, ROW_NOISE + n, 0, s->blocks);

    for (uint i = 0; i < s->blocks; i++) {
        next = apply_events(s, channels, events, next, count, i);
        __global float *out = frame(s, i);
        vec values[CHANNELS / WIDTH];
        UNROLL for (int c = 0; c < CHANNELS; c += WIDTH) {
            vec value = LOAD(channels->value + c), step = LOAD(channels->step + c);
            values[c / WIDTH] = MIN(MAX(LOAD(channels->target + c), value - step), value + step);
        }
        UNROLL for (int c = 0; c < CHANNELS; c += WIDTH) {
            STORE(channels->value + c, values[c / WIDTH]);
            STORE(out + c, values[c / WIDTH]);
        }
        group_barrier();
        float sustain = channels->value[CHANNEL_SUSTAIN], roots[NOISES];
        UNROLL for (int n = 0; n < NOISES; n++) roots[n] = channels->value[CHANNEL_NOISE + n];
        // Felt bites gradually: pressure is the cube of how far the damper has come down.
        for (uint key = LANE; key < KEYS; key += THREADS) {
            float down = 1 - MAX(channels->value[CHANNEL_KEY + key], sustain);
            out[CHANNEL_KEY + key] = down * down * down;
        }
        UNROLL for (int n = 0; n < NOISES; n++) {
            if (roots[n] <= 0) continue;
            uint now = (s->first_block + i) * BLOCK;
            uint start = (now + n * NOISE_SAMPLES / NOISES) % NOISE_SAMPLES;
            vec block[VECS];
            EACH_VEC(v) block[v] = roots[n] * roots[n] * LOAD(noise + start + v * WIDTH);
            write_block(s, ROW_NOISE + n, i, block);
        }
        group_barrier();
    }
}
