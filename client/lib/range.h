/* Tells from the numbers whether a product left its type's range, since a device keeps no floating-point flags. */
#pragma once

#include "common.h"
#include "copy.h"

/* Copies the result. False if an element is not finite, or is zero or subnormal while a term may have underflowed. The
   operands, of which c is optional, are only read. */
bool matmul_copy_in_range(const struct matmul_gemm *gemm, struct copy result, struct copy a, struct copy b,
                          const struct copy *c);
