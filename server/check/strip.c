/* The loops in which checking spends its time, written with vectors. */
#include "check/strip.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Not under ThreadSanitizer: the ifunc resolver would run before its runtime has started, and crash. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_PROCESSOR __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

enum { LANES = 4, GROUP_VECTORS = STRIP_GROUP / LANES };

#define VECTOR_OF(type) __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias)) type
typedef VECTOR_OF(double) doubles;
typedef VECTOR_OF(float) floats;
typedef VECTOR_OF(uint64_t) longs;
typedef VECTOR_OF(int32_t) ints;

#define FOR_EACH_J _Pragma("GCC unroll 4") for (int j = 0; j < GROUP_VECTORS; j++)
#define CHOOSE(mask, yes, no) (((mask) & (yes)) | (~(mask) & (no)))

void strip_clear(struct strip *strip, int length)
{
    size_t count = (size_t)strip_padded(length);
    memset(strip->re, 0, count * sizeof(double));
    memset(strip->im, 0, count * sizeof(double));
    memset(strip->size, 0, count * sizeof(double));
    memset(strip->flags, 0, count);
    strip->all_flags = 0;
}

void strip_fill(enum arithmetic arithmetic, struct strip *strip, int length, struct bounded value)
{
    strip_clear(strip, length);
    for (int i = 0; i < length; i++)
        strip_set(arithmetic, strip, i, value);
}

__attribute__((always_inline)) static inline void widen(doubles *to, enum dtype dtype, const void *elements,
                                                        ptrdiff_t i)
{
    if (dtype == DTYPE_F64) {
        *to = ((const doubles *)elements)[i];
        return;
    }
    floats singles;
    if (dtype == DTYPE_F32) {
        singles = ((const floats *)elements)[i];
    } else {
        const int16_t *at = (const int16_t *)elements + i * LANES;
        ints half = {at[0], at[1], at[2], at[3]}, bits = half * 0x10000;
        /* From f16, the exponent's bias grows from 15 to 127, and all ones stay all ones. */
        ints magnitude = half & 0x7FFF, subnormal = (ints)(__builtin_convertvector(magnitude, floats) * 0x1p-24F);
        ints normal = ((magnitude << 13) + (112 << 23)) | ((magnitude >= 0x7C00) & (255 << 23));
        if (dtype == DTYPE_F16)
            bits = (bits & INT32_MIN) | CHOOSE(magnitude < 0x400, subnormal, normal);
        singles = (floats)bits;
    }
    *to = (doubles){singles[0], singles[1], singles[2], singles[3]};
}

__attribute__((always_inline)) static inline bool
read_reals_as(enum dtype dtype, struct strip *strip, const struct reading *reading, const void *elements, int length)
{
    const double least_normal = reading->least_normal, growth = reading->subnormal_growth, largest = reading->largest;
    longs are_ordinary = ~(longs){0};
    for (int i = 0; i < length / LANES; i++) {
        doubles value;
        widen(&value, dtype, elements, i);
        doubles size = (doubles)((longs)value & INT64_MAX);
        are_ordinary &= (longs)(size < largest);
        ((doubles *)strip->re)[i] = value;
        ((doubles *)strip->size)[i] = size + (doubles)((longs)(size < least_normal) & (longs)size) * growth;
    }
    return are_ordinary[0] & are_ordinary[1] & are_ordinary[2] & are_ordinary[3];
}

/* False if any element is huge or not finite, and so needs measure(). Each type gets its own compiled loop. */
FOR_EACH_PROCESSOR static bool read_reals(struct strip *strip, const struct reading *reading, const void *elements,
                                          int length)
{
    switch (reading->dtype) {
    case DTYPE_F16:
        return read_reals_as(DTYPE_F16, strip, reading, elements, length);
    case DTYPE_BF16:
        return read_reals_as(DTYPE_BF16, strip, reading, elements, length);
    case DTYPE_F32:
        return read_reals_as(DTYPE_F32, strip, reading, elements, length);
    default:
        return read_reals_as(DTYPE_F64, strip, reading, elements, length);
    }
}

static inline struct bounded measure(const struct reading *reading, double re, double im)
{
    struct bounded value = {re, im, modulus(re, im), 0, 0};
    if (!(value.size < reading->largest)) {
        if (!isfinite(re) || !isfinite(im))
            return (struct bounded){.flags = VALUE_NON_FINITE};
        value.flags = VALUE_MAY_OVERFLOW;
        value.size = fmin(value.size, DBL_MAX);
    } else if (value.size < reading->least_normal) {
        value.size += value.size * reading->subnormal_growth;
    } else if (im != 0 && (fabs(re) < reading->least_normal || fabs(im) < reading->least_normal)) {
        value.size += 2 * reading->least_normal * reading->subnormal_growth;
    }
    return value;
}

static void read_complex(struct strip *strip, const struct reading *reading, const void *elements, int length)
{
    const struct reading own = *reading; /* a copy, so the compiler need not reload it after each store */
    const float *singles = elements;
    const double *parts = elements;
    bool is_single = reading->dtype == DTYPE_C64;
    for (ptrdiff_t i = 0; i < length; i++) {
        double re = is_single ? singles[2 * i] : parts[2 * i], im = is_single ? singles[2 * i + 1] : parts[2 * i + 1];
        struct bounded value = measure(&own, re, own.conjugates ? -im : im);
        strip->re[i] = value.re;
        strip->im[i] = value.im;
        strip->size[i] = value.size;
        if (value.flags)
            strip_add_flags(strip, (int)i, value.flags);
    }
}

static void read_integers(uint64_t *to, enum dtype dtype, const void *elements, int length)
{
    for (int i = 0; dtype == DTYPE_I8 && i < length; i++)
        to[i] = (uint64_t)((const int8_t *)elements)[i];
    for (int i = 0; dtype == DTYPE_I32 && i < length; i++)
        to[i] = (uint64_t)((const int32_t *)elements)[i];
    if (dtype == DTYPE_I64)
        memcpy(to, elements, (size_t)length * sizeof *to);
}

void strip_read(struct strip *strip, const struct reading *reading, const void *elements, int length)
{
    length = strip_padded(length);
    memset(strip->flags, 0, (size_t)length);
    strip->all_flags = 0;
    if (dtype_is_integer(reading->dtype)) {
        read_integers(strip->bits, reading->dtype, elements, length);
    } else if (dtype_is_complex(reading->dtype)) {
        read_complex(strip, reading, elements, length);
    } else if (!read_reals(strip, reading, elements, length)) {
        for (int i = 0; i < length; i++)
            strip_set(ARITHMETIC_REAL, strip, i, measure(reading, strip->re[i], 0));
    }
}

/* The distance, in doubles, from one strip's array to the same array of the next strip. */
#define PITCH ((ptrdiff_t)(sizeof(struct strip) / sizeof(double)))

/* The loop over vectors is inside, so that the piece of the strips that they share stays in L1. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define DEFINE_LOOPS(name, type, vector)                                                                               \
    FOR_EACH_PROCESSOR static void add_dots_of_##name(const struct strip_product *product, type *sums, type sign,      \
                                                      const type *x, const type *rows)                                 \
    {                                                                                                                  \
        const int length = product->length;                                                                            \
        for (int row = 0; row < product->strip_count; row++, rows += PITCH) {                                          \
            for (int v = 0; v < product->vector_count; v++) {                                                          \
                vector parts[GROUP_VECTORS] = {0};                                                                     \
                for (int i = 0; i < length; i += STRIP_GROUP)                                                          \
                    FOR_EACH_J parts[j] += ((const vector *)(x + v * PITCH + i))[j] * ((const vector *)(rows + i))[j]; \
                vector total = (parts[0] + parts[1]) + (parts[2] + parts[3]);                                          \
                sums[v * PITCH + product->at + row] += sign * ((total[0] + total[1]) + (total[2] + total[3]));         \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    FOR_EACH_PROCESSOR static void add_multiples_of_##name(const struct strip_product *product, type *sums, type sign, \
                                                           const type *x, const type *rows)                            \
    {                                                                                                                  \
        const struct strip_product own = *product;                                                                     \
        for (int i = 0; i < own.length; i += STRIP_GROUP) {                                                            \
            for (int v = 0; v < own.vector_count; v++) {                                                               \
                vector parts[GROUP_VECTORS] = {0};                                                                     \
                _Pragma("GCC unroll 2") for (int row = 0; row < own.strip_count; row++) FOR_EACH_J parts[j] +=         \
                    x[v * PITCH + own.at + row] * ((const vector *)(rows + row * PITCH + i))[j];                       \
                FOR_EACH_J((vector *)(sums + v * PITCH + i))[j] += sign * parts[j];                                    \
            }                                                                                                          \
        }                                                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LOOPS(doubles, double, doubles)
DEFINE_LOOPS(integers, uint64_t, longs)

typedef void real_loop(const struct strip_product *product, double *sums, double sign, const double *x,
                       const double *rows);

static void add_floats(real_loop *loop, const struct strip_product *product, struct strip *sums)
{
    const struct strip *x = product->vectors, *rows = product->strips;
    loop(product, sums->size, 1, x->size, rows->size);
    if (product->is_of_sizes_alone)
        return;
    loop(product, sums->re, 1, x->re, rows->re);
    if (product->arithmetic == ARITHMETIC_COMPLEX) {
        loop(product, sums->im, 1, x->im, rows->re);
        loop(product, sums->re, -1, x->im, rows->im);
        loop(product, sums->im, 1, x->re, rows->im);
    }
}

void strip_add_dots(const struct strip_product *product, struct strip *sums)
{
    if (product->arithmetic == ARITHMETIC_INTEGER)
        add_dots_of_integers(product, sums->bits, 1, product->vectors->bits, product->strips->bits);
    else
        add_floats(add_dots_of_doubles, product, sums);
}

void strip_add_multiples(const struct strip_product *product, struct strip *sums)
{
    if (product->arithmetic == ARITHMETIC_INTEGER)
        add_multiples_of_integers(product, sums->bits, 1, product->vectors->bits, product->strips->bits);
    else
        add_floats(add_multiples_of_doubles, product, sums);
}
