#include "ops/search/shapes.h"

#include <inttypes.h>

enum { MAX_TOP_K = 4096 };

/* Gives each axis its extent, and the strides of the operands along it. */
static bool measure(const struct step *step, struct search_axes *axes, struct error *err)
{
    const struct view *a = &step->operands[SEARCH_QUERIES], *b = &step->operands[SEARCH_ROWS];
    const struct view *mask = &step->operands[SEARCH_MASK];
    if (a->rank != 1 && a->rank != 2)
        return error_set(err, ERROR_SHAPE_MISMATCH, "a %s must be one query, or a matrix with a query in each row",
                         view_shape_text(a).text);
    if (b->rank != 2)
        return error_set(err, ERROR_SHAPE_MISMATCH, "b %s must be a matrix, of the rows to search",
                         view_shape_text(b).text);
    bool transposes_a = step->trans_a != TRANSPOSE_NONE && a->rank == 2, transposes_b = step->trans_b != TRANSPOSE_NONE;
    int64_t a_width = a->shape[transposes_a ? 0 : a->rank - 1], b_width = b->shape[!transposes_b],
            rows = b->shape[transposes_b];
    if (a_width != b_width)
        return error_set(err, ERROR_SHAPE_MISMATCH, "%sa %s has %" PRId64 " columns but %sb %s has %" PRId64,
                         transposes_a ? "transposed " : "", view_shape_text(a).text, a_width,
                         transposes_b ? "transposed " : "", view_shape_text(b).text, b_width);
    if (view_is_present(mask) && (view_element_count(mask) != rows || mask->rank > 2 ||
                                  (mask->rank == 2 && mask->shape[0] != 1 && mask->shape[1] != 1)))
        return error_set(err, ERROR_SHAPE_MISMATCH,
                         "mask %s must be a vector with an element for each of the %" PRId64 " rows of b",
                         view_shape_text(mask).text, rows);
    /* A matrix of one row or one column, as a CSV file gives, also counts as a vector. */
    int mask_axis = mask->rank == 2 && mask->shape[0] == 1;
    axes->queries =
        a->rank == 2 ? (struct axis){a->shape[transposes_a], {a->strides[transposes_a]}} : (struct axis){.extent = 1};
    axes->rows =
        (struct axis){rows, {[SEARCH_ROWS] = b->strides[transposes_b], [SEARCH_MASK] = mask->strides[mask_axis]}};
    axes->width = (struct axis){a_width, {a->strides[transposes_a ? 0 : a->rank - 1], b->strides[!transposes_b]}};
    return true;
}

/* An operand that is not read may be empty, and an empty view's strides may be anything. */
static void add_axis(const struct problem *problem, struct axes *axes, struct axis axis, int64_t out_stride)
{
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
        axis.strides[operand] = problem->operands[operand].is_read ? axis.strides[operand] : 0;
    axis.strides[TENSOR_OUT] = out_stride;
    if (axis.extent != 1)
        axes->at[axes->count++] = axis;
}

int search_lower(const struct step *step, struct problem *problem, struct error *err)
{
    struct search_axes axes;
    if (step->top_k > MAX_TOP_K)
        return error_set(err, ERROR_BAD_REQUEST, "top_k is %" PRId64 " but a search returns at most %d", step->top_k,
                         MAX_TOP_K);
    if (!measure(step, &axes, err))
        return 0;
    int rank = step->operands[SEARCH_QUERIES].rank;
    const int64_t shape[] = {axes.queries.extent, axes.rows.extent};
    *problem = (struct problem){.operation = step->operation,
                                .result = view_contiguous(step->out_dtype, rank, shape + 2 - rank),
                                .dtype = step->dtype,
                                .out_dtype = step->out_dtype,
                                .used_as = {step->used_as[SEARCH_QUERIES], step->dtype, step->used_as[SEARCH_MASK]},
                                .own = {step->own[SEARCH_METRIC]},
                                .top_k = step->top_k,
                                .method = step->method};
    problem_set_outputs(problem);
    bool has_scores = axes.queries.extent > 0 && axes.rows.extent > 0;
    if (has_scores && view_is_present(&step->operands[SEARCH_MASK]))
        problem->operands[SEARCH_MASK] = access_to(step, SEARCH_MASK);
    if (has_scores && axes.width.extent > 0) {
        problem->operands[SEARCH_QUERIES] = access_to(step, SEARCH_QUERIES);
        problem->operands[SEARCH_ROWS] = access_to(step, SEARCH_ROWS);
        add_axis(problem, &problem->inner, axes.width, 0);
    }
    add_axis(problem, &problem->outer, axes.queries, axes.rows.extent);
    add_axis(problem, &problem->outer, axes.rows, 1);
    return 1;
}

struct search_axes search_axes_of(const struct problem *problem)
{
    const struct view *scores = &problem->result;
    struct search_axes axes = {{.extent = scores->rank == 2 ? scores->shape[0] : 1},
                               {.extent = scores->shape[scores->rank - 1]},
                               {problem->operands[OPERAND_A].is_read, {[TENSOR_A] = 1, [TENSOR_B] = 1}}};
    if (axes.queries.extent != 1)
        axes.queries = problem->outer.at[0];
    if (axes.rows.extent != 1)
        axes.rows = problem->outer.at[problem->outer.count - 1];
    if (problem->inner.count)
        axes.width = problem->inner.at[0];
    return axes;
}
