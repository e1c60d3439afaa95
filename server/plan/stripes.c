#include "plan/stripes.h"

#include <math.h>

#include "base/arith.h"

enum {
    LEAST_RESULT_BYTES = 4 << 20,
    WHOLE_TILE_ROWS = 256 /* no kernel's tile is taller */
};

#define DUPLEX_GAIN 1.35 /* the speed-up from transferring both ways at once, measured on an H100 */
#define STRIPE_S 80e-6   /* per stripe, since the host waits for one to end before it starts the next */

int stripes_cut(const struct problem *whole, int count, struct problem stripes[MAX_STRIPES])
{
    if (problem_writes(whole, OUTPUT_INDICES) || view_size_bytes(&whole->result) < LEAST_RESULT_BYTES)
        return 0;
    const struct axis *axis = &whole->outer.at[0];
    int cut_axis = 0, made = 0;
    while (whole->result.shape[cut_axis] == 1)
        cut_axis++;
    int64_t rows = round_up(divide_up(axis->extent, count), axis->extent >= 2 * WHOLE_TILE_ROWS ? WHOLE_TILE_ROWS : 1);
    for (int64_t first = 0; first < axis->extent && rows > 1;) {
        /* A problem has no axis of extent 1, so a last single row joins the stripe before it. */
        int64_t extent = axis->extent - first <= rows + 1 ? axis->extent - first : rows;
        struct problem *stripe = &stripes[made++];
        *stripe = *whole;
        stripe->outer.at[0].extent = stripe->result.shape[cut_axis] = extent;
        problem_set_outputs(stripe);
        for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
            stripe->operands[operand].offset += first * axis->strides[operand];
        first += extent;
    }
    return made;
}

bool stripes_share(const struct problem *stripe, enum operand operand)
{
    return stripe->outer.at[0].strides[operand] == 0;
}

/* The size of the operands that differ between stripes and are not on the device already. */
static double streamed_bytes(const struct problem *whole)
{
    struct problem copy = *whole;
    double total_bytes = 0;
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++) {
        struct operand_axis axes[PROBLEM_MAX_AXES];
        const struct access *access = &whole->operands[operand];
        if (!access->is_read || access->is_stored || stripes_share(whole, operand))
            continue;
        double size_bytes = (double)dtype_size(access->dtype);
        for (int i = problem_axes_of(&copy, operand, axes) - 1; i >= 0; i--)
            size_bytes *= (double)axes[i].extent;
        total_bytes += size_bytes;
    }
    return total_bytes;
}

double stripes_estimate_s(const struct problem *whole, int count, double kernels_s, double bus_bytes_per_s)
{
    double upload_s = streamed_bytes(whole) / bus_bytes_per_s;
    double download_s = (double)view_size_bytes(&whole->result) / bus_bytes_per_s;
    double slowest_s = fmax(fmax(fmax(upload_s, download_s), (upload_s + download_s) / DUPLEX_GAIN), kernels_s);
    return (upload_s + kernels_s + download_s + (count - 1) * slowest_s) / count + (count > 1) * (count + 1) * STRIPE_S;
}
