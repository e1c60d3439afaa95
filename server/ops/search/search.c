/* search: for each query, the best rows by product, cosine or distance. */
#include "graph/operation.h"
#include "ops/search/plan.h"
#include "ops/search/verify.h"

enum { DEFAULT_TOP_K = 10 };

static bool is_searchable(enum dtype dtype)
{
    return dtype_is_half(dtype) || dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_I8;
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
                             operand == SEARCH_MASK ? "mask" : operand_name(operand), dtype_name(given[operand]));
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

const struct operation search_operation = {
    .name = "search",
    .c_name = "mask",
    .options = OPTION_BIT(OPTION_TRANS_A) | OPTION_BIT(OPTION_TRANS_B) | OPTION_BIT(OPTION_DTYPE) |
               OPTION_BIT(OPTION_TOP_K) | METHOD_OPTIONS,
    .own_options = {[SEARCH_METRIC] = {"metric", SYNTAX_WORD, .words = {"dot", "cosine", "l2"}}},
    .settle = settle,
    .lower = search_lower,
    .count_operations = problem_count_operations,
    .plan = plan,
    .can_stack = can_stack,
    .verify_workspace_bytes = verify_search_workspace_bytes,
    .verify = verify_search,
};
