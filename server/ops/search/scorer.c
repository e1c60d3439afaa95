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
                          .items_per_group = items == 1 ? CPU_ITEM_ROWS : divide_up(items, team_items),
                          .item_s = (double)(row_bytes + 32) / caps_memory_bytes_per_s(caps),
                          .launch_s = 5e-6};
}

int64_t search_row_bytes(const struct search_operands *operands)
{
    return operands->width * (int64_t)dtype_size(operands->rows.dtype);
}

void scorer_measure_rows(struct builder *builder, struct scorer *scorer)
{
    const struct search_operands *operands = scorer->operands;
    if (operands->metric != METRIC_COSINE && scorer->margin == 0)
        return;
    scorer->row_terms =
        plan_derive_matrix(&builder->solution->plan, &operands->rows,
                           (struct derived_shape){1, operands->row_count, .cols = operands->width},
                           saturating_mul(operands->row_count, (int64_t)dtype_size(scorer->dtype)), "%s",
                           operands->metric == METRIC_COSINE ? "inverse lengths" : "negated squared lengths");
    struct sweep sweep = sweep_rows(builder, scorer->program, "measure_rows", operands->row_count,
                                    search_row_bytes(operands), GPU_TEAM_ITEMS);
    /* A stored matrix's row terms are cached on the device, so only the first job pays for them. */
    builder->filling = operands->rows.is_stored ? &(struct place){.buffer = scorer->row_terms} : NULL;
    BUILD_SWEEP(builder, &sweep, ROWS_ARGS(operands->rows, 0, operands->width), ARG_BUFFER(scorer->row_terms),
                ARG_INT(operands->metric));
    builder->filling = NULL;
}

int eligible_count(const struct selection *selection, const struct tile *tile)
{
    const struct search_operands *operands = ((const struct scorer *)selection->context)->operands;
    return operands->mask.row_stride || operands->label.row_stride ? (int)tile->queries : selection->is_filtered;
}

void mark_eligible(struct builder *builder, const struct selection *selection, const struct tile *tile)
{
    const struct scorer *scorer = selection->context;
    const struct search_operands *operands = scorer->operands;
    int count = eligible_count(selection, tile);
    enum dtype mask_dtype = operands->mask.dtype ? operands->mask.dtype : DTYPE_I64;
    uint64_t value_bits = UINT64_MAX >> (64 - 8 * dtype_size(mask_dtype) + !dtype_is_integer(mask_dtype));
    struct sweep sweep = builder_sweep(builder, scorer->program, "mark_eligible",
                                       divide_up(tile->cols, SPAN) * divide_up(count, MARKED_QUERIES),
                                       operands->mask.row_stride ? 400 : 100);
    BUILD_SWEEP(builder, &sweep, ARG_LONG(operands->first_row - tile->first_col), ARG_LONG(tile->cols), ARG_INT(count),
                FILTER_ARGS(operands->mask, tile->first_query, tile->first_col - operands->first_row),
                ARG_LONG(value_bits), FILTER_ARGS(operands->labels, 0, tile->first_col - operands->first_row),
                FILTER_ARGS(operands->label, tile->first_query, 0), ARG_BUFFER(selection->eligible));
}

bool scorer_multiply(struct builder *builder, const struct selection *selection, const struct tile *tile,
                     const struct gemm *gemm, struct error *err)
{
    const struct scorer *scorer = selection->context;
    if (!scorer->is_sifted)
        return build_gemm(builder, gemm, err);
    selection_sift(builder, selection, tile, gemm,
                   (struct sift_terms){scorer->operands->metric, scorer->row_terms, scorer->query_terms,
                                       selection->eligible, eligible_count(selection, tile), scorer->status});
    return true;
}
