// The second launch of split-K: adds the partial sums in a fixed order, and applies alpha, beta and ACTIVATION.
#include "common/activation.clh"

// k_items work-items share each element's splits, since a thin product has many splits and few elements.
kernel void reduce_split_k(MATRIX_PARAMS(const sum_t, partial), MATRIX_PARAMS(const out_t, c),
                           MATRIX_PARAMS(out_t, out), int m, int n, int splits, int k_items, sum_t alpha, sum_t beta)
{
    local sum_t item_sums[MAX_ITEMS];
    uint item = get_local_id(0), width = (uint)get_local_size(0) / k_items, k_item = item / width;
    long groups_per_product = ((long)m * n + width - 1) / width, batch = get_group_id(0) / groups_per_product;
    long element = get_group_id(0) % groups_per_product * width + item % width, row = element / n, col = element % n;

    sum_t sum = 0;
    if (row < m) {
#pragma unroll 8
        for (int split = k_item; split < splits; split += k_items)
            sum += partial[AT(partial, batch * splits + split, row, col)];
    }
    item_sums[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (k_item == 0 && row < m) {
        for (int other = 1; other < k_items; other++)
            sum += item_sums[other * width + item];
        sum = blend(alpha, sum, beta, c, AT(c, batch, row, col));
        store_as(OUT_DTYPE, out, AT(out, batch, row, col), activate(ACTIVATION, sum));
    }
}
