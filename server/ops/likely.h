/* Plans the calls that the operations expect, with no request: to test a context on, and to build kernels for. */
#pragma once

#include "plan/planner.h"

/* A place in the list of likely calls. It begins zeroed but for the matrix. */
struct likely_cursor {
    struct view matrix;   /* the type and shape of a stored one; if absent, the calls are those that any daemon gets */
    bool has_activations; /* those calls come last, since others' kernels can serve them in the interim */
    int round, operation, call;
};

/* Plans the next call, as planner_solve() does: *solution is NULL if this device would refuse it, or take very long.
   False after the last. With no matrix, the very first is a large f32 product. */
bool likely_solve_next(struct likely_cursor *cursor, const struct target *target, struct solution **solution,
                       struct error *err);
