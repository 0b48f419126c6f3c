// What differs between devices. A worker runs one task at a time on WIDTH lanes.
//
//   CPU:  a worker is one work-item, and a `vec` is a vector of WIDTH floats.
//   GPU:  a worker is WIDTH work-items, and a `vec` is one float in each of them.
//
// The host defines WIDTH, PASS (the most vecs of modes held in registers at once), and GPU and
// NVIDIA as 0 or 1. With NVIDIA a worker is a warp; without, it is a work-group, which may be
// several waves, each SUB_GROUP wide if that is not 0. Control flow is uniform within a worker.

#define INLINE static __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define RUN (GPU && !NVIDIA ? 8 : 4)  // steps in one turn of the inner loop
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

#if GPU

#define APART INLINE
#define UNROLL_LOADS _Pragma("unroll 16")  // so that they overlap
#define ROLLED _Pragma("unroll 1")  // where unrolling would only cost the compiler time
#define MAX max
#define MIN min
#define LOWEST_BIT(bits) (31 - clz((bits) & -(bits)))
#define COUNT_BITS popcount
#define THREADS WIDTH
#define LANE ((uint)get_local_id(0) % WIDTH)
#define SHARED __local
typedef float vec;
typedef int Index;
#define LOAD(p) ((p)[LANE])
#define STORE(p, v) ((p)[LANE] = (v))

// Whether a worker has room for its resampler's history, which saves a fetch in every block.
#define OWN_HISTORY (WIDTH == 32 && !RESIDENT)

// Four of these must fit the 48 KiB that a group may have on NVIDIA.
// The padding of `sums` spreads a column over all banks of local memory.
typedef struct __attribute__((aligned(16))) {
    float sums[BLOCK][WIDTH + 4];
    float input[BLOCK + WIDTH];
    float x[BANK_MODES], y[BANK_MODES];
    float weights[TASK_TERMS];
    ushort rows[TASK_TERMS];
#if OWN_HISTORY
    float history[RESAMPLER_HISTORY];
#endif
#if !NVIDIA
    float4 shares[2][WIDTH / 4];
#endif
} Work;
typedef char work_fits_every_gpu[sizeof(Work) <= 32 * 1024 ? 1 : -1];
#define SUM(work, t) ((work)->sums[t][LANE])

// Makes each lane's writes visible to the worker's other lanes.
INLINE void group_barrier(void)
{
#if NVIDIA
    __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}

INLINE float row_total(SHARED const float4 *row)
{
    float4 sum = row[0];
    UNROLL for (int i = 1; i < WIDTH / 4; i++) sum += row[i];
    return (sum.x + sum.y) + (sum.z + sum.w);
}

// The sum over all lanes, the same in each. Calls that have no barrier between them must count
// their turns.
INLINE float total_in_turn(SHARED Work *work, vec v, uint turn)
{
#if NVIDIA
    UNROLL for (int reach = WIDTH / 2; reach; reach /= 2) {
        float other;
        __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=f"(other) : "f"(v), "r"(reach));
        v += other;
    }
    return v;
#else
    ((SHARED float *)work->shares[turn % 2])[LANE] = v;
    barrier(CLK_LOCAL_MEM_FENCE);
    return row_total(work->shares[turn % 2]);
#endif
}

INLINE float total(SHARED Work *work, vec v)
{
    float sum = total_in_turn(work, v, 0);
    if (!NVIDIA) barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
}

// Lane i gets the total of SUM(t + i).
INLINE vec totals(SHARED Work *work, int t)
{
    return row_total((SHARED float4 *)work->sums[t + LANE]);
}

#else

// Functions that are kept apart compile in half the time, and get the registers to themselves.
// PoCL then calls OpenCL's own functions out of line, so the busy ones are spelt out.
#define APART static __attribute__((noinline))
#define UNROLL_LOADS _Pragma("unroll 1")
#define ROLLED
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define LOWEST_BIT __builtin_ctz
#define COUNT_BITS __builtin_popcount
#define THREADS 1
#define LANE 0u
#define SHARED __private
typedef PASTE(float, WIDTH) vec;
typedef size_t Index;  // as wide as an address, or the inner loop would widen it at each step
typedef vec __attribute__((aligned(4))) loose_vec;
#define LOAD(p) (*(__global const loose_vec *)(p))
#define STORE(p, v) (*(__global loose_vec *)(p) = (v))

typedef struct {
    vec sums[2 * BLOCK];
    float x[BANK_MODES], y[BANK_MODES], input[BLOCK + RUN];
    float weights[TASK_TERMS];
    ushort rows[TASK_TERMS];
} Work;
#define SUM(work, t) ((work)->sums[t])

INLINE void group_barrier(void) {}

INLINE float total(SHARED Work *work, vec v)
{
#if WIDTH == 16
    float8 eight = v.lo + v.hi;
#else
    float8 eight = v;
#endif
    float4 four = eight.lo + eight.hi;
    float2 two = four.lo + four.hi;
    return two.x + two.y;
}
#define total_in_turn(work, v, turn) total(work, v)

#if WIDTH == 8
// AVX2 is slow to add neighbours, and to move floats between the halves of a vec.
INLINE vec totals(SHARED Work *work, int t)
{
    vec two[4], four[2];
    UNROLL for (int i = 0; i < 4; i++) {
        vec a = work->sums[t + 2 * i], b = work->sums[t + 2 * i + 1];
        two[i] = (vec)(a.s0, b.s0, a.s1, b.s1, a.s4, b.s4, a.s5, b.s5)
               + (vec)(a.s2, b.s2, a.s3, b.s3, a.s6, b.s6, a.s7, b.s7);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        vec a = two[2 * i], b = two[2 * i + 1];
        four[i] = (vec)(a.s01, b.s01, a.s45, b.s45) + (vec)(a.s23, b.s23, a.s67, b.s67);
    }
    return (vec)(four[0].lo, four[1].hi) + (vec)(four[0].hi, four[1].lo);
}
#else
INLINE vec totals(SHARED Work *work, int t)
{
    vec v[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) v[i] = work->sums[t + i];
    UNROLL for (int left = WIDTH / 2; left; left /= 2)
        UNROLL for (int i = 0; i < WIDTH / 2; i++)
            if (i < left) {
                vec a = v[2 * i], b = v[2 * i + 1];
                v[i] = (vec)(a.even, b.even) + (vec)(a.odd, b.odd);
            }
    return v[0];
}
#endif

#endif

// A value that seems to change with i, which is under 2 ** 31. Otherwise a GPU's compiler works out
// every address that follows from it ahead of the loop, and only NVIDIA has registers for them all.
#define ANEW(value, i) ((value) + (GPU && !NVIDIA ? (i) >> 31 : 0))

// A CPU's sums from here on stay zero. Reading them is quicker than clearing the others.
#define ZERO_SUMS BLOCK

// A block of samples is this many vecs.
#define VECS (BLOCK / WIDTH)
#define EACH_VEC(v) UNROLL for (int v = 0; v < VECS; v++)

// Vec n of one of the arrays in a worker's own memory.
#define OWN(array, n) (((SHARED vec *)(array))[(n) * THREADS + LANE])

// A lone warp has nothing else to do while it waits for memory. So during each block its lanes
// read one float from every 32-byte sector that the next block needs, which pulls those into the
// cache. Storing the sum afterwards keeps the compiler from dropping the reads.
#define SECTOR 8

INLINE void keep_prefetch(SHARED Work *work, float2 fetched)
{
    if (GPU) work->input[BLOCK + LANE] = fetched.x + fetched.y;
}
