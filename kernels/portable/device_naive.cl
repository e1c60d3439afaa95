// One work-item for each element of out, with a child kernel for each band of lines: rows, counted through the batch.
#include "common/device_launch.clh"
#include "portable/naive.clh"

enum { MAX_CHILDREN = 16 };

kernel void device_naive(GEMM_PARAMS, int group_cols, int group_rows, global int *status)
{
    long lines = (long)batch_count * m, band = ((lines - 1) / (MAX_CHILDREN * group_rows) + 1) * group_rows;
    size_t items[] = {((n - 1L) / group_cols + 1) * group_cols, band}, group[] = {group_cols, group_rows};
    for (int child = 0; child * band < lines && *status == CLK_SUCCESS; child++) {
        long first = child * band, end = min(first + band, lines);
        void (^run)(void) = ^{
          long line = first + get_global_id(1), col = get_global_id(0);
          if (line < end && col < n)
              compute_element(GEMM_ARGS, line / m, line % m, col);
        };
        int result = enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_2D(items, group), run);
        if (falls_to_parent(result, child, status))
            for (long line = first; line < end; line++)
                for (long col = 0; col < n; col++)
                    compute_element(GEMM_ARGS, line / m, line % m, col);
    }
}
