// The way down to a bank's lower rate, and up again. layout.py gives the sums that these work out.

#if GPU && OWN_HISTORY
#define HISTORY SHARED
#define HISTORY_IN(i) work->history
#else
#define HISTORY __global
#define HISTORY_IN(i) ANEW(history, i)
#endif

// Brings the history into the worker's own memory, or takes it `back`.
INLINE void move_history(__global float *history, SHARED Work *work, const bool back)
{
#if GPU && OWN_HISTORY
    UNROLL for (int n = 0; n < RESAMPLER_HISTORY / WIDTH; n++)
        if (back) STORE(history + n * WIDTH, OWN(work->history, n));
        else OWN(work->history, n) = LOAD(history + n * WIDTH);
    group_barrier();
#endif
}

// The totals of the first `steps` sums. The rest of the block means nothing.
INLINE void sum_steps(SHARED Work *work, uint steps, vec *restrict block)
{
    UNROLL_LOADS for (int v = 0; v < VECS; v++)
        if (v * WIDTH < steps) block[v] = totals(work, v * WIDTH);
        else if (!GPU) break;
    group_barrier();
}

// Turns a block of input into the steps' inputs. `window` keeps the last block, if it was `heard`.
APART void downsample(__global const Resampler *resampler, HISTORY float *window,
                       SHARED Work *work, bool heard, vec *restrict block)
{
    const uint stride = resampler->stride, steps = BLOCK / stride;
    vec filter[VECS];
    EACH_VEC(v) {
        HISTORY float *last = window + v * WIDTH;
        STORE(last, heard ? LOAD(last + BLOCK) : (vec)0);
        STORE(last + BLOCK, block[v]);
        filter[v] = LOAD(resampler->down + v * WIDTH);
    }
    group_barrier();
    ROLLED for (uint first = 0; first < steps; first += 8) {
        vec sum[8];
        UNROLL for (int n = 0; n < 8; n++) {
            HISTORY const float *oldest = window + (first + n + 1) * stride;
            sum[n] = filter[0] * LOAD(oldest);
            EACH_VEC(v) if (v) sum[n] += filter[v] * LOAD(oldest + v * WIDTH);
        }
        UNROLL for (int n = 0; n < 8; n++) SUM(work, first + n) = sum[n];
    }
    group_barrier();
    sum_steps(work, steps, block);
}

// Turns the steps' outputs into a block. `window` keeps the last block's, if the bank `was_awake`.
#if GPU
APART void upsample(__global const Resampler *resampler, HISTORY float *window,
                     SHARED Work *work, bool was_awake, vec *restrict block)
{
    const uint stride = resampler->stride, shift = LOWEST_BIT(stride), steps = BLOCK >> shift;
    SHARED float *outputs = (SHARED float *)work + BLOCK;  // in the sums, which are done with
    EACH_VEC(v) {
        const uint n = v * WIDTH + LANE;
        if (n >= steps) continue;
        (outputs - steps)[n] = was_awake ? window[BLOCK + n] : 0;
        outputs[n] = window[BLOCK + n] = block[v];
    }
    group_barrier();
    // Each lane takes only the taps that fall on its samples, from its latest step backwards.
    __global const float *filter = resampler->up + BLOCK + (LANE & (stride - 1));
    EACH_VEC(v) block[v] = 0;
    ROLLED for (int first = 0; first < steps; first += 8)
        UNROLL for (int n = 0; n < 8; n++) {
            float weight = filter[(first + n) << shift];
            EACH_VEC(v) block[v] += weight * (outputs + ((v * WIDTH + LANE) >> shift))[-first - n];
        }
    group_barrier();
}
#else
APART void upsample(__global const Resampler *resampler, HISTORY float *window,
                     SHARED Work *work, bool was_awake, vec *restrict block)
{
    const uint stride = resampler->stride, steps = BLOCK / stride, per_vec = WIDTH / stride;
    HISTORY float *outputs = window + BLOCK;
    EACH_VEC(v) if (v * WIDTH < steps) OWN(work->input, v) = block[v];
    group_barrier();
    for (uint n = LANE; n < steps; n += THREADS) {
        (outputs - steps)[n] = was_awake ? outputs[n] : 0;
        outputs[n] = work->input[n];
    }
    group_barrier();
    // Each vec of samples adds up the steps from the last one within it backwards.
    __global const float *filter = resampler->up + (BLOCK - WIDTH + stride);
    HISTORY const float *output = outputs + (per_vec - 1);
    EACH_VEC(v) block[v] = 0;
    UNROLL_LOADS for (uint back = 0; back < steps + per_vec; back++, filter += stride, output--) {
        vec weights = LOAD(filter);
        EACH_VEC(v) block[v] += weights * output[v * per_vec];
    }
    group_barrier();
}
#endif
