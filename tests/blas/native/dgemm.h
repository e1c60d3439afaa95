#pragma once

#include <stdint.h>

#ifndef INTEGER
#define INTEGER int32_t
#endif

typedef void gemm_function(const char *trans_a, const char *trans_b, const INTEGER *m, const INTEGER *n,
                           const INTEGER *k, const double *alpha, const double *a, const INTEGER *lda, const double *b,
                           const INTEGER *ldb, const double *beta, double *c, const INTEGER *ldc);
gemm_function dgemm_;

static inline double dot_by(gemm_function *gemm, const double a[2], const double b[2])
{
    const INTEGER one = 1, two = 2;
    double c;
    gemm("N", "N", &one, &one, &two, &(double){1}, a, &one, b, &two, &(double){0}, &c, &one);
    return c;
}
