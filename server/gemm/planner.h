/* Turns a problem into a plan: a pure function of the problem, the device's limits and its tuning. */
#pragma once

#include "gemm/problem.h"
#include "gemm/recipe.h"

struct target {
    struct device_caps caps;
    /* Measured speed over estimated speed, by recipe number and type; estimates are divided by it.
       1 when untuned, and 0 for a recipe that has been withdrawn. */
    _Atomic float speed[RECIPE_MAX_COUNT][DTYPE_COMPUTABLE_END];
};

struct solution {
    struct plan plan;
    int recipe;       /* its number, or -1 when the problem needs no product */
    struct gemm gemm; /* what the recipe was given, before slicing */
    bool is_plain;    /* the recipe's launches, in one slice, are the whole plan */
    double estimate_s;
};

/* Every speed 1. */
void target_init(struct target *target, const struct device_caps *caps);

/* The time that planner_solve() would estimate, without making the plan; fails as it does when no recipe serves. */
bool planner_estimate(const struct problem *problem, const struct target *target, double *estimate_s,
                      struct error *err);

/* Fails with unsupported or device_limit. Release solution->plan after success. */
bool planner_solve(const struct problem *problem, const struct target *target, struct solution *solution,
                   struct error *err);
