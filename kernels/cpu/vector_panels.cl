// The gemm for a b that was packed into panels beforehand, as a stored matrix is. A work-group packs a block of a,
// which stays in its core's L2 cache, and streams the panels past it. Panels keep b's own narrow type, because with few
// rows of a the product is bound by memory bandwidth.
#define PANEL_SPACE global
#define HOLDS_PANEL
#define STEP_DEPTH (MULTIPLIER == BY_AMX ? 16 : 8)
#define USES_TILES
#include "cpu/vector_pack.clh"

#if WORD_DEPTH > 1
#define PANEL_TYPE run_t
#elif B_DTYPE == F16 || B_DTYPE == BF16
#define PANEL_TYPE LANES_OF(ushort)
#else
#define PANEL_TYPE vector_t
#endif
#include "cpu/vector_tile.clh"

INLINE vector_t read_panel(global const PANEL_TYPE *at)
{
#if WORD_DEPTH > 1
    return words_of(*at);
#elif B_DTYPE == F16
    return widen_f16(*at);
#elif B_DTYPE == BF16
    return widen_bf16(*at);
#else
    return *at;
#endif
}

// The inverse of read_panel(). It is exact, since the words were widened from b's type.
INLINE void write_panel(global PANEL_TYPE *at, vector_t words)
{
#if MULTIPLIER == BY_PAIRS
    *at = __builtin_convertvector(__builtin_astype(words, pairs_t), run_t);
#elif WORD_DEPTH > 1
    *at = __builtin_astype(words, run_t);
#elif B_DTYPE == F16
    *at = narrow_halves(F16, words);
#elif B_DTYPE == BF16
    *at = LANES_OF(convert_ushort)(LANES_OF(as_uint)(words) >> 16);
#else
    *at = words;
#endif
}

// The index, in vectors, of row `k` of the panel that begins at `col`. Both must be on a block's boundary.
INLINE long place_in_panels(int4 size, long batch, long k, long col)
{
    long panel = batch * divide_up(size.COLS, TILE_COLS) + col / TILE_COLS;
    return (panel * panel_rows(size.DEPTH) + k / WORD_DEPTH) * TILE_VECTORS;
}

#define FILL_DEPTH (32 * WORD_DEPTH)

OUT_OF_LINE void fill_panels(source_t b, global PANEL_TYPE *to, long panel_stride, local vector_t *workspace)
{
    b.dtype = B_DTYPE;
    b.is_b = true;
    target_t panels = pack_panels(b, workspace);
    for (int col = 0; col < b.cols; col += TILE_COLS, to += panel_stride, panels.vectors += panels.stride_vectors)
#pragma nounroll
        for (int i = 0; i < panels.stride_vectors; i++)
            write_panel(to + i, col + i % TILE_VECTORS * WIDTH < b.cols ? panels.vectors[i] : 0);
}

// Each work-item packs FILL_PANELS panels of one matrix.
VECTOR_KERNEL void vector_fill_panels(long first, long end, MATRIX_PARAMS(const b_t, b), global PANEL_TYPE *panels,
                                      int4 size)
{
    local vector_t workspace[FILL_DEPTH / WORD_DEPTH * FILL_PANELS * TILE_VECTORS];
    long col = (first + get_global_id(0)) * FILL_PANELS * TILE_COLS, batch = get_global_id(1);
    int cols = min((long)FILL_PANELS * TILE_COLS, size.COLS - col);
    for (long k = 0; k < size.DEPTH; k += FILL_DEPTH) {
        source_t block = {(global const char *)(b + AT(b, batch, k, col)), b_row, b_col,
                          min((long)FILL_DEPTH, size.DEPTH - k), cols};
        fill_panels(block, panels + place_in_panels(size, batch, k, col), place_in_panels(size, 0, 0, TILE_COLS),
                    workspace + get_local_id(0));
    }
}

// The micro-kernel is compiled once for each multiple of this many rows.
#define ROW_GRAIN (TILE_ROWS / (MULTIPLIER == BY_AMX ? 2 : 3))

// A core gets more bandwidth from several streams than from one, so the next panel is prefetched in interleaved parts.
#define STREAMS 4

INLINE prefetcher_t plan_prefetcher(int size_bytes, int steps)
{
    int stream_lines = divide_up(size_bytes, STREAMS * LINE_BYTES);
    return (prefetcher_t){.run_stride_bytes = LINE_BYTES,
                          .line_stride_bytes = stream_lines * LINE_BYTES,
                          .run_bytes = STREAMS * stream_lines * LINE_BYTES,
                          .lines_left = STREAMS * stream_lines,
                          .lines_per_step = divide_up(STREAMS * stream_lines, steps)};
}

// A single row is bound by memory bandwidth, which is highest when several panels are read side by side. The order of
// each sum is the same as in a tile, so the bits are too.
#define PANELS_ABREAST 4
#define ABREAST_BYTES_AHEAD 2048

INLINE void multiply_row_abreast(const product_t *p, const block_t *block, int col, local const REAL *a,
                                 global const PANEL_TYPE *panel, long panel_stride)
{
    vector_t sums[PANELS_ABREAST * TILE_VECTORS], spilled[PANELS_ABREAST * TILE_VECTORS];
#pragma unroll
    for (int i = 0; i < PANELS_ABREAST * TILE_VECTORS; i++)
        sums[i] = IS_B_BIASED ? a[START_LANE] : 0;
#pragma nounroll
    for (int left = panel_rows(block->depth); left > 0; left--, a++, panel += TILE_VECTORS)
#pragma unroll
        for (int i = 0; i < PANELS_ABREAST * TILE_VECTORS; i++) {
            global const PANEL_TYPE *words = panel + i / TILE_VECTORS * panel_stride + i % TILE_VECTORS;
            if (i % TILE_VECTORS * sizeof *words % LINE_BYTES == 0)
                PREFETCH_L2((global const char *)words + ABREAST_BYTES_AHEAD);
            sums[i] = add_word_products(sums[i], *a, read_panel(words));
        }
#pragma unroll
    for (int i = 0; i < PANELS_ABREAST * TILE_VECTORS; i++)
        spilled[i] = to_accumulator(sums[i]);
#pragma nounroll
    for (int i = 0; i < PANELS_ABREAST * TILE_VECTORS; i++)
        write_results(p, block, 0, col + i * WIDTH, WIDTH, spilled[i]);
}

// The sample is the first element of each word, in the first columns of the first and last panels.
INLINE bool panels_look_like_selection(const product_t *p, const block_t *block)
{
    return looks_like_selection(p->b + place_in_panels(p->size, block->batch * p->b_batch, 0, 0) * LANES * WORD_DEPTH,
                                place_in_panels(p->size, 0, 0, p->size.COLS - 1) * LANES * WORD_DEPTH,
                                TILE_COLS * WORD_DEPTH, panel_rows(p->size.DEPTH));
}

// p->b points to the panels. Its batch stride is 1 if each product has its own, and 0 if they are shared.
INLINE int multiply_block(const product_t *p, const block_t *block, local vector_t *workspace)
{
    pack_strip(block_of_a(p, block), workspace);

    global const PANEL_TYPE *panel =
        (global const PANEL_TYPE *)p->b + place_in_panels(p->size, block->batch * p->b_batch, block->k, block->col);
    long panel_stride = place_in_panels(p->size, 0, 0, TILE_COLS);
    int depth = panel_rows(block->depth);
    int steps = divide_up(block->rows, TILE_ROWS) * divide_up(depth, STEP_DEPTH);
    prefetcher_t next_panel = plan_prefetcher(depth * TILE_VECTORS * sizeof *panel, steps);
    bool may_select = a_looks_like_selection(p, block) || panels_look_like_selection(p, block);
    begin_tiles();
    int col = block->done;
    panel += col / TILE_COLS * panel_stride;
    do {
#if MULTIPLIER != BY_AMX
        if (block->rows == 1 && !may_select && col + PANELS_ABREAST * TILE_COLS <= block->cols) {
            multiply_row_abreast(p, block, col, (local const REAL *)workspace, panel, panel_stride);
            col += PANELS_ABREAST * TILE_COLS;
            panel += PANELS_ABREAST * panel_stride;
            continue;
        }
#endif
        // After the last panel, prefetch the first panel's next block of k.
        long to_next =
            col + TILE_COLS < block->cols ? panel_stride : depth * TILE_VECTORS - col / TILE_COLS * panel_stride;
        prefetcher_t ahead = next_panel;
        ahead.run = (global const char *)(panel + to_next);
        tile_t tile = first_tile(p, block, 0, col, workspace, panel, may_select);
        for (int row = 0; row < block->rows; row += TILE_ROWS) {
            int rows = block->rows - row;
            if (rows > TILE_ROWS - ROW_GRAIN)
                compute_tile(p, block, row, col, tile, TILE_ROWS, TILE_VECTORS, &ahead);
#if TILE_ROWS > 2 * ROW_GRAIN
            else if (rows > ROW_GRAIN)
                compute_tile(p, block, row, col, tile, 2 * ROW_GRAIN, TILE_VECTORS, &ahead);
#endif
            else
                compute_tile(p, block, row, col, tile, ROW_GRAIN, TILE_VECTORS, &ahead);
            tile.a += TILE_ROWS * STRIP_ROW_LANES;
            tile.sums += TILE_ROWS * tile.sums_row;
        }
        col += TILE_COLS;
        panel += panel_stride;
    } while (col < block->cols && !must_pause(p));
    end_tiles();
    return col < block->cols ? col : 0;
}

DEFINE_VECTOR_KERNEL(vector_panels)
