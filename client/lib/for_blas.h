/* What libmatmul exports for libmatmul_blas.so alone. */
#pragma once

#include "common.h"

#define OUT_OF_RANGE_CODE "out_of_range"

/* As matmul_gemm(), in f32, f64, c64 or c128, with no retries. It fails with that code where a processor might have
   signalled an overflow, an underflow or an invalid operation; c is then as it was unless beta is zero. It is aborted
   after patience_s, or after_signal_s after a signal's handler has run. Between these calls,
   the program may close any descriptor. */
EXPORTED bool matmul_gemm_for_blas(struct matmul_client *client, const struct matmul_gemm *gemm, double patience_s,
                                   double after_signal_s, struct matmul_reply *reply);
