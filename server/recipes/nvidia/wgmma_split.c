/* Plans kernels/nvidia/wgmma_split.cl: f32 and c64 on Hopper's matrix units, each operand split into two f16 terms. */
#include <math.h>

#include "base/arith.h"
#include "recipes/nvidia/split.h"
#include "recipes/nvidia/wgmma_grid.h"

static const double PRODUCTS = 1.7; /* three of half the depth, and the f32 additions */

enum { A_BUNDLE = 8, B_BUNDLE = 1 };

/* A complex product is a real one of twice the rows and columns. The kernel's warps take a's in bundles of eight. */
static struct gemm real_product(const struct gemm *gemm)
{
    struct gemm real = *gemm;
    if (gemm->dtype == DTYPE_C64) {
        real.dtype = real.a.dtype = real.b.dtype = real.out.dtype = DTYPE_F32;
        real.m = 2 * round_up(gemm->m, A_BUNDLE);
        real.n = 2 * gemm->n;
    }
    return real;
}

static struct wgmma_grid choose_grid(const struct recipe *recipe, const struct gemm *gemm,
                                     const struct device_caps *caps)
{
    struct wgmma_pace pace = {.part_multiple = SPLIT_BLOCK_K, .step_k = SPLIT_SLAB_K, .products = PRODUCTS};
    /* Blocks are copied whole, however few of their lines exist. */
    struct gemm real = real_product(gemm);
    real.m = round_up(real.m, SPLIT_BLOCK_LINES);
    real.n = round_up(real.n, SPLIT_BLOCK_LINES);
    return wgmma_choose_grid(&real, recipe->params, &pace, caps);
}

static double estimate_s(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps)
{
    struct gemm real = real_product(gemm);
    if (!split_is_allowed(gemm) || max_i64(real.m, real.n) > INT32_MAX)
        return INFINITY;
    return split_estimate_s(gemm, caps) + choose_grid(recipe, gemm, caps).estimate_s;
}

static void emit(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                 struct plan *plan)
{
    struct wgmma_grid grid = choose_grid(recipe, gemm, caps);
    struct lines a = lines_of_a(gemm);
    struct lines b = lines_of_b(gemm);
    int a_blocks = split_operand(gemm, &a, A_BUNDLE, plan);
    int b_blocks = split_operand(gemm, &b, B_BUNDLE, plan);

    struct launch *launch =
        wgmma_launch_begin("kernels/nvidia/wgmma_split.cl", "multiply_split", "", gemm, recipe->params, plan);
    launch_buffer(launch, a_blocks);
    launch_int(launch, (int32_t)distinct_matrices(gemm, &a));
    launch_buffer(launch, b_blocks);
    launch_int(launch, (int32_t)distinct_matrices(gemm, &b));
    const float signs[] = {gemm->a.conj ? -1 : 1, gemm->b.conj ? -1 : 1};
    launch_value(launch, signs, sizeof signs);
    launch_buffer(launch, plan_status_buffer(plan));
    wgmma_launch_end(launch, gemm, &grid, plan);
}

/* The self-tests: several tiles with edges, and more than a lap of the ring; unaligned operands and result; a cut along
   k; and more tiles than groups. */
#define RECIPE(rows, cols, tuning_m, tuning_n)                                                                         \
    {                                                                                                                  \
        .kernel.name = "wgmma-split-" #rows "x" #cols, RECIPE_KERNEL(FAMILY_TENSOR, wgmma_supports),                   \
        .fuses_activation = true, .kernel.dtypes = DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_C64),                        \
        .params = &(const struct wgmma_tile){rows, cols}, .estimate_s = estimate_s, .emit = emit,                      \
        .self_tests = {{2, (rows) + 8, (cols) + 8, 424},                                                               \
                       {2, 131, 67, 139},                                                                              \
                       {1, 72, 72, 8200},                                                                              \
                       {150, 8, (cols) + 8, 136}},                                                                     \
        .tuning_shape = {1, tuning_m, tuning_n, 4096},                                                                 \
    }

static const struct recipe recipes[] = {
    RECIPE(128, 128, 4096, 4096),
    RECIPE(128, 64, 1024, 1024),
    RECIPE(64, 64, 1024, 512),
};

const struct recipe_list wgmma_split_recipes = {recipes, COUNT_OF(recipes)};
