/* Ordinary jobs, planned with no request: to test a context on, and to build kernels for before they are asked for. */
#pragma once

#include "plan/planner.h"

/* The likeliest come first, and the very first is a large f32 product. */
int likely_count(void);

/* As planner_solve(). */
struct solution *likely_solve(int index, const struct target *target, struct error *err);
