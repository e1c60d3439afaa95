// One work-item for each element of out.
#include "types.clh"

// Groups are numbered along one axis, since some drivers allow only 65535 along the others.
kernel void naive(MATRIX_PARAMS(const in_t, a), MATRIX_PARAMS(const in_t, b), MATRIX_PARAMS(const out_t, c),
                  MATRIX_PARAMS(out_t, out), long m, long n, long k, sum_t alpha, sum_t beta, int conj_a, int conj_b)
{
    long group_cols = get_local_size(0), group_rows = get_local_size(1), group = get_group_id(0);
    long groups_across = (n + group_cols - 1) / group_cols, groups_down = (m + group_rows - 1) / group_rows;
    long col = group % groups_across * group_cols + get_local_id(0);
    long row = group / groups_across % groups_down * group_rows + get_local_id(1);
    long batch = group / groups_across / groups_down;
    if (row >= m || col >= n)
        return;

    sum_t sum = 0;
    for (long p = 0; p < k; p++)
        sum += multiply(conjugate_if(conj_a, load_in(a, AT(a, batch, row, p))),
                        conjugate_if(conj_b, load_in(b, AT(b, batch, p, col))));
    store_out(out, AT(out, batch, row, col), blend(alpha, sum, beta, c, AT(c, batch, row, col)));
}
