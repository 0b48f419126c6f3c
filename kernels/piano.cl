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

// Runs one task for one round. Within the resident kernel's loops it would take twice as long to
// compile.
#if RESIDENT
static __attribute__((noinline))
#else
INLINE
#endif
void run_task(__global Header *arena, SHARED Work *work, Job job, uint round, uint index,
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

// A CPU's few workers take tasks as they come free. The last to find none left sets the count back
// for the next launch.
INLINE uint next_task(__global Header *arena, uint taken)
{
    const uint workers = get_num_groups(1);
    if (workers == 1) return taken;
    __global uint *count = AT(Sync, sync)->arrivals;
    uint index = atomic_inc(count);
    if (index == arena->tasks + workers - 1) *count = 0;
    return index;
}

// Each work-group is one worker: dimension 0 counts pianos, and dimension 1 a piano's workers.
// A GPU has a worker for each task. Several rounds in one launch need a CPU with one worker.
//
// Without `events`, each piano's arena holds its job and its events, and the job's slot is the
// block of `audio` at which its sound starts.
#if SUB_GROUP
__attribute__((intel_reqd_sub_group_size(SUB_GROUP)))
#endif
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
#if GPU
    uint round = rounds.x, index = get_group_id(1);
    // A job of one segment has work for only one stage in each round, so only its workers are
    // launched. The launch's offset then counts, from 1, into a list of the tasks by stage.
    if (get_global_offset(1)) {
        index = ((__global const ushort *)(events + JOB_EVENTS))[get_global_offset(1) - 1 + index];
        round = AT(Task, tasks)[index].stage;
    }
    if (index < arena->tasks) run_task(arena, &work, job, round, index, events, audio);
#else
    for (uint round = rounds.x; round < rounds.y; round++)
        for (uint taken = 0, index; (index = next_task(arena, taken)) < arena->tasks; taken++)
            run_task(arena, &work, job, round, index, events, audio);
#endif
}
#endif
