#include "ops/search/shapes.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "graph/operation.h"

enum { MAX_TOP_K = 4096 };

/* Gives each axis its extent, and the strides of the operands along it. */
static bool measure(const struct step *step, struct search_axes *axes, struct error *err)
{
    const struct view *a = &step->operands[SEARCH_QUERIES], *b = &step->operands[SEARCH_ROWS];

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
    axes->queries =
        a->rank == 2 ? (struct axis){a->shape[transposes_a], {a->strides[transposes_a]}} : (struct axis){.extent = 1};
    axes->rows = (struct axis){rows, {[SEARCH_ROWS] = b->strides[transposes_b]}};
    axes->width = (struct axis){a_width, {a->strides[transposes_a ? 0 : a->rank - 1], b->strides[!transposes_b]}};
    return true;
}

/* A matrix of one row or one column, as a CSV file gives, also counts as a vector. Other shapes have extent -1. */
static struct spacing as_vector(const struct view *view)
{
    int axis = view->rank == 2 && view->shape[0] == 1;
    int64_t count = view_element_count(view);
    bool is_vector = view->rank < 2 || (view->rank == 2 && view->shape[!axis] == 1);
    return (struct spacing){is_vector ? count : -1, count > 1 ? view->strides[axis] : 0};
}

/* Describes a filter with an element for each row. A stored one may be short, since rows are appended before their
   labels, and then `end_row` is drawn in. One that was sent covers all of b, or else just the slice. */
static bool place_row_filter(const struct step *step, enum operand operand, const struct search_axes *axes,
                             struct access *access, int64_t *end_row, struct error *err)
{
    const struct view *view = &step->operands[operand];
    if (!view_is_present(view))
        return true;
    struct spacing vector = as_vector(view);
    int64_t rows = axes->rows.extent, sliced = axes->end_row - axes->first_row;
    bool is_whole =
        vector.extent == rows || ((step->stored >> operand & 1) && vector.extent >= 0 && vector.extent < rows);
    if (!is_whole && vector.extent != sliced)
        return error_set(err, ERROR_SHAPE_MISMATCH,
                         "%s %s must be a vector with an element for each of the %" PRId64 " rows of b%s",
                         operand_name(step->operation, operand), view_shape_text(view).text, rows,
                         sliced < rows ? ", or of those in rows" : "");
    *access = access_to(step, operand);
    access->elements = vector;
    access->offset += is_whole ? min_i64(axes->first_row, vector.extent) * vector.stride : 0;
    *end_row = is_whole ? min_i64(*end_row, vector.extent) : *end_row;
    return true;
}

static bool place_query_filter(const struct step *step, enum operand operand, int64_t query_count,
                               struct access *access, struct error *err)
{
    const struct view *view = &step->operands[operand];
    if (!view_is_present(view))
        return true;
    struct spacing vector = as_vector(view);
    if (vector.extent != 1 && vector.extent != query_count)
        return error_set(err, ERROR_SHAPE_MISMATCH,
                         "%s %s must be one number, or a vector with one for each of the %" PRId64 " queries",
                         operand_name(step->operation, operand), view_shape_text(view).text, query_count);
    *access = access_to(step, operand);
    access->elements.extent = 1;
    access->repeats = vector.extent > 1 ? vector : (struct spacing){0};
    return true;
}

/* Also finds the rows to search. If there is nothing to score, no filter is read. */
static bool place_filters(const struct step *step, struct search_axes *axes, struct access *accesses, struct error *err)
{
    bool has_slice = step_has_option(step, OPTION_OWN + SEARCH_SLICE);
    axes->first_row = slice_bound(step->own[SEARCH_SLICE].integer, axes->rows.extent);
    axes->end_row = has_slice
                        ? max_i64(axes->first_row, slice_bound((int64_t)step->own[SEARCH_SLICE].im, axes->rows.extent))
                        : axes->rows.extent;
    int64_t end_row = axes->end_row;
    if (!place_row_filter(step, SEARCH_MASK, axes, &accesses[SEARCH_MASK], &end_row, err) ||
        !place_row_filter(step, SEARCH_LABELS, axes, &accesses[SEARCH_LABELS], &end_row, err) ||
        !place_query_filter(step, SEARCH_LABEL, axes->queries.extent, &accesses[SEARCH_LABEL], err) ||
        !place_query_filter(step, SEARCH_THRESHOLD, axes->queries.extent, &accesses[SEARCH_THRESHOLD], err))
        return false;
    bool has_scores = axes->queries.extent > 0 && end_row > axes->first_row;
    axes->first_row = has_scores ? axes->first_row : 0;
    axes->end_row = has_scores ? end_row : 0;
    for (enum operand operand = SEARCH_MASK; operand < MAX_OPERANDS; operand++) {
        if (!has_scores)
            accesses[operand] = (struct access){0};
        else if (accesses[operand].is_read && operand <= SEARCH_LABELS)
            accesses[operand].elements.extent = end_row - axes->first_row;
    }
    return true;
}

/* An operand that is not read may be empty, and an empty view's strides may be anything. */
static void add_axis(const struct problem *problem, struct axes *axes, struct axis axis, int64_t out_stride)
{
    for (enum operand operand = OPERAND_A; operand < OPERAND_COUNT; operand++)
        axis.strides[operand] = problem->operands[operand].is_read ? axis.strides[operand] : 0;
    axis.strides[TENSOR_OUT] = out_stride;
    axes_add(axes, axis);
}

/* The host checks a result against the rows that the request began with. */
static bool takes_new_rows(const struct step *step, const struct search_axes *axes)
{
    for (enum operand operand = SEARCH_ROWS; operand <= SEARCH_LABELS; operand++)
        if (view_is_present(&step->operands[operand]) && !step->operands[operand].is_growing)
            return false;
    return axes->end_row > 1 && step->trans_b == TRANSPOSE_NONE && !step->is_checked &&
           !step_has_option(step, OPTION_OWN + SEARCH_SLICE);
}

int search_lower(const struct step *step, struct problem *problem, struct error *err)
{
    struct search_axes axes = {0};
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

                                .own = {step->own[SEARCH_METRIC]},
                                .top_k = step->top_k,
                                .method = step->method};
    problem_set_outputs(problem);
    memcpy(problem->used_as, step->used_as, sizeof problem->used_as);
    if (!place_filters(step, &axes, problem->operands, err))
        return 0;
    problem->takes_new_rows = takes_new_rows(step, &axes);
    problem->own[SEARCH_FIRST_ROW] = scalar_from_integer(axes.first_row);
    problem->own[SEARCH_END_ROW] = scalar_from_integer(axes.end_row);
    if (axes.end_row > 0 && axes.width.extent > 0) {
        problem->operands[SEARCH_QUERIES] = access_to(step, SEARCH_QUERIES);
        problem->operands[SEARCH_ROWS] = access_to(step, SEARCH_ROWS);
        add_axis(problem, &problem->inner, axes.width, 0);
    }
    add_axis(problem, &problem->outer, axes.queries, axes.rows.extent);
    add_axis(problem, &problem->outer, axes.rows, 1);
    return 1;
}

int64_t search_forget_rows(struct problem *problem)
{
    int64_t row_count = problem->own[SEARCH_END_ROW].integer;
    problem->own[SEARCH_END_ROW] = problem->own[SEARCH_FIRST_ROW];
    problem->result = view_contiguous(problem->result.dtype, 1, problem->result.shape);
    problem->outer.at[problem->outer.count - 1].extent = 0;
    problem->operands[SEARCH_MASK].elements.extent = problem->operands[SEARCH_LABELS].elements.extent = 0;
    return row_count;
}

struct search_axes search_axes_of(const struct problem *problem)
{
    const struct view *scores = &problem->result;
    struct search_axes axes = {{.extent = scores->rank == 2 ? scores->shape[0] : 1},
                               {.extent = scores->shape[scores->rank - 1]},
                               {problem->operands[OPERAND_A].is_read, {[TENSOR_A] = 1, [TENSOR_B] = 1}},
                               problem->own[SEARCH_FIRST_ROW].integer,
                               problem->own[SEARCH_END_ROW].integer};
    if (axes.queries.extent != 1)
        axes.queries = problem->outer.at[0];
    if (axes.rows.extent != 1)
        axes.rows = problem->outer.at[problem->outer.count - 1];
    if (problem->inner.count)
        axes.width = problem->inner.at[0];
    return axes;
}
