#include "ops/search/verify.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "ops/search/shapes.h"

/* Only this many queries are checked for rows that were wrongly left out, since each takes a pass over all rows. */
enum { FULLY_CHECKED_QUERIES = 4 };

struct checker {
    const struct verification *verification;
    const struct problem *problem;
    const int64_t *indices;
    struct search_axes axes;

    double relative_error, least_normal, largest;
    double *query, *row;
    int64_t *returned_for; /* for each row, one more than the last query that returned it */
};

/* Larger is better, so a distance is negated. Where anything is not finite or may overflow, the error is infinite. */
struct true_score {
    double value, error;
};

/* Loads a query or a row as doubles, after rounding it to the type in which the device uses it. */
static void load_vector(const struct checker *checker, enum operand operand, int64_t start, double *vector)
{
    const struct access *access = &checker->problem->operands[operand];
    const void *data = checker->verification->operands[operand];
    enum dtype used = problem_dtype_for(checker->problem, operand);
    for (int64_t i = 0; i < checker->axes.width.extent; i++) {
        int64_t at = access->offset + start + i * checker->axes.width.strides[operand];
        vector[i] = access->dtype == DTYPE_F32 ? ((const float *)data)[at] : dtype_load(access->dtype, data, at).re;
        if (used != access->dtype)
            vector[i] = dtype_round(used, dtype_load(access->dtype, data, at)).re;
    }
}

static struct scalar filter_at(const struct checker *checker, enum operand operand, int64_t query, int64_t row)
{
    const struct access *access = &checker->problem->operands[operand];
    int64_t at =
        access->offset + query * access->repeats.stride + (row - checker->axes.first_row) * access->elements.stride;
    enum dtype used = problem_dtype_for(checker->problem, operand);
    return dtype_round(used, dtype_load(access->dtype, checker->verification->operands[operand], at));
}

static bool is_eligible(const struct checker *checker, int64_t query, int64_t row)
{
    const struct access *operands = checker->problem->operands;
    return row >= checker->axes.first_row && row < checker->axes.end_row &&
           (!operands[SEARCH_MASK].is_read || !scalar_is_zero(filter_at(checker, SEARCH_MASK, query, row))) &&
           (!operands[SEARCH_LABELS].is_read || filter_at(checker, SEARCH_LABELS, query, row).integer ==
                                                    filter_at(checker, SEARCH_LABEL, query, row).integer);
}

/* Whether a score, which is negated for l2, meets the query's threshold if there is one. */
static bool meets_threshold(const struct checker *checker, int64_t query, double score)
{
    double sign = search_metric_of(checker->problem) == METRIC_L2 ? -1 : 1;
    return !checker->problem->operands[SEARCH_THRESHOLD].is_read ||
           score >= sign * filter_at(checker, SEARCH_THRESHOLD, query, checker->axes.first_row).re;
}

static struct true_score score_row(const struct checker *checker, int64_t row)
{
    load_vector(checker, SEARCH_ROWS, row * checker->axes.rows.strides[SEARCH_ROWS], checker->row);
    double product = 0, size = 0, distance = 0, query_square = 0, row_square = 0;
    for (int64_t i = 0; i < checker->axes.width.extent; i++) {
        double q = checker->query[i], x = checker->row[i];
        product += q * x;
        size += fabs(q * x);
        distance += (q - x) * (q - x);
        query_square += q * q;
        row_square += x * x;
    }
    double lengths = sqrt(query_square) * sqrt(row_square);
    double underflow =
        checker->least_normal * (double)checker->axes.width.extent * (2 + sqrt(query_square) + sqrt(row_square));
    if (!(query_square + row_square < checker->largest / 4))
        return (struct true_score){0, INFINITY};
    if (search_metric_of(checker->problem) == METRIC_L2)
        return (struct true_score){-distance, checker->relative_error * distance + underflow};
    if (search_metric_of(checker->problem) == METRIC_DOT)
        return (struct true_score){product, checker->relative_error * size + underflow};
    /* Squares of doubles may have underflowed here, where the device scales them first. */
    if (lengths == 0)
        return (struct true_score){0, checker->least_normal == DBL_MIN ? 1 : 0};
    return (struct true_score){product / lengths, 2 * checker->relative_error + underflow / lengths};
}

static double replied_score(const struct checker *checker, int64_t place)
{
    double score = dtype_load(checker->problem->out_dtype, checker->verification->result, place).re;
    return search_metric_of(checker->problem) == METRIC_L2 ? -score : score;
}

static bool follows_in_order(const struct checker *checker, int64_t place)
{
    double before = replied_score(checker, place - 1), score = replied_score(checker, place);
    if (before == score || (isnan(before) && isnan(score)))
        return checker->indices[place - 1] < checker->indices[place];
    return before > score || isnan(score);
}

static bool refuse(int64_t query, int64_t row, const char *fault, struct error *err)
{
    return error_set(err, ERROR_VERIFICATION_FAILED, "for query %" PRId64 ", row %" PRId64 " %s", query, row, fault);
}

static bool check_returned(struct checker *checker, int64_t query, struct error *err)
{
    for (int64_t rank = 0; rank < checker->problem->top_k; rank++) {
        int64_t place = query * checker->problem->top_k + rank, row = checker->indices[place];
        double score = replied_score(checker, place);
        if (row == -1 && score == -INFINITY)
            continue;
        if (!is_eligible(checker, query, row) || !meets_threshold(checker, query, score))
            return refuse(query, row, "is returned but does not qualify", err);
        if (checker->returned_for[row] == query + 1 ||
            (rank > 0 && (checker->indices[place - 1] < 0 || !follows_in_order(checker, place))))
            return refuse(query, row, "is repeated or out of order", err);
        checker->returned_for[row] = query + 1;
        struct true_score truth = score_row(checker, row);
        double sign = search_metric_of(checker->problem) == METRIC_L2 ? -1 : 1;
        if (isfinite(truth.error) && !(fabs(score - truth.value) <= truth.error))
            return error_set(err, ERROR_VERIFICATION_FAILED,
                             "for query %" PRId64 ", row %" PRId64 " has the score %.9g where %.9g is right", query,
                             row, sign * score, sign * truth.value);
    }
    return true;
}

static bool check_left_out(const struct checker *checker, int64_t query, struct error *err)
{
    int64_t last_place = (query + 1) * checker->problem->top_k - 1;
    double last = replied_score(checker, last_place);
    for (int64_t row = checker->axes.first_row;
         row < checker->axes.end_row && !stop_is_set(checker->verification->is_stopped); row++) {
        if (checker->returned_for[row] == query + 1 || !is_eligible(checker, query, row))
            continue;
        struct true_score truth = score_row(checker, row);
        if (checker->indices[last_place] < 0 &&
            meets_threshold(checker, query, isfinite(truth.error) ? truth.value - truth.error : NAN))
            return refuse(query, row, "qualifies but is not returned", err);
        if (checker->indices[last_place] >= 0 && isfinite(truth.error) && !(truth.value - truth.error <= last))
            return refuse(query, row, "is better than the last that is returned", err);
    }
    return true;
}

int64_t verify_search_workspace_bytes(const struct problem *problem)
{
    struct search_axes axes = search_axes_of(problem);
    return saturating_mul(saturating_add(saturating_mul(2, axes.width.extent + 1), axes.rows.extent), sizeof(double));
}

bool verify_search(const struct verification *verification, struct error *err)
{
    const struct problem *problem = verification->problem;
    struct search_axes axes = search_axes_of(problem);
    if (axes.queries.extent == 0)
        return true;
    bool is_wide = problem->out_dtype == DTYPE_F64;
    int64_t width = axes.width.extent;
    memset(verification->workspace, 0, (size_t)verify_search_workspace_bytes(problem));
    struct checker checker = {
        .verification = verification,
        .problem = problem,
        .indices = verification->indices,
        .axes = axes,
        /* Twice the bound, which leaves room for the host's own rounding. */
        .relative_error = 2 * (double)(width + 8) * (is_wide ? DBL_EPSILON : FLT_EPSILON) +
                          (problem->method.precision == PRECISION_TF32 ? 0x1p-9 : 0),
        .least_normal = is_wide ? DBL_MIN : FLT_MIN,
        .largest = is_wide ? DBL_MAX : FLT_MAX,
        .query = verification->workspace,
        .row = (double *)verification->workspace + width,
        .returned_for = (int64_t *)verification->workspace + 2 * width,
    };

    int64_t step = divide_up(axes.queries.extent, FULLY_CHECKED_QUERIES);
    int64_t phase = (int64_t)(verification->seed % (uint64_t)step);
    for (int64_t query = 0; query < axes.queries.extent && !stop_is_set(verification->is_stopped); query++) {
        load_vector(&checker, SEARCH_QUERIES, query * axes.queries.strides[SEARCH_QUERIES], checker.query);
        if (!check_returned(&checker, query, err) || (query % step == phase && !check_left_out(&checker, query, err)))
            return false;
    }
    return true;
}
