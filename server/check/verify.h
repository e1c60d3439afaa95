/* Checks a device's result on the host. docs/verify.md says how, and what can escape. */
#pragma once

#include "check/verification.h"

/* Saturates at INT64_MAX instead of overflowing. */
int64_t verify_workspace_bytes(const struct problem *problem);

/* For a product, in time proportional to the operands and the result. With an activation or top_k it needs the linear
   output too. A result outside the documented bound is a verification_failed. */
bool verify_result(const struct verification *verification, struct error *err);

/* For operands whose sums and products are all exact: every element must be the right one, rounded once. The problem
   may have an activation, but no axes of one operand alone, and needs no workspace. */
bool verify_exactly(const struct verification *verification, struct error *err);
