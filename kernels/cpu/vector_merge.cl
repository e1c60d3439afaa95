// The reduction for split-K: adds the partial sums in a fixed order, applies the activation, and writes out.
#include "cpu/vector_product.clh"

// Each work-item takes `share` rows, counted through the whole batch.
VECTOR_KERNEL void vector_merge(MATRIX_PARAMS(const sum_t, sums), MATRIX_PARAMS(out_t, out), int4 size, int splits,
                                long share, int activation)
{
    long first = get_global_id(0) * share, end = min(first + share, (long)size.BATCH * size.ROWS);
    for (long line = first; line < end; line++) {
        long batch = line / size.ROWS, row = line % size.ROWS;
        for (long col = 0; col < size.COLS; col += WIDTH) {
            vector_t total = 0;
#pragma nounroll
            for (int split = 0; split < splits; split++)
                total += read_sums(sums + AT(sums, batch * splits + split, row, col), 1, size.COLS - col);
            if (activation != ACTIVATION_NONE)
                total = activate_vector(activation, total);
            write_out(out + AT(out, batch, row, col), out_col, size.COLS - col, total);
        }
    }
}
