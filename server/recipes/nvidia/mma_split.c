/* Plans kernels/nvidia/mma_split.cl: f32 through mma.sync, each operand split into two f16 terms. */
#include <math.h>

#include "base/arith.h"
#include "recipes/nvidia/mma.h"
#include "recipes/nvidia/split.h"

static const double EFFICIENCY = 0.62; /* of the matrix units' peak, in each of three products */

static struct tiling tiling_of(const struct device_caps *caps)
{
    return (struct tiling){.path = "kernels/nvidia/mma_split.cl",
                           .kernel = "multiply_split",
                           .tile_m = 128,
                           .tile_n = 64,
                           .tile_k = SLAB_K / 2,
                           .items = 128,
                           .registers = 256,
                           .local_bytes = 36 * 1024,
                           .flops_per_s = mma_half_flops_per_s(caps) * EFFICIENCY / 3,
                           .step_s = 0.3e-6,
                           .tile_s = 2e-6,
                           .keeps_k_whole = true};
}

static bool supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype)
{
    (void)kernel, (void)dtype;
    return caps->nvidia_capability >= 80;
}

static double estimate_s(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps)
{
    (void)recipe;
    if (!split_is_allowed(gemm))
        return INFINITY;
    struct tiling tiling = tiling_of(caps);
    return split_estimate_s(gemm, caps) + tiling_schedule(&tiling, gemm, caps).estimate_s;
}

static void emit(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                 struct plan *plan)
{
    (void)recipe;
    struct tiling tiling = tiling_of(caps);
    struct gemm split = split_operands(gemm, 1, plan);
    struct launch *launch = tiling_launch(&tiling, &split, caps, "", plan);
    launch_buffer(launch, plan_status_buffer(plan));
}

/* The self-tests: several tiles with edges, over several blocks; unaligned operands and result. */
static const struct recipe recipes[] = {
    {RECIPE("mma-split-128x64", FAMILY_TENSOR, DTYPE_BIT(DTYPE_F32), supports), .fuses_activation = true,
     .self_tests = {{2, 136, 72, 424}, {2, 131, 67, 139}}, .tuning_shape = {1, 4096, 4096, 4096}},
};

const struct recipe_list mma_split_recipes = {recipes, COUNT_OF(recipes)};
