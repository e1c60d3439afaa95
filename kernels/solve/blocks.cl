// What a solve does besides products: it factors panels, solves with blocks on the diagonal, and moves rows. A panel or
// a block is at most LEAF wide. A work-group has ITEMS items, or SPAN_ITEMS if it takes a span of columns, and each
// item takes LANES neighbouring columns or rows.
#include "common/types.clh"

// All kernels take the same, and each says what it makes of them. The corner is a row and a column of a's diagonal.
#define SOLVE_PARAMS                                                                                                   \
    long first_group, long end_group, MATRIX_PARAMS(sum_t, a), MATRIX_PARAMS(sum_t, x), int corner, int rows,          \
        int cols, int conjugates, int has_unit_diagonal, int pivot_count, int a_count, int breakdown,                  \
        volatile global int *status, global long *pivots, global sum_t *order, long order_offset, int team,            \
        volatile global ulong *mailbox
#define SOLVE_KERNEL(items) kernel __attribute__((reqd_work_group_size(items, 1, 1))) void
#define FOR_UNROLLED(i, first, end) _Pragma("unroll") for (int i = first; i < end; i++)
#define GROUP (first_group + (long)get_group_id(0))

// A CPU's work-group is one item, whose loops are vectorized. A GPU unrolls a block's loops whole, to keep it in
// registers, and hides the latency of memory by making AT_ONCE loads before their stores.
enum { AT_ONCE = ITEMS == 1 ? 1 : LEAF < 16 ? LEAF : 16 };
#if ITEMS == 1
#define ID 0
#define SYNC()
#define FOR_EACH_PLACE(i, first, needed) for (int i = first; i < needed; i++)
#else
#define ID ((int)get_local_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define FOR_EACH_PLACE(i, first, needed) FOR_UNROLLED (i, first, LEAF)
#endif

#if IS_COMPLEX
#define real_part(value) (value).x
#define magnitude(value) (fabs((value).x) + fabs((value).y)) // as LAPACK measures pivots
#define fused_minus(value, a, b) fma(-(a).xx, b, fma((sum_t)((a).y, -(a).y), (b).yx, value))
#else
#define real_part(value) (value)
#define magnitude fabs
#define fused_minus(value, a, b) fma(-(a), b, value)
#endif

// A division is slow, and most lie on the one path that everything waits for. So a divisor is inverted beforehand. A
// power of two first brings it near 1, where neither its square nor its reciprocal can overflow.
typedef struct {
    sum_t value, reciprocal;
    REAL scale;
} divisor_t;

INLINE divisor_t divisor_of(sum_t value)
{
    int most = sizeof(REAL) == 4 ? 126 : 1022, exponent = clamp(ilogb(magnitude(value)), -most, most);
    REAL scale = ldexp((REAL)1, -exponent - (exponent < 0)); // not raised past 1, or a dividend could overflow
    sum_t mirrored = conjugate_if(true, value *= scale);
    return (divisor_t){value, mirrored / real_part(multiply(value, mirrored)), scale};
}

// One step of Newton's method makes it as good as a division, so that 6 / 3 is 2.
INLINE sum_t divide(sum_t value, divisor_t by)
{
    sum_t quotient = multiply(value *= by.scale, by.reciprocal);
    return quotient + multiply(fused_minus(value, quotient, by.value), by.reciprocal);
}

// Loads RUN elements, all at once on a GPU. The last of those that are available stands in for any beyond it.
INLINE void load_run(sum_t run[RUN], global const sum_t *from, long stride, int available)
{
    FOR_UNROLLED (i, 0, RUN) {
        run[i] = *from;
        from += i + 1 < available ? stride : 0;
    }
}

// The earliest row is the one reported, since later ones may only follow from it.
INLINE void report_breakdown(volatile global int *status, int breakdown, int a_count, long matrix, long row)
{
    int earlier = atomic_cmpxchg(status, PLAN_STATUS_OK, breakdown);
    if (earlier == PLAN_STATUS_OK || earlier == breakdown)
        atomic_max(status + 1, INT_MAX - (int)(row * a_count + matrix));
}

// Work-groups divide up the columns of each line, which is a matrix or a row. An item's run from `first` to `end`.
struct span {
    long line, first, end;
};

INLINE struct span span_of(long group, long cols)
{
    long groups = (cols - 1) / (SPAN_ITEMS * LANES) + 1, first = (group % groups * SPAN_ITEMS + ID) * LANES;
    return (struct span){group / groups, first, min(first + LANES, cols)};
}

#include "solve/factor.clh"
#include "solve/substitute.clh"
