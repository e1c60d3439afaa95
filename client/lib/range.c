/* Numbers are read as bits, so that the program's rounding and flushing of subnormals change nothing. */
#include "range.h"

#include <float.h>
#include <stdatomic.h>
#include <string.h>

/* A float is one word, and a double's exponent is in the second of its two. */
typedef int32_t words __attribute__((vector_size(16), aligned(1), may_alias));

/* Of real and imaginary parts alike. */
struct findings {
    void (*scan)(struct findings *found, const words *vectors, size_t count);
    bool is_double;
    atomic_bool has_tiny, has_nonfinite;
    _Atomic int32_t least_word; /* of the least magnitude but zero, less one */
};

/* A last, partial vector is filled by repeating its elements. */
static void scan_run(void *context, const char *bytes, size_t size_bytes)
{
    struct findings *found = context;
    size_t count = size_bytes / sizeof(words), rest_bytes = size_bytes % sizeof(words);
    found->scan(found, (const words *)bytes, count);
    if (rest_bytes == 0)
        return;
    words last;
    for (size_t i = 0; i < sizeof last; i++)
        ((char *)&last)[i] = bytes[size_bytes - rest_bytes + i % rest_bytes];
    found->scan(found, &last, 1);
}

static void scan_matrix(struct copy matrix, struct findings *found)
{
    matrix.inspect = scan_run;
    matrix.context = found;
    matmul_copy_all(&matrix, 1);
}

static void find_extreme_exponents(struct findings *found, const words *vectors, size_t count)
{
    const int32_t all_ones = found->is_double ? 0x7ff00000 : 0x7f800000;
    words tiny = {0}, nonfinite = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        words exponents = vectors[i] & all_ones;
        tiny |= exponents == 0;
        nonfinite |= exponents == all_ones;
    }
    for (int i = found->is_double; i < 4; i += 1 + found->is_double) {
        if (tiny[i])
            found->has_tiny = true;
        if (nonfinite[i])
            found->has_nonfinite = true;
    }
}

static void find_least(struct findings *found, const words *vectors, size_t count)
{
    const int32_t is_double = found->is_double;
    words least = (words){0} + INT32_MAX;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        words bits = vectors[i], first = {bits[0], bits[0], bits[2], bits[2]};
        /* The least doubles have bits in their first word alone. Zero wraps around to the top. */
        words magnitudes = (((bits & INT32_MAX) | ((first != 0) & is_double)) - 1) & INT32_MAX;
        least ^= (least ^ magnitudes) & (magnitudes < least);
    }
    for (int i = is_double; i < 4; i += 1 + is_double)
        for (int32_t known = found->least_word;
             least[i] < known && !atomic_compare_exchange_weak(&found->least_word, &known, least[i]);)
            ;
}

/* Of the least element that is not zero. For a subnormal, it is one below the least normal number's. */
static int least_exponent(struct copy matrix, bool is_double)
{
    struct findings found = {find_least, is_double, .least_word = INT32_MAX};
    matrix.to = NULL;
    scan_matrix(matrix, &found);
    return is_double ? (found.least_word >> 20) - (DBL_MAX_EXP - 1) : (found.least_word >> 23) - (FLT_MAX_EXP - 1);
}

/* Only a scalar below one can bring a term down. */
static int scalar_exponent(const double parts[2])
{
    int exponent = least_exponent(plain_copy(NULL, parts, 2 * sizeof *parts), true);
    return exponent < -1 ? exponent : -1;
}

bool matmul_copy_in_range(const struct matmul_gemm *gemm, struct copy result, struct copy a, struct copy b,
                          const struct copy *c)
{
    const bool is_double = gemm->dtype == MATMUL_F64 || gemm->dtype == MATMUL_C128;
    struct findings found = {.scan = find_extreme_exponents, .is_double = is_double};
    scan_matrix(result, &found);
    if (found.has_nonfinite || !found.has_tiny)
        return !found.has_nonfinite;
    /* The last bit of a term must be normal too, or what is left when terms cancel may not be. */
    int safe = is_double ? DBL_MIN_EXP + DBL_MANT_DIG : FLT_MIN_EXP + FLT_MANT_DIG;
    return scalar_exponent(gemm->alpha) + least_exponent(a, is_double) + least_exponent(b, is_double) >= safe &&
           (!c || scalar_exponent(gemm->beta) + least_exponent(*c, is_double) >= safe);
}
