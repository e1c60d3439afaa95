/*
 * The linear output was rounded before the activation, and may have been summed in another order, so a reply that
 * differs from it is only a suspect. The worst suspect of each part of the result is recomputed, and held to the
 * documented bound.
 */
#include "check/epilogue.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "array/convert.h"
#include "base/arith.h"

enum { PART_COUNT = 16 };

struct suspect {
    double score;
    int64_t index;       /* in the linear output */
    int64_t reply_index; /* of the same element; or, if it is left out, of the last winner, which it seems to beat */
    bool is_left_out;
};

struct epilogue {
    struct reference *reference;
    const struct verification *verification;
    struct view reply;
    int64_t count, part_size; /* of the linear output */
    struct suspect suspects[PART_COUNT];
};

int64_t epilogue_workspace_bytes(const struct problem *problem)
{
    return problem->result.rank ? divide_up(problem->result.shape[problem->result.rank - 1], 8) : 0;
}

static struct scalar reply_at(const struct epilogue *epilogue, int64_t index)
{
    return dtype_load(epilogue->reply.dtype, epilogue->verification->result, index);
}

/* Reads some elements of either output, and returns the mean magnitude of the finite ones. */
static double read_doubles(const struct epilogue *epilogue, const void *output, int64_t first, int length, double *to)
{
    enum dtype dtype = epilogue->reply.dtype;
    convert_elements(dtype, (const char *)output + first * (int64_t)dtype_size(dtype), 1, length, DTYPE_F64, to);
    double mean = 0, weight = 1.0 / length;
    for (int i = 0; i < length; i++)
        mean += isfinite(to[i]) ? fabs(to[i]) * weight : 0;
    return mean;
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

static void suspect(struct epilogue *epilogue, struct suspect suspect)
{
    struct suspect *worst = &epilogue->suspects[suspect.index / epilogue->part_size];
    if (suspect.score > worst->score)
        *worst = suspect;
}

/* The difference in units of the expected error, for a `product` among others of `typical` magnitude. */
static inline double discrepancy(const struct bound *bound, double product, double expected, double found,
                                 double typical)
{
    if (expected == found || (isnan(expected) && isnan(found)))
        return 0;
    double score = fabs(expected - found) / (bound->output_roundoff * fabs(product) + bound->relative_error * typical +
                                             bound->output_underflow + bound->absolute_error);
    return isnan(score) ? INFINITY : score;
}

static void compare_activations(struct epilogue *epilogue)
{
    const struct bound *bound = &epilogue->reference->bound;
    int64_t count = epilogue->count;
    for (int64_t first = 0; first < count && !stop_is_set(epilogue->reference->is_stopped); first += STRIP_LENGTH) {
        int length = strip_length(count, first);
        double products[STRIP_LENGTH], values[STRIP_LENGTH];
        double typical = read_doubles(epilogue, epilogue->verification->linear, first, length, products);
        read_doubles(epilogue, epilogue->verification->result, first, length, values);
        struct suspect worst = {0};
        for (int i = 0; i < length; i++) {
            double score =
                discrepancy(bound, products[i], activation_of(bound->activation, products[i]), values[i], typical);
            if (score > worst.score)
                worst = (struct suspect){score, first + i, first + i, false};
        }
        suspect(epilogue, worst);
    }
}

static bool is_marked(const uint8_t *marks, int64_t at)
{
    return marks[at / 8] >> at % 8 & 1;
}

/* The indices must be distinct and in range, and the values in order, whatever the products are. */
static bool check_winners(const struct epilogue *epilogue, int64_t row, int64_t length, uint8_t *marks,
                          struct error *err)
{
    const int64_t *indices = epilogue->verification->indices, top_k = epilogue->verification->problem->top_k;
    for (int64_t at = row * top_k; at < (row + 1) * top_k && !stop_is_set(epilogue->reference->is_stopped); at++) {
        if (indices[at] < 0 || indices[at] >= length || is_marked(marks, indices[at]))
            return error_set(err, ERROR_VERIFICATION_FAILED, "index %s of the result is %" PRId64 ", which is %s",
                             position_text(&epilogue->reply, at).text, indices[at],
                             indices[at] < 0 || indices[at] >= length ? "out of range" : "repeated");
        marks[indices[at] / 8] |= (uint8_t)(1U << indices[at] % 8);
        int order = at == row * top_k ? 1 : compare(reply_at(epilogue, at - 1), reply_at(epilogue, at));
        if (order < 0 || (order == 0 && indices[at] < indices[at - 1]))
            return error_set(err, ERROR_VERIFICATION_FAILED, "element %s of the result is out of order",
                             position_text(&epilogue->reply, at).text);
    }
    return true;
}

static void compare_element(struct epilogue *epilogue, struct suspect candidate, double typical)
{
    const struct bound *bound = &epilogue->reference->bound;
    struct scalar product = dtype_load(epilogue->reply.dtype, epilogue->verification->linear, candidate.index);
    struct scalar found = reply_at(epilogue, candidate.reply_index), expected = product;
    expected.re = activation_of(bound->activation, product.re);
    int order = compare(expected, found);
    if (candidate.is_left_out ? order <= 0 : order == 0)
        return;
    candidate.score =
        bound->arithmetic == ARITHMETIC_INTEGER ? 1 : discrepancy(bound, product.re, expected.re, found.re, typical);
    suspect(epilogue, candidate);
}

static void compare_row(struct epilogue *epilogue, int64_t row, int64_t length, const uint8_t *marks)
{
    const struct reference *reference = epilogue->reference;
    const int64_t *indices = epilogue->verification->indices, top_k = epilogue->verification->problem->top_k;
    int64_t last = (row + 1) * top_k - 1;
    double threshold = reply_at(epilogue, last).re, typical = 0;
    /* No activation exceeds relu, so most products can be seen to lose without evaluating it. */
    bool all_may_win = isnan(threshold) || (reference->bound.activation != ACTIVATION_NONE && threshold < 0);
    for (int64_t first = 0; first < length && !stop_is_set(reference->is_stopped); first += STRIP_LENGTH) {
        int count = strip_length(length, first);
        double products[STRIP_LENGTH];
        double mean = read_doubles(epilogue, epilogue->verification->linear, row * length + first, count, products);
        typical = first == 0 ? mean : typical;
        for (int i = 0; i < count; i++)
            if ((products[i] >= threshold || all_may_win) && !is_marked(marks, first + i))
                compare_element(epilogue, (struct suspect){0, row * length + first + i, last, true}, typical);
    }
    for (int64_t at = row * top_k; at <= last && !stop_is_set(reference->is_stopped); at++)
        compare_element(epilogue, (struct suspect){0, row * length + indices[at], at, false}, typical);
}

static bool compare_top_k(struct epilogue *epilogue, uint8_t *marks, struct error *err)
{
    const struct problem *problem = epilogue->reference->problem;
    int64_t length = problem->result.shape[problem->result.rank - 1], rows = epilogue->count / length;
    for (int64_t row = 0; row < rows && !stop_is_set(epilogue->reference->is_stopped); row++) {
        memset(marks, 0, (size_t)epilogue_workspace_bytes(problem));
        if (!check_winners(epilogue, row, length, marks, err))
            return false;
        compare_row(epilogue, row, length, marks);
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

static bool judge(struct epilogue *epilogue, const struct suspect *suspect, struct error *err)
{
    struct reference *reference = epilogue->reference;
    struct expectation expected = reference_expect(reference, suspect->index);
    if (suspect->is_left_out)
        return !surely_beats(&reference->bound, &expected, reply_at(epilogue, suspect->reply_index)) ||
               error_set(err, ERROR_VERIFICATION_FAILED,
                         "top_k left out element %s, which beats element %s of the result",
                         position_text(&reference->problem->result, suspect->index).text,
                         position_text(&epilogue->reply, suspect->reply_index).text);
    struct bounded found = bounded_of(reply_at(epilogue, suspect->reply_index));
    return bound_judge(&reference->bound, &epilogue->reply, suspect->reply_index, &expected, found, err);
}

bool epilogue_check(struct reference *reference, const struct verification *verification, void *workspace,
                    struct error *err)
{
    int64_t count = view_element_count(&reference->problem->result);
    struct epilogue epilogue = {reference, verification, verification->problem->outputs[OUTPUT_RESULT].view, count,
                                .part_size = divide_up(count, PART_COUNT)};
    reference->bound.activation = verification->problem->activation;
    if (verification->problem->top_k == 0)
        compare_activations(&epilogue);
    else if (!compare_top_k(&epilogue, workspace, err))
        return false;
    for (const struct suspect *worst = epilogue.suspects; worst < epilogue.suspects + PART_COUNT; worst++)
        if (worst->score > 0 && !judge(&epilogue, worst, err))
            return false;
    return true;
}
