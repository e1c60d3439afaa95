#include "ops/search/screening.h"

#include <math.h>

#include "base/arith.h"

enum {
    PANEL_BYTES = 256 << 10,
    MOST_WIDTH = 8192 /* beyond this, rounding could take a length past 2^15 */
};

static bool has_vnni(const struct device_caps *caps)
{
    return caps->cpu_features & CPU_I8_DOTS;
}

static int64_t word_count(const struct device_caps *caps, int64_t width)
{
    return round_up(width, 2LL * caps->vector_floats) / 2;
}

/* AVX-512 without VNNI multiplies integers no faster than floats. */
bool screening_supports(const struct kernel *kernel, const struct device_caps *caps, enum dtype dtype)
{
    (void)kernel, (void)dtype;
    return (caps->cpu_features & CPU_I16_PAIRS) && (caps->vector_floats == 8 || has_vnni(caps)) &&
           caps->local_mem_bytes >= PANEL_BYTES;
}

bool screening_fits(const struct target *target, const struct search_operands *operands)
{
    const struct device_caps *caps = &target->caps;
    int64_t panel_rows = (int64_t)caps->vector_floats * caps->vector_floats / 4;
    return target_has_kernel(target, &screen_kernel, operands->rows.dtype) && operands->rows.col_stride == 1 &&
           operands->width <= MOST_WIDTH && panel_rows * word_count(caps, operands->width) * 4 <= PANEL_BYTES;
}

/* Rounding moves each element by up to half a step, and so each of the two vectors by up to sqrt(width) / 2 steps. */
double screening_margin(int64_t width)
{
    return 1.02 * sqrt((double)width) / ROUNDED_LENGTH;
}

static int add_program(struct builder *builder, const struct scorer *scorer)
{
    const struct device_caps *caps = &builder->target->caps;
    return plan_program(&builder->solution->plan, "kernels/search/screen.cl",
                        "-DDTYPE=%d -DROWS_DTYPE=%d -DITEMS=1 -DVECTOR_BYTES=%d -DHAS_VNNI=%d -DPANEL_BYTES=%d",
                        DTYPE_F32, scorer->operands->rows.dtype, 4 * caps->vector_floats, has_vnni(caps), PANEL_BYTES);
}

static int find_centre(struct builder *builder, const struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    int centre = builder_scratch(builder, DTYPE_F32, 2 * word_count(&builder->target->caps, operands->width)).buffer;
    builder_spend(builder, 10e-6);
    struct launch *launch = plan_launch(&builder->solution->plan, add_program(builder, scorer), "find_centre");
    launch_vectors(launch, &operands->rows, 0, operands->width);
    launch_long(launch, operands->row_count);
    launch_int(launch, operands->metric);
    launch_buffer(launch, centre);
    return centre;
}

static void launch_metric(struct launch *launch, const struct scorer *scorer)
{
    launch_int(launch, scorer->operands->metric);
    launch_scalar(launch, DTYPE_F32, (struct scalar){.re = scorer->margin});
}

void screening_round_queries(struct builder *builder, struct scorer *scorer, int64_t count)
{
    const struct device_caps *caps = &builder->target->caps;
    int64_t words = round_up(count, TILE_QUERIES) * word_count(caps, scorer->operands->width);
    scorer->centre = find_centre(builder, scorer);
    scorer->narrow = builder_scratch(builder, DTYPE_I32, words).buffer;
    scorer->query_steps = builder_scratch(builder, DTYPE_F32, count).buffer;
    builder_spend(builder, 5e-6 + 32 * (double)words / caps_memory_bytes_per_s(caps));
    struct launch *launch = plan_launch(&builder->solution->plan, add_program(builder, scorer), "round_queries");
    launch_groups(launch, divide_up(count, TILE_QUERIES), 1);
    launch_buffer(launch, scorer->wide);
    launch_int(launch, (int32_t)count);
    launch_long(launch, scorer->operands->width);
    launch_buffer(launch, scorer->centre);
    launch_metric(launch, scorer);
    launch_buffer(launch, scorer->narrow);
    launch_buffer(launch, scorer->query_steps);
    launch_buffer(launch, scorer->query_terms);
}

/* The time for one row. It counts cycles as recipes/cpu/vector_cost.c does, since the two estimates compete. */
static double row_s(const struct device_caps *caps, int64_t width, int64_t queries)
{
    double vectors = (double)word_count(caps, width) / caps->vector_floats;
    double cycles = 8 * vectors + (double)round_up(queries, TILE_QUERIES) * vectors * (has_vnni(caps) ? 0.625 : 0.8);
    return cycles * 1e-6 / caps->clock_mhz / caps->compute_units;
}

bool screening_score(struct builder *builder, const struct selection *selection, const struct tile *tile,
                     struct error *err)
{
    (void)err;
    const struct scorer *scorer = selection->context;
    const struct search_operands *operands = scorer->operands;
    builder_use(builder, &screen_kernel, operands->rows.dtype, 0);
    solution_report(builder->solution, &screen_kernel);
    struct sweep sweep =
        sweep_rows(builder, add_program(builder, scorer), "screen_rows", tile->cols, search_row_bytes(operands) / 2, 1);
    sweep.item_s += row_s(&builder->target->caps, operands->width, tile->queries);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch_vectors(launch, &operands->rows, tile->first_col, operands->width);
        launch_buffer(launch, scorer->centre);
        launch_buffer(launch, scorer->wide);
        launch_buffer(launch, scorer->query_steps);
        launch_buffer(launch, scorer->narrow);
        launch_int(launch, (int32_t)tile->queries);
        launch_metric(launch, scorer);
        launch_buffer(launch, tile->scores.buffer);
        launch_long(launch, tile->pitch);
    }
    return true;
}
