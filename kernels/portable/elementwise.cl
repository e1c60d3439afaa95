// The elementwise kernel for GPUs. A tile's BOX_ITEMS work-items are arranged in a box, and each takes up to STEPS
// elements along row_axis, one box apart. It issues all its loads before using any, to keep many in flight.
#include "common/elementwise.clh"

#define FOR_STEPS(i) _Pragma("unroll") for (int i = 0; i < STEPS; i++)

// Advancing a pointer takes a third of the instructions of indexing, and with halves instructions are the bottleneck.
INLINE void load_steps(int dtype, sum_t values[STEPS], global const void *data, long at, long step, int count)
{
    global const char *from = (global const char *)data + at * size_of(dtype);
    FOR_STEPS (i) {
        values[i] = i < count ? load_bits(dtype, from, 0) : (sum_t)0;
        from += step * size_of(dtype);
    }
}

INLINE void store_steps(int dtype, const sum_t values[STEPS], global void *data, long at, long step, int count)
{
    global char *to = (global char *)data + at * size_of(dtype);
    FOR_STEPS (i) {
        if (i < count)
            store_as(dtype, to, 0, values[i]);
        to += step * size_of(dtype);
    }
}

#define LOAD(values, name)                                                                                             \
    WITH_CONSTANT(dtype, name##_dtype, load_steps(dtype, values, name, cursor.at.name, cursor.step.name, cursor.count))

INLINE void widen(sum_t values[STEPS], int dtype, int conj)
{
#if DTYPE == F32
    if (dtype == F16) {
        FOR_STEPS (i) {
            ushort bits = as_uint(values[i]);
            values[i] = vload_half(0, (const half *)&bits);
        }
    } else if (dtype == BF16) {
        FOR_STEPS (i)
            values[i] = bf16_to_float(as_uint(values[i]));
    }
#endif
    FOR_STEPS (i)
        values[i] = conjugate_if(conj, values[i]);
}

// Removes and returns the lowest digit of a mixed-radix number. Base 1 is common, and is spared the slow division.
INLINE uint take_digit(uint *number, uint base)
{
    if (base == 1)
        return 0;
    uint whole = *number;
    *number = whole / base;
    return whole - *number * base;
}

// A work-item's position. The four components of each vector are for x, y, z and out.
struct cursor {
    uint tile, place; // the digits that enter_axis() has not consumed yet
    long4 at, step;
    long out_stride;
    int count;
    bool is_inside;
};

INLINE void enter_axis(struct cursor *cursor, bool is_row, bool is_last, uint side, uint tile_count, long extent,
                       long x_stride, long y_stride, long z_stride)
{
    uint reach = is_row ? side * STEPS : side;
    long position = (ulong)(is_last ? cursor->tile : take_digit(&cursor->tile, tile_count)) * reach +
                    take_digit(&cursor->place, side);
    long left = extent - position;
    long4 strides = (long4)(x_stride, y_stride, z_stride, cursor->out_stride);
    cursor->is_inside &= left > 0;
    cursor->at += position * strides;
    cursor->out_stride *= extent;
    if (is_row) {
        cursor->count = left >= reach ? STEPS : ((uint)left + side - 1) / side;
        cursor->step = (long)side * strides;
    }
}

// The loop over axes is unrolled by hand. If the arguments were indexed in a loop, NVIDIA's compiler would first copy
// them all to slow memory for every work-item, which takes five times as long as the work itself.
#define ENTER(digit)                                                                                                   \
    enter_axis(&cursor, row_axis == 0x##digit, rank == (0x##digit) + 1, all_sides.s##digit, tile_counts.s##digit,      \
               all_extents.s##digit, all_x_strides.s##digit, all_y_strides.s##digit, all_z_strides.s##digit);          \
    if (rank == (0x##digit) + 1)                                                                                       \
        break;
#define ENTER_4(p, q, r, s) ENTER(p) ENTER(q) ENTER(r) ENTER(s)

kernel void elementwise(ELEMENTWISE_PARAMS, int16 tile_counts)
{
    ulong item = first + get_global_id(0);
    struct cursor cursor = {item / BOX_ITEMS, item % BOX_ITEMS, (long4)(x_at, y_at, z_at, 0), (long4)0, 1, 0,
                            item < end};
    do {
        ENTER_4(0, 1, 2, 3) ENTER_4(4, 5, 6, 7) ENTER_4(8, 9, a, b) ENTER_4(c, d, e, f)
    } while (false);
    // The box may have fewer places than there are items.
    if (!cursor.is_inside || cursor.place > 0)
        return;

    sum_t values[STEPS], others[STEPS];
    bool sums = z_dtype || term_count > 1;
    FOR_STEPS (i)
        values[i] = x_dtype ? -(sum_t)0 : filler;
    for (int term = 0; sums && term < term_count; term++) {
        sum_t terms[STEPS];
        LOAD(terms, x)
        if (z_dtype) {
            LOAD(others, z)
        }
        widen(terms, x_dtype, x_conj);
        if (z_dtype) {
            widen(others, z_dtype, z_conj);
            FOR_STEPS (i)
                terms[i] = multiply(terms[i], others[i]);
        }
        FOR_STEPS (i)
            values[i] += terms[i];
        cursor.at.x += x_term_stride;
        cursor.at.z += z_term_stride;
    }
    if (x_dtype && !sums) {
        LOAD(values, x)
    }
    if (y_dtype) {
        LOAD(others, y)
    }
    if (x_dtype) {
        if (!sums)
            widen(values, x_dtype, x_conj);
        FOR_STEPS (i)
            values[i] = scale(alpha, values[i]);
    }
    if (y_dtype) {
        widen(others, y_dtype, y_conj);
        FOR_STEPS (i)
            values[i] = x_dtype ? values[i] + scale(beta, others[i]) : scale(beta, others[i]);
    }
    if (activation != ACTIVATION_NONE) {
        FOR_STEPS (i)
            values[i] = activate(activation, values[i]);
    }
    WITH_CONSTANT(dtype, out_dtype, store_steps(dtype, values, out, cursor.at.w, cursor.step.w, cursor.count))
}

#if DTYPE == F32
INLINE void load_dense_halves(sum_t values[STEPS], global const ushort *from, int count)
{
    ushort8 bits = 0;
    if (count == STEPS)
        bits = *(global const ushort8 *)from;
    FOR_STEPS (i)
        values[i] = as_float((uint)(count == STEPS ? ((ushort *)&bits)[i] : from[min(i, count - 1)]));
}

// A fast path for adding dense, aligned halves of one type: each work-item moves STEPS of them in one access. Moved one
// by one, they would be bound by instructions and not by memory.
kernel void add_dense_halves(long first, long end, long length, int half_dtype, global const ushort *x, long x_at,
                             global const ushort *y, long y_at, global ushort *out, sum_t alpha, sum_t beta,
                             int activation)
{
    long item = first + get_global_id(0), at = item * STEPS;
    if (item >= end)
        return;
    int count = min(length - at, (long)STEPS);
    sum_t values[STEPS], others[STEPS];
    load_dense_halves(values, x + x_at + at, count);
    load_dense_halves(others, y + y_at + at, count);
    widen(values, half_dtype, false);
    widen(others, half_dtype, false);
    FOR_STEPS (i)
        values[i] = scale(alpha, values[i]);
    FOR_STEPS (i)
        values[i] += scale(beta, others[i]);
    if (activation != ACTIVATION_NONE) {
        FOR_STEPS (i)
            values[i] = activate(activation, values[i]);
    }
    if (count < STEPS) {
        store_steps(half_dtype, values, out, at, 1, count);
        return;
    }
    ushort8 bits;
    if (half_dtype == F16) {
        vstore_half8_rte(vload8(0, values), 0, (half *)&bits);
    } else {
        FOR_STEPS (i)
            ((ushort *)&bits)[i] = float_to_bf16(values[i]);
    }
    *(global ushort8 *)(out + at) = bits;
}
#endif
