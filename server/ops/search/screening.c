#include "ops/search/screening.h"

#include "base/arith.h"

/* Narrower rows are mostly padding. In wider ones the rounding errors add up to more than the scores differ by. */
enum { LEAST_WIDTH = 48, MOST_WIDTH = 8192 };

static const char QUANTIZER[] = "kernels/search/quantize.cl", MULTIPLIER[] = "kernels/search/screen.cl";

/* Of screen.cl, which serves x86 CPUs. It is 1 on other devices, where a gemm reads the copy. */
static int panel_rows(const struct device_caps *caps)
{
    return caps->cpu_features & CPU_I16_PAIRS ? caps->vector_floats * caps->vector_floats / 4 : 1;
}

bool screening_finds_maxima(const struct device_caps *caps)
{
    return panel_rows(caps) > 1;
}

static bool has_short_sums(const struct device_caps *caps)
{
    return panel_rows(caps) > 1 && !(caps->cpu_features & CPU_I8_DOTS);
}

bool screening_fits(const struct target *target, const struct search_operands *operands)
{
    return target_has_kernel(target, &screen_kernel, operands->rows.dtype) && operands->rows.col_stride == 1 &&
           operands->width >= LEAST_WIDTH && operands->width <= MOST_WIDTH;
}

static int add_program(struct builder *builder, const char *path, enum dtype rows_dtype)
{
    const struct device_caps *caps = &builder->target->caps;
    return plan_program(&builder->solution->plan, path,
                        "-DDTYPE=%d -DROWS_DTYPE=%d -DITEMS=%d -DVECTOR_BYTES=%d -DPANEL_ROWS=%d -DSHORT_SUMS=%d",
                        DTYPE_F32, rows_dtype, selection_group_items(caps), 4 * caps->vector_floats, panel_rows(caps),
                        has_short_sums(caps));
}

/* The margin is twice the error bound of the kernels' sums in f32, which run in at least eight chains. */
static struct argument arg_margin(int64_t width)
{
    return arg_scalar(DTYPE_F32, (struct scalar){.re = ((double)width / 8 + 32) * 0x1p-23});
}

void screening_quantize_rows(struct builder *builder, struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    int64_t width = operands->width,
            size_bytes = saturating_add(CHUNK_OFFSET(0, width),
                                        saturating_mul(divide_up(operands->row_count, CHUNK_ROWS), CHUNK_BYTES(width)));
    builder_use(builder, &screen_kernel, operands->rows.dtype, 0);
    scorer->status = plan_status_buffer(&builder->solution->plan);
    scorer->quantized = plan_derive_matrix(&builder->solution->plan, &operands->rows,
                                           (struct derived_shape){1, operands->row_count, .cols = width}, size_bytes,
                                           "quantized for metric %d", operands->metric);
    builder->filling = operands->rows.is_stored ? &(struct place){.buffer = scorer->quantized} : NULL;
    struct sweep sweep = builder_sweep(builder, add_program(builder, QUANTIZER, operands->rows.dtype), "find_centre",
                                       QUANTIZED_PITCH(width), 500);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch->is_made_once = true;
        LAUNCH_ARGS(launch, ROWS_ARGS(operands->rows, 0, width), ARG_LONG(operands->row_count),
                    ARG_BUFFER(scorer->row_terms), ARG_INT(operands->metric), ARG_BUFFER(scorer->quantized));
    }
    sweep = sweep_rows(builder, sweep.program, "quantize_rows", operands->row_count,
                       search_row_bytes(operands) + 4 * width, GPU_QUANTIZING_ITEMS);
    BUILD_SWEEP(builder, &sweep, ROWS_ARGS(operands->rows, 0, width), ARG_BUFFER(scorer->row_terms),
                ARG_INT(operands->metric), arg_margin(operands->width), ARG_BUFFER(scorer->quantized));
    builder->filling = NULL;
}

void screening_quantize_queries(struct builder *builder, struct scorer *scorer, int64_t count)
{
    const struct search_operands *operands = scorer->operands;
    int64_t pitch = QUANTIZED_PITCH(operands->width);
    scorer->narrow = builder_scratch(builder, DTYPE_I8, count * pitch).buffer;
    struct sweep sweep = sweep_rows(builder, add_program(builder, QUANTIZER, operands->rows.dtype), "quantize_queries",
                                    count, 16 * pitch, GPU_QUANTIZING_ITEMS);
    sweep.items_per_group = divide_up(sweep.group_size, GPU_QUANTIZING_ITEMS);
    BUILD_SWEEP(builder, &sweep, ARG_BUFFER(scorer->wide), ARG_LONG(operands->width), ARG_BUFFER(scorer->quantized),
                ARG_INT(operands->metric), arg_margin(operands->width), ARG_BUFFER(scorer->narrow),
                ARG_BUFFER(scorer->query_terms));
    if (panel_rows(&builder->target->caps) == 1)
        return;
    scorer->starts = builder_scratch(builder, DTYPE_I32, count * pitch / RUN_BYTES).buffer;
    sweep =
        builder_sweep(builder, add_program(builder, MULTIPLIER, DTYPE_F32), "find_starts", count, (double)pitch / 4);
    BUILD_SWEEP(builder, &sweep, ARG_BUFFER(scorer->narrow), ARG_INT(pitch / RUN_BYTES), ARG_BUFFER(scorer->starts));
}

struct gemm screening_gemm(const struct builder *builder, const struct scorer *scorer, const struct tile *tile)
{
    int64_t width = scorer->operands->width;
    const struct gemm_shape shape = {divide_up(tile->cols, CHUNK_ROWS), tile->queries, CHUNK_ROWS,
                                     QUANTIZED_PITCH(width)};
    struct gemm gemm = gemm_dense(DTYPE_I8, DTYPE_I32, shape, false, true);
    gemm.method = builder->method;
    gemm.a.buffer = scorer->narrow;
    gemm.a.batch_stride = 0;
    gemm.b.buffer = scorer->quantized;
    gemm.b.offset = CHUNK_OFFSET(tile->first_col, width);
    gemm.b.batch_stride = CHUNK_BYTES(width);
    gemm.c = gemm.out = (struct matrix){tile->scores.buffer, DTYPE_I32, .batch_stride = CHUNK_ROWS,
                                        .row_stride = shape.batch * CHUNK_ROWS, .col_stride = 1};
    return gemm;
}

/* It counts cycles as recipes/cpu/vector_cost.c does, since the two estimates compete. */
static double chunk_s(const struct device_caps *caps, int64_t width, int64_t queries)
{
    int64_t size_bytes = CHUNK_BYTES(width);
    double cycles =
        (double)(round_up(queries, 2) * size_bytes) / (4 * caps->vector_floats) * (has_short_sums(caps) ? 0.7 : 0.6);
    return cycles * 1e-6 / caps->clock_mhz / caps->compute_units + (double)size_bytes / caps_memory_bytes_per_s(caps);
}

bool screening_score(struct builder *builder, const struct selection *selection, const struct tile *tile,
                     struct error *err)
{
    const struct device_caps *caps = &builder->target->caps;
    const struct scorer *scorer = selection->context;
    const struct gemm gemm = screening_gemm(builder, scorer, tile);
    if (panel_rows(caps) == 1)
        return scorer_multiply(builder, selection, tile, &gemm, err);
    struct sweep sweep =
        builder_sweep(builder, add_program(builder, MULTIPLIER, DTYPE_F32), "screen_chunks", gemm.batch, 0);
    sweep.item_s = chunk_s(caps, scorer->operands->width, tile->queries);
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        LAUNCH_ARGS(launch, ARG_BUFFER(scorer->narrow), ARG_BUFFER(scorer->starts), ARG_INT(tile->queries));
        launch_tile(launch, selection, tile);
    }
    return true;
}
