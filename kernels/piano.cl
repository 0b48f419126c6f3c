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

// Runs tasks `worker`, `worker + workers`, ... for one round.
INLINE void run_round(__global Header *arena, SHARED Work *work, Job job, uint round, uint worker,
                      uint workers, __global const Event *events, __global float *audio)
{
    const uint segment = arena->segment, tasks = arena->tasks;
    for (uint index = worker; index < tasks; index += workers) {
        __global const Task *task = AT(Task, tasks) + index;
        uint number = round - task->stage, done = number * segment;
        if (round < task->stage || done >= job.blocks) continue;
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
}

#if RESIDENT
#include "resident.cl"
#else
// Each work-group is one worker. Several rounds in one launch need a launch of one group.
__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void run_rounds(__global Header *arena, __global const Event *events, __global float *audio,
                Job job, uint2 rounds)
{
    SHARED Work work;
    for (uint round = rounds.x; round < rounds.y; round++) {
        run_round(arena, &work, job, round, get_group_id(0), get_num_groups(0), events, audio);
        group_barrier();
    }
}
#endif
