// Adds the parts of a product that was cut along k, always in the same order, and applies alpha, beta and ACTIVATION.
#include "common/activation.clh"

// `lanes` items share each element's parts, since a thin product has many parts and few elements.
kernel void add_parts(MATRIX_PARAMS(const sum_t, partial), MATRIX_PARAMS(const out_t, c), MATRIX_PARAMS(out_t, out),
                      int m, int n, int parts, int lanes, sum_t alpha, sum_t beta)
{
    local sum_t lane_sums[MAX_ITEMS];
    uint item = get_local_id(0), width = (uint)get_local_size(0) / lanes, lane = item / width;
    long groups_per_product = ((long)m * n + width - 1) / width, batch = get_group_id(0) / groups_per_product;
    long element = get_group_id(0) % groups_per_product * width + item % width, row = element / n, col = element % n;

    sum_t sum = 0;
    if (row < m) {
#pragma unroll 8
        for (int part = lane; part < parts; part += lanes)
            sum += partial[AT(partial, batch * parts + part, row, col)];
    }
    lane_sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0 && row < m) {
        for (int other = 1; other < lanes; other++)
            sum += lane_sums[other * width + item];
        sum = blend(alpha, sum, beta, c, AT(c, batch, row, col));
        store_as(OUT_DTYPE, out, AT(out, batch, row, col), activate(ACTIVATION, sum));
    }
}
