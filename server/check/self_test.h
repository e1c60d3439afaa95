/* Self-tests: a kernel works on small whole numbers, and must get every element right. A wrong one is a
   verification_failed. */
#pragma once

#include "plan/solution.h"
#include "recipes/target.h"

/* Runs a plan on a device and waits. `blobs` are by value; `status` gets an enum plan_status. */
struct plan_runner {
    bool (*run)(void *context, const struct plan *plan, struct blob *const *blobs, int *status, struct error *err);
    void *context;
    const struct device_caps *caps;
};

/* Runs the recipe's shapes in the variant of `like`. */
bool self_test_recipe(struct plan_runner runner, const struct recipe *recipe, const struct gemm *like,
                      struct error *err);

/* `dtype` is what the routine writes. */
bool self_test_routine(struct plan_runner runner, const struct target *target, enum routine routine, enum dtype dtype,
                       struct error *err);

/* Its parts for the routines of a search, where `dtype` is that of the rows. */
bool self_test_search(struct plan_runner runner, const struct target *target, enum dtype dtype, struct error *err);
bool self_test_screen(struct plan_runner runner, const struct target *target, enum dtype dtype, struct error *err);
bool self_test_sift(struct plan_runner runner, const struct target *target, int variant, enum dtype dtype,
                    struct error *err);
