/* The tensor family's recipes for NVIDIA compute capability 7.5 and later: kernels/nvidia/mma.cl. */
#include "recipes/nvidia/mma.h"

#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "recipes/nvidia/realign.h"
#include "recipes/nvidia/split.h"
#include "recipes/portable/tiling.h"

enum { CHUNK_BYTES = 16 }; /* what one asynchronous copy moves */

enum { LEAST_TURING_UNITS = 30 }; /* an RTX 2060's */

enum { TWO_PRODUCTS_MIN_K = 2048 }; /* see count_products() */

/* A warp with more sums than this has no registers left for the high and low terms. */
enum { MAX_SPLIT_WARP_SUMS = 64 * 32 };

/* Fitted to an H100's times. Costs are in instructions at the matrix units' peak: one of several products with its f32
   addition, and splitting a value that meets only 16 lines. */
static const double STEP_S = 0.11e-6, LATENCY_S = 0.58e-6, TILE_S = 1.4e-6, PRODUCT_COST = 1.3, SPLIT_COST = 1.8;

/* The kernel's build options of the same names, but for tile_k, which is in bytes so that it serves every type. */
struct mma_geometry {
    int tile_m, tile_n, tile_k_bytes, warp_m, warp_n, teams, stages;
    int registers;              /* the limit for an item */
    double efficiency;          /* of the matrix units' peak, on large products */
    enum generation generation; /* the earliest that it runs on */
};

/* The mma instructions for one real product. Full f32 precision takes three in TF32 (3xTF32). For a long k, where a
   plain f32 sum would be less accurate anyway, one in TF32 and one in bf16 are enough. */
static int count_products(const struct gemm *gemm)
{
    if (gemm->dtype == DTYPE_F32 ? gemm->method.precision == PRECISION_TF32 : gemm->dtype != DTYPE_C64)
        return 1;
    return gemm->k >= TWO_PRODUCTS_MIN_K ? 2 : 3;
}

bool mma_runs_on(enum generation generation, const struct device_caps *caps)
{
    /* The small cards of capability 7.5, such as the GTX 16 series, have no matrix units, and emulate them slowly. */
    if (caps->nvidia_capability == TURING && caps->compute_units < LEAST_TURING_UNITS)
        return false;
    return generation == HOPPER ? caps->nvidia_capability == HOPPER : caps->nvidia_capability >= (int)generation;
}

double mma_half_flops_per_s(const struct device_caps *caps)
{
    /* Multiply-adds in a unit and a clock. The chips with fast f64 are those with wide matrix units. */
    bool has_fast_f64 = 4 * caps_rate_per_s(caps, RATE_F64) >= caps_rate_per_s(caps, RATE_F32);
    int capability = caps->nvidia_capability;
    double per_clock = capability == TURING ? 512 : !has_fast_f64 ? 256 : capability == AMPERE ? 1024 : 1200;
    return 2 * per_clock * caps->compute_units * caps->clock_mhz * 1e6;
}

static double flops_per_s(const struct mma_geometry *geometry, const struct gemm *gemm, const struct device_caps *caps)
{
    enum dtype dtype = gemm->dtype;
    bool is_doubled = geometry->generation == HOPPER || caps->nvidia_capability == AMPERE;
    if (dtype == DTYPE_F64 || dtype == DTYPE_C128)
        return tiling_peak_flops_per_s(dtype, caps) * (is_doubled ? 2 : 1) * geometry->efficiency;
    double cost = 1 / geometry->efficiency;
    double reals = dtype == DTYPE_C64 ? 2 : 1;
    if (count_products(gemm) > 1) {
        double a_splits = gemm->a.dtype == dtype ? 16 / (geometry->warp_n * reals) : 0;
        double b_splits = gemm->b.dtype == dtype ? 16.0 / geometry->warp_m : 0;
        cost = (a_splits && b_splits ? count_products(gemm) : 2) * PRODUCT_COST + (a_splits + b_splits) * SPLIT_COST;
    }
    return mma_half_flops_per_s(caps) / (cost * reals * (double)dtype_size(dtype) / 2);
}

static bool is_allowed(const struct gemm *gemm)
{
    /* The f64 instructions are IEEE fused multiply-adds, and the i8 ones are exact. */
    if (gemm->method.precision == PRECISION_IEEE)
        return gemm->dtype == DTYPE_F64 || gemm->dtype == DTYPE_C128 || gemm->dtype == DTYPE_I8;
    return count_products(gemm) == 1 || gemm->k >= SPLIT_MIN_K;
}

/* ldmatrix transposes only 16-bit elements, so i8 must lie along k. Turing loads only whole chunks, and realigning
   fills the last with zeros. */
static bool needs_realigning(const struct mma_geometry *geometry, const struct gemm *gemm, const struct lines *lines)
{
    int64_t chunk = CHUNK_BYTES / (int64_t)dtype_size(lines->matrix.dtype);
    return !lines_are_aligned(lines, lines->along_k, chunk) || (gemm->dtype == DTYPE_I8 && !lines->along_k) ||
           (geometry->generation == TURING && (lines->along_k ? gemm->k : lines->count) % chunk != 0);
}

static struct tiling tiling_of(const struct mma_geometry *geometry, const struct gemm *gemm,
                               const struct device_caps *caps)
{
    int split_registers = geometry->warp_n < 32 ? 128 : 168; /* with 128, a wider warp is up to a fifth slower */
    return (struct tiling){
        .path = "kernels/nvidia/mma.cl",
        .kernel = "mma_tiles",
        .tile_m = geometry->tile_m,
        .tile_n = geometry->tile_n,
        .tile_k = geometry->tile_k_bytes / (int64_t)dtype_size(gemm->dtype),
        .items = 32 * (geometry->tile_m / geometry->warp_m) * (geometry->tile_n / geometry->warp_n) * geometry->teams,
        .registers = max_i64(geometry->registers, count_products(gemm) > 1 ? split_registers : 0),
        .local_bytes = (geometry->stages - (geometry->generation == TURING)) * geometry->tile_k_bytes *
                       (geometry->tile_m + geometry->tile_n),
        .flops_per_s = flops_per_s(geometry, gemm, caps),
        /* The ring hides memory's latency, down to the time of a barrier and the instructions around it. */
        .step_s = fmax(STEP_S, LATENCY_S / (geometry->stages - 0.5)),
        /* Later cards run Turing's recipes only for tests, so there none should win on a short k by its shape alone. */
        .tile_s = geometry->generation == TURING && caps->nvidia_capability > TURING ? 2 * TILE_S : TILE_S,
        .reduces = true,
    };
}

static bool supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype)
{
    (void)dtype;
    const struct mma_geometry *geometry = recipe_of(kernel)->params;
    return split_k_can_reduce(caps) && mma_runs_on(geometry->generation, caps);
}

static double estimate_s(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps)
{
    const struct mma_geometry *geometry = recipe->params;
    if (!is_allowed(gemm) || (count_products(gemm) > 1 && geometry->warp_m * geometry->warp_n > MAX_SPLIT_WARP_SUMS))
        return INFINITY;
    struct tiling tiling = tiling_of(geometry, gemm, caps);
    struct lines a = lines_of_a(gemm), b = lines_of_b(gemm);
    return tiling_schedule(&tiling, gemm, caps).estimate_s + (count_products(gemm) > 1 ? SPLIT_STATUS_S : 0) +
           (needs_realigning(geometry, gemm, &a) ? realign_estimate_s(&a, caps) : 0) +
           (needs_realigning(geometry, gemm, &b) ? realign_estimate_s(&b, caps) : 0);
}

static void emit(const struct recipe *recipe, const struct gemm *original, const struct device_caps *caps,
                 struct plan *plan)
{
    const struct mma_geometry *geometry = recipe->params;
    struct gemm gemm = *original;
    struct tiling tiling = tiling_of(geometry, &gemm, caps);
    struct lines a = lines_of_a(&gemm), b = lines_of_b(&gemm);
    a = needs_realigning(geometry, &gemm, &a) ? realign(&a, plan) : a;
    b = needs_realigning(geometry, &gemm, &b) ? realign(&b, plan) : b;
    gemm.a = a.matrix;
    gemm.b = matrix_transposed(b.matrix);

    char options[192];
    snprintf(options, sizeof options,
             "-DTILE_M=%d -DTILE_N=%d -DTILE_K=%d -DWARP_M=%d -DWARP_N=%d -DTEAMS=%d -DSTAGES=%d -DA_ALONG_K=%d "
             "-DB_ALONG_K=%d -DTURING=%d -DHOPPER=%d -DPRODUCTS=%d",
             geometry->tile_m, geometry->tile_n, (int)tiling.tile_k, geometry->warp_m, geometry->warp_n,
             geometry->teams, geometry->stages, a.along_k, b.along_k, geometry->generation == TURING,
             geometry->generation == HOPPER, count_products(&gemm));
    struct launch *launch = tiling_launch(&tiling, &gemm, caps, options, plan);
    if (geometry->generation == HOPPER)
        plan_target_sm90a(plan, launch->program);
    if (count_products(&gemm) > 1)
        LAUNCH_ARGS(launch, ARG_BUFFER(plan_status_buffer(plan)));
}

/* The self-tests: whole tiles and edges over more than a lap of the ring; operands that must be realigned; split-K. The
   tuning shape has about two tiles for each compute unit of a large GPU. */
#define MMA(suffix, types, rows, cols, k_bytes, ...)                                                                   \
    {                                                                                                                  \
        RECIPE("mma-" #rows "x" #cols suffix, FAMILY_TENSOR, types, supports),                                         \
            .fuses_activation = true, .takes_moduli = true, .reads_halves = true,                                      \
            .params = &(const struct mma_geometry){rows, cols, k_bytes, __VA_ARGS__},                                  \
            .self_tests = {{2, (rows) + 16, (cols) + 16, 8 * (k_bytes) + 16},                                          \
                           {2, 35, 67, 75},                                                                            \
                           {1, 16, 16, 256 * (k_bytes)}},                                                              \
            .tuning_shape = {1, 16 * (rows), 16 * (cols), 4096},                                                       \
    }

#define F16_I8 (DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_I8))
#define NARROW (F16_I8 | DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32))
#define F32 DTYPE_BIT(DTYPE_F32)
#define C64 DTYPE_BIT(DTYPE_C64)
#define F64 DTYPE_BIT(DTYPE_F64)
#define C128 DTYPE_BIT(DTYPE_C128)

/* On Hopper, large products of halves, i8 and f32 belong to wgmma, which has no f64. */
static const struct recipe recipes[] = {
    MMA("", NARROW, 128, 128, 64, 64, 64, 1, 2, 256, 0.78, AMPERE),
    MMA("", F32, 128, 64, 64, 64, 32, 1, 3, 256, 0.65, AMPERE),
    MMA("", NARROW, 64, 64, 64, 32, 32, 1, 5, 128, 0.47, AMPERE),
    MMA("", NARROW | C64, 32, 32, 128, 16, 16, 1, 5, 64, 0.26, AMPERE),
    MMA("", NARROW | C64, 16, 64, 128, 16, 16, 1, 4, 64, 0.33, AMPERE),
    MMA("", NARROW, 16, 16, 256, 16, 16, 2, 5, 64, 0.2, AMPERE),
    MMA("-c64", C64, 64, 64, 64, 64, 16, 1, 5, 256, 0.65, AMPERE),
    MMA("-f64", F64, 64, 64, 64, 32, 32, 1, 4, 128, 0.96, AMPERE),
    MMA("-c128", C128, 64, 32, 64, 32, 16, 1, 5, 128, 0.96, AMPERE),
    MMA("-hopper", NARROW, 32, 32, 512, 32, 16, 4, 4, 128, 0.32, HOPPER),
    MMA("-hopper", NARROW, 32, 64, 256, 32, 16, 2, 4, 128, 0.35, HOPPER),
    MMA("-hopper", NARROW | C64, 16, 32, 256, 16, 16, 2, 8, 128, 0.23, HOPPER),
    MMA("-f64-hopper", F64, 128, 128, 128, 64, 32, 1, 4, 256, 0.93, HOPPER),
    MMA("-f64-hopper", F64, 64, 64, 128, 32, 32, 1, 3, 168, 0.9, HOPPER),
    MMA("-f64-hopper", F64, 32, 32, 128, 16, 16, 1, 5, 96, 0.75, HOPPER),
    MMA("-f64-hopper", F64, 16, 32, 256, 16, 16, 2, 6, 128, 0.74, HOPPER),
    MMA("-c128-hopper", C128, 64, 32, 128, 32, 16, 1, 4, 168, 0.89, HOPPER),
    MMA("-c128-hopper", C128, 32, 32, 128, 32, 8, 1, 5, 128, 0.85, HOPPER),
    MMA("-c128-hopper", C128, 16, 32, 256, 16, 8, 1, 4, 128, 0.75, HOPPER),
    MMA("-turing", DTYPE_BIT(DTYPE_F16), 128, 128, 64, 64, 64, 1, 3, 256, 0.47, TURING), /* i8 would spill registers */
    MMA("-turing", DTYPE_BIT(DTYPE_I8), 128, 64, 64, 64, 32, 1, 2, 168, 0.38, TURING),
    MMA("-turing", F16_I8, 64, 64, 128, 32, 32, 1, 2, 168, 0.36, TURING),
    MMA("-turing", F16_I8, 16, 64, 128, 16, 16, 1, 2, 128, 0.17, TURING),
};

const struct recipe_list mma_recipes = {recipes, COUNT_OF(recipes)};
