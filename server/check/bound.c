#include "check/bound.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* x times the share of it that passes. */
static double gated(double x, double share)
{
    return share == 0 ? 0 : x * share;
}

double activation_of(enum activation activation, double x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_GELU:
        return gated(x, erfc(-x * M_SQRT1_2) / 2);
    case ACTIVATION_GELU_TANH:
        return gated(x, 1 / (1 + exp(-M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x))));
    case ACTIVATION_SILU:
        return gated(x, 1 / (1 + exp(-x)));
    default:
        return x;
    }
}

/* The greatest slope of any activation, by which it can magnify an error in its input. */
#define ACTIVATION_SLOPE 1.13

struct float_format {
    double roundoff, least_normal, largest;
};

static struct float_format float_format(enum dtype dtype)
{
    switch (dtype) {
    case DTYPE_F16:
        return (struct float_format){0x1p-11, 0x1p-14, 65504};
    case DTYPE_BF16:
        return (struct float_format){0x1p-8, FLT_MIN, 0x1.FEp127};
    case DTYPE_F32:
    case DTYPE_C64:
        return (struct float_format){FLT_EPSILON / 2, FLT_MIN, FLT_MAX};
    default:
        return (struct float_format){DBL_EPSILON / 2, DBL_MIN, DBL_MAX};
    }
}

struct bound bound_of(const struct problem *problem)
{
    enum dtype accumulator = dtype_accumulator(problem->dtype);
    struct float_format sum = float_format(accumulator), output = float_format(problem->out_dtype);
    bool is_complex = dtype_is_complex(accumulator), is_single = sum.least_normal == FLT_MIN;
    struct bound bound = {
        .arithmetic = dtype_is_integer(accumulator) ? ARITHMETIC_INTEGER
                      : is_complex                  ? ARITHMETIC_COMPLEX
                                                    : ARITHMETIC_REAL,
        .out_dtype = problem->out_dtype,
        .activation = problem->activation,
        .alpha = bounded_of(dtype_round(accumulator, problem->alpha)),
        .beta = bounded_of(dtype_round(accumulator, problem->beta)),
        /* 8 units in the last place, and as many for the host's own. */
        .activation_error = 16 * (sum.roundoff + DBL_EPSILON / 2),
        .activation_underflow = is_single ? 1e-35 : 1e-304,
        .output_roundoff = output.roundoff,
        .output_underflow = output.least_normal * output.roundoff,
        .largest_sum = sum.largest / 2, /* rounding errors can carry a sum the rest of the way */
        .largest_output = output.largest,
    };
    double terms =
        (double)axes_size(&problem->inner) * (double)axes_size(&problem->a_only) * (double)axes_size(&problem->b_only);
    double parts = is_complex ? 2 : 1;
    /* The documented eps, plus the roundoff of the host's own doubles. */
    bound.term_error = parts * (2 * sum.roundoff + DBL_EPSILON / 2);
    if (problem->method.precision == PRECISION_TF32 && is_single && dtype_size(problem->dtype) > 2)
        bound.operand_error = 0x1p-9;
    bound.relative_error = (terms + 4) * bound.term_error + bound.operand_error;
    bound.absolute_error = 2 * parts * (terms + 4) * sum.least_normal * (bound.alpha.size + 1);
    return bound;
}

void bound_make_exact(struct bound *bound)
{
    bound->relative_error = bound->absolute_error = 0;
    /* Far into a tail, the host's rounding of an exponential's argument is magnified a thousand times. */
    bound->activation_error += 0x1p-40;
    bound->is_exact = bound->activation <= ACTIVATION_RELU;
}

struct reading bound_reading(const struct bound *bound, enum dtype dtype, bool conjugates)
{
    return (struct reading){dtype, conjugates, float_format(dtype).least_normal, 1 / bound->relative_error,
                            bound->largest_sum};
}

static void activate(const struct bound *bound, struct expectation *expected)
{
    expected->value.re = activation_of(bound->activation, expected->value.re);
    if (bound->activation > ACTIVATION_RELU)
        expected->tolerance = ACTIVATION_SLOPE * expected->tolerance + bound->activation_underflow +
                              bound->activation_error * fabs(expected->value.re);
}

struct expectation bound_expect(const struct bound *bound, struct bounded product, struct bounded addend)
{
    enum arithmetic arithmetic = bound->arithmetic;
    struct expectation expected = {0};
    struct bounded *value = &expected.value;
    bounded_add_product(arithmetic, value, bound->alpha, product);
    /* A tiny beta can round to zero, and a device then reads nothing. */
    if (arithmetic == ARITHMETIC_INTEGER || bound->beta.size != 0)
        bounded_add_product(arithmetic, value, bound->beta, addend);
    if (arithmetic == ARITHMETIC_INTEGER) {
        if (bound->out_dtype != DTYPE_I64)
            value->bits = (uint64_t)(bound->out_dtype == DTYPE_I32 ? (int32_t)value->bits : (int8_t)value->bits);
        return expected;
    }
    expected.may_overflow = value->flags || !(product.size < bound->largest_sum) || !(value->size < bound->largest_sum);
    expected.tolerance = bound->relative_error * value->size + bound->absolute_error;
    if (bound->activation != ACTIVATION_NONE)
        activate(bound, &expected);
    if (!bound->is_exact)
        expected.tolerance +=
            bound->output_roundoff * (modulus(value->re, value->im) + expected.tolerance) + bound->output_underflow;
    else if (dtype_size(bound->out_dtype) == 2)
        value->re = dtype_round(bound->out_dtype, (struct scalar){.re = value->re}).re;
    return expected;
}

/* Inf and NaN are treated alike, since the order of operations can decide which comes out. Zero is accepted after a
   possible overflow, since an activation maps -Inf to it. */
static inline bool accepts(const struct bound *bound, const struct expectation *expected, struct bounded found)
{
    const struct bounded *value = &expected->value;
    if (bound->arithmetic == ARITHMETIC_INTEGER)
        return value->bits == found.bits;
    if (found.flags & VALUE_NON_FINITE)
        return expected->may_overflow || modulus(value->re, value->im) + expected->tolerance > bound->largest_output;
    if (expected->may_overflow && bound->activation != ACTIVATION_NONE && found.re == 0)
        return true;
    double difference = modulus(found.re - value->re, found.im - value->im);
    return !(value->flags & VALUE_NON_FINITE) &&
           (difference <= expected->tolerance ||
            (expected->may_overflow && !isfinite(difference + expected->tolerance)));
}

/* Everything is inlined, since this runs for each element of a result. */
__attribute__((flatten)) int bound_accepted_count(const struct bound *bound, const struct strip *products,
                                                  const struct strip *addends, const struct strip *found, int length)
{
    enum arithmetic arithmetic = bound->arithmetic;
    for (int i = 0; i < length; i++) {
        struct expectation expected =
            bound_expect(bound, strip_get(arithmetic, products, i), strip_get(arithmetic, addends, i));
        if (!accepts(bound, &expected, strip_get(arithmetic, found, i)))
            return i;
    }
    return length;
}

static struct scalar_text value_text(const struct bound *bound, struct bounded value)
{
    struct scalar_text out;
    if (bound->arithmetic == ARITHMETIC_INTEGER)
        snprintf(out.text, sizeof out.text, "%" PRId64, (int64_t)value.bits);
    else if (value.flags & VALUE_NON_FINITE)
        snprintf(out.text, sizeof out.text, "not finite");
    else if (value.im == 0)
        snprintf(out.text, sizeof out.text, "%.17g", value.re);
    else
        snprintf(out.text, sizeof out.text, "%.17g%+.17gi", value.re, value.im);
    return out;
}

struct shape_text position_text(const struct view *result, int64_t index)
{
    int64_t position[VIEW_MAX_AXES] = {0};
    for (int i = result->rank - 1; i >= 0; index /= result->shape[i--])
        position[i] = index % result->shape[i];
    return shape_text(result->rank, position);
}

bool bound_judge(const struct bound *bound, const struct view *result, int64_t index,
                 const struct expectation *expected, struct bounded found, struct error *err)
{
    return accepts(bound, expected, found) ||
           error_set(err, ERROR_VERIFICATION_FAILED, "element %s of the result is %s but should be %s (tolerance %.3g)",
                     position_text(result, index).text, value_text(bound, found).text,
                     value_text(bound, expected->value).text, expected->tolerance);
}
