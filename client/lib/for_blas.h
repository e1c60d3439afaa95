/* What libmatmul exports for libmatmul_blas.so alone. */
#pragma once

#include "matmul.h"

#define OUT_OF_RANGE_CODE "out_of_range"

/* As matmul_gemm(), in f32, f64, c64 or c128. It fails with that code where a processor might have signalled an
   overflow, an underflow or an invalid operation; c is then as it was unless beta is zero. Between these calls, the
   program may close any descriptor. */
bool matmul_gemm_for_blas(struct matmul_client *client, const struct matmul_gemm *gemm, struct matmul_reply *reply);

/* For a progress function: whether a signal's handler has run while that call waited. */
bool matmul_was_interrupted(const struct matmul_client *client);
