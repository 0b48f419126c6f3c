// The piano in OpenCL C. The host puts the constants and records of gcnsynth/layout.py in front,
// and pastes in the includes.
//
// A job is cut into segments of blocks. In round r, each task of stage s runs segment r - s, so
// it reads only what earlier rounds wrote, and all tasks of a round are independent.

#pragma OPENCL FP_CONTRACT ON

// Intel's driver for CPUs computes these so roughly that a soft blow gains overtones. Those of PoCL
// and of GPUs are nearly exact.
#if !GPU && !defined(POCL_DEVICE_ADDRESS_BITS)
#define native_exp2 exp2
#define native_log2 log2
#define native_divide(a, b) ((a) / (b))
#endif

#include "lanes.cl"
#include "bus.cl"
#include "control.cl"
#include "resample.cl"
#include "bank.cl"
#include "delay.cl"
#include "room.cl"

// A task's view of a job's segment `number`, which starts `done` blocks into the job.
INLINE Segment segment_of(__global Header *arena, uint index, Job job, uint number, uint done)
{
    __global const Task *task = AT(Task, tasks) + index;
    const uint segment = arena->segment, place = number % BUS_DEPTH * segment;
    Segment s = {
        arena, *task, AT(TaskState, task_states) + index, AT(Term, terms) + task->first_term,
        AT(float, bus) + place * BLOCK, AT(Flag, flags) + place,
        AT(float, frames) + number % FRAME_DEPTH * segment * CHANNELS,
        arena->row_floats, GPU ? arena->row_flags : BUS_DEPTH * segment,
        job.first_block + done, min(segment, job.blocks - done),
    };
    return s;
}

INLINE void run_segment(const Segment *s, SHARED Work *work, __global const Event *events,
                        uint count, __global float *audio)
{
    if (s->task.kind == KIND_CONTROL) run_control(s, events, count);
    else if (s->task.kind == KIND_MIX) run_mix(s, work);
    else if (s->task.kind == KIND_DELAY) run_delay(s, work);
    else if (s->task.kind == KIND_OUTPUT) run_output(s, work, audio);
    else run_bank(s, work);
}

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
    const uint stage = AT(Task, tasks)[index].stage, done = (round - stage) * arena->segment;
    if (round < stage || done >= job.blocks) return;
    Segment s = segment_of(arena, index, job, round - stage, done);
    run_segment(&s, work, events, job.events, audio + 2 * done * BLOCK);
}

#if RESIDENT
#include "resident.cl"
#else
#define HEADER_BYTES 256  // from one piano's header to the next

// Behind the events the host lists the tasks by stage, and then the rows of a relay.
INLINE uint listed(__global const Event *events, uint n)
{
    return ((__global const ushort *)(events + JOB_EVENTS))[n];
}

#if !GPU
#include "cores.cl"
#endif

// Each work-group is one worker: dimension 0 counts pianos, and dimension 1 a piano's workers.
// A GPU has a worker for each task. A launch is one round. For a CPU's lone worker it is all
// rounds, and `rounds` is the range of the listed tasks that it runs.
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
    // launched. The launch's offset then counts, from 1, into the tasks by stage.
    if (get_global_offset(1)) {
        index = listed(events, get_global_offset(1) - 1 + index);
        round = AT(Task, tasks)[index].stage;
    }
    if (index < arena->tasks) run_task(arena, &work, job, round, index, events, audio);
#else
    for (int t = 0; t < BLOCK; t++) SUM(&work, ZERO_SUMS + t) = 0;
    if (get_num_groups(1) == 1) run_alone(arena, &work, job, rounds, events, audio);
    else
        for (uint index; (index = next_task(arena)) < arena->tasks;)
            run_task(arena, &work, job, rounds.x, index, events, audio);
#endif
}
#endif
