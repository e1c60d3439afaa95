/* search: for each query, the best rows by product, cosine or distance. */
#include "base/arith.h"
#include "graph/operation.h"
#include "ops/search/plan.h"
#include "ops/search/verify.h"

enum { DEFAULT_TOP_K = 10 };

static bool is_searchable(enum dtype dtype)
{
    return dtype_is_half(dtype) || dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_I8;
}

/* A raw body holds only queries, which take their length from the stored rows. */
static bool shape_raw_body(const struct step *step, int64_t body_bytes, struct view *views, struct error *err)
{
    const struct view *rows = &step->operands[SEARCH_ROWS];
    if (!step->dtype || rows->rank != 2)
        return error_set(err, ERROR_BAD_REQUEST, "raw queries need dtype, and a stored matrix as b, in the query");
    int64_t width = rows->shape[step->trans_b ? 0 : 1], count = step->own[SEARCH_RAW_M].integer;
    if (!step_has_option(step, OPTION_OWN + SEARCH_RAW_M)) {
        int64_t query_bytes = saturating_mul(width, (int64_t)dtype_size(step->dtype));
        if (query_bytes == 0 || body_bytes % query_bytes != 0)
            return error_set(err, ERROR_BAD_REQUEST,
                             "the raw body has %lld bytes, which is not a whole number of queries of %lld values in %s",
                             (long long)body_bytes, (long long)width, dtype_name(step->dtype));
        count = body_bytes / query_bytes;
    }
    views[SEARCH_QUERIES] = view_matrix(step->dtype, count, width, step->trans_a);
    return true;
}

static bool settle(struct step *step, const struct operand_reader *operands, struct error *err)
{
    enum dtype given[OPERAND_COUNT];
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++) {
        /* Untyped numbers, as in JSON, are read as f64 so that they lose no digits to the other operand's type. */
        if (!operands->read(operands->context, operand, DTYPE_F64, false, &given[operand], err))
            return false;
        if (dtype_is_complex(given[operand]))
            return error_set(err, ERROR_BAD_REQUEST, "search needs real values, but %s is %s",
                             operand_name(step->operation, operand), dtype_name(given[operand]));
    }
    if (step->dtype && !is_searchable(step->dtype))
        return error_set(err, ERROR_BAD_REQUEST,
                         "dtype is %s, but search takes the real types f16, bf16, f32, f64 and i8",
                         dtype_name(step->dtype));
    enum dtype queries = step->dtype ? step->dtype : given[SEARCH_QUERIES];
    enum dtype rows = step->dtype ? step->dtype : given[SEARCH_ROWS];
    step->dtype = is_searchable(rows) ? rows : dtype_promote(rows, DTYPE_F32);
    step->out_dtype = step->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    step->used_as[SEARCH_QUERIES] = dtype_is_half(rows) && queries == rows ? rows : step->out_dtype;
    step->used_as[SEARCH_MASK] = given[SEARCH_MASK];
    step->top_k = step->top_k ? step->top_k : DEFAULT_TOP_K;
    return true;
}

static bool plan(struct builder *builder, const struct problem *problem, const struct place *places, struct error *err)
{
    return build_search(builder, problem, places, (struct search_choices){0}, err);
}

/* The new axis must be that of the queries, and they must all search the same rows. */
static bool can_stack(const struct problem *stacked)
{
    const struct axis *queries = &stacked->outer.at[0];
    return stacked->result.shape[0] == queries->extent && !queries->strides[SEARCH_ROWS] &&
           !queries->strides[SEARCH_MASK];
}

/* With queries of the rows' own type and of f32, by each metric. */
#define SEARCH(metric, query_dtype, ...)                                                                               \
    {                                                                                                                  \
        {{{SENT_ROWS, STORED_COLS}, .dtype = (query_dtype)}, THE_STORED_MATRIX, __VA_ARGS__}, .own = {                 \
            [SEARCH_METRIC] = (metric)                                                                                 \
        }                                                                                                              \
    }
#define SEARCHES(...)                                                                                                  \
    SEARCH(METRIC_DOT, __VA_ARGS__), SEARCH(METRIC_COSINE, __VA_ARGS__), SEARCH(METRIC_L2, __VA_ARGS__)
#define A_MASK                                                                                                         \
    {                                                                                                                  \
        {STORED_ROWS}, .dtype = DTYPE_BOOL                                                                             \
    }

static const struct likely_call searches[] = {SEARCHES(DTYPE_NONE), SEARCHES(DTYPE_F32), SEARCHES(DTYPE_NONE, A_MASK),
                                              SEARCHES(DTYPE_F32, A_MASK), END_OF_CALLS};

const struct operation search_operation = {
    .name = "search",
    .summary = "The best rows of b for each row of a",
    .description = "Gives the scores and indices of top_k rows: 10 by default, and at most 4096. Rows where mask is 0 "
                   "are never returned, and where too few qualify, the rest have index -1. With dtype and b in the "
                   "query, the body may be raw: little-endian queries, back to back.",
    .example = "{\"a\": [[1, 0]], \"b\": [[0, 1], [2, 1], [1, 1]], \"top_k\": 2, \"metric\": \"cosine\"}",
    .model = "Search",
    .operands = {{"a"}, {"b"}, {"mask"}},
    .options = OPTION_BIT(OPTION_TRANS_A) | OPTION_BIT(OPTION_TRANS_B) | OPTION_BIT(OPTION_DTYPE) |
               OPTION_BIT(OPTION_TOP_K) | METHOD_OPTIONS,
    .own_options =
        {[SEARCH_METRIC] = {"metric",
                            "dot, the default, or cosine: largest first. l2, the squared distance: smallest first",
                            .words = {"dot", "cosine", "l2"}, .model = "Metric"},
         [SEARCH_RAW_M] = {"m", "For a raw body: the number of queries. Default: as many as it holds",
                           .syntax = SYNTAX_RAW_SIZE}},
    .shape_raw_body = shape_raw_body,
    .raw_sizes_are_optional = true,
    .settle = settle,
    .lower = search_lower,
    .count_operations = problem_count_operations,
    .plan = plan,
    .can_stack = can_stack,
    .likely_with_matrix = searches,
    .verify_workspace_bytes = verify_search_workspace_bytes,
    .verify = verify_search,
};
