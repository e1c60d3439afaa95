#include "recipes/nvidia/realign.h"

#include <math.h>

#include "base/arith.h"

enum { ITEMS = 256, CHUNK_BYTES = 16, CACHE_LINE_BYTES = 128 };

/* A short launch lasts as long as the host needs to submit the next; a long one leaves a gap before it. */
static const double SUBMIT_S = 13e-6, GAP_S = 1.4e-6;

/* Of the square that a group moves through local memory. */
static int64_t side_of(const struct lines *lines)
{
    return lines->matrix.dtype == DTYPE_C128 ? 32 : 64;
}

struct lines realign(const struct lines *lines, struct plan *plan)
{
    int64_t element_bytes = (int64_t)dtype_size(lines->matrix.dtype), matrices = lines->matrices;
    /* Whole cache lines, unless they would be mostly padding. */
    int64_t multiple_bytes = lines->length > CACHE_LINE_BYTES ? CACHE_LINE_BYTES : CHUNK_BYTES;
    int64_t line_stride = round_up(lines->length, multiple_bytes / element_bytes),
            batch_stride = lines->count * line_stride;
    int64_t size_bytes = saturating_mul(batch_stride, matrices * element_bytes);
    int buffer =
        plan_derive_matrix(plan, &lines->matrix, (struct derived_shape){matrices, lines->count, .cols = lines->length},
                           size_bytes, "aligned lines");
    struct matrix copy = matrix_row_major(buffer, lines->matrix.dtype, matrices > 1 ? batch_stride : 0, line_stride);
    copy.conj = lines->matrix.conj;

    int64_t side = side_of(lines);
    int program = plan_program(plan, "kernels/nvidia/realign.cl", "-DDTYPE=%d -DSIDE=%d -DITEMS=%d", copy.dtype,
                               (int)side, ITEMS);
    struct launch *launch = plan_launch_filling(plan, buffer, program, "realign");
    launch_groups(launch, saturating_mul(divide_up(lines->count, side) * divide_up(lines->length, side), matrices),
                  ITEMS);
    launch->row_map = (struct row_map){side, divide_up(lines->length, side), 1};
    LAUNCH_ARGS(launch, ARG_LONG(0), ARG_LONG(launch->groups[0]), MATRIX_ARGS(lines->matrix), ARG_BUFFER(copy.buffer),
                ARG_INT(lines->count), ARG_INT(lines->length), ARG_LONG(line_stride));
    return (struct lines){copy, lines->count, lines->length, matrices, true};
}

double realign_estimate_s(const struct lines *lines, const struct device_caps *caps)
{
    if (lines->matrix.is_stored)
        return 0;
    int64_t side = side_of(lines);
    /* A square costs about the same however little of it is filled. */
    double elements = (double)lines->count * (double)lines->length +
                      (double)round_up(lines->count, side) * (double)round_up(lines->length, side);
    double bytes = elements * (double)lines->matrices * (double)dtype_size(lines->matrix.dtype);
    return fmax(SUBMIT_S, GAP_S + bytes / caps_memory_bytes_per_s(caps));
}
