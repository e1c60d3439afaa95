/*
 * The linear output was rounded before the activation, and may have been summed in another order, so a reply that
 * differs from it is only a suspect. The worst suspect of each part of the result is recomputed, and held to the
 * documented bound.
 */
#include "check/finish.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "check/activation.h"

enum { PART_COUNT = 16 };

struct suspect {
    double score;
    int64_t index,
        reply_index; /* in the linear output; and in the reply, of the element itself or of one that it should beat */
    bool is_left_out;
};

struct finish {
    struct reference *reference;
    const struct verification *verification;
    struct view reply;
    struct sheet linear, values; /* each as one row */
    int64_t part_size;
    struct suspect suspects[PART_COUNT];
};

int64_t finish_workspace_bytes(const struct problem *problem)
{
    return problem->result.rank ? divide_up(problem->result.shape[problem->result.rank - 1], 8) : 0;
}

static struct sheet row_of(const struct reference *reference, const void *data, int64_t count)
{
    struct sheet sheet = reference->result;
    sheet.data = data;
    sheet.origin = 0;
    direction_init(&sheet.directions[0]);
    direction_init(&sheet.directions[1]);
    direction_add(&sheet.directions[1], count, 1);
    return sheet;
}

static struct scalar element(const struct sheet *row, int64_t index)
{
    return dtype_load(row->held, row->data, index);
}

/* With the infinities and NaNs that a strip leaves out. */
static inline double real_at(const struct sheet *row, const struct strip *strip, int64_t first, int at)
{
    return strip->flags[at] ? element(row, first + at).re : strip->re[at];
}

/* As top_k orders them: positive if `value` comes first. */
static int compare(struct scalar value, struct scalar other)
{
    if (value.is_integer && other.is_integer)
        return (value.integer > other.integer) - (value.integer < other.integer);
    if (isnan(value.re) || isnan(other.re))
        return !isnan(value.re) - !isnan(other.re);
    return (value.re > other.re) - (value.re < other.re);
}

static void suspect(struct finish *finish, struct suspect suspect)
{
    struct suspect *worst = &finish->suspects[suspect.index / finish->part_size];
    if (suspect.score > worst->score)
        *worst = suspect;
}

/* How far apart they are, in the errors that are to be expected of a value of this size among others of that one. */
static inline double discrepancy(const struct bound *bound, double product, double expected, double found,
                                 double typical)
{
    if (expected == found || (isnan(expected) && isnan(found)))
        return 0;
    double score = fabs(expected - found) / (bound->output_roundoff * fabs(product) + bound->relative_error * typical +
                                             bound->output_underflow + bound->absolute_error);
    return isnan(score) ? INFINITY : score;
}

static double mean_size(const struct strip *strip, int length)
{
    double sum = 0;
    for (int i = 0; i < length; i++)
        sum += strip->size[i] / length;
    return sum;
}

static void compare_activations(struct finish *finish)
{
    const struct bound *bound = &finish->reference->bound;
    int64_t count = finish->linear.directions[1].size;
    for (int64_t first = 0; first < count && !reference_is_stopped(finish->reference); first += STRIP_LENGTH) {
        int length = strip_length(count, first);
        struct strip products, values;
        sheet_read(&finish->linear, 1, 0, first, length, &products);
        sheet_read(&finish->values, 1, 0, first, length, &values);
        double typical = mean_size(&products, length);
        struct suspect worst = {0};
        for (int i = 0; i < length; i++) {
            double product = real_at(&finish->linear, &products, first, i);
            double score = discrepancy(bound, product, activation_of(bound->activation, product),
                                       real_at(&finish->values, &values, first, i), typical);
            if (score > worst.score)
                worst = (struct suspect){score, first + i, first + i, false};
        }
        suspect(finish, worst);
    }
}

static bool is_marked(const uint8_t *marks, int64_t at)
{
    return marks[at / 8] >> at % 8 & 1;
}

/* The indices must be distinct and in range, and the values in order, whatever the products are. */
static bool check_winners(const struct finish *finish, int64_t row, int64_t length, uint8_t *marks, struct error *err)
{
    const int64_t *indices = finish->verification->indices, top_k = finish->verification->problem->top_k;
    for (int64_t at = row * top_k; at < (row + 1) * top_k && !reference_is_stopped(finish->reference); at++) {
        if (indices[at] < 0 || indices[at] >= length || is_marked(marks, indices[at]))
            return error_set(err, ERROR_VERIFICATION_FAILED, "index %s of the result is %" PRId64 ", which is %s",
                             position_text(&finish->reply, at).text, indices[at],
                             indices[at] < 0 || indices[at] >= length ? "out of range" : "repeated");
        marks[indices[at] / 8] |= (uint8_t)(1U << indices[at] % 8);
        int order = at == row * top_k ? 1 : compare(element(&finish->values, at - 1), element(&finish->values, at));
        if (order < 0 || (order == 0 && indices[at] < indices[at - 1]))
            return error_set(err, ERROR_VERIFICATION_FAILED, "element %s of the result is out of order",
                             position_text(&finish->reply, at).text);
    }
    return true;
}

static void compare_element(struct finish *finish, struct suspect candidate, double typical)
{
    const struct bound *bound = &finish->reference->bound;
    struct scalar product = element(&finish->linear, candidate.index), expected = product;
    struct scalar found = element(&finish->values, candidate.reply_index);
    expected.re = activation_of(bound->activation, product.re);
    int order = compare(expected, found);
    if (candidate.is_left_out ? order <= 0 : order == 0)
        return;
    candidate.score =
        bound->arithmetic == ARITHMETIC_INTEGER ? 1 : discrepancy(bound, product.re, expected.re, found.re, typical);
    suspect(finish, candidate);
}

static void compare_row(struct finish *finish, int64_t row, int64_t length, const uint8_t *marks)
{
    const struct reference *reference = finish->reference;
    const int64_t *indices = finish->verification->indices, top_k = finish->verification->problem->top_k;
    int64_t last = (row + 1) * top_k - 1;
    double threshold = element(&finish->values, last).re, typical = 0;
    /* No activation gives more than relu does, so most products are seen to lose without one. */
    bool all_may_win = isnan(threshold) || (reference->bound.activation != ACTIVATION_NONE && threshold < 0);
    for (int64_t first = 0; first < length && !reference_is_stopped(reference); first += STRIP_LENGTH) {
        int count = strip_length(length, first);
        struct strip products;
        sheet_read(&finish->linear, 1, 0, row * length + first, count, &products);
        bool is_integer = reference->arithmetic == ARITHMETIC_INTEGER;
        typical = first == 0 && !is_integer ? mean_size(&products, count) : typical;
        for (int i = 0; i < count; i++) {
            double product = is_integer ? (double)(int64_t)products.bits[i] : products.re[i];
            if ((product >= threshold || products.flags[i] || all_may_win) && !is_marked(marks, first + i))
                compare_element(finish, (struct suspect){0, row * length + first + i, last, true}, typical);
        }
    }
    for (int64_t at = row * top_k; at <= last && !reference_is_stopped(reference); at++)
        compare_element(finish, (struct suspect){0, row * length + indices[at], at, false}, typical);
}

static bool compare_top_k(struct finish *finish, uint8_t *marks, struct error *err)
{
    const struct problem *problem = finish->reference->problem;
    int64_t length = problem->result.shape[problem->result.rank - 1], rows = finish->linear.directions[1].size / length;
    for (int64_t row = 0; row < rows && !reference_is_stopped(finish->reference); row++) {
        memset(marks, 0, (size_t)finish_workspace_bytes(problem));
        if (!check_winners(finish, row, length, marks, err))
            return false;
        compare_row(finish, row, length, marks);
    }
    return true;
}

/* Nothing is known of a value that may have overflowed. */
static bool surely_beats(const struct bound *bound, const struct expectation *expected, struct scalar other)
{
    if (bound->arithmetic == ARITHMETIC_INTEGER)
        return (int64_t)expected->value.bits > other.integer;
    return !expected->may_overflow &&
           compare((struct scalar){.re = expected->value.re - expected->tolerance}, other) > 0;
}

static bool judge(struct finish *finish, const struct suspect *suspect, struct error *err)
{
    struct reference *reference = finish->reference;
    struct expectation expected = reference_expect(reference, suspect->index);
    if (suspect->is_left_out)
        return !surely_beats(&reference->bound, &expected, element(&finish->values, suspect->reply_index)) ||
               error_set(err, ERROR_VERIFICATION_FAILED,
                         "top_k left out element %s, which beats element %s of the result",
                         position_text(&reference->problem->result, suspect->index).text,
                         position_text(&finish->reply, suspect->reply_index).text);
    struct strip value;
    sheet_read(&finish->values, 1, 0, suspect->reply_index, 1, &value);
    struct bounded found = strip_get(reference->arithmetic, &value, 0);
    return bound_judge(&reference->bound, &finish->reply, suspect->reply_index, &expected, found, err);
}

bool finish_check(struct reference *reference, const struct verification *verification, void *workspace,
                  struct error *err)
{
    int64_t count = view_element_count(&reference->problem->result);
    struct finish finish = {reference, verification, verification->problem->outputs[OUTPUT_RESULT].view,
                            .linear = row_of(reference, verification->linear, count),
                            .part_size = divide_up(count, PART_COUNT)};
    finish.values = row_of(reference, verification->result, view_element_count(&finish.reply));
    reference->bound.activation = verification->problem->activation;
    if (verification->problem->top_k == 0)
        compare_activations(&finish);
    else if (!compare_top_k(&finish, workspace, err))
        return false;
    for (const struct suspect *worst = finish.suspects; worst < finish.suspects + PART_COUNT; worst++)
        if (worst->score > 0 && !judge(&finish, worst, err))
            return false;
    return true;
}
