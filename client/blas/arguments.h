/* From the arguments of BLAS's four interfaces to one description. Each fails for a call that BLAS would refuse. */
#pragma once

#include "common.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_COLUMN_MAJOR };

/* As Fortran has them. For syrk, m is n and there is no b. */
struct blas_arguments {
    enum matmul_dtype dtype;
    int order; /* CBLAS's */
    char trans_a, trans_b, triangle;
    int64_t m, n, k, lda, ldb, ldc;
    const void *alpha, *a, *b, *beta;
    void *c;
};

/* CBLAS's numbers as Fortran's letters, or '?'. */
char transpose_letter(int number);
char triangle_letter(int number);

bool describe_gemm(const struct blas_arguments *arguments, struct matmul_gemm *gemm);
bool describe_syrk(const struct blas_arguments *arguments, struct matmul_gemm *gemm);
