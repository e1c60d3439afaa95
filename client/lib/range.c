/* Numbers are read as bits, so that the program's rounding and flushing of subnormals change nothing. */
#include "range.h"

#include <float.h>
#include <stdatomic.h>

/* A float is one word, and a double's exponent is in the second of its two. */
typedef int32_t words __attribute__((vector_size(16), aligned(1), may_alias));

/* What a scan has seen, in real and imaginary parts alike. A tiny number is zero or subnormal. */
struct findings {
    bool has_doubles;
    void (*scan)(struct findings *found, const words *vectors, size_t count);
    atomic_bool has_tiny, has_nonfinite;
    _Atomic int32_t least_word; /* the exponent's word of the least nonzero magnitude, minus one */
};

static void find_tiny_and_nonfinite(struct findings *found, const words *vectors, size_t count)
{
    const int32_t all_ones = found->has_doubles ? 0x7ff00000 : 0x7f800000;
    words tiny = {0}, nonfinite = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        tiny |= (vectors[i] & all_ones) == 0;
        nonfinite |= (vectors[i] & all_ones) == all_ones;
    }
    for (int i = found->has_doubles; i < 4; i += 1 + found->has_doubles) {
        if (tiny[i])
            found->has_tiny = true;
        if (nonfinite[i])
            found->has_nonfinite = true;
    }
}

static void find_least_word(struct findings *found, const words *vectors, size_t count)
{
    const int32_t has_doubles = found->has_doubles;
    words least = (words){0} + INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        words bits = vectors[i], first = {bits[0], bits[0], bits[2], bits[2]};
        /* A double's low word counts as one bit of its high word. Subtracting one makes zero the largest value. */
        words magnitudes = (((bits & INT32_MAX) | ((first != 0) & has_doubles)) - 1) & INT32_MAX;
        least ^= (least ^ magnitudes) & (magnitudes < least);
    }
    for (int32_t i = has_doubles, known = found->least_word; i < 4; i += 1 + has_doubles)
        while (least[i] < known && !atomic_compare_exchange_weak(&found->least_word, &known, least[i]))
            ;
}

/* A last, partial vector is filled by repeating its elements. */
static void scan_run(void *context, const char *bytes, size_t size_bytes)
{
    struct findings *found = context;
    size_t rest_bytes = size_bytes % sizeof(words);
    words last;
    for (size_t i = 0; rest_bytes > 0 && i < sizeof last; i++)
        ((char *)&last)[i] = bytes[size_bytes - rest_bytes + i % rest_bytes];
    found->scan(found, (const words *)bytes, size_bytes / sizeof(words));
    found->scan(found, &last, rest_bytes > 0);
}

static void scan_matrix(struct copy matrix, struct findings *found)
{
    matrix.inspect = scan_run;
    matrix.context = found;
    matmul_copy_all(&matrix, 1);
}

/* Of the least element that is not zero. For a subnormal, it is one below the least normal number's. */
static int least_exponent(struct copy matrix, bool has_doubles)
{
    struct findings found = {has_doubles, find_least_word, .least_word = INT32_MAX};
    matrix.to = NULL;
    scan_matrix(matrix, &found);
    return has_doubles ? (found.least_word >> 20) - (DBL_MAX_EXP - 1) : (found.least_word >> 23) - (FLT_MAX_EXP - 1);
}

/* A bound on how far alpha or beta lowers a term's exponent. A large one is not counted as raising it. */
static int scalar_exponent(const double parts[2])
{
    int exponent = least_exponent(plain_copy(NULL, parts, 2 * sizeof *parts), true);
    return exponent < -1 ? exponent : -1;
}

bool matmul_copy_in_range(const struct matmul_gemm *gemm, struct copy result, struct copy a, struct copy b,
                          const struct copy *c)
{
    const bool has_doubles = is_double(gemm->dtype);
    struct findings found = {has_doubles, .scan = find_tiny_and_nonfinite};
    scan_matrix(result, &found);
    if (found.has_nonfinite || !found.has_tiny)
        return !found.has_nonfinite;
    /* The last bit of a term must be normal too, or what is left when terms cancel may not be. */
    int safe = has_doubles ? DBL_MIN_EXP + DBL_MANT_DIG : FLT_MIN_EXP + FLT_MANT_DIG;
    return scalar_exponent(gemm->alpha) + least_exponent(a, has_doubles) + least_exponent(b, has_doubles) >= safe &&
           (!c || scalar_exponent(gemm->beta) + least_exponent(*c, has_doubles) >= safe);
}
