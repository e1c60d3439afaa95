/* Plans kernels/wgmma.cl: f16, bf16 and precision=tf32 on Hopper's matrix units. */
#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "gemm/families/realign.h"
#include "gemm/families/split_k.h"
#include "gemm/families/wgmma_grid.h"

enum {
    LINE_BYTES = 128, /* a stage's depth */
    ALIGNMENT_BYTES = 16,
    MAP_BYTES = 128
};

/* The copy engine needs lines of neighbouring elements, each beginning on 16 bytes, at rising addresses.
   wgmma reads only 16-bit operands across k. */
static bool is_readable(const struct gemm *gemm, const struct lines *lines)
{
    const struct matrix *matrix = &lines->matrix;
    int64_t multiple = ALIGNMENT_BYTES / (int64_t)dtype_size(gemm->dtype);
    int64_t line_stride = matrix->col_stride == 1 ? matrix->row_stride : matrix->col_stride;
    return (matrix->col_stride == 1 || (matrix->row_stride == 1 && gemm->dtype != DTYPE_F32)) && line_stride > 0 &&
           matrix->batch_stride >= 0 && (matrix->offset | matrix->batch_stride | line_stride) % multiple == 0;
}

static struct wgmma_grid choose_grid(const struct recipe *recipe, const struct gemm *gemm,
                                     const struct device_caps *caps)
{
    int64_t step_k = LINE_BYTES / (int64_t)dtype_size(gemm->dtype);
    struct wgmma_pace pace = {.part_multiple = step_k, .step_k = step_k, .products = 1};
    return wgmma_choose_grid(gemm, recipe->params, &pace, caps);
}

static double estimate_s(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps)
{
    enum precision precision = gemm->method.precision;
    if (precision == PRECISION_IEEE || (gemm->dtype == DTYPE_F32 && precision != PRECISION_TF32))
        return INFINITY;
    double total_s = choose_grid(recipe, gemm, caps).estimate_s;
    const struct lines operands[] = {lines_of_a(gemm), lines_of_b(gemm)};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        if (!is_readable(gemm, &operands[i]))
            total_s += realign_estimate_s(gemm, &operands[i], caps);
    return total_s;
}

/* The operand as the copy engine will read it. */
static struct matrix prepare(const struct gemm *gemm, struct lines lines, struct plan *plan)
{
    return is_readable(gemm, &lines) ? lines.matrix : realign(gemm, &lines, plan).matrix;
}

static bool is_across(const struct matrix *source)
{
    return source->col_stride != 1;
}

/* SOURCE_PARAMS in the kernel. */
static void launch_source(struct launch *launch, const struct matrix *source)
{
    launch_buffer(launch, source->buffer);
    launch_long(launch, source->offset);
    launch_long(launch, source->batch_stride);
    launch_long(launch, is_across(source) ? source->col_stride : source->row_stride);
}

static void emit(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                 struct plan *plan)
{
    struct wgmma_grid grid = choose_grid(recipe, gemm, caps);
    struct matrix a = prepare(gemm, lines_of_a(gemm), plan);
    struct matrix b = prepare(gemm, lines_of_b(gemm), plan);
    struct gemm partial = split_k_begin(gemm, grid.parts, plan);

    char options[32];
    (void)snprintf(options, sizeof options, " -DA_ACROSS=%d -DB_ACROSS=%d", is_across(&a), is_across(&b));
    struct launch *launch =
        wgmma_launch_begin("kernels/wgmma.cl", "multiply_tiles", options, &partial, recipe->params, plan);
    launch_source(launch, &a);
    launch_source(launch, &b);
    launch_buffer(launch, plan_scratch(plan, grid.groups * 2 * MAP_BYTES));
    if (gemm->dtype == DTYPE_F32)
        launch_buffer(launch, BUFFER_STATUS);
    wgmma_launch_end(launch, &partial, &grid);
    split_k_finish(gemm, &partial, grid.parts, caps, plan);
}

/* The proofs: several tiles with edges, and more than a lap of the ring; operands that must be realigned, with an
   unaligned result; a cut along k; and more tiles than groups, so that some are written during the next. */
#define RECIPE(rows, cols, tuning_m, tuning_n)                                                                         \
    {                                                                                                                  \
        .name = "wgmma-" #rows "x" #cols, .family = FAMILY_TENSOR,                                                     \
        .dtypes = DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32),                                 \
        .params = &(const struct wgmma_tile){rows, cols}, .supports = wgmma_supports, .estimate_s = estimate_s,        \
        .emit = emit,                                                                                                  \
        .proofs = {{2, (rows) + 8, (cols) + 8, 328}, {2, 131, 67, 75}, {1, 72, 72, 8200}, {150, 8, (cols) + 8, 136}},  \
        .tuning_shape = {1, tuning_m, tuning_n, 4096},                                                                 \
    }

static const struct recipe recipes[] = {
    RECIPE(128, 256, 4096, 4096), RECIPE(128, 192, 2048, 1536), RECIPE(128, 128, 2048, 1024),
    RECIPE(128, 64, 1024, 1024),  RECIPE(64, 128, 1024, 1024),  RECIPE(64, 64, 1024, 512),
};

const struct recipe_list wgmma_recipes = {recipes, COUNT_OF(recipes)};
