// Batches of products too small for packing to pay. a is read in place, and b copied a vector of columns at a time.
#include "cpu/vector_share.clh"

// The hardware prefetcher does not see a stream in this access pattern, so later products of the batch are prefetched.
#define PRODUCTS_AHEAD 2

// A tile of SMALL_ROWS rows by one vector. Rows past the edge repeat the last one, and are not stored.
INLINE void multiply_tile(const product_t *p, const block_t *block, source_t a, local const vector_t *b, int row,
                          int col)
{
    global const in_t *rows[SMALL_ROWS];
#pragma unroll
    for (int r = 0; r < SMALL_ROWS; r++) {
        rows[r] = (global const in_t *)address_in(a, min(row + r, a.rows - 1), 0);
        PREFETCH_L1(rows[r] + PRODUCTS_AHEAD * p->a_batch + col);
        PREFETCH_L1(ELEMENT(p, out, block->batch + PRODUCTS_AHEAD, block->row + row + r, block->col + col));
    }
    vector_t sum[SMALL_ROWS] = {0};
#pragma nounroll
    for (long k = 0; k < a.cols; k++)
#pragma unroll
        for (int r = 0; r < SMALL_ROWS; r++)
            sum[r] = add_multiple(sum[r], conjugate_if(a.conjugate, load_as(DTYPE, rows[r], k * a.col_stride)), b[k]);
    if (!writes_plain_sums(p, block)) {
        vector_t spilled[] = {sum[0], sum[1], sum[2], sum[3]};
#pragma nounroll
        for (int r = 0; r < min(SMALL_ROWS, a.rows - row); r++)
            write_results(p, block, row + r, col, block->cols - col, spilled[r]);
        return;
    }
    global sum_t *sums = ELEMENT(p, sums, block->sums_batch, block->row + row, block->col + col);
    UNROLLED_FOR (r, a.rows - row, SMALL_ROWS)
        write_sums(sums + r * p->sums_row, 1, block->cols - col, sum[r]);
}

// A block spans all of k, so it never resumes.
INLINE int multiply_block(const product_t *p, const block_t *block, local vector_t *workspace)
{
    source_t a = block_of_a(p, block), b = block_of_b(p, block);
    for (int col = 0; col < b.cols; col += WIDTH) {
#pragma nounroll
        for (long k = 0; k < b.rows; k++) {
            global const in_t *from = (global const in_t *)address_in(b, k, col);
            PREFETCH_L1(from + PRODUCTS_AHEAD * p->b_batch);
            workspace[k] = conjugate_vector_if(b.conjugate, read_in(from, b.col_stride, b.cols - col));
        }
        for (int row = 0; row < a.rows; row += SMALL_ROWS)
            multiply_tile(p, block, a, workspace, row, col);
    }
    return 0;
}

DEFINE_VECTOR_KERNEL(vector_small)
