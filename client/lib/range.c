/* Numbers are read as bits, so that the program's rounding and flushing of subnormals change nothing. */
#include "range.h"

#include <float.h>
#include <stdatomic.h>
#include <string.h>

typedef uint32_t words __attribute__((vector_size(16)));

/* Of real and imaginary parts alike. */
struct findings {
    bool is_double;
    atomic_bool has_tiny, has_nonfinite;
    _Atomic uint64_t least_bits; /* the least magnitude but zero, less one, with its exponent at the top */
};

static void find_extreme_exponents(void *context, const char *bytes, size_t size_bytes)
{
    struct findings *found = context;
    const words exponent = (words){0} + (found->is_double ? 0x7ff00000U : 0x7f800000U);
    words tiny = {0}, nonfinite = {0}, last = exponent & (exponent >> 1);
    size_t whole_bytes = size_bytes - size_bytes % sizeof last;
    memcpy(&last, bytes + whole_bytes, size_bytes - whole_bytes);
    for (size_t at = 0;; at += sizeof last) {
        tiny |= (words)((last & exponent) == 0);
        nonfinite |= (words)((last & exponent) == exponent);
        if (at == whole_bytes)
            break;
        memcpy(&last, bytes + at, sizeof last);
    }
    /* A double's exponent is in its second word. */
    for (int i = found->is_double; i < 4; i += 1 + found->is_double) {
        if (tiny[i])
            found->has_tiny = true;
        if (nonfinite[i])
            found->has_nonfinite = true;
    }
}

static void find_least(void *context, const char *bytes, size_t size_bytes)
{
    struct findings *found = context;
    const bool is_double = found->is_double;
    uint64_t least = UINT64_MAX;
    for (size_t at = 0; at < size_bytes; at += is_double ? sizeof(double) : sizeof(float)) {
        uint64_t bits;
        uint32_t word;
        is_double ? memcpy(&bits, bytes + at, sizeof bits) : memcpy(&word, bytes + at, sizeof word);
        /* Without the sign; and zero wraps around. */
        bits = (is_double ? bits << 1 : (uint64_t)word << 33) - 1;
        least = bits < least ? bits : least;
    }
    for (uint64_t known = found->least_bits;
         least < known && !atomic_compare_exchange_weak(&found->least_bits, &known, least);)
        ;
}

/* Of the least element that is not zero. For a subnormal, it is one below the least normal number's. */
static int least_exponent(struct copy matrix, bool is_double)
{
    struct findings found = {.is_double = is_double, .least_bits = UINT64_MAX};
    matrix.to = NULL;
    matrix.inspect = find_least;
    matrix.context = &found;
    matmul_copy_all(&matrix, 1);
    return is_double ? (int)(found.least_bits >> 53) - (DBL_MAX_EXP - 1)
                     : (int)(found.least_bits >> 56) - (FLT_MAX_EXP - 1);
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
    struct findings found = {.is_double = is_double};
    result.inspect = find_extreme_exponents;
    result.context = &found;
    matmul_copy_all(&result, 1);
    if (found.has_nonfinite || !found.has_tiny)
        return !found.has_nonfinite;
    /* The last bit of a term must be normal too, or what is left when terms cancel may not be. */
    int safe = is_double ? DBL_MIN_EXP + DBL_MANT_DIG : FLT_MIN_EXP + FLT_MANT_DIG;
    return scalar_exponent(gemm->alpha) + least_exponent(a, is_double) + least_exponent(b, is_double) >= safe &&
           (!c || scalar_exponent(gemm->beta) + least_exponent(*c, is_double) >= safe);
}
