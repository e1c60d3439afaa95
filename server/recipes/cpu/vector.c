/* The vector family: SIMD kernels for CPU devices. docs/cpu-kernels.md explains them. */
#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "recipes/cpu/vector_schedule.h"

/* The instructions that a recipe multiplies with. Each is a recipe of its own, so that tuning chooses among them, and
   so that one which fails its self-test leaves the others. */
enum instructions { PLAIN, DOT, AMX };

struct variant {
    enum vector_kernel kernel;
    enum instructions instructions;
    const char *path, *kernel_name;
    bool splits;
};

/* Below this k, split-K never repays its second launch. */
enum { SPLIT_FROM_DEPTH = 512 };

/* BY_LANES where the processor lacks the instructions. */
static int multiplier_of(const struct variant *variant, const struct device_caps *caps, enum dtype dtype)
{
    if (variant->instructions == AMX && (caps->cpu_features & CPU_AMX))
        return BY_AMX;
    if (variant->instructions != DOT)
        return BY_LANES;
    if (caps->cpu_features & (dtype == DTYPE_I8 ? CPU_I8_DOTS : CPU_BF16_DOTS))
        return BY_DOTS;
    return dtype == DTYPE_I8 && (caps->cpu_features & CPU_I16_PAIRS) ? BY_PAIRS : BY_LANES;
}

static struct vector_build build_of(const struct variant *variant, const struct device_caps *caps, enum dtype dtype)
{
    return vector_build(variant->kernel, multiplier_of(variant, caps, dtype), dtype, caps);
}

static bool supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype)
{
    const struct variant *variant = recipe_of(kernel)->params;
    return caps->type == DEVICE_TYPE_CPU && caps->local_mem_bytes >= VECTOR_MIN_WORKSPACE_BYTES &&
           (variant->instructions == PLAIN || multiplier_of(variant, caps, dtype) != BY_LANES);
}

static double estimate_s(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps)
{
    const struct variant *variant = recipe->params;
    /* The bf16 instructions take subnormal numbers for zero. */
    bool is_ieee = variant->instructions == PLAIN || gemm->dtype == DTYPE_I8;
    if ((variant->splits && gemm->k < SPLIT_FROM_DEPTH) || (!is_ieee && gemm->method.precision == PRECISION_IEEE))
        return INFINITY;
    struct vector_build build = build_of(variant, caps, gemm->dtype);
    struct vector_schedule schedule = vector_schedule(&build, variant->splits, gemm, caps);
    return variant->splits && schedule.splits == 1 ? INFINITY : schedule.estimate_s;
}

static int add_program(struct plan *plan, const char *path, const char *language, const struct vector_build *build,
                       const struct gemm *gemm)
{
    char halves[24] = "";
    if (gemm->a.dtype != gemm->dtype || gemm->b.dtype != gemm->dtype)
        (void)snprintf(halves, sizeof halves, " -DB_DTYPE=%d", gemm->b.dtype);
    return plan_program(plan, path,
                        "%s-DDTYPE=%d -DOUT_DTYPE=%d -DVECTOR_BYTES=%d -DTILE_ROWS=%d -DTILE_VECTORS=%d "
                        "-DWORKSPACE_BYTES=%d -DSTRIP_ROWS=%d -DSTRIP_DEPTH=%d -DMULTIPLIER=%d%s",
                        language, gemm->dtype, gemm->out.dtype, build->vector_bytes, build->tile_rows,
                        build->tile_vectors, build->workspace_bytes, build->strip_rows, build->strip_depth,
                        build->multiplier, halves);
}

/* A gemm's extents, or a gemm_shape's, as an int4. */
#define ARG_SHAPE(of) ARG_VECTOR(((int32_t[]){(int32_t)(of).batch, (int32_t)(of).m, (int32_t)(of).n, (int32_t)(of).k}))

/* Partial sums along k are kept in out, unless there are several splits or out's type would round them. */
static struct matrix place_sums(const struct vector_schedule *schedule, struct plan *plan)
{
    const struct gemm *gemm = &schedule->gemm;
    enum dtype accumulator = dtype_accumulator(gemm->dtype);
    if (schedule->splits == 1 && (gemm->out.dtype == accumulator || gemm->k <= schedule->block.k))
        return gemm->out;
    int64_t elements = gemm->batch * schedule->splits * gemm->m * gemm->n;
    int buffer = plan_scratch(plan, elements * (int64_t)dtype_size(accumulator));
    return matrix_row_major(buffer, accumulator, gemm->m * gemm->n, gemm->n);
}

/* Appends the launch that packs b, and returns the panels as the matrix that the gemm kernel takes for b. */
static struct matrix emit_panels(const struct vector_build *build, const struct gemm *gemm, int program,
                                 struct plan *plan)
{
    const struct matrix *b = &gemm->b;
    int64_t count = b->batch_stride ? gemm->batch : 1, tile_cols = vector_tile_cols(build);
    int64_t size_bytes = count * vector_panels_bytes(build, gemm), items = divide_up(gemm->n, FILL_PANELS * tile_cols);
    struct matrix columns = matrix_transposed(*b);
    int panels = plan_derive_matrix(plan, &columns, (struct derived_shape){count, gemm->n, .cols = gemm->k}, size_bytes,
                                    "%d-wide panels for multiplier %d", (int)tile_cols, build->multiplier);
    struct launch *launch = plan_launch_filling(plan, panels, program, "vector_fill_panels");
    launch_groups(launch, items, 1);
    launch->groups[1] = count;
    launch->row_map = (struct row_map){FILL_PANELS * tile_cols, 1, 1};
    LAUNCH_ARGS(launch, ARG_LONG(0), ARG_LONG(items), MATRIX_ARGS(*b), ARG_BUFFER(panels), ARG_SHAPE(*gemm));
    return (struct matrix){.buffer = panels, .dtype = b->dtype, .batch_stride = count > 1};
}

static void emit_merge(const struct vector_schedule *schedule, const struct matrix *sums,
                       const struct device_caps *caps, struct plan *plan)
{
    /* One program serves every kernel that splits. */
    struct gemm gemm = schedule->gemm;
    gemm.a.dtype = gemm.b.dtype = gemm.dtype;
    struct vector_build build = vector_build(VECTOR_ROWS, BY_LANES, gemm.dtype, caps);
    int64_t lines = gemm.batch * gemm.m, share = divide_up(lines, caps->compute_units);
    struct launch *launch =
        plan_launch(plan, add_program(plan, "kernels/cpu/vector_merge.cl", "", &build, &gemm), "vector_merge");
    launch_groups(launch, divide_up(lines, share), 1);
    LAUNCH_ARGS(launch, MATRIX_ARGS(*sums), MATRIX_ARGS(gemm.out), ARG_SHAPE(gemm), ARG_INT(schedule->splits),
                ARG_LONG(share), ARG_INT(gemm.activation));
}

static void emit(const struct recipe *recipe, const struct gemm *gemm, const struct device_caps *caps,
                 struct plan *plan)
{
    const struct variant *variant = recipe->params;
    struct vector_build build = build_of(variant, caps, gemm->dtype);
    struct vector_schedule schedule = vector_schedule(&build, variant->splits, gemm, caps);
    int program =
        add_program(plan, variant->path, recipe->device_launch ? "-cl-std=CL2.0 " : "", &build, &schedule.gemm);
    if (variant->kernel == VECTOR_PANELS)
        schedule.gemm.b = emit_panels(&build, &schedule.gemm, program, plan);
    struct matrix sums = place_sums(&schedule, plan);
    struct launch *launch = plan_launch(plan, program, variant->kernel_name);
    /* PRODUCT_PARAMS in kernels/cpu/vector_product.clh. */
    launch_gemm(launch, &schedule.gemm);
    LAUNCH_ARGS(launch, MATRIX_ARGS(sums), ARG_INT(schedule.gemm.a.dtype), ARG_INT(gemm->activation),
                ARG_SHAPE(schedule.share), ARG_SHAPE(schedule.block), ARG_BUFFER(LAUNCH_PAUSE));
    launch->bookmark_count = schedule.groups;
    if (recipe->device_launch)
        LAUNCH_ARGS(launch, ARG_INT(schedule.groups), ARG_BUFFER(plan_status_buffer(plan)));
    else
        launch_groups(launch, schedule.groups, 1);
    if (schedule.splits > 1)
        emit_merge(&schedule, &sums, caps, plan);
}

enum {
    DOT_DTYPES = DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_I8),
    PANEL_DTYPES = DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_F64),
};

#define VECTOR_RECIPE(name, types, kind, instructions, file, splits)                                                   \
    RECIPE(name, FAMILY_VECTOR, types, supports),                                                                      \
        .params = &(const struct variant){kind, instructions, "kernels/cpu/" file ".cl", file, splits},                \
        .fuses_activation = true

/* The first test has a whole tile of every build and ragged ones; the second has several blocks along k. */
#define PACKED_RECIPE(name, types, instructions)                                                                       \
    VECTOR_RECIPE(name, types, VECTOR_PACKED, instructions, "vector_packed", false),                                   \
        .batchable = true, .self_tests = {{2, 35, 85, 23}, {1, 9, 64, 2100}}, .tuning_shape = {1, 1024, 1024, 1024}
#define SPLIT_RECIPE(name, types, instructions)                                                                        \
    VECTOR_RECIPE(name, types, VECTOR_PACKED, instructions, "vector_packed", true), .self_tests = {{1, 9, 19, 8200}},  \
                                                                                    .tuning_shape = {1, 48, 48, 65536}
#define PANELS_RECIPE(name, types, instructions)                                                                       \
    VECTOR_RECIPE(name, types, VECTOR_PANELS, instructions, "vector_panels", false),                                   \
        .batchable = true, .self_tests = {{2, 51, 85, 23}, {1, 2, 64, 2100}, {1, 1, 300, 23}},                         \
        .tuning_shape = {1, 1024, 1024, 1024}

/* Memory-bound recipes are tuned on operands larger than any cache, which is what their estimates assume. */
static const struct recipe recipes[] = {
    {PACKED_RECIPE("vector-packed", DTYPES_ALL, PLAIN), .reads_halves = true},
    {PACKED_RECIPE("vector-packed-dot", DOT_DTYPES, DOT)},
    {PACKED_RECIPE("vector-packed-amx", DOT_DTYPES, AMX)},
    {PANELS_RECIPE("vector-panels", PANEL_DTYPES, PLAIN), .reads_halves = true},
    {PANELS_RECIPE("vector-panels-dot", DOT_DTYPES, DOT)},
    {PANELS_RECIPE("vector-panels-amx", DOT_DTYPES, AMX)},
    {VECTOR_RECIPE("vector-rows", DTYPES_ALL, VECTOR_ROWS, PLAIN, "vector_rows", false), .batchable = true,
     .reads_halves = true, .self_tests = {{2, 15, 85, 23}, {1, 70, 3, 530}}, .tuning_shape = {1, 4, 4096, 6144}},
    {VECTOR_RECIPE("vector-dots", DTYPES_ALL, VECTOR_DOTS, PLAIN, "vector_dots", false), .batchable = true,
     .reads_halves = true, .self_tests = {{2, 7, 37, 53}, {1, 70, 3, 530}}, .tuning_shape = {1, 4096, 4, 6144}},
    {VECTOR_RECIPE("vector-small", DTYPES_ALL, VECTOR_SMALL, PLAIN, "vector_small", false), .batchable = true,
     .self_tests = {{2, 7, 19, 5}}, .tuning_shape = {32768, 16, 16, 16}},
    {SPLIT_RECIPE("vector-packed-split", DTYPES_ALL, PLAIN), .reads_halves = true},
    {SPLIT_RECIPE("vector-packed-dot-split", DOT_DTYPES, DOT)},
    {SPLIT_RECIPE("vector-packed-amx-split", DOT_DTYPES, AMX)},
    {VECTOR_RECIPE("vector-rows-split", DTYPES_ALL, VECTOR_ROWS, PLAIN, "vector_rows", true), .reads_halves = true,
     .self_tests = {{1, 3, 19, 8200}}, .tuning_shape = {1, 4, 48, 524288}},
    {VECTOR_RECIPE("vector-dots-split", DTYPES_ALL, VECTOR_DOTS, PLAIN, "vector_dots", true), .reads_halves = true,
     .self_tests = {{1, 3, 5, 32800}}, .tuning_shape = {1, 2, 1, 8388608}},
    {VECTOR_RECIPE("vector-device", DTYPES_ALL, VECTOR_PACKED, PLAIN, "device_vector", false), .device_launch = true,
     .self_tests = {{2, 19, 85, 23}, {1, 65, 130, 530}}, .tuning_shape = {1, 1024, 1024, 1024}},
};

const struct recipe_list vector_recipes = {recipes, COUNT_OF(recipes)};
