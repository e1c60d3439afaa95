#include "recipes/cpu/vector_build.h"

#include "base/arith.h"

/* The most multiply-adds between two checks for a pause: about 0.1 s even if every one has a subnormal operand. */
enum { MAX_STEP_TERMS = 8 << 20 };

static void choose_tile(struct vector_build *build)
{
    /* 8 x 3 sums, a row of b and an element of a take 28 of the 32 registers of AVX-512 or NEON. */
    build->tile_rows = 8;
    build->tile_vectors = 3;
    if (build->multiplier == BY_AMX) {
        build->tile_rows = 32;
        build->tile_vectors = 2;
    } else if (build->kernel == VECTOR_PANELS) {
        /* Cores divide the work by whole panels, which balances best if their width is a power of two. */
        build->tile_rows = build->vector_bytes == 32 ? 6 : 12;
        build->tile_vectors = 2;
    } else if (build->vector_bytes == 32) {
        /* AVX2 has 16 registers. 4 x 3 uses them all, and vpmaddwd needs one more for its products. */
        build->tile_rows = build->multiplier == BY_PAIRS ? 6 : 4;
        build->tile_vectors = build->multiplier == BY_PAIRS ? 2 : 3;
    }
}

/* This sets the block's depth (kc in BLIS). Deeper blocks store their sums less often, which matters most with AMX. But
   vector_packed's strip should fit L1, and in a small workspace deep blocks are narrow, so a is packed more often. */
static int64_t strip_row_bytes(const struct vector_build *build)
{
    int64_t wanted_bytes = build->multiplier == BY_AMX ? 4096 : 2048;
    if (build->kernel == VECTOR_PACKED && (build->multiplier == BY_AMX || build->workspace_bytes < 512 << 10))
        wanted_bytes = 1024;
    return min_i64(wanted_bytes, build->workspace_bytes / 128);
}

struct vector_build vector_build(enum vector_kernel kernel, int multiplier, enum dtype dtype,
                                 const struct device_caps *caps)
{
    int sum_bytes = (int)dtype_size(dtype_accumulator(dtype));
    struct vector_build build = {
        .kernel = kernel,
        .multiplier = multiplier,
        .vector_bytes = caps->vector_floats >= 16  ? 64
                        : caps->vector_floats >= 8 ? 32
                                                   : 16,
        .parts = dtype_is_complex(dtype) ? 2 : 1,
        .word_depth = multiplier == BY_LANES   ? 1
                      : multiplier == BY_PAIRS ? 2
                                               : sum_bytes / (int)dtype_size(dtype),
    };
    build.width = build.vector_bytes / sum_bytes;
    choose_tile(&build);
    build.strip_rows = build.tile_rows % 3 == 0 ? 3 * build.width : (int)max_i64(build.tile_rows, 64 / sum_bytes);
    /* PoCL reports a core's L2 cache as local memory, and the operands pass through that cache too. */
    int64_t fitting_bytes = min_i64(max_i64(caps->local_mem_bytes / 4 * 3, 256 << 10), 768 << 10);
    build.workspace_bytes =
        (int)min_i64(fitting_bytes, caps->local_mem_bytes) / VECTOR_MIN_WORKSPACE_BYTES * VECTOR_MIN_WORKSPACE_BYTES;
    build.strip_depth = (int)strip_row_bytes(&build) / sum_bytes;
    return build;
}

int64_t vector_tile_cols(const struct vector_build *build)
{
    return (int64_t)build->tile_vectors * build->width;
}

int64_t vector_panel_rows(const struct vector_build *build, int64_t depth)
{
    int64_t grain = build->multiplier == BY_AMX ? build->width : 2;
    return round_up(divide_up(depth, build->word_depth) * build->parts, grain);
}

int64_t vector_panels_bytes(const struct vector_build *build, const struct gemm *gemm)
{
    return vector_panel_rows(build, gemm->k) * build->word_depth * round_up(gemm->n, vector_tile_cols(build)) *
           (int64_t)dtype_size(gemm->b.dtype);
}

/* The size of the fewest equal pieces, each at most `limit` and, but for the last, a multiple of `grain`. */
static int64_t even_piece(int64_t extent, int64_t limit, int64_t grain)
{
    return extent <= limit ? extent : round_up(divide_up(extent, divide_up(extent, limit / grain * grain)), grain);
}

struct gemm_shape vector_block(const struct vector_build *build, struct gemm_shape share)
{
    int64_t width = build->width, tile_cols = vector_tile_cols(build);
    int64_t vectors = build->workspace_bytes / build->vector_bytes, row_vectors = build->strip_depth / width;
    struct gemm_shape block = {1, share.m, share.n, share.k};
    if (build->kernel != VECTOR_DOTS && build->kernel != VECTOR_SMALL)
        block.k = even_piece(share.k, (int64_t)build->strip_depth * build->word_depth, width * build->word_depth);
    switch (build->kernel) {
    case VECTOR_PACKED:
        vectors = (vectors - build->strip_rows * (row_vectors + 1)) / vector_panel_rows(build, block.k);
        block.n = even_piece(share.n, vectors / build->tile_vectors * tile_cols, tile_cols);
        break;
    case VECTOR_PANELS:
        block.m =
            even_piece(share.m, vectors / (row_vectors + 1) / build->tile_rows * build->tile_rows, build->tile_rows);
        break;
    case VECTOR_ROWS:
        vectors = min_i64(vectors - share.m * row_vectors, (64 << 10) / build->vector_bytes) / share.m - 1;
        block.n = even_piece(share.n, vectors * width, tile_cols);
        break;
    case VECTOR_DOTS:
        vectors = min_i64(vectors, (128 << 10) / build->vector_bytes) / share.m - 1;
        block.k = even_piece(share.k, vectors * width, width);
        block.n = even_piece(share.n, MAX_STEP_TERMS / share.m / block.k, width);
        break;
    case VECTOR_SMALL:
        block.m = even_piece(share.m, MAX_STEP_TERMS / share.n / share.k, width);
        break;
    }
    return block;
}
