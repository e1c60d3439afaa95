/* What a check on the host is given: a problem, its operands and the device's outputs. */
#pragma once

#include <stdatomic.h>

#include "graph/problem.h"

struct verification {
    const struct problem *problem;
    const void *operands[MAX_OPERANDS]; /* the values' elements, in the types of the problem's accesses */
    const void *result, *linear;        /* the problem's outputs, row-major; NULL for one that it lacks */
    const int64_t *indices;
    void *workspace; /* of verify_workspace_bytes() */
    uint64_t seed;
    const atomic_bool *is_stopped; /* once set, the check returns early and proves nothing. May be NULL */
};

static inline bool stop_is_set(const atomic_bool *is_stopped)
{
    return is_stopped && *is_stopped;
}
