#include "recipes/cpu/vector_cost.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"

enum { MULTIPLY_LATENCY_CYCLES = 4 };

static double multiply_cycles(const struct vector_build *build, enum dtype dtype)
{
    if (build->multiplier != BY_LANES)
        return build->multiplier == BY_AMX ? 0.16 : build->multiplier == BY_PAIRS ? 0.8 : 0.625;
    if (dtype == DTYPE_I64)
        return 3;
    if (dtype == DTYPE_I32 || (dtype == DTYPE_I8 && build->kernel != VECTOR_PACKED))
        return 2;
    return dtype_is_complex(dtype) ? 1.25 : 0.625;
}

struct vector_model vector_model(const struct vector_build *build, const struct gemm *gemm,
                                 const struct device_caps *caps)
{
    return (struct vector_model){
        .build = build,
        .gemm = gemm,
        .units = caps->compute_units,
        .cycle_s = 1e-6 / caps->clock_mhz,
        .byte_s = caps->compute_units / caps_memory_bytes_per_s(caps),
        .multiply_cycles = multiply_cycles(build, gemm->dtype),
    };
}

/* The cycles to load or store `lines` lines of `length` elements, `stride` apart. */
static double move_cycles(const struct vector_model *model, int64_t lines, int64_t length, int64_t stride)
{
    int64_t ragged = model->build->vector_bytes == 64 ? 0 : length % model->build->width;
    int64_t by_element = stride == 1 ? ragged : length;
    return (double)lines * (double)(3 + 2 * divide_up(length, model->build->width) + 2 * by_element +
                                    20 * divide_up(by_element, model->build->width));
}

static double pack_cycles(const struct vector_model *model, const struct matrix *matrix, int64_t rows, int64_t cols)
{
    if (matrix->row_stride == 1 && matrix->col_stride != 1 && rows > model->build->width / 2)
        return 4 * move_cycles(model, round_up(cols, model->build->width), rows, 1);
    return move_cycles(model, rows, cols, matrix->col_stride);
}

/* The part of one product that is in a share. */
struct part {
    struct gemm_shape size;
    double passes_k, passes_n; /* how many blocks it has along each */
    double vectors;            /* across n */
    double words;              /* along k */
    double write_cycles;       /* to store its results once */
};

/* The cycles to pack a. Each block of columns fetches a again from beyond the L2 cache, and every strip starts cold. */
static double strips_cycles(const struct vector_model *model, const struct part *part)
{
    struct gemm_shape size = part->size;
    int64_t words = divide_up(size.k, model->build->word_depth);
    double fetch_cycles = (double)size.m * (6 * (double)divide_up(words, model->build->width) + 10 * part->passes_k);
    int64_t depth = model->gemm->a.col_stride == 1 ? words : size.k;
    return part->passes_n * (250 * part->passes_k + fetch_cycles + pack_cycles(model, &model->gemm->a, size.m, depth));
}

static double panels_cycles_to_pack(const struct vector_model *model, int64_t depth, int64_t cols)
{
    const struct matrix *b = &model->gemm->b;
    return pack_cycles(model, b, b->row_stride == 1 ? divide_up(depth, model->build->word_depth) : depth, cols);
}

static double packed_cycles(const struct vector_model *model, const struct part *part)
{
    struct gemm_shape size = part->size;
    double multiplies = (double)round_up(size.m, model->build->tile_rows) * part->vectors * part->words;
    return multiplies * model->multiply_cycles + part->passes_k * part->write_cycles + strips_cycles(model, part) +
           panels_cycles_to_pack(model, size.k, size.n);
}

static double panels_cycles(const struct vector_model *model, const struct part *part)
{
    const struct vector_build *build = model->build;
    struct gemm_shape size = part->size;
    bool widens = (int)dtype_size(model->gemm->b.dtype) * build->word_depth * build->width < build->vector_bytes;
    double rows = (double)round_up(size.m, build->tile_rows / (build->multiplier == BY_AMX ? 2 : 3));
    double tiles = (double)divide_up(size.m, build->tile_rows);
    double step_cycles = build->tile_vectors * (rows * model->multiply_cycles + (widens ? 0.5 * tiles : 0));
    return (double)divide_up(size.n, vector_tile_cols(build)) * part->words *
               fmax(step_cycles, MULTIPLY_LATENCY_CYCLES) +
           part->passes_k * part->write_cycles + strips_cycles(model, part);
}

static double rows_cycles(const struct vector_model *model, const struct part *part)
{
    struct gemm_shape size = part->size;
    double multiplies = (double)size.m * part->vectors * (double)size.k;
    double reads = (double)divide_up(size.m, model->build->tile_rows) *
                   move_cycles(model, size.k, size.n, model->gemm->b.col_stride);
    return 1.3 * multiplies * model->multiply_cycles + reads / (model->gemm->b.col_stride == 1 ? 2 : 1) +
           5 * part->passes_k * part->write_cycles +
           part->passes_n * (300 * part->passes_k + pack_cycles(model, &model->gemm->a, size.m, size.k));
}

static double dots_cycles(const struct vector_model *model, const struct part *part)
{
    struct gemm_shape size = part->size;
    int64_t cols = round_up(size.n, 4);
    double multiplies = (double)size.m * (double)cols * (double)divide_up(size.k, model->build->width);
    double reads = (double)divide_up(size.m, 4) * move_cycles(model, cols, size.k, model->gemm->b.row_stride);
    double folds = (double)cols * (double)(10 + 4 * size.m);
    return 1.3 * multiplies * model->multiply_cycles + reads / (model->gemm->b.row_stride == 1 ? 2 : 1) +
           part->passes_k * (400 + 5 * part->write_cycles + folds) +
           pack_cycles(model, &model->gemm->a, size.m, size.k);
}

static double small_cycles(const struct vector_model *model, const struct part *part)
{
    struct gemm_shape size = part->size;
    /* A tile's sums are too few to hide the latency of a multiply-add, and halves of a are converted one by one. */
    double step_cycles = 7 * model->multiply_cycles + (dtype_size(model->gemm->dtype) == 2 ? 8 : 0);
    double tiles = (double)divide_up(size.m, SMALL_ROWS) * part->vectors;
    return 100 + tiles * (25 + step_cycles * (double)size.k) +
           move_cycles(model, size.k, size.n, model->gemm->b.col_stride);
}

/* Time to read part of an operand. Each contiguous run wastes a few cache lines before the prefetcher catches up. */
static double fetch_s(const struct vector_model *model, const struct matrix *matrix, int64_t rows, int64_t cols)
{
    bool by_rows = llabs(matrix->col_stride) <= llabs(matrix->row_stride);
    int64_t runs = by_rows ? rows : cols, run = by_rows ? cols : rows;
    int64_t gap = llabs(by_rows ? matrix->row_stride : matrix->col_stride) - run;
    int64_t size_bytes = (int64_t)dtype_size(matrix->dtype);
    return (double)runs * (double)(run * size_bytes + min_i64(max_i64(gap, 0), 384 / size_bytes) * size_bytes) *
           model->byte_s;
}

double vector_product_s(const struct vector_model *model, struct gemm_shape size)
{
    static double (*const cycles_of[])(const struct vector_model *, const struct part *) = {
        [VECTOR_PACKED] = packed_cycles, [VECTOR_PANELS] = panels_cycles, [VECTOR_ROWS] = rows_cycles,
        [VECTOR_DOTS] = dots_cycles,     [VECTOR_SMALL] = small_cycles,
    };
    const struct vector_build *build = model->build;
    const struct gemm *gemm = model->gemm;
    struct gemm_shape block = vector_block(build, size);
    struct part part = {
        .size = size,
        .passes_k = (double)divide_up(size.k, block.k),
        .passes_n = (double)divide_up(size.n, block.n),
        .vectors = (double)divide_up(size.n, build->width),
        .words = (double)vector_panel_rows(build, size.k) / build->parts,
        .write_cycles = move_cycles(model, size.m, size.n, gemm->out.col_stride),
    };
    double compute_s = cycles_of[build->kernel](model, &part) * model->cycle_s;
    double b_s = build->kernel == VECTOR_PANELS
                     ? (double)size.k * (double)size.n * (double)dtype_size(gemm->b.dtype) * model->byte_s
                     : fetch_s(model, &gemm->b, size.k, size.n);
    /* vector_rows switches rows so often that it gets less bandwidth. */
    b_s *= build->kernel == VECTOR_ROWS ? 1.15 : 1;
    double rest_s = fetch_s(model, &gemm->a, size.m, size.k) +
                    (double)size.m * (double)size.n * (double)dtype_size(gemm->out.dtype) * model->byte_s;
    /* Packing b overlaps with nothing. Otherwise the shorter of memory and arithmetic is partly hidden. */
    double waiting_s = build->kernel == VECTOR_PACKED ? b_s : 0, memory_s = b_s + rest_s - waiting_s;
    return waiting_s + fmax(compute_s, memory_s) + fmin(compute_s, memory_s) / 3;
}

double vector_fill_s(const struct vector_model *model)
{
    const struct gemm *gemm = model->gemm;
    /* Stores cost twice their size, since a cache line is read before it is written. */
    return fetch_s(model, &gemm->b, gemm->k, gemm->n) +
           2 * (double)vector_panels_bytes(model->build, gemm) * model->byte_s +
           2 * panels_cycles_to_pack(model, gemm->k, gemm->n) * model->cycle_s;
}
