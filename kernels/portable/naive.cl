// One work-item for each element of out.
#include "portable/naive.clh"

// Groups are numbered along one axis, since some drivers allow only 65535 along the others.
kernel void naive(GEMM_PARAMS)
{
    long group_cols = get_local_size(0), group_rows = get_local_size(1), group = get_group_id(0);
    long groups_across = (n + group_cols - 1) / group_cols, groups_down = (m + group_rows - 1) / group_rows;
    long col = group % groups_across * group_cols + get_local_id(0);
    long row = group / groups_across % groups_down * group_rows + get_local_id(1);
    long batch = group / groups_across / groups_down;
    if (row < m && col < n)
        compute_element(GEMM_ARGS, batch, row, col);
}
