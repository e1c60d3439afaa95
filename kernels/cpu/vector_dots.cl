// A GEMV-like kernel for a few rows of a times a column-major b. b is streamed from memory once, unpacked, and each
// result is a vectorized dot product.
#include "cpu/vector_pack.clh"

#define GROUP_COLS (WIDTH < 4 ? WIDTH : 4)
#define GROUPS (WIDTH / GROUP_COLS) // that make one vector of results
#define TALL_ROWS (TILE_ROWS / 2)

// The dot products of `rows` (a constant) rows of a with GROUP_COLS columns of b, partly reduced to one vector a row.
INLINE void multiply_group(target_t a, const int rows, source_t b, long ahead, vector_t folded[][GROUPS], int group)
{
    global const b_t *cols[GROUP_COLS];
#pragma unroll
    for (int j = 0; j < GROUP_COLS; j++)
        cols[j] = (global const b_t *)address_in(b, 0, min(group * GROUP_COLS + j, b.cols - 1));
    vector_t sum[TALL_ROWS][GROUP_COLS] = {0};
    long whole = b.row_stride == 1 ? b.rows / WIDTH * WIDTH : 0;
#pragma nounroll
    for (long k = 0; k < whole; k += WIDTH, a.vectors++)
#pragma unroll
        for (int j = 0; j < GROUP_COLS; j++) {
            PREFETCH_L2(cols[j] + k + ahead);
            vector_t value = read_operand(B_DTYPE, cols[j] + k, 1, WIDTH);
            UNROLLED_FOR (r, rows, TALL_ROWS)
                sum[r][j] = add_product(sum[r][j], a.vectors[r * a.stride_vectors], value);
        }
#pragma nounroll
    for (long k = whole; k < b.rows; k += WIDTH, a.vectors++)
#pragma unroll
        for (int j = 0; j < GROUP_COLS; j++) {
            PREFETCH_L2(cols[j] + k + ahead);
            vector_t value = read_operand(B_DTYPE, cols[j] + k * b.row_stride, b.row_stride, b.rows - k);
            UNROLLED_FOR (r, rows, TALL_ROWS)
                sum[r][j] = add_product(sum[r][j], a.vectors[r * a.stride_vectors], value);
        }
    UNROLLED_FOR (r, rows, TALL_ROWS)
        folded[r][group] = fold(sum[r], GROUP_COLS);
}

INLINE void multiply_by_all_rows(target_t a, int rows, source_t b, vector_t folded[][GROUPS], int group)
{
    // Short columns are consumed faster than a prefetch of the next group could arrive, so look further ahead.
    int cols_ahead = b.rows * sizeof(b_t) < 1024 ? WIDTH : GROUP_COLS;
    for (int row = 0, taken; row < rows; row += taken) {
        long ahead = row == 0 ? cols_ahead * b.col_stride : 0;
        taken = min(TALL_ROWS, 1 << (31 - clz(rows - row)));
#if TALL_ROWS >= 4
        if (taken == 4)
            multiply_group(a, 4, b, ahead, folded + row, group);
#endif
        if (taken == 2)
            multiply_group(a, 2, b, ahead, folded + row, group);
        if (taken == 1)
            multiply_group(a, 1, b, ahead, folded + row, group);
        a.vectors += taken * a.stride_vectors;
    }
}

// a @ conj(b) = conj(conj(a) @ b), so b never has to be conjugated.
INLINE int multiply_block(const product_t *p, const block_t *block, local vector_t *workspace)
{
    // An odd stride keeps the rows in different cache sets.
    target_t strip = {workspace, divide_up(block->depth, WIDTH) | 1, false};
    source_t a = block_of_a(p, block), b = block_of_b(p, block);
    a.conjugate ^= b.conjugate;
    pack(a, strip);

    vector_t folded[THIN_MAX_ROWS][GROUPS];
    for (int col = 0; col < block->cols; col += WIDTH, b.first = address_in(b, 0, WIDTH), b.cols -= WIDTH) {
#pragma nounroll
        for (int group = 0; group < GROUPS; group++) {
            if (group * GROUP_COLS < b.cols)
                multiply_by_all_rows(strip, block->rows, b, folded, group);
            else
                for (int row = 0; row < block->rows; row++)
                    folded[row][group] = 0;
        }
#pragma nounroll
        for (int row = 0; row < block->rows; row++)
            write_results(p, block, row, col, b.cols, conjugate_vector_if(b.conjugate, fold(folded[row], GROUPS)));
    }
    return 0;
}

DEFINE_VECTOR_KERNEL(vector_dots)
