#include "ops/search/scorer.h"

#include <math.h>

#include "base/arith.h"
#include "ops/selection/selection.h"

struct launch *launch_rows(struct builder *builder, const struct scorer *scorer, int program,
                           const struct row_sweep *sweep, int64_t *first)
{
    const struct device_caps *caps = &builder->target->caps;
    struct plan *plan = &builder->solution->plan;
    double row_s = (double)(sweep->row_bytes + 32) / caps_memory_bytes_per_s(caps) + sweep->arithmetic_s;
    int64_t count = min_i64(sweep->count - *first, (int64_t)fmax(1, fmin(0.6 * PLAN_MAX_SLICE_S / row_s, 0x1p26)));
    if (builder->is_dry || sweep->count / count > PLAN_MAX_SLICES) {
        plan->incomplete |= !builder->is_dry;
        count = sweep->count - *first;
    }
    /* A stored matrix's row terms are cached on the device, so only the first job pays for them. */
    builder->filling =
        sweep->fills != NO_BUFFER && scorer->operands->rows.is_stored ? &(struct place){.buffer = sweep->fills} : NULL;
    builder_spend(builder, 5e-6 + (double)count * row_s);
    builder->filling = NULL;
    struct launch *launch = sweep->fills == NO_BUFFER ? plan_launch(plan, program, sweep->kernel)
                                                      : plan_launch_filling(plan, sweep->fills, program, sweep->kernel);
    int items = selection_group_items(caps);
    int group_rows = items == 1 ? CPU_ITEM_ROWS : sweep->by_teams ? items / GPU_TEAM_ITEMS : items;
    launch_groups(launch, divide_up(count, group_rows), 1, 1);
    launch_group_size(launch, items, 1, 1);
    launch_long(launch, *first);
    launch_long(launch, *first += count);
    return launch;
}

void launch_vectors(struct launch *launch, const struct matrix *matrix, int64_t first, int64_t width)
{
    launch_buffer(launch, matrix->buffer);
    launch_long(launch, matrix->offset + first * matrix->row_stride);
    launch_long(launch, matrix->row_stride);
    launch_long(launch, matrix->col_stride);
    launch_long(launch, width);
}

int64_t search_row_bytes(const struct search_operands *operands)
{
    return operands->width * (int64_t)dtype_size(operands->rows.dtype);
}

static int derive_from_rows(struct builder *builder, const struct scorer *scorer, int64_t count, const char *layout)
{
    const struct search_operands *operands = scorer->operands;
    return plan_derive_matrix(&builder->solution->plan, &operands->rows,
                              (int64_t[]){1, operands->row_count, operands->width},
                              saturating_mul(count, (int64_t)dtype_size(scorer->dtype)), "%s", layout);
}

static int measure_rows(struct builder *builder, const struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    int terms = derive_from_rows(builder, scorer, operands->row_count,
                                 operands->metric == METRIC_COSINE ? "inverse lengths" : "negated squared lengths");
    const struct row_sweep sweep = {"measure_rows", operands->row_count, search_row_bytes(operands), true,
                                    .fills = terms};
    for (int64_t first = 0; first < sweep.count;) {
        struct launch *launch = launch_rows(builder, scorer, scorer->program, &sweep, &first);
        launch_vectors(launch, &operands->rows, 0, operands->width);
        launch_buffer(launch, terms);
        launch_int(launch, operands->metric);
    }
    return terms;
}

static int find_longest(struct builder *builder, const struct scorer *scorer)
{
    int terms = measure_rows(builder, scorer), longest = derive_from_rows(builder, scorer, 1, "greatest length");
    struct launch *launch = plan_launch_filling(&builder->solution->plan, longest, scorer->program, "find_longest");
    launch_group_size(launch, selection_group_items(&builder->target->caps), 1, 1);
    launch_buffer(launch, terms);
    launch_long(launch, scorer->operands->row_count);
    launch_buffer(launch, longest);
    return longest;
}

static int apply_mask(struct builder *builder, const struct scorer *scorer)
{
    const struct matrix *mask = &scorer->operands->mask;
    int size_bytes = (int)dtype_size(mask->dtype);
    uint64_t value_bits = UINT64_MAX >> (64 - 8 * size_bytes + !dtype_is_integer(mask->dtype));
    const struct row_sweep sweep = {"apply_mask", .count = scorer->operands->row_count};
    int masked = builder_scratch(builder, scorer->dtype, sweep.count).buffer;
    for (int64_t first = 0; first < sweep.count;) {
        struct launch *launch = launch_rows(builder, scorer, scorer->program, &sweep, &first);
        launch_buffer(launch, mask->buffer);
        launch_long(launch, mask->offset);
        launch_long(launch, mask->row_stride);
        launch_int(launch, size_bytes);
        launch_value(launch, &value_bits, sizeof value_bits);
        launch_buffer(launch, scorer->row_terms);
        launch_int(launch, scorer->row_terms != NO_BUFFER);
        launch_buffer(launch, masked);
    }
    return masked;
}

void scorer_prepare_rows(struct builder *builder, struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    bool adds_lengths = operands->metric == METRIC_L2 && scorer->margin > 0 && scorer->scoring != SCORING_SCREENED;
    if (operands->metric == METRIC_COSINE || adds_lengths)
        scorer->row_terms = measure_rows(builder, scorer);
    else if (operands->metric == METRIC_DOT && scorer->margin > 0)
        scorer->longest = find_longest(builder, scorer);
    if (operands->mask.dtype)
        scorer->row_terms = apply_mask(builder, scorer);
}
