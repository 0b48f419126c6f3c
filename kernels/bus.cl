// The arena, and the bus rows through which tasks pass blocks of samples to later stages.

#define AT(type, field) ((__global type *)((__global char *)arena + arena->field##_at))

// A CPU looks at every row's flags in every segment, so it keeps them small. Its rows have no
// padding, so that cores which work on different segments share no cache line.
#if GPU
typedef uint Flag;
#else
typedef uchar Flag;
typedef uint8 __attribute__((aligned(1))) Flags;
#endif

// One task's view of one segment. Block i of it is block `first_block + i` of the performance.
typedef struct {
    __global Header *arena;
    Task task;
    __global TaskState *state;
    __global const Term *terms;
    __global float *bus;
    __global Flag *flags;
    __global float *frames;
    uint row_floats, row_flags;
    uint first_block, blocks;
} Segment;

INLINE __global float *samples(const Segment *s, uint row, uint i)
{
    return s->bus + (row * s->row_floats + i * BLOCK);
}

INLINE __global Flag *flag(const Segment *s, uint row, uint i)
{
    return s->flags + (row * s->row_flags + i);
}

INLINE __global float *frame(const Segment *s, uint i)
{
    return s->frames + i * CHANNELS;
}

INLINE void write_block(const Segment *s, uint row, uint i, const vec *block)
{
    __global float *first = samples(s, row, i);
    EACH_VEC(v) STORE(first + v * WIDTH, block[v]);
    *flag(s, row, i) = 1;
}

// Marks blocks [from, to) of a row silent.
INLINE void silence(const Segment *s, uint row, uint from, uint to)
{
    __global Flag *flags = flag(s, row, 0);
    size_t i = from + LANE;
#if !GPU
    UNROLL_LOADS for (; i + sizeof(Flags) <= to; i += sizeof(Flags))
        *(__global Flags *)(flags + i) = 0;
#endif
    _Pragma("unroll 1") for (; i < to; i += THREADS) flags[i] = 0;
    group_barrier();
}

INLINE bool any_set(__global const Flag *flags, uint count)
{
    size_t i = 0;
    uint set = 0;
#if !GPU
    uint8 some = 0;
    UNROLL_LOADS for (; i + sizeof(Flags) <= count; i += sizeof(Flags))
        some |= *(__global const Flags *)(flags + i);
    uint4 four = some.lo | some.hi;
    set = four.x | four.y | four.z | four.w;
#endif
    UNROLL_LOADS for (; i < count; i++) set |= flags[i];
    return set;
}

// Lists in `work` those terms that sound in any of blocks [from, to), and returns how many.
APART uint list_terms(const Segment *s, SHARED Work *work, uint from, uint to)
{
    group_barrier();
    ROLLED for (uint n = LANE; n < s->task.terms; n += THREADS) {
        Term term = s->terms[n];
        __global const Flag *flags = flag(s, term.row, 0);
        work->rows[n] = any_set(flags + from, to - from) ? term.row : USHRT_MAX;
        work->weights[n] = term.weight;
    }
    group_barrier();
    uint count = 0;
    for (uint n = 0; n < s->task.terms; n++) {
        Term term = {work->rows[n], work->weights[n]};
        group_barrier();
        if (term.row != USHRT_MAX)
            work->rows[count] = term.row, work->weights[count++] = term.weight;
    }
    group_barrier();
    return count;
}

// Block i of the weighted sum of listed terms [from, to), in order. Returns whether any sounded.
// With `batch` over 1, so many terms are loaded at once, stale or not: a GPU drops stale samples
// sooner than it would learn the flag.
INLINE bool gather(const Segment *s, SHARED Work *work, uint from, uint to, uint i,
                   const int batch, vec *block)
{
    uint sounded = 0;
    EACH_VEC(v) block[v] = 0;
    _Pragma("unroll 1") for (uint first = from; first < to; first += batch)
        UNROLL for (int n = 0; n < batch; n++) {
            uint place = MIN(first + n, to - 1);
            Term term = {work->rows[place], work->weights[place]};
            uint set = *flag(s, term.row, i) & (first + n < to);
            sounded |= set;
            if (batch > 1 || set) EACH_VEC(v) {
                vec loaded = LOAD(samples(s, term.row, i) + v * WIDTH);
                block[v] += term.weight * (set ? loaded : (vec)0);
            }
        }
    return sounded;
}

// This lane's sector of the first block of the first two terms.
INLINE __global const float *input_sector(const Segment *s, uint terms)
{
    enum { SECTORS = BLOCK / SECTOR };
    return samples(s, s->terms[MIN(LANE / SECTORS, terms - 1)].row, 0) + LANE % SECTORS * SECTOR;
}

// Prefetches block i's controls and input.
INLINE float2 prefetch(const Segment *s, __global const float *sector, uint i)
{
    return GPU ? (float2)(frame(s, i)[LANE * SECTOR % CHANNELS], sector[i * BLOCK]) : (float2)0;
}

APART void run_mix(const Segment *s, SHARED Work *work)
{
    // A CPU has too few workers to gain by sharing a mix out, so its first part takes it all.
    // Among many pianos a GPU's are all busy too, and each part has to list the terms.
    const bool crowded = !RESIDENT && get_num_groups(0) >= 16;
    const uint parts = !GPU ? 1 : crowded ? (s->task.parts + 5) / 6 : s->task.parts;
    const uint part = s->task.part;
    if (part >= parts) return;
    const uint from = s->blocks * part / parts, to = s->blocks * (part + 1) / parts;
    silence(s, s->task.row, from, to);
    const uint terms = list_terms(s, work, from, to);
    for (uint i = from; terms && i < to; i++) {
        vec block[VECS];
        if (gather(s, work, 0, terms, i, GPU ? 6 : 1, block))
            write_block(s, s->task.row, i, block);
    }
}
