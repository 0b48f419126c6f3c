// The persistent kernel for NVIDIA GPUs from Volta on. Each warp is a worker; the host defines
// WARPS, the workers in a group. Group 0 leads: it alone reads the mailbox and the clock.

// Every wait on another group gives up after this many polls, about two seconds. Counting polls,
// not time, keeps a GPU that is lent to another process from looking dead.
#define MOST_POLLS (1u << 23)
#define ROLL_CALL_NS 2000000

typedef char work_fits_local_memory[WARPS * sizeof(Work) + 16 <= 48 * 1024 ? 1 : -1];

#define ACQUIRE(name, scope)                                                                      \
    INLINE uint name(__global uint *word)                                                         \
    {                                                                                             \
        uint value;                                                                               \
        __asm__ volatile("ld.acquire." scope ".global.u32 %0, [%1];"                             \
                         : "=r"(value) : "l"(word) : "memory");                                   \
        return value;                                                                             \
    }
ACQUIRE(read_device, "gpu")
ACQUIRE(read_host, "sys")

INLINE void publish(__global uint *word, uint value)
{
    __asm__ volatile("st.release.sys.global.u32 [%0], %1;" :: "l"(word), "r"(value) : "memory");
}

INLINE void arrive(__global uint *counter)
{
    __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(counter) : "memory");
}

INLINE ulong nanoseconds(void)
{
    ulong now;
    __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Polls until a wrapping counter has reached `goal`. Returns whether it did.
INLINE bool await(__global uint *counter, uint goal)
{
    for (uint polls = 0; polls < MOST_POLLS; polls++)
        if ((int)(read_device(counter) - goal) >= 0) return true;
    return false;
}

// The global barrier. `goal` is the count of arrivals that ended the last one.
// Returns false in the whole group if it timed out.
INLINE bool global_barrier(__global Sync *sync, uint *goal, __local uint *failed)
{
    *goal += get_num_groups(0);
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        arrive(sync->arrivals);
        if (!await(sync->arrivals, *goal)) *failed = 1;
    }
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    return !*failed;
}

// A spin barrier needs every group on the GPU at once. If other kernels leave no room for that,
// all groups of this launch, late ones too, leave before any state has changed.
INLINE bool roll_call(__global Sync *sync, uint launch, uint *goal, __local uint *failed)
{
    __local uint *absent = failed + 1;
    *goal = read_device(sync->arrivals);
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        arrive(sync->roll);
        if (get_group_id(0) == 0) {
            ulong start = nanoseconds();
            bool all;
            do all = read_device(sync->roll) == launch * (uint)get_num_groups(0);
            while (!all && nanoseconds() - start < ROLL_CALL_NS);
            publish(sync->verdict, 2 * launch + all);
        }
        *failed = !await(sync->verdict, 2 * launch);
        *absent = read_device(sync->verdict) != 2 * launch + 1;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return !*absent;
}

// The next job, or one without blocks when it is time to leave.
INLINE Job next_job(__global Mailbox *mailbox, uint completed, ulong born, uint idle_ns,
                    uint life_ns)
{
    for (ulong start = nanoseconds(), now = start;
         now - start < idle_ns && now - born < life_ns; now = nanoseconds()) {
        if (read_host(&mailbox->submitted) != completed)
            return mailbox->jobs[completed % JOB_SLOTS];
        if (read_host(&mailbox->stop)) break;
    }
    return (Job){0};
}

INLINE __global char *job_slot(__global Mailbox *mailbox, uint slot, uint slot_bytes)
{
    return (__global char *)(mailbox + 1) + slot * slot_bytes;
}

// `launch` counts from 1. The kernel leaves between jobs: on request, after `idle_ns` without a
// job, or once it is `life_ns` old, well before a display watchdog would reset the GPU.
__kernel __attribute__((reqd_work_group_size(WARPS * WIDTH, 1, 1)))
void stay_resident(__global Header *arena, __global Mailbox *mailbox, uint launch, uint idle_ns,
                   uint life_ns)
{
    __local Work work[WARPS];
    __local uint failed[2];
    __global Sync *sync = AT(Sync, sync);
    __global uint4 *events = AT(uint4, events);
    const uint thread = get_local_id(0), warp = thread / WIDTH, groups = get_num_groups(0);
    const uint worker = warp * groups + get_group_id(0), tasks = arena->tasks;
    const bool leading = get_group_id(0) == 0, leader = leading && thread == 0;
    const uint slot_bytes = mailbox->slot_bytes;
    const ulong born = nanoseconds();
    uint goal, completed = sync->completed;

    bool going = roll_call(sync, launch, &goal, failed);
    while (going) {
        if (leading) {
            if (leader) sync->job = next_job(mailbox, completed, born, idle_ns, life_ns);
            barrier(CLK_GLOBAL_MEM_FENCE);
            __global uint4 *posted =
                (__global uint4 *)job_slot(mailbox, sync->job.slot, slot_bytes);
            uint count = (sync->job.events * sizeof(Event) + 15) / 16;
            for (uint n = thread; n < count; n += WARPS * WIDTH) events[n] = posted[n];
        }
        if (!global_barrier(sync, &goal, failed)) break;
        Job job = sync->job;
        if (!job.blocks) break;
        __global Event *slot = (__global Event *)job_slot(mailbox, job.slot, slot_bytes);
        __global float *audio = (__global float *)(slot + JOB_EVENTS);
        uint rounds = (job.blocks - 1) / arena->segment + arena->stages;
        for (uint round = 0; going && round < rounds; round++) {
            for (uint index = worker; index < tasks; index += WARPS * groups)
                run_task(arena, work + warp, job, round, index, (__global Event *)events, audio);
            going = global_barrier(sync, &goal, failed);
        }
        if (going && leader) publish(&mailbox->completed, sync->completed = ++completed);
    }
    if (thread == 0 && *failed) publish(&mailbox->fault, 1);
    if (leader) publish(&mailbox->left, launch);
}

// The barrier alone, for `gcnsynth bench`.
__kernel __attribute__((reqd_work_group_size(WARPS * WIDTH, 1, 1)))
void time_barrier(__global Sync *sync, uint count)
{
    __local uint failed[2];
    uint goal;
    if (roll_call(sync, 1, &goal, failed))
        for (uint n = 0; n < count && global_barrier(sync, &goal, failed); n++) {}
}
