// Banks of resonators, and the hammer. A slot is one vec of a bank's modes.

#define TILE_SLOTS (TILE / WIDTH)
#define SLOT_BITS (WIDTH / AWAKE_MODES)
#define MODE(field, slot) (bank->tiles[(slot) / TILE_SLOTS].field + (slot) % TILE_SLOTS * WIDTH)
#define STATE(field, slot) (states[(slot) / TILE_SLOTS].field + (slot) % TILE_SLOTS * WIDTH)

enum { FREE, PUSH_X, PUSH_XY };

// A pass of four waits for its multiply-adds. AVX2 has registers for six slots that ring freely, if
// most coefficients stay in memory; left to itself, the compiler moves them in and out.
#define FREE_PASS (!GPU && WIDTH == 8 ? 6 : PASS)
#define FROM_MEMORY(variable) (*(volatile vec *)&(variable))

// Whether a block may take several passes. If it cannot, the one pass need not read the sums.
#define IN_PASSES(drive) (PASS * WIDTH < BANK_MODES || (drive) == PUSH_XY)

// `ring` would never end with a pass that it has no case for.
#if PASS < 4 || PASS > 8
#error PASS must be 4 to 8
#endif

typedef struct {
    __global const ModeTile *tiles;
    uint stride, steps;  // samples in a step, and steps in a block
    __global const float *frame;
} Bank;

// The inner loop. Neither line waits for the other, so a step costs one multiply-add's latency.
INLINE vec advance(vec *x, vec *y, vec keep, vec spring, vec push_x, vec push_y, float u,
                   const int drive)
{
    vec into_x = drive == FREE ? *y : push_x * u + *y;
    vec into_y = drive == PUSH_XY ? push_y * u + *y : *y;
    *y = into_y - spring * *x;
    return *x = keep * *x + into_x;
}

INLINE vec pressure(const Bank *bank, uint slot)
{
    __global const uint *damper = MODE(damper, slot);
#if !GPU && WIDTH > DAMPER_MODES
    return (vec)((float8)bank->frame[damper[0]], (float8)bank->frame[damper[DAMPER_MODES]]);
#else
    return bank->frame[damper[LANE]];
#endif
}

INLINE void load_damped(const Bank *bank, uint slot, vec *keep, vec *spring)
{
    float hush = bank->frame[CHANNEL_HUSH] * bank->stride / (1 << HUSH_SHIFT);
    vec free_keep = LOAD(MODE(keep, slot)), free_spring = LOAD(MODE(spring, slot));
#if !GPU
    // Most modes that sound are undamped, and the pass need not wait for the sums below.
    __global const uint *damper = MODE(damper, slot);
    *keep = free_keep, *spring = free_spring;
    if (hush + bank->frame[damper[0]] + bank->frame[damper[WIDTH - DAMPER_MODES]] == 0) return;
#endif
    vec loss = LOAD(MODE(damping, slot)) * pressure(bank, slot) + hush;
    *keep = free_keep - loss * (free_keep + (1 - loss) * (free_keep + free_spring));
    *spring = free_spring - loss * free_spring;
}

INLINE void load_pushes(const Bank *bank, uint slot, const int drive, vec *push_x, vec *push_y)
{
    float shift = bank->frame[CHANNEL_SHIFT];
    vec plain = LOAD(MODE(push_x, slot));
    *push_x = drive == PUSH_X ? plain * (1 - pressure(bank, slot))
                              : plain + shift * LOAD(MODE(shift_x, slot));
    *push_y = LOAD(MODE(push_y, slot)) + shift * LOAD(MODE(shift_y, slot));
}

// Takes the lowest slot out of a mask that has one bit for each slot.
INLINE uint take_slot(uint *slots)
{
    uint slot = LOWEST_BIT(*slots);
    *slots &= *slots - 1;
    return slot;
}

// Runs the lowest `count` of `slots` for one block. The sums become their output, added to the
// sums that start at `from`.
INLINE void ring_pass(const Bank *bank, SHARED Work *work, uint *slots, Index from,
                      const int count, const int drive)
{
    uint slot[FREE_PASS];
    vec x[FREE_PASS], y[FREE_PASS], keep[FREE_PASS], spring[FREE_PASS];
    vec push_x[FREE_PASS], push_y[FREE_PASS];
    UNROLL for (int n = 0; n < FREE_PASS; n++) if (n < count) {
        slot[n] = take_slot(slots);
        x[n] = OWN(work->x, slot[n]);
        y[n] = OWN(work->y, slot[n]);
        load_damped(bank, slot[n], &keep[n], &spring[n]);
        load_pushes(bank, slot[n], drive, &push_x[n], &push_y[n]);
    }
    // Each turn reads the next one's input first, so that a GPU need not wait for it. Unrolled any
    // further, the loop would no longer fit a GPU's instruction cache.
    float u[RUN], next[RUN];
    UNROLL for (int t = 0; t < RUN; t++) next[t] = work->input[t];
    _Pragma("unroll 1") for (Index start = 0, steps = bank->steps; start < steps; start += RUN) {
        UNROLL for (int t = 0; t < RUN; t++) {
            u[t] = GPU ? next[t] : work->input[start + t];
            next[t] = work->input[start + RUN + t];
        }
        UNROLL for (int t = 0; t < RUN; t++) {
            vec sum = IN_PASSES(drive) ? SUM(work, from + start + t) : (vec)(-0.0f);
            UNROLL for (int n = 0; n < FREE_PASS; n++) if (n < count) {
                vec kept = count > PASS && n < count - 3 ? FROM_MEMORY(keep[n]) : keep[n];
                vec sprung = count > PASS ? FROM_MEMORY(spring[n]) : spring[n];
                sum += advance(&x[n], &y[n], kept, sprung, push_x[n], push_y[n], u[t], drive);
            }
            SUM(work, start + t) = sum;
        }
    }
    UNROLL for (int n = 0; n < FREE_PASS; n++) if (n < count) {
        OWN(work->x, slot[n]) = x[n];
        OWN(work->y, slot[n]) = y[n];
    }
}

// Runs all of `slots` in passes of even size, each compiled for its count. Hammer blows are too
// brief to be worth compiling for every count.
INLINE void ring(const Bank *bank, SHARED Work *work, uint slots, const int drive)
{
    const bool brief = drive == PUSH_XY;
    const uint most = drive == FREE ? FREE_PASS : PASS;
    if (GPU && IN_PASSES(drive))
        ROLLED for (int start = 0; start < bank->steps; start += 8)
            UNROLL for (int t = 0; t < 8; t++) SUM(work, start + t) = 0;
    for (uint from = GPU ? 0 : ZERO_SUMS; slots; from = 0) {
        uint left = COUNT_BITS(slots);
        uint even = left <= most ? left : left <= 2 * most ? (left + 1) / 2 : (most + PASS) / 2;
        switch (brief ? (left < 4 ? 1 : 4) : even) {
#define PASS_OF(count)                                                                            \
        case count:                                                                               \
            if (count <= most) ring_pass(bank, work, &slots, from, count, drive);                 \
            break;
        PASS_OF(1) PASS_OF(2) PASS_OF(3) PASS_OF(4) PASS_OF(5) PASS_OF(6) PASS_OF(7) PASS_OF(8)
        }
    }
}

APART void ring_freely(const Bank *bank, SHARED Work *work, uint slots)
{
    ring(bank, work, slots, FREE);
}

APART void ring_resonant(const Bank *bank, SHARED Work *work, uint slots)
{
    ring(bank, work, slots, PUSH_X);
}

APART void ring_struck(const Bank *bank, SHARED Work *work, uint slots)
{
    ring(bank, work, slots, PUSH_XY);
}

// One block with the hammer in the loop. It fills the sums, and writes the force row.
APART void contact(const Segment *s, const Bank *bank, SHARED Work *work, TaskState *hammer,
                    uint i, bool struck)
{
    enum { SLOTS = HAMMER_MODES / WIDTH };
    const Task *task = &s->task;
    __global const float *strike = samples(s, s->terms->row, i);
    int onset = struck ? (int)strike[0] : -1;
    float speed = strike[1], stiffness = strike[2];
    float give = 1 + task->give * bank->frame[CHANNEL_SHIFT];
    vec x[SLOTS], y[SLOTS], keep[SLOTS], spring[SLOTS], push_x[SLOTS], push_y[SLOTS];
    vec read_x[SLOTS], read_y[SLOTS];
    UNROLL for (int n = 0; n < SLOTS; n++) {
        x[n] = OWN(work->x, n);
        y[n] = OWN(work->y, n);
        load_damped(bank, n, &keep[n], &spring[n]);
        load_pushes(bank, n, PUSH_XY, &push_x[n], &push_y[n]);
        read_x[n] = give * LOAD(MODE(read_x, n));
        read_y[n] = give * LOAD(MODE(read_y, n));
    }
    __global float *forces = samples(s, task->row + 1, i);
    bool touched = struck;
    _Pragma("unroll 1") for (int t = 0; t < BLOCK; t++) {
        vec from_x = 0, from_y = 0;
        UNROLL for (int n = 0; n < SLOTS; n++) {
            from_x += read_x[n] * x[n];
            from_y += read_y[n] * y[n];
        }
        float string = total_in_turn(work, from_x + from_y, t);
        if (t == onset) {  // The felt starts at the string, wherever that has swung to.
            hammer->squeeze = MAX(hammer->squeeze, 0.0f);
            hammer->position = string + hammer->squeeze;
            hammer->speed = speed, hammer->stiffness = stiffness, hammer->flying = 1;
        }
        float force = 0;
        if (hammer->flying) {
            float squeeze = hammer->position - string;
            if (squeeze > 0) {
                float felt = hammer->stiffness * native_exp2(task->exponent * native_log2(squeeze))
                           * MAX(1 + task->hysteresis * (squeeze - hammer->squeeze), 0.0f);
                force = native_divide(squeeze * felt, 1 + task->slack * felt);
                touched = true;
            }
            hammer->squeeze = squeeze;
            hammer->speed -= task->recoil * force;
            hammer->position += hammer->speed;
        }
        forces[t] = force;
        vec sum = 0;
        UNROLL for (int n = 0; n < SLOTS; n++)
            sum += advance(&x[n], &y[n], keep[n], spring[n], push_x[n], push_y[n], force, PUSH_XY);
        SUM(work, t) = sum;
    }
    // The back check catches a hammer that has been clear for a whole block, and is falling.
    if (!touched && hammer->speed < 0) hammer->flying = 0;
    *flag(s, task->row + 1, i) = touched;
    UNROLL for (int n = 0; n < SLOTS; n++) {
        OWN(work->x, n) = x[n];
        OWN(work->y, n) = y[n];
    }
}

// The slots in which some damper is not fully down.
INLINE uint open_slots(const Bank *bank, SHARED Work *work, uint modes)
{
    enum { STEP = WIDTH < DAMPER_MODES ? WIDTH : DAMPER_MODES };
    uint open = 0;
    ROLLED for (uint slot = LANE; slot * WIDTH < modes; slot += THREADS)
        UNROLL for (int mode = 0; mode < WIDTH; mode += STEP)
            open |= (uint)(bank->frame[MODE(damper, slot)[mode]] < 1) << slot;
    return GPU ? (uint)total(work, (vec)(open)) : open;
}

// Zeroes those of `slots` whose modes have a mean square under `floor`, each on average.
// Returns the others, and adds up their power.
APART uint cull(const Bank *bank, SHARED Work *work, uint slots, float floor, float *power)
{
    uint alive = 0;
    while (slots) {
        uint slot = take_slot(&slots);
        vec x = OWN(work->x, slot), y = OWN(work->y, slot), spring = LOAD(MODE(spring, slot));
        vec squares = native_divide(spring * x * (x - y) + y * y, spring * (2 - 0.5f * spring));
        float sum = total(work, squares);
        if (sum > floor * WIDTH) {
            alive |= 1u << slot;
            *power += sum;
        } else {
            OWN(work->x, slot) = 0;
            OWN(work->y, slot) = 0;
        }
    }
    return alive;
}

// The stored mask has the same meaning on every device, whatever its width.
INLINE uint slots_of(uint awake)
{
    uint slots = 0;
    UNROLL for (int slot = 0; slot < BANK_MODES / WIDTH; slot++)
        slots |= (uint)((awake >> slot * SLOT_BITS & (1u << SLOT_BITS) - 1) != 0) << slot;
    return slots;
}

INLINE uint awake_of(uint slots)
{
    uint awake = 0;
    while (slots) awake |= ((1u << SLOT_BITS) - 1) << take_slot(&slots) * SLOT_BITS;
    return awake;
}

APART void run_bank(const Segment *s, SHARED Work *work)
{
    __global Header *arena = s->arena;
    const Task *task = &s->task;
    const bool has_hammer = task->kind == KIND_HAMMER;
    TaskState state = *s->state;
    ROLLED for (uint n = 0; n < (has_hammer ? 3 : 1); n++) silence(s, task->row + n, 0, s->blocks);
    const uint terms = list_terms(s, work, 0, s->blocks);
    if (!(terms | state.awake | state.flying)) return;

    __global const Resampler *resampler = AT(Resampler, resamplers) + task->resampler;
    __global float *history = AT(float, history) + task->history;
    const uint stride = resampler->stride;
    __global const ModeTile *tiles = AT(ModeTile, tiles) + task->first_tile;
    Bank bank = {tiles, stride, BLOCK / stride};
    __global ModeState *states = AT(ModeState, mode_states) + task->first_tile;
    const uint stored = (has_hammer ? HAMMER_MODES : task->modes + WIDTH - 1) / WIDTH;
    const uint all_slots = ~0u >> (32 - (task->modes + WIDTH - 1) / WIDTH);
    for (uint n = 0; n < stored; n++)
        OWN(work->x, n) = LOAD(STATE(x, n)), OWN(work->y, n) = LOAD(STATE(y, n));
    if (task->resampler) move_history(history, work, false);
    // Keys rise along a bank, and those without dampers are the highest.
    const bool undamped = bank.tiles->damper[0] == CHANNEL_ZERO;
    __global const float *sector = input_sector(s, task->terms);
    uint slots = slots_of(state.awake) & all_slots;
    for (uint i = 0; i < s->blocks; i++) {
        bank.frame = frame(s, i);
        bank.tiles = ANEW(tiles, i);
        if (bank.frame[CHANNEL_CLEAR] > 0) {
            ROLLED for (uint n = 0; n < stored; n++) OWN(work->x, n) = 0, OWN(work->y, n) = 0;
            slots = state.flying = state.squaring = state.heard = 0;
            state.squeeze = 0;
        }
        vec block[VECS];
        uint driven = 0;
        bool struck = false;
        if (has_hammer) {
            struck = terms && *flag(s, s->terms->row, i);
            if (struck | state.flying) driven = all_slots, state.squaring = task->phantom > 0;
        } else {
            if (task->kind == KIND_STRUCK) {
                if (gather(s, work, 0, terms, i, 1, block)) driven = all_slots;
            } else {
                bool all_open = undamped || bank.frame[CHANNEL_SUSTAIN] > 0;
                uint open = all_open ? all_slots : open_slots(&bank, work, task->modes);
                bool heard = open && gather(s, work, 0, terms, i, GPU ? 2 : 1, block);
                if (heard || state.heard) driven = open;
                if (task->resampler) {
                    if (driven)
                        downsample(ANEW(resampler, i), HISTORY_IN(i), work, state.heard, block);
                    state.heard = heard;
                }
            }
            if (driven) {
                EACH_VEC(v) OWN(work->input, v) = block[v];
                group_barrier();
            }
        }
        const bool was_awake = slots;
        slots |= driven;
        if (!slots) continue;

        float2 fetched = prefetch(s, sector, i + 1);
        if (!driven) ring_freely(&bank, work, slots);
        else if (has_hammer) contact(s, &bank, work, &state, i, struck);
        else if (task->kind == KIND_STRUCK) ring_struck(&bank, work, slots);
        else ring_resonant(&bank, work, slots);
        group_barrier();
        sum_steps(work, bank.steps, block);
        if (task->resampler)
            upsample(ANEW(resampler, i), HISTORY_IN(i) + 2 * BLOCK, work, was_awake, block);
        keep_prefetch(work, fetched);
        if (struck) *flag(s, s->terms->row, i) = 0;  // Nothing else clears a strike row.
        write_block(s, task->row, i, block);
        if (state.squaring) {
            EACH_VEC(v) block[v] *= block[v];
            write_block(s, task->row + 2, i, block);
        }

        // Culling is a long wait for a GPU's worker, and dead modes cost it less.
        if ((s->first_block + i + 1) % (SLEEP_BLOCKS * (GPU ? 4 : 1)) == 0) {
            float floor = bank.frame[task->floor], power = 0;
            slots = driven | cull(&bank, work, slots & ~driven, floor, &power);
            if (!driven && task->phantom * power * power <= floor) state.squaring = 0;
        }
    }
    for (uint n = 0; n < stored; n++)
        STORE(STATE(x, n), OWN(work->x, n)), STORE(STATE(y, n), OWN(work->y, n));
    if (task->resampler) move_history(history, work, true);
    state.awake = awake_of(slots);
    group_barrier();
    *s->state = state;
}
