// The piano in OpenCL C. The host puts the constants and records of gcnsynth/layout.py in front,
// and pastes in the includes.
//
// A job is cut into segments of blocks. In round r, each task of stage s runs segment r - s, so
// it reads only what earlier rounds wrote, and all tasks of a round are independent.

#pragma OPENCL FP_CONTRACT ON

#include "lanes.cl"
#include "bus.cl"
#include "control.cl"
#include "resample.cl"
#include "bank.cl"
#include "delay.cl"
#include "room.cl"

// Runs one task for one round.
INLINE void run_task(__global Header *arena, SHARED Work *work, Job job, uint round, uint index,
                     __global const Event *events, __global float *audio)
{
    __global const Task *task = AT(Task, tasks) + index;
    const uint segment = arena->segment, number = round - task->stage, done = number * segment;
    if (round < task->stage || done >= job.blocks) return;
    uint place = number % BUS_DEPTH * segment;
    Segment s = {
        arena, *task, AT(TaskState, task_states) + index, AT(Term, terms) + task->first_term,
        AT(float, bus) + place * BLOCK, AT(uint, flags) + place,
        AT(float, frames) + number % FRAME_DEPTH * segment * CHANNELS,
        arena->row_floats, arena->row_flags,
        job.first_block + done, min(segment, job.blocks - done),
    };
    if (s.task.kind == KIND_CONTROL) run_control(&s, events, job.events);
    else if (s.task.kind == KIND_MIX) run_mix(&s, work);
    else if (s.task.kind == KIND_DELAY) run_delay(&s, work);
    else if (s.task.kind == KIND_OUTPUT) run_output(&s, work, audio + 2 * done * BLOCK);
    else run_bank(&s, work);
}

#if RESIDENT
#include "resident.cl"
#else
#define HEADER_BYTES 256  // from one piano's header to the next

#define MOST_SPINS (1 << 20)  // some 0.5 ms

#if !GPU
// A CPU's few workers take tasks as they come free, for as many rounds as `arrivals` has words.
// One that waits long for a round to end leaves, since the core may be needed to end it. Whoever
// ends the round carries on, so it does not matter how many run at once.
INLINE void share_rounds(__global Header *arena, SHARED Work *work, Job job, uint2 rounds,
                         __global const Event *events, __global float *audio)
{
    __global Sync *sync = AT(Sync, sync);
    volatile __global uint *taken = sync->arrivals, *finished = sync->roll;
    const uint tasks = arena->tasks, count = rounds.y - rounds.x;
    for (uint n = 0, spins = 0; n < count && spins < MOST_SPINS; n++) {
        uint done = 0;
        for (uint index; (index = atomic_inc(taken + n)) < tasks; done++)
            run_task(arena, work, job, rounds.x + n, index, events, audio);
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        atomic_add(finished + n, done);
        for (spins = 0; n + 1 < count && spins < MOST_SPINS && finished[n] < tasks;) spins++;
        mem_fence(CLK_GLOBAL_MEM_FENCE);
    }
    // The last to leave sets the counts back.
    if (atomic_inc(sync->verdict) == get_num_groups(1) - 1) {
        for (uint n = 0; n < count; n++) taken[n] = finished[n] = 0;
        sync->verdict[0] = 0;
    }
}
#endif

// Each work-group is one worker: dimension 0 counts pianos, and dimension 1 a piano's workers.
// On a GPU the end of the launch is the only barrier between them.
//
// Without `events`, each piano's arena holds its job and its events, and the job's slot is the
// block of `audio` at which its sound starts.
__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void run_rounds(__global Header *arena, __global const Event *events, __global float *audio,
                Job job, uint2 rounds)
{
    SHARED Work work;
    if (rounds.x == rounds.y) return;
    if (!events) {
        arena = (__global Header *)((__global char *)arena + get_group_id(0) * HEADER_BYTES);
        job = AT(Sync, sync)->job;
        events = AT(Event, events);
        audio += (size_t)job.slot * 2 * BLOCK;
    }
#if !GPU
    if (get_num_groups(1) > 1) {
        share_rounds(arena, &work, job, rounds, events, audio);
        return;
    }
#endif
    for (uint round = rounds.x; round < rounds.y; round++) {
        for (uint index = get_group_id(1); index < arena->tasks; index += get_num_groups(1))
            run_task(arena, &work, job, round, index, events, audio);
        group_barrier();
    }
}
#endif
