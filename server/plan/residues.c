/* Plans kernels/residues/, and chooses between that and a recipe. */
#include "base/arith.h"
#include "plan/blocks.h"
#include "recipes/portable/tiling.h"

enum { LINE_MULTIPLE = 16 }; /* so that the products write whole vectors */

/* Thinner products never gain, and more blocks would be slow to plan. */
enum { LEAST_EXTENT = 64, SAMPLED_BLOCKS = 4, MOST_BLOCKS = 1024 };

/* Where partial sums stay small, multiply-adds err less than their terms suggest, by up to the square root of k. Over a
   longer k than this, that would beat residues. */
enum { CANCELLING_MIN_K = 1024 };

static const double LEAST_GAIN = 1.1;                       /* since a job may have to run twice */
static const double LAUNCH_S = 8e-6, PASS_EFFICIENCY = 0.6; /* fitted to an H200's times */

/* Enough moduli for any integers of the type, or for floats of 58 bits: see kernels/residues/lines.clh. */
static int64_t count_planes(enum dtype dtype)
{
    return dtype == DTYPE_I32 ? 10 : dtype == DTYPE_I64 ? 19 : dtype == DTYPE_F64 ? 15 : 32;
}

static int64_t line_bytes(const struct gemm *gemm)
{
    return RESIDUE_HEADER_BYTES +
           (count_planes(gemm->dtype) + !dtype_is_integer(gemm->dtype)) * round_up(gemm->k, RESIDUE_STEP_K);
}

/* Each item is a work-group that moves so many bytes. */
static struct sweep begin_pass(const struct builder *builder, const struct gemm *gemm, const char *kernel,
                               int64_t groups, int64_t group_bytes)
{
    const struct device_caps *caps = &builder->target->caps;
    int program = plan_program(&builder->solution->plan, "kernels/residues/residues.cl",
                               "-DDTYPE=%d -DPLANES=%d -DACTIVATION=%d%s", gemm->dtype, (int)count_planes(gemm->dtype),
                               gemm->activation, caps->type == DEVICE_TYPE_CPU ? "" : " -DGPU");
    double group_s = (double)group_bytes / (PASS_EFFICIENCY * caps_memory_bytes_per_s(caps));
    return (struct sweep){program, kernel, groups, 0, RESIDUE_ITEMS, 1, group_s, .launch_s = LAUNCH_S};
}

/* Returns the planes, as a batch of count x k. */
static struct matrix convert_lines(struct builder *builder, const struct gemm *gemm, struct lines lines, bool is_kept)
{
    struct plan *plan = &builder->solution->plan;
    int64_t count = round_up(lines.count, LINE_MULTIPLE), pitch = line_bytes(gemm);
    lines.matrix.is_stored &= is_kept;
    struct place copy = {.buffer = NO_BUFFER};
    if (!builder->is_dry)
        copy.buffer = plan_derive_matrix(plan, &lines.matrix, (struct derived_shape){1, lines.count, .cols = gemm->k},
                                         count * pitch, "residues");
    struct sweep sweep = begin_pass(builder, gemm, "convert_lines", divide_up(lines.count, RESIDUE_LINES),
                                    RESIDUE_LINES * (pitch + 2 * gemm->k * (int64_t)dtype_size(gemm->dtype)));
    sweep.step_rows = RESIDUE_LINES;
    builder->filling = lines.matrix.is_stored ? &copy : NULL;
    BUILD_SWEEP(builder, &sweep, MATRIX_ARGS(lines.matrix), ARG_BUFFER(copy.buffer), ARG_LONG(pitch),
                ARG_INT(lines.count), ARG_INT(gemm->k), ARG_INT(lines.matrix.conj));
    builder->filling = NULL;
    struct matrix planes = matrix_row_major(copy.buffer, DTYPE_I8, round_up(gemm->k, RESIDUE_STEP_K), pitch);
    planes.offset = RESIDUE_HEADER_BYTES;
    return planes;
}

/* Passes PASS_PARAMS. */
static void build_pass(struct builder *builder, const struct gemm *gemm, const struct gemm *products,
                       struct sweep sweep)
{
    int status = plan_status_buffer(&builder->solution->plan);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch_gemm(launch, gemm);
        LAUNCH_ARGS(launch, ARG_BUFFER(products->c.buffer), ARG_BUFFER(status), ARG_BUFFER(products->a.buffer),
                    ARG_BUFFER(products->b.buffer), ARG_LONG(products->a.row_stride), ARG_BUFFER(products->out.buffer),
                    ARG_LONG(products->out.row_stride), ARG_INT(gemm->k > CANCELLING_MIN_K && !gemm->cancels));
    }
}

static bool build_block(struct builder *builder, const struct gemm *gemm, bool keeps_copies, struct error *err)
{
    struct plan *plan = &builder->solution->plan;
    int mark = plan->scratch_taken;
    int64_t planes = count_planes(gemm->dtype), cols = round_up(gemm->n, RESIDUE_TILE_N);
    struct lines a = lines_of_a(gemm), b = lines_of_b(gemm);
    struct gemm products = {DTYPE_I8, planes, gemm->m, .alpha = scalar_from_integer(1)};
    products.n = round_up(gemm->n, LINE_MULTIPLE);
    products.k = round_up(gemm->k, RESIDUE_STEP_K);
    products.is_triangle = gemm->is_triangle;
    products.diagonal = gemm->diagonal;
    products.a = convert_lines(builder, gemm, a, keeps_copies);
    products.b = matrix_transposed(gemm_is_gram(gemm) ? products.a : convert_lines(builder, gemm, b, keeps_copies));
    products.c = (struct matrix){plan_scratch(plan, RESIDUE_TABLE_BYTES), DTYPE_I32, .batch_stride = 1};
    products.out = matrix_row_major(plan_scratch(plan, planes * gemm->m * cols), DTYPE_U8, gemm->m * cols, cols);
    builder_use(builder, &residues_kernel, gemm->dtype, gemm->activation);
    build_pass(builder, gemm, &products, begin_pass(builder, gemm, "choose_moduli", 1, 0));

    if (!dtype_is_integer(gemm->dtype)) {
        struct gemm floors = products;
        floors.batch = 1;
        floors.a.offset = floors.b.offset = products.a.offset + planes * products.a.batch_stride;
        floors.c.offset = planes;
        if (!build_by_recipe(builder, &floors, err))
            return false;
        int64_t groups = divide_up(gemm->m, RESIDUE_FLOOR_ROWS) * divide_up(gemm->n, RESIDUE_ITEMS);
        build_pass(builder, gemm, &products, begin_pass(builder, gemm, "check_floors", groups, 0));
    }
    if (!build_by_recipe(builder, &products, err))
        return false;
    int64_t tiles = divide_up(gemm->m, RESIDUE_TILE_M) * (cols / RESIDUE_TILE_N);
    int64_t tile_bytes = (planes + (int64_t)dtype_size(gemm->dtype)) * RESIDUE_TILE_M * RESIDUE_TILE_N;
    build_pass(builder, gemm, &products, begin_pass(builder, gemm, "combine", tiles, tile_bytes));
    plan_free_scratch_since(plan, mark);
    return true;
}

struct limit {
    const struct gemm *gemm;
    double buffer_bytes;
};

/* The cost is in elements moved: each block converts its lines, and writes its part of out. */
static struct verdict judge_by_size(const struct grid *grid, const void *context)
{
    const struct limit *limit = context;
    struct gemm block = gemm_block(limit->gemm, grid, 0);
    double m = (double)(block.m + LINE_MULTIPLE), n = (double)(block.n + LINE_MULTIPLE), most = limit->buffer_bytes;
    double pitch = (double)line_bytes(&block), sums = m * (n + RESIDUE_TILE_N) * (double)count_planes(block.dtype);
    return (struct verdict){(double)grid_tile_count(grid) * ((m + n) * (double)block.k + m * n),
                            excess_over(m * pitch, most) + excess_over(n * pitch, most) + excess_over(sums, most)};
}

static struct grid choose_grid(const struct gemm *gemm, const struct device_caps *caps)
{
    struct grid grid = gemm_grid(gemm);
    grid.at[DIMENSION_BATCH].side = 1;
    while (grid.at[DIMENSION_K].side > RESIDUE_MAX_K)
        grid_shorten(&grid.at[DIMENSION_K]);
    int64_t buffer_bytes = min_i64(min_i64(caps->max_alloc_bytes, caps_usable_bytes(caps) / 16), 1LL << 33);
    grid_shrink(&grid, judge_by_size, &(struct limit){gemm, (double)buffer_bytes});
    return grid;
}

bool build_by_residues(struct builder *builder, const struct gemm *gemm, struct error *err)
{
    const struct device_caps *caps = &builder->target->caps;
    struct lines a = lines_of_a(gemm), b = lines_of_b(gemm);
    double stored_lines = (double)a.matrix.is_stored * (double)a.matrices * (double)a.count +
                          (double)b.matrix.is_stored * (double)b.matrices * (double)b.count;
    /* The planes of stored matrices are kept, unless they would crowd the device. */
    bool keeps_copies = stored_lines * (double)line_bytes(gemm) <= (double)caps_usable_bytes(caps) / 4;
    struct grid grid = choose_grid(gemm, caps);
    int64_t count = grid_tile_count(&grid), steps = grid_steps(&grid.at[DIMENSION_K]);
    if (count > MOST_BLOCKS)
        return error_set(err, ERROR_TOO_LARGE, "the product would take over %d blocks of residues", MOST_BLOCKS);
    /* A dry run takes a few blocks for all of many. */
    int64_t built = builder->is_dry && !gemm->is_triangle ? min_i64(count, SAMPLED_BLOCKS) : count;
    double before_s = builder->solution->estimate_s, built_flops = 0;
    for (int64_t index = 0; index < built; index++) {
        struct gemm block = gemm_block(gemm, &grid, index);
        built_flops += gemm_flops(&block);
        block.activation = (index + 1) % steps ? ACTIVATION_NONE : gemm->activation;
        if (gemm_is_needed(&block) && !build_block(builder, &block, keeps_copies, err))
            return false;
    }
    builder->solution->estimate_s += (builder->solution->estimate_s - before_s) * (gemm_flops(gemm) / built_flops - 1);
    builder->solution->reported = &residues_kernel;
    builder->solution->has_shortcut = true;
    return true;
}

static double estimate_s(const struct builder *builder, const struct gemm *gemm,
                         bool (*build)(struct builder *, const struct gemm *, struct error *))
{
    struct builder trial = builder_begin_trial(builder);
    return builder_end_trial(&trial, trial.solution && build(&trial, gemm, &(struct error){0}));
}

static bool residues_gain(const struct builder *builder, const struct gemm *gemm)
{
    return min_i64(min_i64(gemm->m, gemm->n), gemm->k) >= LEAST_EXTENT && gemm->method.precision != PRECISION_IEEE &&
           !gemm->method.is_cautious && method_is_free(&gemm->method) &&
           target_has_kernel(builder->target, &residues_kernel, gemm->dtype) &&
           LEAST_GAIN * estimate_s(builder, gemm, build_by_residues) < estimate_s(builder, gemm, build_by_recipe);
}

bool build_gemm(struct builder *builder, const struct gemm *gemm, struct error *err)
{
    return (residues_gain(builder, gemm) ? build_by_residues : build_by_recipe)(builder, gemm, err);
}
