// How a CPU's cores share a piano's tasks.

// Several workers take a round's tasks as they come free. The last to find none left sets the count
// back for the next launch.
INLINE uint next_task(__global Header *arena)
{
    __global uint *count = AT(Sync, sync)->arrivals;
    uint index = atomic_inc(count);
    if (index == arena->tasks + get_num_groups(1) - 1) *count = 0;
    return index;
}

// Copies so many floats `into` a relay or out of it, and returns where the relay goes on.
INLINE __global float *copy(__global float *relay, __global float *own, uint floats, bool into)
{
    __global float *to = into ? relay : own, *from = into ? own : relay;
    UNROLL_LOADS for (size_t at = 0; at < floats; at += BLOCK)
        EACH_VEC(v) STORE(to + at + v * WIDTH, LOAD(from + at + v * WIDTH));
    return relay + floats;
}

// The same for all that the later tasks read of a segment: its frames, and of each listed row the
// flags and the blocks that sound. The list ends with a zero.
APART __global float *pass_on(const Segment *s, __global const Event *events,
                              __global float *relay, bool into)
{
    relay = copy(relay, s->frames, s->blocks * CHANNELS, into);
    for (uint n = s->arena->tasks, row; (row = listed(events, n)); n++) {
        __global Flag *flags = (__global Flag *)relay;
        relay += (s->blocks + BLOCK - 1) / BLOCK * (BLOCK / sizeof(float));
        for (uint i = 0; i < s->blocks; i++) {
            if (into) flags[i] = *flag(s, row, i);
            else *flag(s, row, i) = flags[i];
            if (flags[i]) relay = copy(relay, samples(s, row, i), BLOCK, into);
        }
    }
    return relay;
}

// A lone worker takes each segment through all its tasks before the next. So it uses a quarter of
// the bus, which then stays in its cache. If it has only the earlier tasks or only the later ones,
// the job's slot is the byte of the arena at which the relay between the two starts.
INLINE void run_alone(__global Header *arena, SHARED Work *work, Job job, uint2 tasks,
                      __global const Event *events, __global float *audio)
{
    __global float *relay = (__global float *)((__global char *)arena + job.slot);
    const uint number = tasks.x ? BUS_DEPTH / 2 : 0;
    for (uint done = 0; done < job.blocks; done += arena->segment) {
        const Segment any = segment_of(arena, 0, job, number, done);
        if (tasks.x) relay = pass_on(&any, events, relay, false);
        for (uint n = tasks.x; n < tasks.y; n++) {
            Segment s = segment_of(arena, listed(events, n), job, number, done);
            run_segment(&s, work, events, job.events, audio + 2 * done * BLOCK);
        }
        if (tasks.y < arena->tasks) relay = pass_on(&any, events, relay, true);
    }
}
