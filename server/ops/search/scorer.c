#include "ops/search/scorer.h"

#include "base/arith.h"
#include "ops/selection/selection.h"

struct sweep sweep_rows(const struct builder *builder, int program, const char *kernel, int64_t count,
                        int64_t row_bytes, int team_items)
{
    const struct device_caps *caps = &builder->target->caps;
    int items = selection_group_items(caps);
    return (struct sweep){program,
                          kernel,
                          count,
                          .group_size = items,
                          .items_per_group = items == 1 ? CPU_ITEM_ROWS : items / team_items,
                          .item_s = (double)(row_bytes + 32) / caps_memory_bytes_per_s(caps),
                          .launch_s = 5e-6};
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

static int measure_rows(struct builder *builder, const struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    int terms = plan_derive_rows(&builder->solution->plan, &operands->rows, operands->row_count, operands->width,
                                 saturating_mul(operands->row_count, (int64_t)dtype_size(scorer->dtype)), "%s",
                                 operands->metric == METRIC_COSINE ? "inverse lengths" : "negated squared lengths");
    struct sweep sweep = sweep_rows(builder, scorer->program, "measure_rows", operands->row_count,
                                    search_row_bytes(operands), GPU_TEAM_ITEMS);
    /* A stored matrix's row terms are cached on the device, so only the first job pays for them. */
    builder->filling = operands->rows.is_stored ? &(struct place){.buffer = terms} : NULL;
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
        launch_vectors(launch, &operands->rows, 0, operands->width);
        launch_buffer(launch, terms);
        launch_int(launch, operands->metric);
    }
    builder->filling = NULL;
    return terms;
}

static int find_longest(struct builder *builder, const struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    int terms = measure_rows(builder, scorer);
    int longest = plan_derive_matrix(&builder->solution->plan, &operands->rows,
                                     (int64_t[]){1, operands->row_count, operands->width},
                                     (int64_t)dtype_size(scorer->dtype), "greatest length");
    struct launch *launch = plan_launch_filling(&builder->solution->plan, longest, scorer->program, "find_longest");
    launch_groups(launch, 1, selection_group_items(&builder->target->caps));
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
    struct sweep sweep = sweep_rows(builder, scorer->program, "apply_mask", scorer->operands->row_count, 0, 1);
    int masked = builder_scratch(builder, scorer->dtype, sweep.item_count).buffer;
    for (struct launch *launch; (launch = builder_next_launch(builder, &sweep));) {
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
