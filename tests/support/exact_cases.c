#include "support/exact_cases.h"

#include <math.h>

#include "base/random.h"

static uint64_t draw(struct exact_place place, uint64_t purpose)
{
    uint64_t seed = (((uint64_t)place.line << 20 | (uint64_t)place.p) * 8 + purpose) * 4 + 2ULL * place.side;
    seed += place.is_imaginary;
    return random_next(&seed);
}

static double random_sign(struct exact_place place)
{
    return draw(place, 0) % 2 ? 1 : -1;
}

/* Whether this is the place that its line picks. A line in eight has none. */
static bool is_picked(struct exact_place place)
{
    uint64_t choice = draw((struct exact_place){.line = place.line}, 1);
    return !place.is_imaginary && choice % 8 != 0 && (int64_t)(choice / 8 % (uint64_t)place.k) == place.p;
}

static double one_hot(struct exact_place place)
{
    return is_picked(place) ? random_sign(place) : 0;
}

/* With as many of its leading bits as the format holds. */
static double whole_under(int bits, struct exact_place place, struct exact_format format)
{
    bits = bits < format.max_exponent ? bits : format.max_exponent;
    int kept = bits < format.precision_bits ? bits : format.precision_bits;
    return random_sign(place) * ldexp((double)(draw(place, 2) >> (64 - kept)), bits - kept);
}

/* Every bit is random, and the exponent is one of `count` from `least` on. */
static double any_value(int least, int count, struct exact_place place, struct exact_format format)
{
    int exponent = least + (int)(draw(place, 3) % (uint64_t)count);
    int last_bit = (exponent > format.min_exponent ? exponent : format.min_exponent) - format.precision_bits;
    double bits = (double)(draw(place, 4) >> (64 - (exponent - last_bit)));
    return random_sign(place) * ldexp(bits, last_bit);
}

static double picks_fractions(struct exact_place place, struct exact_format format)
{
    return place.side ? any_value(-2, 4, place, format) : one_hot(place);
}

static double picks_ids(struct exact_place place, struct exact_format format)
{
    return place.side ? whole_under(24, place, format) : one_hot(place);
}

static double picks_ids_of_23_bits(struct exact_place place, struct exact_format format)
{
    return place.side ? whole_under(23, place, format) : one_hot(place);
}

static double picks_any_value(struct exact_place place, struct exact_format format)
{
    int least = format.min_exponent - format.precision_bits + 1;
    return place.side ? any_value(least, format.max_exponent - least + 1, place, format) : one_hot(place);
}

static double picks_tiny_values(struct exact_place place, struct exact_format format)
{
    int least = format.min_exponent - format.precision_bits + 1;
    return place.side ? any_value(least, format.precision_bits + 12, place, format) : one_hot(place);
}

/* They have few bits, but lie far apart. */
static double picks_scattered_values(struct exact_place place, struct exact_format format)
{
    format.precision_bits = 8;
    return place.side
               ? any_value(format.max_exponent > 16 ? -40 : -12, format.max_exponent > 16 ? 45 : 20, place, format)
               : one_hot(place);
}

/* Only one line has a pick, and only at its end. */
static double picks_once(struct exact_place place, struct exact_format format)
{
    return place.side ? any_value(-2, 4, place, format)
                      : !place.is_imaginary && place.line == 2 && place.p == place.k - 1;
}

static double zeros_and_ones(struct exact_place place, struct exact_format format)
{
    (void)format;
    return (double)(draw(place, 5) % 2);
}

static double small_numbers(struct exact_place place, struct exact_format format)
{
    return whole_under(4, place, format);
}

/* Up to `count` places in each line, the same for all lines, are not zero. */
static bool is_among(int count, struct exact_place place)
{
    return place.p % (place.k / count + 1) == place.k / count / 2;
}

static double counts_of_20_bits(struct exact_place place, struct exact_format format)
{
    return place.side ? whole_under(20, place, format) : is_among(7, place) ? zeros_and_ones(place, format) : 0;
}

/* One product in each sum is of two numbers that need 12 bits. */
static double both_need_12_bits(struct exact_place place, struct exact_format format)
{
    if (format.precision_bits < 12 || place.is_imaginary || place.p != place.k - 2)
        return whole_under(2, place, format);
    return random_sign(place) * (double)(2049 + draw(place, 6) % 1800);
}

/* With its factors rounded to 11 bits, the first term of each sum is 2^24. */
static double just_under_the_limit(struct exact_place place, struct exact_format format)
{
    if (place.is_imaginary || place.p > 0)
        return !place.is_imaginary && is_among(5, place) ? zeros_and_ones(place, format) : 0;
    return place.side ? 256 : format.precision_bits < 24 ? 65280 : 65535 - (double)(draw(place, 6) % 15);
}

/* Two large terms nearly cancel. */
static double cancelling(struct exact_place place, struct exact_format format)
{
    if (place.is_imaginary || (place.p != 1 && place.p != place.k - 1) || format.precision_bits < 24)
        return place.side ? small_numbers(place, format) : 0;
    double small = (double)(draw(place, 6) % 5000);
    return !place.side ? 1 : place.p == 1 ? 0x1p23 + small : 20000 - 0x1p23 + small;
}

/* Numbers far over the limit meet only zeros. */
static double beside_huge_numbers(struct exact_place place, struct exact_format format)
{
    return place.p % 50 != 7 ? small_numbers(place, format) : place.side ? ldexp(1, format.max_exponent / 3 + 2) : 0;
}

const struct exact_case exact_cases[] = {
    {"picks fractions", picks_fractions, false},
    {"picks ids", picks_ids, false},
    {"picks ids of 23 bits", picks_ids_of_23_bits, true},
    {"picks any value", picks_any_value, false},
    {"picks tiny values", picks_tiny_values, false},
    {"picks scattered values", picks_scattered_values, false},
    {"picks once", picks_once, false},
    {"zeros and ones", zeros_and_ones, true},
    {"small numbers", small_numbers, true},
    {"counts of 20 bits", counts_of_20_bits, true},
    {"both need 12 bits", both_need_12_bits, false},
    {"just under the limit", just_under_the_limit, false},
    {"cancelling", cancelling, false},
    {"beside huge numbers", beside_huge_numbers, false},
    {0},
};
