/* Picks the recipe for a gemm, and cuts the gemm into blocks that each fit a slice and the device's memory. */
#include "plan/blocks.h"

#include <math.h>

#include "base/arith.h"

/* Kernels may hold an extent in an int. */
enum { MAX_BLOCK_EXTENT = 1 << 30 };

enum { NAIVE_MAX_FLOPS = 1 << 24 };

#define PASS_LAUNCH_S 8e-6

struct blocks {
    const struct target *target;
    const struct gemm *gemm;
    int recipe;
    double total_s;
    struct grid grid;
};

static void move_to(struct matrix *matrix, int64_t batch, int64_t row, int64_t col)
{
    matrix->offset += batch * matrix->batch_stride + row * matrix->row_stride + col * matrix->col_stride;
}

static struct gemm gemm_in_box(const struct gemm *gemm, struct box box)
{
    const struct interval batch = box.along[DIMENSION_BATCH], m = box.along[DIMENSION_M], n = box.along[DIMENSION_N],
                          k = box.along[DIMENSION_K];
    struct gemm block = *gemm;
    block.batch = batch.end - batch.first;
    block.m = m.end - m.first;
    block.n = n.end - n.first;
    block.k = k.end - k.first;
    move_to(&block.a, batch.first, m.first, k.first);
    move_to(&block.b, batch.first, k.first, n.first);
    move_to(&block.c, batch.first, m.first, n.first);
    move_to(&block.out, batch.first, m.first, n.first);
    block.diagonal += m.first - n.first;
    if (k.first > 0) {
        block.c = block.out;
        block.beta = scalar_from_integer(1);
    }
    return block;
}

struct gemm gemm_block(const struct gemm *gemm, const struct grid *grid, int64_t index)
{
    return gemm_in_box(gemm, grid_box(grid, index));
}

/* The time of a block with this recipe, and of them all. */
static double estimate_s(const struct blocks *blocks, int number, double *block_s)
{
    const struct recipe *recipe = recipe_at(number);
    const struct gemm *gemm = blocks->gemm;
    struct gemm first = gemm_block(blocks->gemm, &blocks->grid, 0);
    /* Where a triangle is cut across, some blocks are needed whole and others not at all. */
    bool cuts_triangle = gemm->is_triangle && (first.m < gemm->m || first.n < gemm->n);
    first.is_triangle &= !cuts_triangle;
    *block_s = recipe->estimate_s(recipe, &first, &blocks->target->caps) / blocks->target->speed[number][gemm->dtype];
    return *block_s * (double)grid_tile_count(&blocks->grid) * (cuts_triangle ? gemm_needed_fraction(gemm) : 1);
}

static bool may_serve(const struct target *target, int number, const struct gemm *gemm)
{
    const struct recipe *recipe = recipe_at(number);
    enum family family = gemm->method.work_group[0] ? FAMILY_NAIVE : gemm->method.family;
    if ((gemm->method.batch_recipe && gemm->method.batch_recipe != recipe->kernel.name) ||
        (gemm->activation != ACTIVATION_NONE && !recipe->fuses_activation) ||
        (gemm_has_moduli(gemm) && !recipe->takes_moduli) ||
        ((gemm->a.dtype != gemm->dtype || gemm->b.dtype != gemm->dtype) && !recipe->reads_halves))
        return false;
    return (family == FAMILY_AUTO || family == recipe->kernel.family) &&
           recipe->device_launch == gemm->method.device_launch && target_has_recipe(target, number, gemm->dtype);
}

/* The most that a recipe may use to pack both operands, in the accumulator's type or as three 16-bit terms. The size of
   the request does not bound this, since zero strides can make operands far larger than their blobs. */
static double packed_bytes(const struct gemm *gemm, const struct grid_axis *axes)
{
    double elements = (double)axes[DIMENSION_BATCH].side * (double)axes[DIMENSION_K].side *
                      (double)(axes[DIMENSION_M].side + axes[DIMENSION_N].side);
    return 1.5 * elements * (double)dtype_size(dtype_accumulator(gemm->dtype));
}

struct grid gemm_grid(const struct gemm *gemm)
{
    struct grid grid = {.count = DIMENSION_COUNT};
    const int64_t extents[] = {gemm->batch, gemm->m, gemm->n, gemm->k};
    for (int d = 0; d < DIMENSION_COUNT; d++)
        grid.at[d] = (struct grid_axis){d, extents[d], .side = min_i64(extents[d], MAX_BLOCK_EXTENT)};
    grid.at[DIMENSION_K].is_fixed = gemm_has_moduli(gemm);
    return grid;
}

static struct grid largest_blocks(const struct device_caps *caps, const struct gemm *gemm)
{
    struct grid grid = gemm_grid(gemm);
    double limit_bytes = fmin((double)caps->max_alloc_bytes / 2, caps->shares_host_memory ? 0x1p30 : 0x1p32);
    while (packed_bytes(gemm, grid.at) > limit_bytes) {
        int longest = DIMENSION_BATCH;
        for (int d = DIMENSION_M; d < DIMENSION_COUNT && grid.at[DIMENSION_BATCH].side == 1; d++)
            longest = !grid.at[d].is_fixed && grid.at[d].side > grid.at[longest].side ? d : longest;
        grid_shorten(&grid.at[longest]);
    }
    return grid;
}

static struct verdict judge_by_time(const struct grid *grid, const void *context)
{
    const struct blocks *blocks = context;
    /* A recipe that beat its estimate on the tuner's shape may not on this one, so tuning never lengthens slices. */
    double caution = fmax(1, blocks->target->speed[blocks->recipe][blocks->gemm->dtype]), block_s;
    double total_s = estimate_s(blocks, blocks->recipe, &block_s);
    /* Cutting k reads and writes the result once more, which a recipe's estimate may not show. */
    return (struct verdict){total_s * (1 + 0.03 * log2((double)grid_steps(&grid->at[DIMENSION_K]))),
                            excess_over(block_s * caution, PLAN_MAX_SLICE_S)};
}

/* On a large product the naive kernel is a hundred times slower than a tiled one, whatever estimates and tuning say
   about an untried GPU. So a GPU uses it there only when nothing else can serve. */
static bool is_last_resort(const struct target *target, int number, const struct gemm *gemm)
{
    /* Other families waste such a CPU's SIMD lanes or wait at barriers, and each takes its driver minutes to build. */
    if (caps_lanes_are_items(&target->caps))
        return recipe_at(number)->kernel.family != FAMILY_NAIVE;
    return recipe_at(number)->kernel.family == FAMILY_NAIVE && target->caps.type != DEVICE_TYPE_CPU &&
           gemm_flops(gemm) > NAIVE_MAX_FLOPS;
}

static void choose_recipe(struct blocks *best, bool as_last_resort)
{
    for (int number = 0, count = recipe_count(); number < count; number++) {
        if (is_last_resort(best->target, number, best->gemm) != as_last_resort ||
            !may_serve(best->target, number, best->gemm))
            continue;
        double total_s = estimate_s(best, number, &(double){0});
        best->recipe = total_s < best->total_s ? number : best->recipe;
        best->total_s = fmin(total_s, best->total_s);
    }
}

static bool choose_blocks(const struct target *target, const struct gemm *gemm, struct blocks *best, struct error *err)
{
    *best = (struct blocks){target, gemm, .total_s = INFINITY, .grid = largest_blocks(&target->caps, gemm)};
    choose_recipe(best, false);
    if (isinf(best->total_s))
        choose_recipe(best, true);
    if (isinf(best->total_s))
        return error_set(err, ERROR_UNSUPPORTED, "kernel=%s cannot do this %s product%s%s on %s",
                         family_name(gemm->method.family), dtype_name(gemm->dtype),
                         gemm->method.precision == PRECISION_IEEE ? " with precision=ieee" : "",
                         gemm->method.device_launch ? " with launch=device" : "", target->caps.name);
    grid_shrink(&best->grid, judge_by_time, best);
    best->total_s = estimate_s(best, best->recipe, &(double){0});
    return true;
}

static void emit_blocks(struct builder *builder, const struct blocks *blocks, int64_t count)
{
    struct plan *plan = &builder->solution->plan;
    const struct recipe *recipe = recipe_at(blocks->recipe);
    int first_program = plan->program_count, mark = plan->scratch_taken;
    double mean_s = blocks->total_s / (double)count / gemm_needed_fraction(blocks->gemm);
    plan->ways |= (unsigned)(count > 1) << WAY_BLOCKS;
    for (int64_t index = 0; index < count; index++) {
        struct gemm block = gemm_block(blocks->gemm, &blocks->grid, index);
        if (!gemm_is_needed(&block))
            continue;
        /* Each block gets a slice, even if tuned times say that several fit: see `caution` in judge_by_time(). */
        if (index > 0)
            plan->slice_pending = true;
        builder_spend(builder, mean_s * gemm_needed_fraction(&block));
        recipe->emit(recipe, &block, &builder->target->caps, plan);
        plan_free_scratch_since(plan, mark);
    }
    struct gemm first = gemm_block(blocks->gemm, &blocks->grid, 0);
    solution_note_use(builder->solution, &(struct kernel_use){&recipe->kernel, first.dtype, gemm_variant(&first), first,
                                                              first_program, plan->program_count});
    solution_report(builder->solution, &recipe->kernel);
    builder->solution->is_device_launched = recipe->device_launch;
}

/* The estimate; or INFINITY if no element is needed, no recipe serves, or the blocks would cut k. */
static double uncut_sum_s(const struct target *target, const struct gemm *gemm)
{
    struct blocks blocks;
    bool is_chosen = gemm_is_needed(gemm) && choose_blocks(target, gemm, &blocks, &(struct error){0});
    return is_chosen && blocks.grid.at[DIMENSION_K].side >= gemm->k ? blocks.total_s : INFINITY;
}

bool gemm_fuses_activation(const struct builder *builder, const struct gemm *gemm)
{
    struct gemm linear = *gemm;
    linear.activation = ACTIVATION_NONE;
    struct blocks apart;
    if (builder->target->keeps_activations_apart ||
        !choose_blocks(builder->target, &linear, &apart, &(struct error){0}))
        return false;
    /* A separate pass costs three transfers: the sums are written, read back and written again. */
    double pass_bytes = 3 * (double)gemm->batch * (double)gemm->m * (double)gemm->n *
                        (double)dtype_size(dtype_accumulator(gemm->dtype));
    return uncut_sum_s(builder->target, gemm) <=
           apart.total_s + PASS_LAUNCH_S + pass_bytes / caps_memory_bytes_per_s(&builder->target->caps);
}

bool gemm_cuts_sum(const struct builder *builder, const struct gemm *gemm)
{
    return isinf(uncut_sum_s(builder->target, gemm));
}

/* A triangle may have a few tiles more than fill whole waves of a GPU's compute units. Its top rows, the tip, are then
   better done apart, by a recipe that splits k. Returns whether that gains, and if so the tip and the rest. */
static bool cut_off_tip(const struct blocks *whole, struct gemm best[2])
{
    enum { TIP_STEP = 128, MOST_TIP_ROWS = 1024, MOST_WAVES = 16 };
    const double LEAST_S = 150e-6, MOST_TIME = 0.98;
    const struct gemm *gemm = whole->gemm;
    const struct device_caps *caps = &whole->target->caps;
    /* The search takes a millisecond. It gains little on a product that is quick, has many waves, or is tall. */
    if (!gemm->is_triangle || caps->type == DEVICE_TYPE_CPU || whole->total_s < LEAST_S || gemm->m > 2 * gemm->n ||
        gemm_count_tiles(gemm, TIP_STEP, TIP_STEP) > (int64_t)MOST_WAVES * caps->compute_units)
        return false;
    double enough_s = MOST_TIME * whole->total_s, least_s = enough_s;
    for (int64_t rows = TIP_STEP; rows <= min_i64(MOST_TIP_ROWS, gemm->m / 2); rows += TIP_STEP) {
        const struct interval batch = {0, gemm->batch}, cols = {0, min_i64(gemm->n, rows + gemm->diagonal)};
        const struct gemm parts[] = {
            gemm_in_box(gemm, (struct box){{batch, {0, rows}, cols, {0, gemm->k}}}),
            gemm_in_box(gemm, (struct box){{batch, {rows, gemm->m}, {0, gemm->n}, {0, gemm->k}}})};
        double total_s = uncut_sum_s(whole->target, &parts[0]) + uncut_sum_s(whole->target, &parts[1]);
        if (total_s < least_s)
            least_s = total_s, best[0] = parts[0], best[1] = parts[1];
    }
    return least_s < enough_s;
}

bool build_by_recipe(struct builder *builder, const struct gemm *gemm, struct error *err)
{
    struct blocks blocks;
    struct gemm parts[2] = {0};
    if (!choose_blocks(builder->target, gemm, &blocks, err))
        return false;
    if (cut_off_tip(&blocks, parts))
        return build_by_recipe(builder, &parts[0], err) && build_by_recipe(builder, &parts[1], err);
    int64_t count = grid_tile_count(&blocks.grid);
    if (builder->is_dry)
        builder_spend(builder, blocks.total_s);
    else if (count > PLAN_MAX_SLICES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the product would take about %.3g s in %.3g slices; the limit is %d slices", blocks.total_s,
                         (double)count, PLAN_MAX_SLICES);
    else
        emit_blocks(builder, &blocks, count);
    return true;
}
