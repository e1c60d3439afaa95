/* The functions that a program finds in place of its BLAS's. A small call goes straight on to that.

   Some libraries give 64-bit integers the plain names. So integers travel at full width and are passed on untouched,
   and under a plain name only their low half is read, which is enough on a little-endian machine. */
#include "blas/stand_in.h"

static inline bool is_small(int64_t m, int64_t n, int64_t k)
{
    int64_t steps;
    return !__builtin_mul_overflow(m, n, &steps) && !__builtin_mul_overflow(steps, k, &steps) &&
           steps < LEAST_SENT_STEPS && !settings.sends_always;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and lists */
#define UNPACK(...) __VA_ARGS__

#define ENTRY(name, parameters, passed, small, describe, fields)                                                       \
    EXPORTED void name parameters                                                                                      \
    {                                                                                                                  \
        static _Atomic(const struct own_blas *) known;                                                                 \
        __typeof__(name) *own = own_blas_for(&known, #name, (uintptr_t)__builtin_return_address(0));                   \
        struct dispatch dispatch;                                                                                      \
        struct matmul_gemm gemm;                                                                                       \
        bool is_dispatched = !small || settings.tally || !own;                                                         \
        bool is_valid = is_dispatched && describe(&(struct blas_arguments){UNPACK fields}, &gemm);                     \
        if (is_dispatched && dispatch_begin(&dispatch, is_valid ? &gemm : NULL))                                       \
            return;                                                                                                    \
        own ? own passed : plain_compute(#name, is_valid ? &gemm : NULL);                                              \
        if (is_dispatched)                                                                                             \
            dispatch_end(&dispatch);                                                                                   \
    }

/* Fortran adds the lengths of its strings at the end. */
#define FORTRAN_GEMM(name, type, integer)                                                                              \
    ENTRY(name,                                                                                                        \
          (const char *trans_a, const char *trans_b, const integer *m, const integer *n, const integer *k,             \
           const void *alpha, const void *a, const integer *lda, const void *b, const integer *ldb, const void *beta,  \
           void *c, const integer *ldc, size_t length_a, size_t length_b),                                             \
          (trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, length_a, length_b), is_small(*m, *n, *k),  \
          describe_gemm,                                                                                               \
          (type, CBLAS_COLUMN_MAJOR, *trans_a, *trans_b, 0, *m, *n, *k, *lda, *ldb, *ldc, alpha, a, b, beta, c))

#define FORTRAN_SYRK(name, type, integer)                                                                              \
    ENTRY(name,                                                                                                        \
          (const char *triangle, const char *trans, const integer *n, const integer *k, const void *alpha,             \
           const void *a, const integer *lda, const void *beta, void *c, const integer *ldc, size_t triangle_length,   \
           size_t trans_length),                                                                                       \
          (triangle, trans, n, k, alpha, a, lda, beta, c, ldc, triangle_length, trans_length), is_small(*n, *n, *k),   \
          describe_syrk,                                                                                               \
          (type, CBLAS_COLUMN_MAJOR, *trans, 0, *triangle, *n, *n, *k, *lda, 0, *ldc, alpha, a, NULL, beta, c))

/* CBLAS passes a real scalar by value and a complex one by address: `address` is & or nothing. */
#define CBLAS_GEMM(name, type, integer, scalar, address)                                                               \
    ENTRY(name,                                                                                                        \
          (int order, int trans_a, int trans_b, intptr_t m, intptr_t n, intptr_t k, scalar alpha, const void *a,       \
           intptr_t lda, const void *b, intptr_t ldb, scalar beta, void *c, intptr_t ldc),                             \
          (order, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),                                     \
          is_small((integer)m, (integer)n, (integer)k), describe_gemm,                                                 \
          (type, order, transpose_letter(trans_a), transpose_letter(trans_b), 0, (integer)m, (integer)n, (integer)k,   \
           (integer)lda, (integer)ldb, (integer)ldc, address alpha, a, b, address beta, c))

#define CBLAS_SYRK(name, type, integer, scalar, address)                                                               \
    ENTRY(name,                                                                                                        \
          (int order, int triangle, int trans, intptr_t n, intptr_t k, scalar alpha, const void *a, intptr_t lda,      \
           scalar beta, void *c, intptr_t ldc),                                                                        \
          (order, triangle, trans, n, k, alpha, a, lda, beta, c, ldc), is_small((integer)n, (integer)n, (integer)k),   \
          describe_syrk,                                                                                               \
          (type, order, transpose_letter(trans), 0, triangle_letter(triangle), (integer)n, (integer)n, (integer)k,     \
           (integer)lda, 0, (integer)ldc, address alpha, a, NULL, address beta, c))

#define ONE_TYPE(prefix, letter, fortran_suffix, cblas_suffix, type, integer, scalar, address)                         \
    FORTRAN_GEMM(prefix##letter##gemm##fortran_suffix, type, integer)                                                  \
    FORTRAN_SYRK(prefix##letter##syrk##fortran_suffix, type, integer)                                                  \
    CBLAS_GEMM(prefix##cblas_##letter##gemm##cblas_suffix, type, integer, scalar, address)                             \
    CBLAS_SYRK(prefix##cblas_##letter##syrk##cblas_suffix, type, integer, scalar, address)

#define ONE_SPELLING(prefix, fortran_suffix, cblas_suffix, integer)                                                    \
    ONE_TYPE(prefix, s, fortran_suffix, cblas_suffix, MATMUL_F32, integer, float, &)                                   \
    ONE_TYPE(prefix, d, fortran_suffix, cblas_suffix, MATMUL_F64, integer, double, &)                                  \
    ONE_TYPE(prefix, c, fortran_suffix, cblas_suffix, MATMUL_C64, integer, const void *, )                             \
    ONE_TYPE(prefix, z, fortran_suffix, cblas_suffix, MATMUL_C128, integer, const void *, )
/* NOLINTEND(bugprone-macro-parentheses) */

ONE_SPELLING(, _, , int32_t)
ONE_SPELLING(scipy_, _, , int32_t) /* SciPy's wheels */
#if INTPTR_MAX == INT64_MAX
ONE_SPELLING(, _64_, 64_, int64_t)       /* OpenBLAS with a suffix, as in NumPy 1's wheels */
ONE_SPELLING(, _64, _64, int64_t)        /* MKL, and the reference CBLAS */
ONE_SPELLING(scipy_, _64_, 64_, int64_t) /* NumPy 2's wheels */
#endif
