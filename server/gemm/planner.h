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

/* An einsum may sum each operand on its own before the product. */
enum { SOLUTION_MAX_PRODUCTS = 3 };

/* The kernels that belong to no recipe. */
enum step { STEP_COMBINATION, STEP_TOP_K, STEP_COUNT };

struct solution {
    struct plan plan;
    unsigned step_dtypes[STEP_COUNT]; /* the DTYPE_BITs of what each step writes */
    int product_count;                /* the last is the problem's own */
    struct product {
        int recipe;       /* its number */
        struct gemm gemm; /* its first block */
    } products[SOLUTION_MAX_PRODUCTS];
    bool is_plain; /* one recipe's launches, in one slice, are the whole plan */
    double estimate_s;
};

/* Every speed 1. */
void target_init(struct target *target, const struct device_caps *caps);

/* Whether the family, or with FAMILY_AUTO any, has a recipe for this type that runs here and is not withdrawn. */
bool target_serves(const struct target *target, enum family family, enum dtype dtype);

/* The time that planner_solve() would estimate, without making the plan; fails as it does when no recipe serves. */
bool planner_estimate(const struct problem *problem, const struct target *target, double *estimate_s,
                      struct error *err);

/* With keep_product, the values before activation and top_k go to BUFFER_PRODUCT. Fails with unsupported or
   device_limit. Release solution->plan either way. */
bool planner_solve(const struct problem *problem, const struct target *target, bool keep_product,
                   struct solution *solution, struct error *err);
