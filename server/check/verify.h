/* Checks a device's result on the host. docs/verify.md says how, and what can escape. */
#pragma once

#include <stdatomic.h>

#include "graph/problem.h"

struct verification {
    const struct problem *problem;
    const void *operands[OPERAND_COUNT]; /* the values' elements, in the types of the problem's accesses */
    const void *result, *linear;         /* the problem's outputs, row-major; NULL for one that it lacks */
    const int64_t *indices;
    void *workspace; /* of verify_workspace_bytes() */
    uint64_t seed;
    const atomic_bool *is_stopped; /* once it is set, the check ends soon, and proves nothing. May be NULL */
};

/* Saturates. */
int64_t verify_workspace_bytes(const struct problem *problem);

/* For a product, in time proportional to the operands and the result. With an activation or top_k it needs the linear
   output too. A result outside the documented bound is a verification_failed. */
bool verify_result(const struct verification *verification, struct error *err);

/* For operands whose sums and products are all exact: every element must be the right one, rounded once. The problem
   may have an activation, but no axes of one operand alone, and needs no workspace. */
bool verify_exactly(const struct verification *verification, struct error *err);
